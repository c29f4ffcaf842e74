#include "common/state/table_merger.h"

struct segment_cursor {
    struct table_cell cell; /* `packed` is empty at the end */
    struct unpacker rest;   /* of the inline segment, or of `block` */
    int64_t batch, next_block, block_count;
    struct shard *shard;
    struct buffer block; /* a copy, since a write to the shard can move the original */
    struct key row_key;
};

void table_merger_clear(struct table_merger *merger)
{
    for (size_t i = 0; i < merger->capacity; i++) {
        buffer_free(&merger->cursors[i]->block);
        g_free(merger->cursors[i]);
    }
    g_clear_pointer(&merger->cursors, g_free);
    g_clear_pointer(&merger->prefixes, g_free);
    g_clear_pointer(&merger->tree, g_free);
    merger->capacity = 0;
    table_merger_reset(merger, 0);
    buffer_free(&merger->first_cell);
    g_clear_error(&merger->error);
}

void table_merger_reset(struct table_merger *merger, int64_t changed_after)
{
    merger->active_count = merger->count = 0;
    merger->has_tree = false;
    merger->changed_after = changed_after;
}

bool table_merger_check(struct table_merger *merger, GError **error)
{
    if (!merger->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&merger->error));
    return false;
}

/* Returns the block's cells, which are borrowed from the shard, or empty text after an error. */
static struct text read_block(struct table_merger *merger, const struct segment_cursor *cursor, int64_t index)
{
    struct key storage;
    struct text key =
                    table_key_make_block(&storage, (struct text){cursor->row_key.bytes, cursor->row_key.size},
                                         cursor->batch, index),
                packed;
    if (merger->error || !shard_get(cursor->shard, key, &packed, &merger->error))
        return (struct text){};
    struct table_body body = table_body_unpack(packed);
    return unpack_text(&body.segments);
}

[[gnu::noinline]] static void load_next_block(struct table_merger *merger, struct segment_cursor *cursor)
{
    cursor->block.size = 0;
    if (cursor->next_block < cursor->block_count)
        buffer_append_text(&cursor->block, read_block(merger, cursor, cursor->next_block++));
    cursor->rest = unpacker_from_text(buffer_get_text(&cursor->block));
}

static inline void advance_cursor(struct table_merger *merger, struct segment_cursor *cursor)
{
    if (G_UNLIKELY(!unpacker_has_more(&cursor->rest)))
        load_next_block(merger, cursor);
    cursor->cell = unpacker_has_more(&cursor->rest) ? table_cell_read(&cursor->rest) : (struct table_cell){};
}

static bool does_block_start_by(struct table_merger *merger, const struct segment_cursor *cursor,
                                int64_t index, struct text groups)
{
    struct unpacker cells =
        unpacker_from_text(index < cursor->block_count ? read_block(merger, cursor, index) : (struct text){});
    return unpacker_has_more(&cells) && text_compare(table_cell_read(&cells).groups, groups) <= 0;
}

/* An exponential search for the block that can hold `groups`. */
static void skip_blocks(struct table_merger *merger, struct segment_cursor *cursor, struct text groups)
{
    int64_t step = 1;
    for (; does_block_start_by(merger, cursor, cursor->next_block + step, groups); step *= 2)
        cursor->next_block += step;
    while (step /= 2)
        if (does_block_start_by(merger, cursor, cursor->next_block + step, groups))
            cursor->next_block += step;
}

/* Advances to the first cell at or after `groups`, and returns whether that cell has `groups`. */
static bool seek_cursor(struct table_merger *merger, struct segment_cursor *cursor, struct text groups)
{
    int order = 1;
    while (cursor->cell.packed.size && (order = text_compare(cursor->cell.groups, groups)) < 0) {
        if (!unpacker_has_more(&cursor->rest))
            skip_blocks(merger, cursor, groups);
        advance_cursor(merger, cursor);
    }
    return order == 0;
}

/* A prefix is the first 15 bytes of the groups, zero-padded, and then their size or this value.  Prefixes
 * sort as the groups do, unless they are equal and end in this. */
constexpr uint8_t PREFIX_TRUNCATED = 16;
constexpr groups_prefix PREFIX_END = ~(groups_prefix)0;

static inline groups_prefix make_prefix(const struct segment_cursor *cursor)
{
    struct text groups = cursor->cell.groups;
    if (G_UNLIKELY(!cursor->cell.packed.size))
        return PREFIX_END;
    size_t size = MIN(groups.size, PREFIX_TRUNCATED - 1U);
    char padded[sizeof(groups_prefix)];
    if (G_UNLIKELY((size_t)((const char *)cursor->rest.end - groups.bytes) < sizeof padded))
        groups.bytes = memcpy(memset(padded, 0, sizeof padded), groups.bytes, size);
    groups_prefix bytes =
        (groups_prefix)big_endian_get(groups.bytes, 8) << 64 | big_endian_get(groups.bytes + 8, 8);
    return (bytes & ~(PREFIX_END >> 8 * size)) | MIN(groups.size, PREFIX_TRUNCATED);
}

static inline bool is_before(const struct table_merger *merger, size_t a, size_t b)
{
    groups_prefix x = merger->prefixes[a], y = merger->prefixes[b];
    if (G_UNLIKELY((uint8_t)x == PREFIX_TRUNCATED) && x == y)
        return text_compare(merger->cursors[a]->cell.groups, merger->cursors[b]->cell.groups) < 0;
    return x < y;
}

/* Fills the subtree of `node`, and returns its winner.  Cursor i is the leaf `active_count` + i. */
static size_t build_tree(struct table_merger *merger, size_t node)
{
    if (node >= merger->active_count) {
        size_t index = node - merger->active_count;
        merger->prefixes[index] = make_prefix(merger->cursors[index]);
        return index;
    }
    size_t left = build_tree(merger, 2 * node), right = build_tree(merger, 2 * node + 1);
    bool does_right_win = is_before(merger, right, left);
    merger->tree[node] = does_right_win ? left : right;
    return does_right_win ? right : left;
}

/* Unlike a heap, a loser tree needs no branch on the outcome of a comparison, which is unpredictable. */
static inline void advance_winner(struct table_merger *merger)
{
    size_t *tree = merger->tree, winner = tree[0];
    advance_cursor(merger, merger->cursors[winner]);
    merger->prefixes[winner] = make_prefix(merger->cursors[winner]);
    for (size_t node = (merger->active_count + winner) / 2; node; node /= 2) {
        size_t swap_bits = (tree[node] ^ winner) & -(size_t)is_before(merger, tree[node], winner);
        tree[node] ^= swap_bits;
        winner ^= swap_bits;
    }
    tree[0] = winner;
}

void table_merger_add_segment(struct table_merger *merger, struct shard *shard, struct text row_key,
                              const struct table_segment *segment)
{
    if (merger->count == merger->capacity) {
        merger->cursors = g_renew(struct segment_cursor *, merger->cursors, ++merger->capacity);
        merger->cursors[merger->count] = g_new0(struct segment_cursor, 1);
        merger->prefixes = g_renew(groups_prefix, merger->prefixes, merger->capacity);
        merger->tree = g_renew(size_t, merger->tree, merger->capacity);
    }
    struct segment_cursor **cursors = merger->cursors, *cursor = cursors[merger->count++];
    cursor->rest = unpacker_from_text(segment->cells);
    cursor->batch = segment->batch;
    cursor->next_block = 0;
    cursor->block_count = segment->block_count;
    cursor->shard = shard;
    memcpy(cursor->row_key.bytes, row_key.bytes, cursor->row_key.size = row_key.size);
    advance_cursor(merger, cursor);
    if (segment->batch <= merger->changed_after)
        return;
    cursors[merger->count - 1] = cursors[merger->active_count];
    cursors[merger->active_count++] = cursor;
}

void table_merger_add_row(struct table_merger *merger, struct shard *shard, struct row row)
{
    struct table_body body = table_body_unpack(row.body);
    for (struct table_segment segment; table_body_next_segment(&body, &segment);)
        table_merger_add_segment(merger, shard, row.key, &segment);
}

void table_merger_skip_past(struct table_merger *merger, struct text groups)
{
    for (size_t i = 0; i < merger->active_count; i++)
        if (seek_cursor(merger, merger->cursors[i], groups))
            advance_cursor(merger, merger->cursors[i]);
}

/* A cell that only one segment has is copied without being decoded. */
static inline void decode_first_cell(struct table_merger *merger)
{
    if (!merger->sums.batch)
        table_sums_add_cell(&merger->sums,
                            (struct table_cell){buffer_get_text(&merger->first_cell), merger->groups});
}

static inline void pop_cells(struct table_merger *merger)
{
    struct table_cell first = merger->cursors[merger->tree[0]]->cell;
    groups_prefix prefix = merger->prefixes[merger->tree[0]];
    merger->first_cell.size = 0;
    buffer_append_text(&merger->first_cell, first.packed);
    merger->groups = (struct text){merger->first_cell.bytes + (first.groups.bytes - first.packed.bytes),
                                   first.groups.size};
    table_sums_clear(&merger->sums);
    for (;;) {
        advance_winner(merger);
        const struct table_cell *next = &merger->cursors[merger->tree[0]]->cell;
        if (merger->prefixes[merger->tree[0]] != prefix ||
            ((uint8_t)prefix == PREFIX_TRUNCATED && !text_equal(next->groups, merger->groups)))
            return;
        decode_first_cell(merger);
        table_sums_add_cell(&merger->sums, *next);
    }
}

/* Returns false if the current cell is unchanged.  Otherwise adds its part in each unchanged segment. */
static bool complete_changed_cell(struct table_merger *merger)
{
    decode_first_cell(merger);
    if (merger->sums.batch <= merger->changed_after)
        return false;
    for (size_t i = merger->active_count; i < merger->count; i++)
        if (seek_cursor(merger, merger->cursors[i], merger->groups))
            table_sums_add_cell(&merger->sums, merger->cursors[i]->cell);
    return true;
}

bool table_merger_next(struct table_merger *merger)
{
    if (!merger->active_count)
        return false;
    if (!merger->has_tree)
        merger->tree[0] = build_tree(merger, 1);
    merger->has_tree = true;
    while (merger->prefixes[merger->tree[0]] != PREFIX_END) {
        pop_cells(merger);
        if (!merger->changed_after || complete_changed_cell(merger))
            return !merger->error;
    }
    return false;
}

const struct table_sums *table_merger_get_sums(struct table_merger *merger, size_t sum_count_min)
{
    decode_first_cell(merger);
    table_sums_extend(&merger->sums, sum_count_min);
    return &merger->sums;
}

void table_merger_pack_cell(const struct table_merger *merger, struct buffer *out)
{
    if (merger->sums.batch)
        table_cell_pack(merger->groups, merger->sums.batch, merger->sums.values, merger->sums.count, out);
    else
        buffer_append_text(out, buffer_get_text(&merger->first_cell));
}
