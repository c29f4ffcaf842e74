/* Turns a combiner's batch into sorted runs of rows, a shard at a time. */
#pragma once

#include "common/state/run.h"
#include "worker/aggregate/combiner.h"

struct row_encoder;

/* Nothing may be added to the combiner until row_encoder_end(), which clears it for the next batch. */
struct row_encoder *row_encoder_begin(struct combiner *combiner, int64_t batch);
void row_encoder_end(struct row_encoder *encoder);

/* Passes the shard's window rows and day rows to `callback`, if the shard has any. */
void row_encoder_encode_shard(struct row_encoder *encoder, unsigned shard, run_callback *callback,
                              void *context);
