#include "worker/storage/delta_writer.h"

#include <xxhash.h>

/* A block fills one overflow page.  LMDB reuses single pages at once, but must search its whole free list for
 * consecutive ones. */
constexpr size_t PAGE_BYTES = 4096;
constexpr size_t BLOCK_CELL_BYTES_MAX = PAGE_BYTES - 48;

/* A delta is merged once the newer cells are between 1 and 2 times this multiple of its size.  A cell is then
 * written three or four times, and a partition has about ten deltas.  The oldest delta has a low ratio, which
 * keeps a partition under 2.5 times the size of its sums. */
constexpr double TIER_RATIO = 6;
constexpr double OLDEST_DELTA_RATIO = 0.7;

/* Above the mean that those ratios need, so that postponed merges catch up. */
constexpr int64_t BUDGET_RUN_MULTIPLE = 6;
constexpr int64_t BUDGET_BYTES_MIN = 1 << 20;

/* A partition with this many deltas ignores the budget. */
constexpr size_t POSTPONED_DELTAS_MAX = 32;

void delta_writer_clear(struct delta_writer *writer)
{
    table_merger_clear(&writer->merger);
    buffer_free(&writer->stored);
    buffer_free(&writer->deltas);
    buffer_free(&writer->cells);
    buffer_free(&writer->body);
}

int64_t delta_writer_get_budget_bytes(size_t run_size)
{
    return BUDGET_BYTES_MIN + BUDGET_RUN_MULTIPLE * (int64_t)run_size;
}

/* Stores grow at similar rates.  Without this factor from 1 to 2, they would all merge in the same batch. */
static double get_jitter(struct text row_key, const struct table_segment *delta)
{
    return 1 + (double)(uint32_t)XXH3_64bits_withSeed(row_key.bytes, row_key.size, delta->batch) / UINT32_MAX;
}

/* Returns how many of the oldest deltas stay as they are. */
static size_t count_kept_deltas(const struct delta_writer *writer, struct text row_key,
                                const struct table_segment *deltas, size_t delta_count, size_t newer_bytes)
{
    bool has_budget = writer->compaction_budget_bytes > 0 || delta_count >= POSTPONED_DELTAS_MAX;
    size_t kept_count = delta_count;
    for (size_t i = delta_count; i-- > 0; newer_bytes += deltas[i].size) {
        double ratio = (i ? TIER_RATIO : OLDEST_DELTA_RATIO) * get_jitter(row_key, &deltas[i]);
        if (newer_bytes + deltas[i].size <= BLOCK_CELL_BYTES_MAX ||
            (has_budget && (double)newer_bytes >= ratio * (double)deltas[i].size))
            kept_count = i;
    }
    return kept_count;
}

/* Writes the first `size` bytes of the pending cells as the delta's next block. */
static bool write_block(struct delta_writer *writer, struct text row_key, struct table_segment *delta,
                        size_t size, int64_t cell_count, GError **error)
{
    writer->body.size = 0;
    table_body_begin(&writer->body, delta->batch, cell_count, 0);
    pack_text(&writer->body, (struct text){writer->cells.bytes, size});
    memmove(writer->cells.bytes, writer->cells.bytes + size, writer->cells.size -= size);
    delta->size += size;
    struct key key;
    struct row block = {table_key_make_block(&key, row_key, delta->batch, delta->block_count++),
                        buffer_get_text(&writer->body)};
    return shard_put(writer->shard, block, error) &&
           writer->account_write(writer->context, MAX(block.body.size, PAGE_BYTES));
}

/* Drains the merger into `segment`, which stays inline if it is small.  Sets the number of inline cells. */
static bool write_segment(struct delta_writer *writer, struct text row_key, struct table_segment *segment,
                          int64_t *cell_count, GError **error)
{
    struct buffer *cells = &writer->cells;
    for (cells->size = 0, *cell_count = 0; table_merger_next(&writer->merger); ++*cell_count) {
        size_t size = cells->size;
        table_merger_pack_cell(&writer->merger, cells);
        if (cells->size <= BLOCK_CELL_BYTES_MAX || size == 0)
            continue;
        if (!write_block(writer, row_key, segment, size, *cell_count, error))
            return false;
        *cell_count = 0;
    }
    if (!table_merger_check(&writer->merger, error))
        return false;
    if (!segment->block_count && cells->size <= TABLE_INLINE_BYTES_MAX) {
        segment->cells = buffer_get_text(cells);
        return true;
    }
    int64_t last_cell_count = *cell_count;
    *cell_count = 0;
    return write_block(writer, row_key, segment, cells->size, last_cell_count, error);
}

/* Deletes the blocks of the deltas from `from_batch` up to, but not including, `to_batch`. */
static bool delete_deltas(struct delta_writer *writer, struct text row_key, int64_t from_batch,
                          int64_t to_batch, GError **error)
{
    struct key from, to;
    return shard_delete_range(writer->shard, table_key_make_block(&from, row_key, from_batch, 0),
                              table_key_make_block(&to, row_key, to_batch, 0), error);
}

/* Lists the body's deltas, and passes its inline segments to the merger.  Returns the size of the latter. */
static size_t add_segments(struct delta_writer *writer, struct text row_key, struct table_body body)
{
    size_t inline_bytes = 0;
    for (struct table_segment segment; table_body_next_segment(&body, &segment);) {
        if (segment.block_count)
            buffer_append(&writer->deltas, &segment, sizeof segment);
        else
            table_merger_add_segment(&writer->merger, nullptr, row_key, &segment);
        inline_bytes += segment.cells.size;
    }
    return inline_bytes;
}

bool delta_writer_add_row(struct delta_writer *writer, struct text stored, struct row row, GError **error)
{
    table_merger_reset(&writer->merger, 0);
    writer->stored.size = writer->deltas.size = 0;
    size_t inline_bytes = 0;
    if (stored.size) {
        buffer_append_text(&writer->stored, stored);
        inline_bytes = add_segments(writer, row.key, table_body_unpack(buffer_get_text(&writer->stored)));
    }
    struct table_body body = table_body_unpack(row.body);
    inline_bytes += add_segments(writer, row.key, body);
    const struct table_segment *deltas = (const struct table_segment *)writer->deltas.bytes;
    size_t delta_count = writer->deltas.size / sizeof *deltas;
    size_t kept_count = count_kept_deltas(writer, row.key, deltas, delta_count, inline_bytes);
    for (size_t i = kept_count; i < delta_count; i++) {
        table_merger_add_segment(&writer->merger, writer->shard, row.key, &deltas[i]);
        writer->compaction_budget_bytes -= (int64_t)deltas[i].size;
    }

    /* An interrupted apply of this batch may have left blocks. */
    struct table_segment added = {.batch = body.batch};
    int64_t cell_count;
    if (!delete_deltas(writer, row.key, body.batch, body.batch + 1, error) ||
        !write_segment(writer, row.key, &added, &cell_count, error))
        return false;

    writer->body.size = 0;
    table_body_begin(&writer->body, body.batch, cell_count, body.span_s);
    for (size_t i = 0; i < kept_count; i++)
        table_segment_pack(&deltas[i], &writer->body);
    table_segment_pack(&added, &writer->body);
    return (kept_count == delta_count ||
            delete_deltas(writer, row.key, deltas[kept_count].batch, body.batch, error)) &&
           shard_put(writer->shard, (struct row){row.key, buffer_get_text(&writer->body)}, error) &&
           writer->account_write(writer->context, PAGE_BYTES);
}
