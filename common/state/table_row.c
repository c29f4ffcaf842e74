#include "common/state/table_row.h"

#include "common/state/run.h"

constexpr size_t BLOCK_BATCH_SIZE =
    6; /* its first byte is never 0xff, on which table_key_make_end() relies */
constexpr size_t BLOCK_INDEX_SIZE = 4;
constexpr size_t PACKED_TOTAL_SIZE_MAX = 2 + WIDE_TOTAL_SIZE;

struct text table_key_make(struct key *key, enum row_kind kind, int64_t start_s, struct text store,
                           unsigned shard_index)
{
    put_key_prefix(key->bytes, kind, start_s);
    key->size = key_put_terminated_name(key->bytes + KEY_PREFIX_SIZE, store) - key->bytes;
    if (table_store_is_distributed(store))
        key->bytes[key->size++] = (char)shard_index;
    return (struct text){key->bytes, key->size};
}

struct text table_key_make_block(struct key *key, struct text row_key, int64_t batch, int64_t block_index)
{
    char *at = mempcpy(key->bytes, row_key.bytes, row_key.size);
    big_endian_put(at, batch, BLOCK_BATCH_SIZE);
    big_endian_put(at + BLOCK_BATCH_SIZE, block_index, BLOCK_INDEX_SIZE);
    key->size = row_key.size + BLOCK_BATCH_SIZE + BLOCK_INDEX_SIZE;
    return (struct text){key->bytes, key->size};
}

struct text table_key_make_end(struct key *key, struct text row_key)
{
    return table_key_make_block(key, row_key, -1, 0);
}

struct table_body table_body_unpack(struct text packed)
{
    struct table_body body = {.segments = unpacker_from_text(packed)};
    body.batch = unpack_int(&body.segments);
    body.cell_count = unpack_int(&body.segments);
    body.span_s = unpack_int(&body.segments);
    return body;
}

bool table_body_next_segment(struct table_body *body, struct table_segment *segment)
{
    struct unpacker *in = &body->segments;
    if (!unpacker_has_more(in))
        return false;
    *segment = (struct table_segment){.batch = body->batch};
    if (unpacker_is_at_text(in)) {
        segment->cells = unpack_text(in);
        segment->size = segment->cells.size;
    } else {
        segment->batch = unpack_int(in);
        segment->block_count = unpack_int(in);
        segment->size = unpack_int(in);
    }
    INVARIANT(!in->failed);
    return true;
}

void table_body_begin(struct buffer *out, int64_t batch, int64_t cell_count, int64_t span_s)
{
    pack_int(out, batch);
    pack_int(out, cell_count);
    pack_int(out, span_s);
}

void table_segment_pack(const struct table_segment *segment, struct buffer *out)
{
    if (!segment->block_count) {
        pack_text(out, segment->cells);
        return;
    }
    pack_int(out, segment->batch);
    pack_int(out, segment->block_count);
    pack_int(out, (int64_t)segment->size);
}

void table_row_append(struct buffer *run, struct text key, int64_t batch, int64_t span_s, struct text cells,
                      int64_t cell_count)
{
    pack_text(run, key);
    buffer_reserve(run, LONG_HEADER_SIZE);
    size_t body_offset = run->size += LONG_HEADER_SIZE;
    table_body_begin(run, batch, cell_count, span_s);
    pack_text(run, cells);
    run_end_row(run, body_offset);
}

[[gnu::flatten]] void table_sums_add_cell(struct table_sums *sums, struct table_cell cell)
{
    struct unpacker in = {(const uint8_t *)cell.groups.bytes + cell.groups.size,
                          (const uint8_t *)cell.packed.bytes + cell.packed.size, false};
    int64_t batch = unpack_int(&in);
    size_t count = 0;
    for (; unpacker_has_more(&in) && count < TABLE_SUMS_MAX; count++)
        sums->values[count] = unpack_total(&in) + (count < sums->count ? sums->values[count] : 0);
    INVARIANT(!in.failed && !unpacker_has_more(&in));
    sums->batch = MAX(sums->batch, batch);
    sums->count = MAX(sums->count, count);
}

static char *put_sums(char *at, const total *sums, size_t sum_count)
{
    while (sum_count && sums[sum_count - 1] == 0)
        sum_count--;
    for (size_t i = 0; i < sum_count; i++)
        at = put_total(at, sums[i]);
    return at;
}

void table_sums_pack(const total *sums, size_t sum_count, struct buffer *out)
{
    char *start = buffer_reserve(out, sum_count * PACKED_TOTAL_SIZE_MAX);
    out->size += put_sums(start, sums, sum_count) - start;
}

/* The payload's size is known only once it is written.  One byte is reserved, which nearly always suffices.
 */
[[gnu::flatten]] void table_cell_pack(struct text groups, int64_t batch, const total *sums, size_t sum_count,
                                      struct buffer *out)
{
    char *start =
        buffer_reserve(out, 3 * PACKED_INT_SIZE_MAX + groups.size + sum_count * PACKED_TOTAL_SIZE_MAX);
    char *size_field = put_int(start, (int64_t)groups.size);
    char *payload = groups.size ? mempcpy(size_field + 1, groups.bytes, groups.size) : size_field + 1;
    char *end = put_sums(put_int(payload, batch), sums, sum_count);
    *size_field = (char)(end - payload);
    if (G_UNLIKELY(end - payload > INT8_MAX)) {
        char packed_size[PACKED_INT_SIZE_MAX];
        size_t field_size = put_int(packed_size, end - payload) - packed_size;
        memmove(size_field + field_size, size_field + 1, end - size_field - 1);
        memcpy(size_field, packed_size, field_size);
        end += field_size - 1;
    }
    out->size += end - start;
}

/* Appends the sum of two inline segments.  Returns the number of cells that both have. */
static int64_t merge_cells(struct text earlier, struct text later, struct buffer *out)
{
    int64_t common_count = 0;
    struct unpacker a = unpacker_from_text(earlier), b = unpacker_from_text(later);
    while (unpacker_has_more(&a) && unpacker_has_more(&b)) {
        struct unpacker next_a = a, next_b = b;
        struct table_cell x = table_cell_read(&next_a), y = table_cell_read(&next_b);
        int order = text_compare(x.groups, y.groups);
        a = order <= 0 ? next_a : a;
        b = order >= 0 ? next_b : b;
        if (order) {
            buffer_append_text(out, order < 0 ? x.packed : y.packed);
            continue;
        }
        struct table_sums sums;
        table_sums_clear(&sums);
        table_sums_add_cell(&sums, x);
        table_sums_add_cell(&sums, y);
        table_cell_pack(x.groups, sums.batch, sums.values, sums.count, out);
        common_count++;
    }
    buffer_append_text(out, unpacker_get_remaining(unpacker_has_more(&a) ? &a : &b));
    return common_count;
}

void table_row_add(struct text earlier, struct text later, struct buffer *out)
{
    struct table_body a = table_body_unpack(earlier), b = table_body_unpack(later), rest = b;
    struct text kept = unpacker_get_remaining(&a.segments);
    struct table_segment last = {}, first = {};
    size_t last_offset = 0;
    while (unpacker_has_more(&a.segments)) {
        last_offset = (const char *)a.segments.next - kept.bytes;
        table_body_next_segment(&a, &last);
    }
    table_body_next_segment(&rest, &first);

    SCOPED_BUFFER(merged);
    int64_t cell_count = a.cell_count + b.cell_count;
    if (last.cells.size && first.cells.size && last.size + first.size <= 2 * TABLE_INLINE_BYTES_MAX) {
        buffer_reserve(&merged, last.size + first.size);
        cell_count -= merge_cells(last.cells, first.cells, &merged);
        kept.size = last_offset;
        b = rest;
    }
    table_body_begin(out, b.batch, cell_count, b.span_s);
    buffer_append_text(out, kept);
    if (merged.size)
        pack_text(out, buffer_get_text(&merged));
    buffer_append_text(out, unpacker_get_remaining(&b.segments));
}

void table_split_groups(struct text groups, struct text *values, size_t group_count)
{
    for (size_t i = 0; i + 1 < group_count; i++) {
        values[i] = key_get_terminated_name(groups);
        size_t size = values[i].size + KEY_TERMINATOR_SIZE;
        groups = (struct text){groups.bytes + size, groups.size - size};
    }
    if (group_count)
        values[group_count - 1] = groups;
}
