/* Evidence of which messages were read from a partition.  Offsets alone are not enough: after an unclean
 * leader election or a recreation of the topic, the log holds other messages at the same offsets.  Leader
 * epochs would settle that, but librdkafka 2.0 does not expose them. */
#pragma once

#include "common/base/pack.h"

constexpr int HISTORY_FINGERPRINT_COUNT = 1024;
constexpr int HISTORY_CHECKPOINTS_MAX = 48;

/* What identifies a message. */
struct message_summary {
    int64_t offset;
    uint64_t digest; /* of the value and the timestamp; never 0 */
    int64_t timestamp_ms;
};

struct checkpoint {
    int64_t offset;
    uint64_t digest;
    int64_t timestamp_ms_max; /* of this message and all that were read before it */
};

/* All zeros is an empty history. */
struct partition_history {
    /* Oldest first: the first message ever read, others at distances that shrink exponentially, and the last.
     */
    struct checkpoint checkpoints[HISTORY_CHECKPOINTS_MAX];
    int checkpoint_count;

    /* For the offsets from `fingerprints_from` up to `fingerprints_to`, by offset modulo the array's size: 16
     * bits of the message's digest, or 0 where the log had no message for consumers. */
    int64_t fingerprints_from, fingerprints_to;
    uint16_t fingerprints[HISTORY_FINGERPRINT_COUNT];
};

static inline const struct checkpoint *history_get_last(const struct partition_history *history)
{
    return history->checkpoint_count ? &history->checkpoints[history->checkpoint_count - 1] : nullptr;
}

/* Makes `message` the last one read.  Its timestamp must be the greatest since the previous call. */
void history_add_checkpoint(struct partition_history *history, struct message_summary message);

/* `is_consecutive` says that the message that was read before this one got a fingerprint too. */
void history_add_fingerprint(struct partition_history *history, struct message_summary message,
                             bool is_consecutive);

/* Whether `message` was read.  The answer is exact at a checkpoint or a fingerprint.  Between checkpoints, a
 * message counts as read unless it is newer than everything that was read up to the next checkpoint. */
bool history_contains(const struct partition_history *history, struct message_summary message);

/* Forgets the messages at `offset` and after. */
void history_truncate(struct partition_history *history, int64_t offset);

void history_pack(const struct partition_history *history, struct buffer *out);
void history_unpack(struct partition_history *history, struct unpacker *in);
