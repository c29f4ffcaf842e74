/* Reads the segments of a declared table's partition as one sequence of cells, in the order of their groups,
 * and adds up the cells of equal groups.  It holds one block of each delta in memory. */
#pragma once

#include "common/state/shard.h"
#include "common/state/table_row.h"

typedef unsigned __int128 groups_prefix;

/* Start from a zeroed struct. */
struct table_merger {
    /* The current cell, after table_merger_next(). */
    struct text groups;

    /* Private. */
    struct buffer first_cell;
    struct table_sums sums; /* `batch` is 0 until `first_cell` has been added */
    int64_t changed_after;
    struct segment_cursor **cursors; /* the active ones, and then those of unchanged segments */
    size_t active_count, count, capacity;
    groups_prefix *prefixes; /* of each active cursor's cell */
    size_t *tree;            /* a loser tree of the active cursors' indexes; element 0 is the winner */
    bool has_tree;
    GError *error;
};

void table_merger_clear(struct table_merger *merger);

/* Removes every segment.  The cells that no batch after `changed_after` has changed will be omitted, and
 * older deltas are then searched, not scanned. */
void table_merger_reset(struct table_merger *merger, int64_t changed_after);

/* Each borrows the inline cells.  `shard`, which may be nullptr if there are no deltas, has the blocks. */
void table_merger_add_segment(struct table_merger *merger, struct shard *shard, struct text row_key,
                              const struct table_segment *segment);
void table_merger_add_row(struct table_merger *merger, struct shard *shard, struct row row);

/* Skips the cells up to and including that of `groups`.  This and the above precede table_merger_next(). */
void table_merger_skip_past(struct table_merger *merger, struct text groups);

/* Returns false at the end, and after an error. */
bool table_merger_next(struct table_merger *merger);

/* Returns false if a block could not be read, in which case the cells ended early. */
[[nodiscard]] bool table_merger_check(struct table_merger *merger, GError **error);

/* Each gives the current cell.  The sums are borrowed until the next one. */
const struct table_sums *table_merger_get_sums(struct table_merger *merger, size_t sum_count_min);
void table_merger_pack_cell(const struct table_merger *merger, struct buffer *out);
