/* Encodes changes to a shard's transactions as rows (layout.h): new blocks, an index run, and the head. */
#pragma once

#include "worker/transactions/index.h"

/* The rows of the changes.  Every key of `blocks` sorts before those of `index`, which ends in the head. */
struct transaction_runs {
    struct buffer blocks, index;
};

void transaction_runs_free(struct transaction_runs *runs);

/* The caller sets the first four members, and zeroes the others. */
struct transaction_appender {
    unsigned shard_index;
    int64_t batch;
    struct transaction_log_head head;
    struct transaction_runs *out;

    struct entry_list entries;
    struct buffer record, origin; /* as transaction_appender_add() last encoded them */

    /* The open block, at the end of `out->blocks`. */
    size_t body_offset, records_offset, record_count;
    uint16_t offsets[LOG_BLOCK_RECORDS_MAX];
    struct buffer origins;
    struct text last_origin; /* in `origins` */
    size_t last_origin_index;
};

/* `hash` is index_hash_key() of the record's key. */
void transaction_appender_add_record(struct transaction_appender *appender, uint64_t hash, struct text record,
                                     struct text origin);

/* Returns the record, which is valid until the next call. */
struct text transaction_appender_add(struct transaction_appender *appender,
                                     const struct transaction *transaction);

/* Makes a stored record obsolete.  `entry` must be current, since cancelling it twice would restore it. */
void transaction_appender_cancel(struct transaction_appender *appender, struct index_entry entry);

/* Completes the rows in `out->blocks`, after which the caller may take them out. */
void transaction_appender_close_block(struct transaction_appender *appender);

/* Completes `out`, and frees the appender's own memory.  Without changes, `out` gets only the head. */
void transaction_appender_finish(struct transaction_appender *appender);
