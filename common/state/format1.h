/* Reads the records that state format 1 stored as one flat array each.  The next write of a commit record or
 * a shard head uses the current format, so no separate migration step exists. */
#pragma once

#include "common/state/shard.h"

struct counters format1_unpack_counters(struct unpacker *in);
void format1_unpack_shard_commits(struct unpacker *in, struct shard_commit *shards, size_t shard_count);
void format1_unpack_shard_head(struct unpacker *in, struct shard_head *head);
