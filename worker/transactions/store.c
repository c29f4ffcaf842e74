#include "worker/transactions/store.h"

#include "common/state/fields.h"

struct transaction_block transaction_block_from_body(int64_t number, struct text body)
{
    struct unpacker in = unpacker_from_text(body);
    int64_t batch = unpack_int(&in);
    struct block_trailer trailer;
    INVARIANT(unpacker_get_remaining(&in).size > sizeof trailer);
    memcpy(&trailer, in.end - sizeof trailer, sizeof trailer);
    size_t record_count = le16toh(trailer.record_count), origins_size = le32toh(trailer.origins_size);
    size_t suffix_size = origins_size + record_count * sizeof(uint16_t) + sizeof trailer;
    struct text records = unpacker_get_remaining(&in);
    INVARIANT(records.size > suffix_size);
    records.size -= suffix_size;
    const char *origins = records.bytes + records.size;
    return (struct transaction_block){
        number, batch, record_count, records, {origins, origins_size}, origins + origins_size};
}

static size_t get_record_offset(const struct transaction_block *block, size_t record_index)
{
    if (record_index == block->record_count)
        return block->records.size;
    uint16_t offset;
    memcpy(&offset, block->offsets + record_index * sizeof offset, sizeof offset);
    return le16toh(offset);
}

struct transaction transaction_block_get(const struct transaction_block *block, size_t record_index)
{
    INVARIANT(record_index < block->record_count);
    size_t offset = get_record_offset(block, record_index);
    struct text record = {block->records.bytes + offset, get_record_offset(block, record_index + 1) - offset};
    struct unpacker origins = unpacker_from_text(block->origins);
    for (unsigned i = ((const struct transaction_header *)record.bytes)->origin_index; i > 0; i--)
        unpack_text(&origins);
    return transaction_unpack(record, unpack_text(&origins));
}

/* A cursor over either the shard or a spill.  Over a spill it only moves forwards. */
struct row_cursor {
    struct shard *shard;
    struct run_cursor run; /* `run.row` is the current row of both */
};

static bool seek_row(struct row_cursor *cursor, struct text key, GError **error)
{
    if (cursor->shard)
        return shard_seek(cursor->shard, key, &cursor->run.row, error);
    run_cursor_seek(&cursor->run, key);
    return true;
}

static bool advance_row(struct row_cursor *cursor, GError **error)
{
    if (cursor->shard)
        return shard_next(cursor->shard, &cursor->run.row, error);
    run_cursor_advance(&cursor->run);
    return true;
}

/* Index 0 is the shard, and the spills follow. */
static struct row_cursor open_cursor(const struct row_sources *sources, size_t source_index)
{
    return source_index ? (struct row_cursor){.run = sources->spills[source_index - 1]}
                        : (struct row_cursor){.shard = sources->shard};
}

bool transaction_store_read_head(const struct row_sources *sources, struct transaction_log_head *head,
                                 GError **error)
{
    *head = (struct transaction_log_head){};
    if (!sources->shard)
        return true;
    struct row_cursor newest = open_cursor(sources, sources->spill_count);
    struct key key;
    if (!seek_row(&newest, section_make_key(&key, sources->shard->index, SECTION_HEAD, 0), error))
        return false;
    if (key_get_section(newest.run.row.key) == SECTION_HEAD) {
        struct unpacker in = body_skip_batch(newest.run.row.body);
        unpack_fields(&in, LOG_HEAD_FIELDS(head));
        INVARIANT(!in.failed);
    }
    return true;
}

bool transaction_store_seek_block(struct shard *shard, int64_t number, struct transaction_block *block,
                                  GError **error)
{
    struct key key;
    struct row row;
    if (!shard_seek(shard, section_make_key(&key, shard->index, SECTION_BLOCKS, number), &row, error))
        return false;
    *block = key_get_section(row.key) == SECTION_BLOCKS
                 ? transaction_block_from_body(key_get_section_number(row.key), row.body)
                 : (struct transaction_block){};
    return true;
}

/* Starts at the run's first row, and reads only the rows that a probe falls in. */
static bool match_run(struct row_cursor *cursor, struct index_run_id run, const struct entry_list *probes,
                      struct entry_list *matches, GError **error)
{
    const struct index_entry *probe = probes->entries, *end = probe + probes->count;
    while (index_run_has_key(run, cursor->run.row.key)) {
        struct index_row row = index_row_from_body(cursor->run.row.body);
        if ((probe = index_row_match_probes(row, probe, end, matches)) == end)
            break;
        /* A step is cheaper than a seek, and the next row spans about as many hashes as this one. */
        uint64_t lowest = index_row_get_high(row, 0), highest = index_row_get_high(row, row.count - 1);
        bool is_near = probe->high <= highest || probe->high - highest < highest - lowest;
        struct key key;
        if (!(is_near ? advance_row(cursor, error)
                      : seek_row(cursor, index_make_row_key(&key, run, (struct index_entry){probe->high, 0}),
                                 error)))
            return false;
    }
    return true;
}

static bool match_runs(struct row_cursor cursor, unsigned shard_index, const struct entry_list *probes,
                       struct entry_list *matches, GError **error)
{
    for (struct index_run_id run = {shard_index, SECTION_FIRST_TIER, 0};; run.number++) {
        struct key key;
        if (!seek_row(&cursor, section_make_key(&key, shard_index, run.section, run.number), error))
            return false;
        if (!key_is_in_index(cursor.run.row.key))
            return true;
        run.section = key_get_section(cursor.run.row.key);
        run.number = key_get_section_number(cursor.run.row.key);
        if (!match_run(&cursor, run, probes, matches, error))
            return false;
    }
}

static void drop_cancelled(struct entry_list *sorted)
{
    size_t count = 0;
    for (size_t i = 0; i < sorted->count; i++) {
        if (count > 0 && index_entry_equals(sorted->entries[count - 1], sorted->entries[i]))
            count--;
        else
            sorted->entries[count++] = sorted->entries[i];
    }
    sorted->count = count;
}

bool transaction_store_find_entries(const struct row_sources *sources, const struct entry_list *probes,
                                    struct entry_list *entries, GError **error)
{
    for (size_t i = 0; sources->shard && probes->count && i <= sources->spill_count; i++)
        if (!match_runs(open_cursor(sources, i), sources->shard->index, probes, entries, error))
            return false;
    entry_list_sort(entries);
    drop_cancelled(entries);
    return true;
}

/* Each block is read and verified once, in the order of the log.  That is also the order of the sources. */
static bool read_blocks(const struct row_sources *sources, struct transaction_matches *matches,
                        GError **error)
{
    SCOPED_ENTRY_LIST(by_location);
    for (size_t i = 0; i < matches->list.count; i++)
        entry_list_append(&by_location,
                          (struct index_entry){index_entry_get_location(matches->list.entries[i]), i});
    entry_list_sort(&by_location);
    size_t source_index = 0;
    struct row_cursor cursor = open_cursor(sources, source_index);
    for (size_t i = 0; i < by_location.count;) {
        struct key storage;
        struct text key = section_make_key(&storage, sources->shard->index, SECTION_BLOCKS,
                                           (int64_t)(by_location.entries[i].high >> RECORD_INDEX_BITS));
        if (!text_equal(cursor.run.row.key, key) && !seek_row(&cursor, key, error))
            return false;
        if (text_equal(cursor.run.row.key, key))
            matches->bodies[by_location.entries[i++].low] = cursor.run.row.body;
        else if (source_index < sources->spill_count)
            cursor = open_cursor(sources, ++source_index);
        else
            return state_set_damaged_error(error, sources->shard->path, "has lost a block of transactions");
    }
    return true;
}

bool transaction_store_find(const struct row_sources *sources, const struct entry_list *probes,
                            struct transaction_matches *matches, GError **error)
{
    if (!transaction_store_find_entries(sources, probes, &matches->list, error))
        return false;
    matches->bodies = g_new(struct text, matches->list.count);
    return read_blocks(sources, matches, error);
}

static struct transaction_block get_block(const struct transaction_matches *matches, size_t index,
                                          size_t *record_index)
{
    uint64_t location = index_entry_get_location(matches->list.entries[index]);
    *record_index = location % LOG_BLOCK_RECORDS_MAX;
    return transaction_block_from_body((int64_t)(location >> RECORD_INDEX_BITS), matches->bodies[index]);
}

struct transaction transaction_matches_get(const struct transaction_matches *matches, size_t index)
{
    size_t record_index;
    struct transaction_block block = get_block(matches, index, &record_index);
    return transaction_block_get(&block, record_index);
}

/* A record is found through both ends of its block, so those are fetched a stage earlier. */
void transaction_matches_prefetch(const struct transaction_matches *matches, size_t index)
{
    constexpr size_t STAGE_DISTANCE = 2;
    constexpr size_t CACHE_LINE_SIZE = 64;
    constexpr size_t SUFFIX_LINE_COUNT = 4;
    if (index + 2 * STAGE_DISTANCE >= matches->list.count)
        return;
    struct text body = matches->bodies[index + 2 * STAGE_DISTANCE];
    __builtin_prefetch(body.bytes);
    for (size_t offset = 1; offset < MIN(body.size, SUFFIX_LINE_COUNT * CACHE_LINE_SIZE);
         offset += CACHE_LINE_SIZE)
        __builtin_prefetch(body.bytes + body.size - offset);
    size_t record_index;
    struct transaction_block block = get_block(matches, index + STAGE_DISTANCE, &record_index);
    __builtin_prefetch(block.records.bytes + get_record_offset(&block, record_index));
    __builtin_prefetch(block.records.bytes + get_record_offset(&block, record_index + 1) - 1);
}

void transaction_matches_free(struct transaction_matches *matches)
{
    entry_list_free(&matches->list);
    g_clear_pointer(&matches->bodies, g_free);
}
