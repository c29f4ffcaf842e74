#include "worker/transactions/appender.h"

#include "common/state/fields.h"

void transaction_runs_free(struct transaction_runs *runs)
{
    buffer_free(&runs->index);
    buffer_free(&runs->blocks);
}

static void open_block(struct transaction_appender *appender)
{
    struct buffer *out = &appender->out->blocks;
    struct key key;
    pack_text(out, section_make_key(&key, appender->shard_index, SECTION_BLOCKS, appender->head.next_number));
    appender->body_offset = pack_begin_binary(out);
    pack_int(out, appender->batch);
    appender->records_offset = out->size;
}

void transaction_appender_close_block(struct transaction_appender *appender)
{
    if (appender->record_count == 0)
        return;
    struct buffer *out = &appender->out->blocks;
    struct block_trailer trailer = {htole32(appender->origins.size), htole16(appender->record_count)};
    buffer_append_text(out, buffer_get_text(&appender->origins));
    buffer_append(out, appender->offsets, appender->record_count * sizeof *appender->offsets);
    buffer_append(out, &trailer, sizeof trailer);
    pack_end_binary(out, appender->body_offset);
    appender->head.next_number++;
    appender->head.record_count += (int64_t)appender->record_count;
    appender->record_count = appender->origins.size = 0;
    appender->last_origin = (struct text){};
}

/* Makes `origin` the last origin of the open block, and adds it to the block if it is new there. */
static void select_origin(struct transaction_appender *appender, struct text origin)
{
    struct buffer *origins = &appender->origins;
    struct unpacker in = unpacker_from_text(buffer_get_text(origins));
    for (appender->last_origin_index = 0; unpacker_has_more(&in); appender->last_origin_index++)
        if (text_equal(appender->last_origin = unpack_text(&in), origin))
            return;
    pack_text(origins, origin);
    appender->last_origin = (struct text){origins->bytes + origins->size - origin.size, origin.size};
}

void transaction_appender_add_record(struct transaction_appender *appender, uint64_t hash, struct text record,
                                     struct text origin)
{
    struct buffer *out = &appender->out->blocks;
    bool has_same_origin = appender->last_origin.size == origin.size &&
                           memcmp(appender->last_origin.bytes, origin.bytes, origin.size) == 0;
    size_t body_size = out->size - appender->body_offset + record.size + appender->origins.size +
                       (has_same_origin ? 0 : LONG_HEADER_SIZE + origin.size) +
                       (appender->record_count + 1) * sizeof(uint16_t) + sizeof(struct block_trailer);
    if (G_UNLIKELY(body_size > PAGE_BODY_SIZE || appender->record_count == LOG_BLOCK_RECORDS_MAX))
        transaction_appender_close_block(appender);
    if (G_UNLIKELY(appender->record_count == 0))
        open_block(appender);
    if (G_UNLIKELY(!has_same_origin || appender->record_count == 0))
        select_origin(appender, origin);

    uint64_t location = (uint64_t)appender->head.next_number << RECORD_INDEX_BITS | appender->record_count;
    entry_list_append(&appender->entries, index_make_entry(hash, location));
    appender->offsets[appender->record_count++] = htole16(out->size - appender->records_offset);
    struct transaction_header *header = memcpy(buffer_reserve(out, record.size), record.bytes, record.size);
    header->origin_index = appender->last_origin_index;
    out->size += record.size;
}

struct text transaction_appender_add(struct transaction_appender *appender,
                                     const struct transaction *transaction)
{
    appender->record.size = appender->origin.size = 0;
    transaction_pack(transaction, &appender->record);
    transaction_pack_origin(transaction->source_hash, &transaction->position, &appender->origin);
    struct text record = buffer_get_text(&appender->record);
    transaction_appender_add_record(appender, index_hash_key(&transaction->key), record,
                                    buffer_get_text(&appender->origin));
    return record;
}

void transaction_appender_cancel(struct transaction_appender *appender, struct index_entry entry)
{
    entry_list_append(&appender->entries, entry);
    appender->head.obsolete_count++;
}

void transaction_appender_finish(struct transaction_appender *appender)
{
    transaction_appender_close_block(appender);
    struct entry_list *list = &appender->entries;
    struct index_run_id run = {appender->shard_index, SECTION_FIRST_TIER, appender->head.next_number};
    appender->head.next_number += list->count > 0;

    struct buffer *out = &appender->out->index;
    entry_list_sort(list);
    buffer_reserve(out, list->count * (INDEX_ENTRY_SIZE + 1));
    index_pack_rows(run, appender->batch, list->entries, list->count, out);

    struct key key;
    pack_text(out, section_make_key(&key, appender->shard_index, SECTION_HEAD, 0));
    size_t body = pack_begin_binary(out);
    pack_int(out, appender->batch);
    pack_fields(out, LOG_HEAD_FIELDS(&appender->head));
    pack_end_binary(out, body);

    entry_list_free(list);
    buffer_free(&appender->record);
    buffer_free(&appender->origin);
    buffer_free(&appender->origins);
}
