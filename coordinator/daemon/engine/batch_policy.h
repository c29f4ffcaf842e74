/* The batch coordinator's decisions, as pure functions. */
#pragma once

#include "common/ipc/message.h"

/* What there is to commit. */
struct batch_demand {
    bool is_full, is_requested, has_new_dimensions, has_catalog_change;   /* each commits at once */
    bool has_events, closes_window, is_present_stale, can_delete_windows; /* each waits for the trigger */
    bool is_input_drained; /* a bounded run has nothing more to read, so nothing waits */
};

struct batch_cause {
    const char *name; /* as `tillring batches` shows it; nullptr if no batch is needed */
    bool is_urgent;
};

struct batch_cause batch_policy_find_cause(struct batch_demand demand);

/* A reader that has many rows in a batch reports one of these. */
struct batch_shape {
    bool is_large, is_scattered;
};

/* The last journal apply. */
struct apply_cost {
    int64_t journal_bytes, rewritten_bytes;
};

/* Whether to commit before the trigger.  History in order only appends, so small batches cost no more than
 * large ones, need less memory, and let the disk work while reading goes on. */
bool batch_policy_commits_early(struct batch_shape shape, struct apply_cost last);

/* Each commit of scattered history rewrites the last, so a bounded run puts it off beyond `trigger_us`. */
int64_t batch_policy_get_trigger_us(struct batch_shape shape, int64_t trigger_us, bool is_following);

/* Returns how many spills, the barrier included, a batch may have.  Scattered rows make a journal apply
 * rewrite much of the history.  Allowing a batch as large as `rewritten_bytes` keeps the total rewriting in
 * proportion to the input. */
int batch_policy_get_spills_max(struct batch_shape shape, struct apply_cost last, int64_t spill_bytes);

/* Expired windows are deleted one cut-off at a time, after every sink has delivered a commit that could no
 * longer change them. */
bool batch_policy_can_delete_windows(const struct rules *rules, int64_t delivered_batch);
void batch_policy_apply_retention(const struct settings *settings, int64_t newest_watermark_us,
                                  int64_t delivered_batch, struct barrier *barrier);
