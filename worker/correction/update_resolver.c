/* The updates are sorted by hash and looked up together.  Nearly all are the only record of their key, and
 * are stored as they arrived, without being decoded.  The others go to the conflict resolver. */
#include "worker/correction/update_resolver.h"

#include "worker/correction/conflict_resolver.h"
#include "worker/transactions/store.h"

/* That of a short event.  Only sizes the arrays at the start. */
constexpr size_t UPDATE_SIZE_TYPICAL = 60;

constexpr size_t CHUNK_UPDATES_MAX = 64;

struct received_update {
    const struct update_header *update; /* nullptr once the conflict resolver has taken it */
    const struct update_header *origin; /* nullptr for a move */
};

struct resolver {
    struct corrector *corrector;
    struct transaction_appender appender;
    struct conflict_resolver conflicts;

    struct buffer received; /* of struct received_update, in order of arrival */

    /* For each update, its hash without INDEX_STORELESS_BIT and its index in `received`.  Sorted, so the
     * updates of one id are adjacent, and those without a store come first. */
    struct entry_list order;

    struct transaction_matches matches;
    size_t next_match_index, next_storeless_match_index;
};

static uint64_t get_update_hash(const struct update_header *update)
{
    return index_make_hash(transaction_record_get_id(update_get_record(update).bytes), update->store_hash);
}

static uint64_t get_id_hash(struct index_entry entry)
{
    return entry.high >> INDEX_ID_SHIFT << INDEX_ID_SHIFT;
}

static bool is_storeless(struct index_entry update)
{
    return update.high == get_id_hash(update);
}

/* Returns the total size of the lists. */
static size_t list_updates(struct resolver *resolver, const GArray *lists)
{
    size_t total_size = 0;
    for (guint i = 0; i < lists->len; i++)
        total_size += g_array_index(lists, struct buffer, i).size;
    size_t expected_count = total_size / UPDATE_SIZE_TYPICAL;
    entry_list_reserve(&resolver->order, expected_count);
    buffer_reserve(&resolver->received, expected_count * sizeof(struct received_update));
    for (guint i = 0; i < lists->len; i++) {
        const struct buffer *list = &g_array_index(lists, struct buffer, i);
        const struct update_header *origin = nullptr, *update;
        for (size_t offset = 0; offset < list->size; offset += update->size) {
            update = (const void *)(list->bytes + offset);
            __builtin_prefetch(list->bytes + offset + 512);
            if (update->flags & UPDATE_IS_ORIGIN) {
                origin = update;
                continue;
            }
            entry_list_append(
                &resolver->order,
                (struct index_entry){get_update_hash(update) & ~INDEX_STORELESS_BIT, resolver->order.count});
            buffer_append(&resolver->received, &(struct received_update){update, origin},
                          sizeof(struct received_update));
        }
    }
    entry_list_sort(&resolver->order);
    return total_size;
}

/* An update with a store concerns its own key, and one without concerns its id in every store.  Both concern
 * the id's keys without a store. */
static bool find_stored(struct resolver *resolver, const struct row_sources *sources, GError **error)
{
    const struct entry_list *order = &resolver->order;
    SCOPED_ENTRY_LIST(probes);
    entry_list_reserve(&probes, 2 * order->count);
    struct index_entry probe = {};
    for (size_t i = 0; i < order->count; i++) {
        struct index_entry update = order->entries[i];
        if (i > 0 && update.high <= (probe.high | probe.low))
            continue;
        probe = (struct index_entry){update.high, is_storeless(update) ? PROBE_EVERY_STORE : PROBE_ONE_HASH};
        entry_list_append(&probes, probe);
    }
    for (size_t i = 0; i < order->count; i++)
        if (i == 0 || get_id_hash(order->entries[i]) != get_id_hash(order->entries[i - 1]))
            entry_list_append(
                &probes,
                (struct index_entry){INDEX_STORELESS_BIT | get_id_hash(order->entries[i]), PROBE_ONE_HASH});
    if (!transaction_store_find(sources, &probes, &resolver->matches, error))
        return false;
    resolver->next_storeless_match_index =
        entry_list_search(&resolver->matches.list, (struct index_entry){INDEX_STORELESS_BIT, 0});
    return true;
}

static bool has_match_up_to(const struct resolver *resolver, size_t match_index, uint64_t high_max)
{
    const struct entry_list *matches = &resolver->matches.list;
    return match_index < matches->count && matches->entries[match_index].high <= high_max;
}

static void take_matches(struct resolver *resolver, size_t *match_index, uint64_t high_max)
{
    for (; has_match_up_to(resolver, *match_index, high_max); ++*match_index) {
        transaction_matches_prefetch(&resolver->matches, *match_index);
        struct transaction stored = transaction_matches_get(&resolver->matches, *match_index);
        conflict_resolver_add_stored(&resolver->conflicts, &stored,
                                     resolver->matches.list.entries[*match_index]);
    }
}

/* Resolves each group of updates that may concern each other or a stored transaction. */
static void resolve_conflicts(struct resolver *resolver)
{
    struct received_update *received = (struct received_update *)resolver->received.bytes;
    const struct index_entry *next = resolver->order.entries, *end = next + resolver->order.count;
    while (next < end) {
        const struct index_entry *first = next++;
        uint64_t storeless_max = INDEX_STORELESS_BIT | get_id_hash(*first) | PROBE_EVERY_STORE;
        bool has_storeless_match =
            has_match_up_to(resolver, resolver->next_storeless_match_index, storeless_max);
        uint64_t high_max =
            first->high | (is_storeless(*first) || has_storeless_match ? PROBE_EVERY_STORE : PROBE_ONE_HASH);
        while (next < end && next->high <= high_max)
            next++;
        if (next - first == 1 && !has_storeless_match &&
            !has_match_up_to(resolver, resolver->next_match_index, high_max))
            continue;

        __builtin_prefetch(received[first->low].update);
        take_matches(resolver, &resolver->next_storeless_match_index, storeless_max);
        take_matches(resolver, &resolver->next_match_index, high_max);
        for (; first < next; first++) {
            struct received_update *taken = &received[first->low];
            conflict_resolver_add_update(&resolver->conflicts, g_steal_pointer(&taken->update),
                                         taken->origin ? update_get_record(taken->origin) : (struct text){});
        }
        conflict_resolver_resolve(&resolver->conflicts);
    }
}

/* Returns an empty text for a removal or a move. */
static struct text get_contribution(const struct update_header *update)
{
    size_t offset = update->contribution_offset;
    return (struct text){update_get_record(update).bytes + offset, offset ? update->record_size - offset : 0};
}

static void add_new_transactions(struct resolver *resolver, const struct received_update *received,
                                 size_t count)
{
    struct contribution_target target = corrector_get_target(resolver->corrector);
    int32_t stores[CHUNK_UPDATES_MAX];
    for (size_t i = 0; i < count; i++) {
        struct text contribution =
            received[i].update ? get_contribution(received[i].update) : (struct text){};
        stores[i] = contribution.size ? contribution_find_store(&target, contribution) : NAME_NOT_FOUND;
    }
    for (size_t i = 0; i < count; i++) {
        const struct update_header *update = received[i].update;
        if (!update || update->flags & UPDATE_IS_MOVE)
            continue;
        target.transaction_record = update_get_record(update);
        transaction_appender_add_record(&resolver->appender, get_update_hash(update),
                                        target.transaction_record, update_get_record(received[i].origin));
        if (update->contribution_offset)
            contribution_add_padded(&target, get_contribution(update), stores[i]);
        corrector_flush_if_full(resolver->corrector);
    }
}

bool update_resolver_resolve(struct corrector *corrector, const struct row_sources *sources,
                             const GArray *lists, struct transaction_runs *out, GError **error)
{
    struct resolver resolver = {
        .corrector = corrector,
        .appender = {.shard_index = sources->shard->index, .batch = corrector->batch, .out = out},
        .conflicts = {.corrector = corrector, .appender = &resolver.appender}};
    buffer_reserve(&out->blocks, list_updates(&resolver, lists));
    entry_list_reserve(&resolver.appender.entries, resolver.order.count + resolver.order.count / 4);
    bool ok = transaction_store_read_head(sources, &resolver.appender.head, error) &&
              find_stored(&resolver, sources, error);
    if (ok) {
        resolve_conflicts(&resolver);
        for (size_t first = 0, count = resolver.order.count; first < count; first += CHUNK_UPDATES_MAX)
            add_new_transactions(&resolver, (struct received_update *)resolver.received.bytes + first,
                                 MIN(count - first, CHUNK_UPDATES_MAX));
    }
    bool has_changes = resolver.appender.entries.count > 0;
    transaction_appender_finish(&resolver.appender);
    if (!has_changes)
        transaction_runs_free(out);
    conflict_resolver_free(&resolver.conflicts);
    transaction_matches_free(&resolver.matches);
    entry_list_free(&resolver.order);
    buffer_free(&resolver.received);
    return ok;
}
