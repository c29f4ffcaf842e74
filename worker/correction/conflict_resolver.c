/* A removal that names no store is a wildcard: it applies to its id in every store.  It is also stored under
 * its own key, and then is the initial state of any transaction of that id that is not stored yet. */
#include "worker/correction/conflict_resolver.h"

#include <stdlib.h>

#include "worker/transactions/expiry.h"

/* A stored transaction or an update. */
struct member {
    struct transaction transaction;
    size_t arrival_index;
    const struct update_header *update; /* nullptr if it is stored */
    struct index_entry entry;           /* if it is stored */
    bool is_expired;                    /* likewise */
    uint8_t flags;                      /* of the update */
    bool is_accepted;
};

/* The members of one key. */
struct slot {
    const struct transaction_key *key;
    const struct member *stored; /* or nullptr */
    struct member *updates, *end;
};

/* The keys of one id that have no store.  They sort first. */
struct wildcards {
    struct slot slots[EVENT_KIND_ANY + 1];
    size_t count;
};

/* A transaction while its updates are applied. */
struct resolution {
    struct transaction current;
    bool exists, has_changed;
};

static struct member *add_member(struct conflict_resolver *resolver)
{
    struct member *member = (void *)buffer_reserve(&resolver->members, sizeof *member);
    member->arrival_index = resolver->members.size / sizeof *member;
    member->is_accepted = false;
    resolver->members.size += sizeof *member;
    return member;
}

void conflict_resolver_add_stored(struct conflict_resolver *resolver, const struct transaction *stored,
                                  struct index_entry entry)
{
    const struct corrector *corrector = resolver->corrector;
    struct member *member = add_member(resolver);
    member->transaction = *stored;
    member->update = nullptr;
    member->entry = entry;
    member->is_expired =
        transaction_is_expired(corrector->worker->context.settings, corrector->commit, stored);
}

void conflict_resolver_add_update(struct conflict_resolver *resolver, const struct update_header *update,
                                  struct text origin)
{
    struct member *member = add_member(resolver);
    member->transaction = transaction_unpack(update_get_record(update), origin);
    member->update = update;
    member->flags = update->flags;
}

/* Of one key, the stored member comes first, and the updates follow in order of arrival. */
static int compare_members(const void *a, const void *b)
{
    const struct member *x = a, *y = b;
    int order = transaction_key_compare(&x->transaction.key, &y->transaction.key);
    return order                      ? order
           : !x->update != !y->update ? !y->update - !x->update
                                      : (x->arrival_index > y->arrival_index) * 2 - 1;
}

/* Moves come last, since they apply to whichever version remains. */
static int compare_positions(const void *a, const void *b)
{
    const struct member *x = *(struct member *const *)a, *y = *(struct member *const *)b;
    if ((x->flags | y->flags) & UPDATE_IS_MOVE)
        return (x->flags & UPDATE_IS_MOVE) - (y->flags & UPDATE_IS_MOVE);
    int order = record_position_compare(&x->transaction.position, &y->transaction.position);
    return order ? order : (x->arrival_index > y->arrival_index) * 2 - 1;
}

/* Groups are small and nearly always in order already. */
static void sort_if_needed(struct buffer *array, size_t size, int (*compare)(const void *, const void *))
{
    for (size_t offset = size; offset < array->size; offset += size) {
        if (compare(array->bytes + offset - size, array->bytes + offset) > 0) {
            qsort(array->bytes, array->size / size, size, compare);
            return;
        }
    }
}

static struct member **get_sequence_end(const struct conflict_resolver *resolver)
{
    return (struct member **)resolver->sequence.bytes + resolver->sequence.size / sizeof(struct member *);
}

#define EACH_IN_SEQUENCE(resolver, update)                                                                   \
    for (struct member **next = (struct member **)(resolver)->sequence.bytes, *update;                       \
         next < get_sequence_end(resolver) && (update = *next); next++)

static const struct transaction *get_stored(const struct slot *slot)
{
    return slot->stored && !slot->stored->is_expired ? &slot->stored->transaction : nullptr;
}

/* Fills `resolver->sequence` in the order of the records, and returns the state that it applies to. */
static struct resolution begin_slot(struct conflict_resolver *resolver, const struct slot *slot,
                                    const struct wildcards *wildcards)
{
    const struct transaction *stored = get_stored(slot);
    struct resolution resolution = {.exists = stored};
    if (stored)
        resolution.current = *stored;
    resolver->sequence.size = 0;
    buffer_reserve(&resolver->sequence, 0);
    for (struct member *update = slot->updates; update < slot->end; update++)
        buffer_append(&resolver->sequence, &update, sizeof(struct member *));

    for (const struct slot *wildcard = wildcards->slots; wildcard < wildcards->slots + wildcards->count;
         wildcard++) {
        if (wildcard->key->kind != EVENT_KIND_ANY && wildcard->key->kind != slot->key->kind)
            continue;
        /* A key without a store can also be a live transaction, from when the source had an `envelope`. */
        for (struct member *update = wildcard->updates; update < wildcard->end; update++)
            if (update->transaction.is_removed && !(update->flags & UPDATE_IS_MOVE))
                buffer_append(&resolver->sequence, &update, sizeof(struct member *));
        const struct transaction *removal = get_stored(wildcard);
        if (!stored && removal && removal->is_removed &&
            (!resolution.exists || transaction_supersedes(removal, &resolution.current)))
            resolution = (struct resolution){.current = *removal, .exists = true};
    }
    sort_if_needed(&resolver->sequence, sizeof(struct member *), compare_positions);
    return resolution;
}

static bool supersedes(const struct member *update, const struct resolution *resolution)
{
    const struct transaction *candidate = &update->transaction;
    return !resolution->exists || transaction_supersedes(candidate, &resolution->current) ||
           (update->flags & UPDATE_IS_AMENDMENT &&
            record_position_compare(&candidate->position, &resolution->current.position) == 0);
}

static void reject_as_late(struct corrector *corrector, struct member *update,
                           const struct transaction *closed)
{
    struct batch_handoff *handoff = corrector->worker->handoff;
    char start[TIMESTAMP_STRING_SIZE];
    timestamp_format(closed->start_s * SECOND_US, start);
    g_autofree char *detail = g_strdup_printf(
        "it changes a transaction in the window at %s, which is closed by the watermark of store \"%.*s\"",
        start, TEXT_FORMAT(closed->store));
    struct reject reject = reject_unpack(update_get_reject(update->update));
    g_autofree char *source = g_strndup(reject.source.bytes, reject.source.size);
    reject.source = text_from_string(g_intern_string(source)); /* the buffer borrows it */
    reject.reason = REASON_LATE;
    reject.detail = text_from_string(detail);

    struct counters *counters = &handoff->filter->counters;
    counters->counted--;
    counters->late++;
    reject_buffer_count(handoff->rejects, &reject, corrector->batch, update->flags & UPDATE_IS_RETRY,
                        counters);
    update->flags |= UPDATE_IS_REJECTED;
}

/* With `late = drop`, rejects the updates that would change a transaction in a closed window.  This is a pass
 * of its own, because a wildcard must remove all of its transactions or none. */
static void reject_late_updates(struct conflict_resolver *resolver, const struct slot *,
                                struct resolution *resolution)
{
    struct event_filter *filter = resolver->corrector->worker->handoff->filter;
    const struct transaction *current = &resolution->current;
    if (!resolution->exists || current->is_removed)
        return;
    uint32_t store = event_filter_intern_store(filter, current->store);
    if ((current->start_s + current->span_s) * SECOND_US > filter->stores[store].watermark_us)
        return;
    EACH_IN_SEQUENCE(resolver, update)
    {
        if (update->flags & (UPDATE_IS_MOVE | UPDATE_IS_REJECTED))
            continue;
        if (update->flags & UPDATE_IS_IGNORED)
            update->flags |= UPDATE_IS_REJECTED;
        else if (supersedes(update, resolution))
            reject_as_late(resolver->corrector, update, current);
    }
}

static void inherit_window(struct transaction *removal, const struct transaction *removed)
{
    removal->store = removed->store;
    removal->start_s = removed->start_s;
    removal->span_s = removed->span_s;
}

/* A removal without a version takes that of what it removes, whichever of the two is read first.  Returns
 * true if `removal` has changed. */
static bool inherit_version(struct transaction *removal, const struct transaction *removed)
{
    if (!removed->has_version ||
        (removal->has_version && !(removal->is_version_inherited && removal->version < removed->version)))
        return false;
    removal->has_version = removal->is_version_inherited = true;
    removal->version = removed->version;
    return true;
}

static void apply_update(struct member *update, struct resolution *resolution)
{
    struct transaction candidate = update->transaction, *current = &resolution->current;
    if (!supersedes(update, resolution)) {
        if (current->is_removed && !candidate.is_removed && inherit_version(current, &candidate)) {
            inherit_window(current, &candidate);
            resolution->has_changed = true;
        }
        return;
    }
    if (candidate.is_removed && resolution->exists) {
        inherit_version(&candidate, current);
        if (!(update->flags & UPDATE_IS_IGNORED) && current->span_s)
            inherit_window(&candidate, current);
    }
    *current = candidate;
    resolution->exists = resolution->has_changed = update->is_accepted = true;
}

static void apply_updates(struct conflict_resolver *resolver, const struct slot *slot,
                          struct resolution *resolution)
{
    struct transaction *current = &resolution->current;
    struct text counted = current->contribution;
    bool has_move = false;
    EACH_IN_SEQUENCE(resolver, update)
    {
        if (update->flags & UPDATE_IS_MOVE)
            has_move = true;
        else if (!(update->flags & UPDATE_IS_REJECTED))
            apply_update(update, resolution);
    }
    /* A transaction past `updates_ttl` is still in its window's totals, so its provisional parts move. */
    if (has_move && !resolution->has_changed && slot->stored &&
        transaction_is_retained(resolver->corrector->commit, &slot->stored->transaction)) {
        *current = slot->stored->transaction;
        counted = current->contribution;
    }
    resolver->moved_contribution.size = 0;
    if (has_move &&
        corrector_rewrite_contribution(resolver->corrector, current, &resolver->moved_contribution)) {
        current->contribution = buffer_get_text(&resolver->moved_contribution);
        resolution->has_changed = true;
    }
    if (!resolution->has_changed)
        return;
    if (slot->stored)
        transaction_appender_cancel(resolver->appender, slot->stored->entry);
    current->key = *slot->key;
    corrector_replace_contribution(resolver->corrector, counted, current->contribution,
                                   transaction_appender_add(resolver->appender, current));
}

static void visit_slots(struct conflict_resolver *resolver, struct member *next, const struct member *end,
                        void (*visit)(struct conflict_resolver *, const struct slot *, struct resolution *))
{
    struct wildcards wildcards;
    wildcards.count = 0;
    while (next < end) {
        struct slot slot = {.key = &next->transaction.key, .stored = next->update ? nullptr : next};
        slot.updates = next + !next->update;
        while (++next < end && transaction_key_compare(slot.key, &next->transaction.key) == 0)
            INVARIANT(next->update);
        slot.end = next;
        if (wildcards.count && memcmp(&wildcards.slots->key->id, &slot.key->id, sizeof slot.key->id) != 0)
            wildcards.count = 0;
        struct resolution resolution = begin_slot(resolver, &slot, &wildcards);
        visit(resolver, &slot, &resolution);
        if (!slot.key->store.size) {
            INVARIANT(wildcards.count < G_N_ELEMENTS(wildcards.slots));
            wildcards.slots[wildcards.count++] = slot;
        }
    }
}

void conflict_resolver_resolve(struct conflict_resolver *resolver)
{
    sort_if_needed(&resolver->members, sizeof(struct member), compare_members);
    struct member *members = (struct member *)resolver->members.bytes,
                  *end = members + resolver->members.size / sizeof *members;
    struct event_filter *filter = resolver->corrector->worker->handoff->filter;
    if (filter->pipeline->late == LATE_DROP)
        visit_slots(resolver, members, end, reject_late_updates);
    visit_slots(resolver, members, end, apply_updates);
    for (const struct member *member = members; member < end; member++) {
        bool is_duplicate = member->update && !member->is_accepted &&
                            !(member->flags & (UPDATE_IS_IGNORED | UPDATE_IS_MOVE | UPDATE_IS_REJECTED));
        filter->counters.counted -= is_duplicate;
        filter->counters.duplicate += is_duplicate;
    }
    resolver->members.size = 0;
}

void conflict_resolver_free(struct conflict_resolver *resolver)
{
    buffer_free(&resolver->members);
    buffer_free(&resolver->sequence);
    buffer_free(&resolver->moved_contribution);
}
