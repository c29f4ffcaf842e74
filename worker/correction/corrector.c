#include "worker/correction/corrector.h"

#include "worker/aggregate/contribution_encoder.h"
#include "worker/aggregate/row_encoder.h"

/* Above the reader's own limit, and below the range of a window index. */
constexpr uint32_t CORRECTED_WINDOWS_MAX = BATCH_WINDOWS_MAX * 3 / 2;

static struct store_correction *get_store_correction(struct corrector *corrector, struct text store)
{
    uint32_t known_count = corrector->store_names.count;
    uint32_t index = intern_table_add(&corrector->store_names, store);
    if (index == known_count) {
        struct store_correction correction = {.name = corrector->store_names.texts[index],
                                              .newest_us = TIME_NONE};
        buffer_append(&corrector->store_corrections, &correction, sizeof correction);
    }
    return (struct store_correction *)corrector->store_corrections.bytes + index;
}

void corrector_flush_if_full(struct corrector *corrector)
{
    struct batch_handoff *handoff = corrector->worker->handoff;
    struct combiner *combiner = &handoff->filter->combiner;
    if (G_LIKELY(combiner->windows.count < CORRECTED_WINDOWS_MAX))
        return;
    event_filter_invalidate_windows(handoff->filter);
    struct row_encoder *encoder = row_encoder_begin(combiner, corrector->batch);
    for (unsigned shard = 0; shard < combiner->shards; shard++)
        row_encoder_encode_shard(encoder, shard, inbox_add, &handoff->overflow[shard]);
    row_encoder_end(encoder);
}

/* The provisional entries of `removed` are being deleted or are only referred to, so they are not kept. */
static void apply_correction(struct corrector *corrector, struct text removed, struct text added,
                             struct text transaction_record, int sign)
{
    struct contribution_target target = corrector_get_target(corrector);
    target.provisional_count = 0;
    contribution_apply(&target, removed, -sign);
    target.provisional_count = 1;
    target.transaction_record = transaction_record;
    contribution_apply(&target, added, sign);
    if (removed.size)
        get_store_correction(corrector, contribution_get_window(removed).store);
    corrector_flush_if_full(corrector);
}

void corrector_replace_contribution(struct corrector *corrector, struct text removed, struct text added,
                                    struct text transaction_record)
{
    if (!text_equal(removed, added))
        apply_correction(corrector, removed, added, transaction_record, +1);
}

struct contribution_target corrector_get_target(const struct corrector *corrector)
{
    struct contribution_target target = corrector->worker->handoff->filter->target;
    target.provisional = corrector->provisional;
    target.provisional_count = 1;
    return target;
}

static void encode_again(struct corrector *corrector, const struct provisional_entry *entry,
                         struct buffer *out)
{
    int64_t us = contribution_encode_again(corrector->worker->handoff->filter, entry, out);
    struct store_correction *store =
        get_store_correction(corrector, provisional_entry_get_window(entry).store);
    store->newest_us = MAX(store->newest_us, us);
}

void corrector_move_entry(struct corrector *corrector, const struct provisional_entry *entry)
{
    SCOPED_BUFFER(moved);
    encode_again(corrector, entry, &moved);
    apply_correction(corrector, entry->contribution, buffer_get_text(&moved), (struct text){},
                     entry->role == PROVISIONAL_SUBTRACTED ? -1 : +1);
}

bool corrector_rewrite_contribution(struct corrector *corrector, struct transaction *transaction,
                                    struct buffer *out)
{
    const struct dimensions *dimensions = corrector->worker->handoff->filter->dimensions;
    bool has_moved = false;
    struct unpacker in = unpacker_from_text(transaction->contribution);
    const uint8_t *start = in.next;
    for (struct contribution_entry entry; contribution_next(&in, &entry); start = in.next) {
        if (entry.kind != ENTRY_PROVISIONAL && entry.kind != ENTRY_GROUP) {
            buffer_append(out, start, in.next - start);
            continue;
        }
        struct provisional_entry provisional = {};
        if (entry.kind == ENTRY_PROVISIONAL) {
            provisional = provisional_entry_unpack(entry.payload);
            if (!provisional_name_has_arrived(dimensions, provisional.dimension, provisional.name)) {
                buffer_append(out, start, in.next - start);
                continue;
            }
        }
        pack_int(out, ENTRY_GROUP);
        size_t offset = pack_begin_binary(out);
        if (entry.kind == ENTRY_GROUP) {
            /* A part that lacked both its store and its product may still wait for one of them. */
            struct transaction group = {.contribution = entry.payload};
            if (corrector_rewrite_contribution(corrector, &group, out)) {
                transaction->start_s = group.start_s;
                transaction->span_s = group.span_s;
                has_moved = true;
            }
        } else {
            encode_again(corrector, &provisional, out);
            struct store_window window =
                contribution_get_window((struct text){out->bytes + offset, out->size - offset});
            transaction->start_s = window.start_s;
            transaction->span_s = window.span_s;
            has_moved = true;
        }
        pack_end_binary(out, offset);
    }
    return has_moved;
}

void corrector_drop_entry(struct corrector *corrector, const struct provisional_entry *entry)
{
    struct store_window window = provisional_entry_get_window(entry);
    struct store_correction *store = get_store_correction(corrector, window.store);
    time_range_extend(&store->stale_from_us, &store->stale_until_us, window.start_s * SECOND_US,
                      (window.start_s + window.span_s) * SECOND_US);
}

void corrector_report_stores(struct corrector *corrector, struct buffer *out)
{
    for (uint32_t i = 0; i < corrector->store_names.count; i++)
        store_correction_encode((struct store_correction *)corrector->store_corrections.bytes + i, out);
    intern_table_clear(&corrector->store_names);
    buffer_free(&corrector->store_corrections);
}
