#include "worker/aggregate/contribution_apply.h"

#include "common/state/transaction.h"

static void apply_sum(struct combiner *combiner, uint32_t store, uint16_t window, uint32_t category,
                      const struct contribution_entry *sum, int sign)
{
    combiner_add_any(combiner, store, window, category, sum->kind, sign * sum->a, sign * sum->b);
    if (sign > 0)
        return;
    /* Adding the negated sale has counted a second line. */
    if (sum->kind == SUM_SALE)
        combiner_add_any(combiner, store, window, category, SUM_LINES, -2, 0);
    combiner_add_any(combiner, store, window, category, SUM_HIDDEN, 0, 0); /* see MEASURE_PRESENCE */
}

static void keep_provisional_entry(const struct contribution_target *target, struct provisional_entry entry,
                                   int sign)
{
    struct buffer *out = &target->provisional[get_shard_index(entry.name, target->provisional_count)];
    if (!target->transaction_record.size) {
        entry.role = sign > 0 ? PROVISIONAL_ADDED : PROVISIONAL_SUBTRACTED;
        pack_end_binary(out, provisional_entry_begin(&entry, out));
        return;
    }
    struct store_window window = provisional_entry_get_window(&entry);
    SCOPED_BUFFER(key_record);
    transaction_pack(
        &(struct transaction){.key = transaction_unpack(target->transaction_record, (struct text){}).key},
        &key_record);
    size_t offset =
        provisional_entry_begin(&(struct provisional_entry){.role = PROVISIONAL_REFERENCE,
                                                            .dimension = entry.dimension,
                                                            .name = entry.name,
                                                            .event = buffer_get_text(&key_record)},
                                out);
    contribution_put_window(out, &window);
    pack_end_binary(out, offset);
}

static uint32_t intern_store(const struct contribution_target *target, struct text name)
{
    return target->intern_store ? target->intern_store(target->context, name)
                                : intern_table_add(&target->combiner->stores, name);
}

static void apply_in_window(const struct contribution_target *target, struct text contribution, int sign,
                            uint32_t store, uint16_t window)
{
    struct combiner *combiner = target->combiner;
    struct unpacker in = unpacker_from_text(contribution);
    for (struct contribution_entry entry; contribution_next(&in, &entry);) {
        if (entry.kind < ENTRY_WINDOW) {
            bool is_padded = (const char *)in.end - entry.category.bytes >= NAME_INLINE_SIZE;
            uint32_t category = is_padded ? intern_table_add_padded(&combiner->categories, entry.category)
                                          : intern_table_add(&combiner->categories, entry.category);
            apply_sum(combiner, store, window, category, &entry, sign);
        } else if (entry.kind == ENTRY_WINDOW) {
            store = intern_store(target, entry.window.store);
            window = combiner_intern_window(combiner, &(struct window_key){entry.window.start_s,
                                                                           (int32_t)entry.window.span_s,
                                                                           (int32_t)entry.window.local_s});
        } else if (entry.kind == ENTRY_TABLE) {
            table_aggregator_add_encoded(target->tables, entry.payload, sign);
        } else if (entry.kind == ENTRY_PROVISIONAL) {
            struct provisional_entry provisional = provisional_entry_unpack(entry.payload);
            contribution_apply(target, provisional.contribution, sign);
            if (target->provisional_count)
                keep_provisional_entry(target, provisional, sign);
        } else {
            INVARIANT(entry.kind == ENTRY_GROUP);
            contribution_apply(target, entry.payload, sign);
        }
    }
    INVARIANT(!in.failed);
}

void contribution_apply(const struct contribution_target *target, struct text contribution, int sign)
{
    apply_in_window(target, contribution, sign, 0, 0);
}

static inline struct text take_name(const char **at)
{
    struct text name = get_name_at(*at);
    *at = name.bytes + name.size;
    return name;
}

/* The inverse of put_int(), and branch-free for the same reason.  Reads up to 9 bytes. */
static inline int64_t take_int(const char **at)
{
    unsigned tag = (uint8_t)**at, size = 1U << (tag & 3), unused_bits = 64 - 8 * size;
    uint64_t bits = big_endian_get(*at + 1, sizeof bits);
    uint64_t sign_extension = -(bits >> 63 & tag >> 4) << (63 - unused_bits);
    uint64_t tagged_mask = -(uint64_t)(tag - 0x80 < 0x60);
    *at += 1 + (size & tagged_mask);
    return (int64_t)(((bits >> unused_bits | sign_extension) & tagged_mask) | ((int8_t)tag & ~tagged_mask));
}

void contribution_add_padded_in_window(const struct contribution_target *target, struct text contribution,
                                       uint32_t store, uint16_t window)
{
    struct combiner *combiner = target->combiner;
    const char *at = contribution.bytes, *end = at + contribution.size;
    while (at < end && (uint8_t)*at < ENTRY_WINDOW) {
        enum sum_kind kind = (uint8_t)*at++;
        uint32_t category = intern_table_add_padded(&combiner->categories, take_name(&at));
        int64_t a = take_int(&at);
        combiner_add_any(combiner, store, window, category, kind, a, take_int(&at));
    }
    if (at < end)
        apply_in_window(target, (struct text){at, end - at}, +1, store, window);
}

static uint16_t take_window(struct combiner *combiner, const char **at)
{
    int64_t start_s = take_int(at), span_s = take_int(at), local_s = take_int(at);
    return combiner_intern_window(combiner, &(struct window_key){start_s, (int32_t)span_s, (int32_t)local_s});
}

void contribution_add_padded(const struct contribution_target *target, struct text contribution,
                             int32_t store)
{
    const char *at = contribution.bytes + 1;
    struct text name = take_name(&at);
    uint16_t window = take_window(target->combiner, &at);
    contribution_add_padded_in_window(target, (struct text){at, contribution.bytes + contribution.size - at},
                                      store == NAME_NOT_FOUND ? intern_store(target, name) : (uint32_t)store,
                                      window);
}
