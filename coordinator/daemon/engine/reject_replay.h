/* `rejects retry`: sends the stored rejects to a worker, a page at a time, to be decoded under the current
 * settings.  The worker deletes a reject and counts its event in the same batch, so after a crash it is
 * enough to start over with the rejects that remain. */
#pragma once

#include "coordinator/daemon/engine/batch_coordinator.h"

struct reject_replay *reject_replay_new(struct engine_context *context, struct worker_pool *pool,
                                        struct batch_coordinator *batches);
void reject_replay_start(struct reject_replay *replay);

/* `rejects clear`: deletes the rejects instead. */
void reject_replay_discard(struct reject_replay *replay);
bool reject_replay_is_active(const struct reject_replay *replay);

/* Returns how many events are no longer rejected since the last start or discard. */
int64_t reject_replay_get_recovered_count(const struct reject_replay *replay);

/* Called for each new epoch, and for MESSAGE_RETRIED. */
void reject_replay_rewind(struct reject_replay *replay);
void reject_replay_finish_page(struct reject_replay *replay);
void reject_replay_step(struct reject_replay *replay);
