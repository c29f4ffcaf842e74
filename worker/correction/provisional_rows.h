/* A writer's provisional rows (common/state/provisional.h): stores new entries within `provisional_max`,
 * finds those that can move or are past `provisional_ttl`, and moves or drops them a bounded number at a
 * time. */
#pragma once

#include "worker/correction/corrector.h"
#include "worker/runtime/row_sources.h"

/* Returns the time by which provisional entries age: the wall clock at the first call, advanced by the
 * monotonic clock, so that a step of the wall clock expires nothing. */
int64_t provisional_rows_get_time_s(void);

/* Appends rows of the entries in `lists`, an array of struct buffer, to `run`. */
void provisional_rows_encode(struct corrector *corrector, unsigned shard_index, const GArray *lists,
                             struct buffer *run);

/* Sets *due_s to the provisional_rows_get_time_s() at which the shard has an entry to move or drop under
 * `dimensions`: 0 if one can move now, and INT64_MAX if there are none.  The shard must be in a transaction.
 */
[[nodiscard]] bool provisional_rows_find_due_time(struct shard *shard, const struct dimensions *dimensions,
                                                  int64_t ttl_us, int64_t *due_s, GError **error);

/* Moves or drops the rows that are due, until it has used up the handoff's budget, and appends their
 * deletions to `run`.  A reference is appended to `updates` as an UPDATE_IS_MOVE. */
[[nodiscard]] bool provisional_rows_move(struct corrector *corrector, struct shard *shard,
                                         struct buffer *updates, struct buffer *run, GError **error);
