/* What the files of the comparison share. */
#pragma once

#include <jansson.h>

#include "common/recount/plan.h"
#include "common/state/commit.h"
#include "common/state/run.h"
#include "worker/aggregate/contribution_apply.h"
#include "worker/decode/decoder.h"

enum diff_side { SIDE_BEFORE, SIDE_AFTER, SIDE_COUNT };

struct store_diff {
    total measures[SIDE_COUNT][MEASURE_COUNT];
    bool has_rows[SIDE_COUNT];
    int64_t changed_window_count;
    int64_t last_start_us; /* of its recounted windows */
};

struct table_diff {
    total sums[SIDE_COUNT][TABLE_SUMS_MAX];
    int64_t changed_row_count;
};

struct diff_part {
    char *directory;
    struct recount_plan *plan;
    struct commit *commit;
    GHashTable *replaced_paths; /* of the files whose rejects this part replaces */
};

struct diff_context {
    const struct settings *settings;
    const char *state_directory;
    struct commit *commit; /* the live one */
    struct recount_scope scope;
    struct diff_part *parts;
    int part_count;
    int table_slot;            /* of the only table to replace, or -1 for every kind of row */
    int64_t batch;             /* that will hold the runs */
    struct decoder **decoders; /* by source */

    struct contribution_target
        superseded; /* the negated transactions that lose to another part or to the live state */
    struct row_encoder
        *superseded_encoder; /* nullptr until that is complete, or if no source has `updates` */

    int64_t memory_bytes;

    struct buffer run; /* the rows of the current shard that are not yet in its file */
    int run_fd, run_errno;
    struct buffer body;

    /* For diff_table_row(), which reads a row's blocks from its shard. */
    struct shard **shards; /* the current shard of the live state, and then of each part */
    struct key rollup_key;
    struct buffer rollup_body;
    GError *table_error;

    struct intern_table store_names;
    GArray *stores; /* of struct store_diff, by the index of its name */
    struct table_diff tables[DECLARED_TABLES_MAX];
    int64_t changed_row_count, added_reject_bytes;
    bool has_contributions; /* the live state has transactions or provisional entries in the scope */
    int64_t reject_counts[SIDE_COUNT];
};

/* Appends to the run what turns `live` into the recounted body.  `recounted` has a body for each part.  A
 * missing row has an empty body. */
typedef void row_differ(struct diff_context *context, struct text key, struct text live,
                        const struct text *recounted);

row_differ diff_reject, diff_fingerprints, diff_day, diff_window, diff_provisional, diff_table_row;

/* Transactions are not stored in key order.  diff_transactions() calls a differ once for each key of the
 * current shard that any state has in scope, and appends the changes to the run. */
struct transaction_comparison;
typedef void transaction_differ(struct transaction_comparison *comparison);
transaction_differ diff_transaction;
[[nodiscard]] bool diff_transactions(struct diff_context *context, unsigned shard_index,
                                     transaction_differ *differ, GError **error);

/* Each only sets `has_contributions`. */
transaction_differ find_transaction;
row_differ find_provisional_entries;

/* Adds to `superseded`, unless that is full.  diff_merge_superseded() later adds a shard's part to the run.
 */
transaction_differ subtract_superseded;
void diff_merge_superseded(struct diff_context *context, unsigned shard_index);
void diff_account_window(struct diff_context *context, struct row subtracted);

/* Adds `sign` to the counts of changed windows if `difference` is not all zeros. */
void diff_count_changed_window(struct diff_context *context, struct row difference, int sign);

/* Moves the run to its file if it has grown large.  No later row may have a lower key. */
void diff_flush_run(struct diff_context *context);

/* Whether the part has read those records again, or has paths in place of all of their file. */
bool diff_part_replaces_input(const struct diff_part *part, struct text split, uint64_t identity,
                              int64_t first, int64_t last);

/* Measures are summed over stores only if those have one currency. */
json_t *diff_summarize_table(const struct diff_context *context, int slot, bool has_one_currency);

/* Returns the index of the part that recounts the store's window at `us`, or -1. */
int diff_find_part(const struct diff_context *context, struct text store, int64_t us);

struct zone *diff_find_zone(const struct diff_context *context, struct text name);

/* For kinds whose later row replaces the earlier.  Returns false if the two differ only in their batch. */
bool diff_replace_row(struct diff_context *context, struct text key, struct text live, struct text recounted);
