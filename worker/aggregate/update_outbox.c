#define XXH_INLINE_ALL
#include "worker/aggregate/update_outbox.h"

#include <xxhash.h>

#include "worker/transactions/index.h"

/* An update is either in the outbox or in the writer's run.  The shard that is being resolved has both, and
 * its lookups, for which each update is charged this fraction more. */
constexpr size_t SHARD_COPY_DIVISOR = 2;

/* The sums of a contribution are added, and those of the one that it replaces are subtracted.  As partial
 * sums they take this many times their encoded size. */
constexpr size_t SUM_EXPANSION = 5;
constexpr size_t WINDOW_ENTRY_SIZE = 12; /* typical, without its store */

/* The reader does not know the size of the contribution that a removal subtracts, so it assumes this. */
constexpr size_t REMOVED_CONTRIBUTION_BYTES = 400;

static void append_update(struct buffer *out, struct text record, uint16_t store_hash, uint8_t flags)
{
    struct update_header header = {sizeof header + record.size, record.size, store_hash, flags, 0};
    buffer_append(out, &header, sizeof header);
    buffer_append_text(out, record);
}

void update_append_move(struct buffer *out, struct text record)
{
    append_update(out, record, index_hash_store(transaction_unpack(record, (struct text){}).key.store),
                  UPDATE_IS_MOVE);
}

static void encode_origin(struct update_outbox *outbox)
{
    struct buffer encoded = {};
    transaction_pack_origin(outbox->origin.source_hash, &outbox->origin.position, &encoded);
    outbox->origin_generation +=
        !text_equal(buffer_get_text(&encoded), buffer_get_text(&outbox->encoded_origin));
    buffer_free(&outbox->encoded_origin);
    outbox->encoded_origin = encoded;
    outbox->origin.is_encoded = true;
}

/* Returns the buffer of the id's shard, in which the current origin is in effect. */
static inline struct buffer *select_buffer(struct update_outbox *outbox, struct transaction_id id)
{
    if (G_UNLIKELY(!outbox->origin.is_encoded))
        encode_origin(outbox);
    unsigned shard = (uint64_t)id.low * outbox->shard_count >> 32;
    struct buffer *out = &outbox->updates[shard];
    if (G_UNLIKELY(out->size == 0 || outbox->shard_origin_generations[shard] != outbox->origin_generation)) {
        /* Growing the buffer step by step would copy it, and the last batch predicts its size. */
        if (out->size == 0)
            buffer_reserve(out, outbox->previous_sizes[shard] + outbox->previous_sizes[shard] / 8);
        append_update(out, buffer_get_text(&outbox->encoded_origin), 0, UPDATE_IS_ORIGIN);
        outbox->shard_origin_generations[shard] = outbox->origin_generation;
        outbox->charged_bytes += outbox->encoded_origin.size;
    }
    return out;
}

static inline struct transaction_key make_key(const struct update_origin *origin, const struct event *event)
{
    XXH128_hash_t hash = XXH3_128bits(event->id.bytes, event->id.size);
    struct transaction_id id = {hash.high64 ^ origin->source_hash, (uint32_t)hash.low64};
    return origin->is_across_stores || event->kind == EVENT_KIND_ANY
               ? (struct transaction_key){id, EVENT_KIND_ANY, {}}
               : (struct transaction_key){id, event->kind, event->store};
}

static struct record_position get_position(const struct update_origin *origin, const struct record *record)
{
    return (struct record_position){.offset = origin->flags & UPDATE_IS_RETRY ? origin->position.offset
                                                                              : record->position,
                                    .timestamp_us = record->timestamp_us};
}

/* Leaves space for a record's prefix after the header. */
static inline struct update_header *begin_update(struct update_outbox *outbox,
                                                 const struct transaction_key *key, unsigned flags,
                                                 struct buffer *out)
{
    struct update_header *header = (void *)buffer_reserve(out, sizeof *header + TRANSACTION_PREFIX_SIZE_MAX);
    __builtin_prefetch((char *)header + 256, 1);
    header->store_hash = index_hash_store(key->store);
    header->flags = outbox->origin.flags | flags;
    outbox->update_offset = out->size;
    out->size += sizeof *header;
    return header;
}

static inline const struct update_header *end_update(struct update_outbox *outbox,
                                                     const struct record *record, struct buffer *out)
{
    size_t record_size = out->size - outbox->update_offset - sizeof(struct update_header);
    if (G_UNLIKELY(outbox->origin.describe_record)) {
        struct reject reject = outbox->origin.describe_record(outbox->origin.context, record);
        reject_pack(&reject, 0, out);
    }
    struct update_header *header = (void *)(out->bytes + outbox->update_offset);
    header->record_size = record_size;
    header->size = out->size - outbox->update_offset;
    outbox->previous_sizes[out - outbox->updates] = out->size;
    outbox->charged_bytes += header->size + header->size / SHARD_COPY_DIVISOR;
    return header;
}

struct buffer *update_outbox_begin_version(struct update_outbox *outbox, const struct record *record,
                                           const struct event *event)
{
    struct transaction_key key = make_key(&outbox->origin, event);
    struct record_position position = get_position(&outbox->origin, record);
    struct buffer *out = select_buffer(outbox, key.id);
    struct update_header *header = begin_update(outbox, &key, 0, out);
    uint8_t flags = key.kind | TRANSACTION_KEY_HAS_STORE * (key.store.size > 0) |
                    TRANSACTION_HAS_VERSION * (event->version != VERSION_NONE);
    char *start = (char *)(header + 1);
    header->contribution_offset =
        transaction_put_prefix(start, key.id, flags, &position, event->version) - start;
    out->size += header->contribution_offset;
    return out;
}

void update_outbox_end_version(struct update_outbox *outbox, const struct record *record,
                               const struct event *event, struct buffer *out)
{
    const struct update_header *header = end_update(outbox, record, out);
    size_t contribution_size = header->record_size - header->contribution_offset;
    outbox->charged_bytes +=
        SUM_EXPANSION * (contribution_size - MIN(contribution_size, WINDOW_ENTRY_SIZE + event->store.size));
}

void update_outbox_add_removal(struct update_outbox *outbox, const struct record *record,
                               const struct event *event, int64_t us, unsigned flags)
{
    struct transaction removal = {.key = make_key(&outbox->origin, event),
                                  .is_removed = true,
                                  .has_version = event->version != VERSION_NONE,
                                  .version = event->version,
                                  .position = get_position(&outbox->origin, record),
                                  .store = event->store,
                                  .start_s = divide_floor(us, SECOND_US)};
    struct buffer *out = select_buffer(outbox, removal.key.id);
    begin_update(outbox, &removal.key, flags, out)->contribution_offset = 0;
    transaction_pack(&removal, out);
    end_update(outbox, record, out);
    outbox->charged_bytes += SUM_EXPANSION * REMOVED_CONTRIBUTION_BYTES;
}
