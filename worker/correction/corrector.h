/* The one way in which counted events are corrected: subtract a stored contribution and add another, in an
 * ordinary batch.  A writer has one corrector, which works on the batch that handoff.h describes. */
#pragma once

#include "worker/correction/handoff.h"

struct corrector {
    struct worker *worker;
    int64_t batch;
    const struct commit *commit; /* the one before `batch` */
    struct buffer *provisional;  /* receives the new provisional entries of the shard being corrected */

    struct intern_table store_names;
    struct buffer store_corrections; /* of struct store_correction, by the index of the name */
};

/* Either contribution may be empty.  `added` is, or will be, stored in `transaction_record`. */
void corrector_replace_contribution(struct corrector *corrector, struct text removed, struct text added,
                                    struct text transaction_record);

/* For a caller that adds contributions itself.  It must call corrector_flush_if_full() after each. */
struct contribution_target corrector_get_target(const struct corrector *corrector);
void corrector_flush_if_full(struct corrector *corrector);

/* Moves a provisional entry that belongs to no transaction. */
void corrector_move_entry(struct corrector *corrector, const struct provisional_entry *entry);

/* Appends a copy of a transaction's contribution in which the entries whose name has arrived are counted
 * again.  Returns false if there were none, and otherwise updates the transaction's window. */
bool corrector_rewrite_contribution(struct corrector *corrector, struct transaction *transaction,
                                    struct buffer *out);

/* Records that the entry will never move, so that only a recount corrects its window. */
void corrector_drop_entry(struct corrector *corrector, const struct provisional_entry *entry);

/* Appends the batch's struct store_correction list to `out`, and clears it. */
void corrector_report_stores(struct corrector *corrector, struct buffer *out);
