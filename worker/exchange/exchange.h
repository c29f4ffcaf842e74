/* Carries a batch's runs from every reader to the writers that own their shards, over the shared rings.
 *
 * Readers send, and writers receive, one shard at a time in ascending order.  Only one shard's runs are thus
 * in memory at once, and the thread at the lowest shard can always proceed, which rules out deadlock. */
#pragma once

#include "worker/runtime/worker.h"

/* One thread's sending side. */
struct outbox {
    struct worker *worker;
    int64_t batch;
    uint32_t run_count; /* sent for the current shard */
};

/* A run_callback on a struct outbox.  Blocks while the ring is full.  A ROW_FINGERPRINTS run holds events
 * with ids, encoded as in dedupe.h, a ROW_TRANSACTION run holds updates (update_outbox.h), and a
 * ROW_PROVISIONAL run holds unsorted provisional entries. */
void outbox_send(void *data, unsigned shard, enum row_kind kind, struct text run);

/* Sends END_OF_SHARD. */
void outbox_close_shard(struct outbox *outbox, unsigned shard);

/* An end marker is a frame with one of these values as its kind. */
enum end_marker { END_OF_SHARD = ROW_KIND_COUNT, END_OF_UPDATES, END_OF_SPILL, END_OF_BATCH };

/* Tells each writer that every shard has been sent.  Even a writer that owns no shard waits for this. */
void outbox_send_end(struct outbox *outbox, enum end_marker marker);

/* What a writer has received for one shard: for each kind, an array of runs as struct buffer. */
struct inbox {
    GArray *runs[ROW_KIND_COUNT];
};

/* Each blocks until the end marker has arrived from every reader. */
void inbox_receive(struct inbox *inbox, struct worker *worker, int64_t batch, unsigned shard);
enum end_marker inbox_wait_for_end(struct worker *worker, int64_t batch);

/* A run_callback on a struct inbox, for runs that the writer produces itself. */
void inbox_add(void *inbox, unsigned shard, enum row_kind kind, struct text run);

/* As inbox_add(), but takes the bytes, and leaves `run` empty. */
void inbox_adopt(struct inbox *inbox, enum row_kind kind, struct buffer *run);

/* Sends every run of `inbox` for `shard`, and empties the inbox. */
void outbox_forward(struct outbox *outbox, unsigned shard, struct inbox *inbox);

/* Removes one list, which may be nullptr; unreferencing it frees the runs. */
static inline GArray *inbox_take(struct inbox *inbox, enum row_kind kind)
{
    return g_steal_pointer(&inbox->runs[kind]);
}
