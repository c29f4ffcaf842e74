/* Compares the rows that a destination lists with the state, and collects the rows that repair it.
 *
 * Each chunk is compared with one snapshot, and its repairs carry that snapshot's version.  A row that
 * appears in the state afterwards therefore replaces its zero row, whichever of the two is read first. */
#pragma once

#include "coordinator/sink/cursor.h"

struct comparison_options {
    bool compares_numbers; /* false for a log, whose superseded rows differ by nature */
    bool compares_text;
    bool starts_at_source_beginning; /* no source is configured to skip its earliest events */
    int64_t restored_from_version;   /* see struct table_cursor */
    int64_t
        slice_number; /* rows with another value in a `slice` column are not this node's; 0 without slices */
};

struct comparison_totals {
    int64_t highest_version;       /* of the listed rows that this state is responsible for */
    int64_t matched_count;         /* listed rows for which row_comparison_is_delivered() holds */
    int64_t uncovered_store_count; /* stores with rows that stay, because the state lacks their history */
};

struct row_comparison;

/* Returns nullptr for a table whose rows belong to no store or window.  `feed` is the table's live feed. */
struct row_comparison *row_comparison_new(const struct change_feed *feed, struct comparison_options options);
void row_comparison_free(struct row_comparison *comparison);

/* Returns the start of the earliest window that can matter, or TIME_NONE. */
int64_t row_comparison_get_from_us(const struct row_comparison *comparison, const struct commit *commit);

/* Adds to `repairs` the state's row for each listed row that differs, and a zero row for each that the state
 * lacks. */
[[nodiscard]] bool row_comparison_compare(struct row_comparison *comparison, struct snapshot *snapshot,
                                          const struct sink_listing *listing, struct page_buffer *repairs,
                                          GError **error);

/* Whether a row of an earlier state may be zeroed depends on all the others (history_coverage.h), so the
 * first listing only records their windows.  Call this when a listing is complete.  It sets `must_list_again`
 * if a second listing has rows to zero. */
[[nodiscard]] bool row_comparison_end_listing(struct row_comparison *comparison, struct snapshot *snapshot,
                                              bool *must_list_again, GError **error);

/* True if the row is no emptied window, and the feed had delivered its present totals when the comparison
 * began. */
bool row_comparison_is_delivered(const struct row_comparison *comparison, const struct commit *commit,
                                 const struct table_row *row);

const struct comparison_totals *row_comparison_get_totals(const struct row_comparison *comparison);
