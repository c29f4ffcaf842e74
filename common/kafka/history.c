#include "common/kafka/history.h"

static uint16_t get_fingerprint(uint64_t digest)
{
    return (uint16_t)(digest >> 48) ?: 1;
}

static void remove_checkpoint(struct partition_history *history, int index)
{
    struct checkpoint *removed = &history->checkpoints[index];
    memmove(removed, removed + 1, (--history->checkpoint_count - index) * sizeof *removed);
}

/* Removes the checkpoint whose absence leaves the smallest gap, relative to its distance from `offset`. */
static void thin_checkpoints(struct partition_history *history, int64_t offset)
{
    const struct checkpoint *checkpoints = history->checkpoints;
    int best_index = 1;
    double best_ratio = G_MAXDOUBLE;
    for (int i = 1; i < history->checkpoint_count - 1; i++) {
        double ratio = (double)(checkpoints[i + 1].offset - checkpoints[i - 1].offset) /
                       (double)(offset - checkpoints[i + 1].offset + HISTORY_FINGERPRINT_COUNT);
        if (ratio < best_ratio) {
            best_ratio = ratio;
            best_index = i;
        }
    }
    remove_checkpoint(history, best_index);
}

void history_add_checkpoint(struct partition_history *history, struct message_summary message)
{
    const struct checkpoint *last = history_get_last(history);
    struct checkpoint added = {message.offset, message.digest,
                               MAX(message.timestamp_ms, last ? last->timestamp_ms_max : 0)};
    /* Checkpoints that are closer than this add nothing to the fingerprints. */
    constexpr int64_t SPACING_MIN = HISTORY_FINGERPRINT_COUNT / 2;
    if (last && (last->offset == message.offset ||
                 (history->checkpoint_count > 1 && last->offset - last[-1].offset < SPACING_MIN)))
        history->checkpoint_count--;
    else if (history->checkpoint_count == HISTORY_CHECKPOINTS_MAX)
        thin_checkpoints(history, message.offset);
    history->checkpoints[history->checkpoint_count++] = added;
}

void history_add_fingerprint(struct partition_history *history, struct message_summary message,
                             bool is_consecutive)
{
    if (!is_consecutive)
        history->fingerprints_from = history->fingerprints_to = message.offset;
    int64_t oldest = message.offset + 1 - HISTORY_FINGERPRINT_COUNT;
    for (int64_t offset = MAX(history->fingerprints_to, oldest); offset < message.offset; offset++)
        history->fingerprints[offset % HISTORY_FINGERPRINT_COUNT] = 0;
    history->fingerprints[message.offset % HISTORY_FINGERPRINT_COUNT] = get_fingerprint(message.digest);
    history->fingerprints_from = MAX(history->fingerprints_from, oldest);
    history->fingerprints_to = message.offset + 1;
}

bool history_contains(const struct partition_history *history, struct message_summary message)
{
    const struct checkpoint *next = history->checkpoints, *end = next + history->checkpoint_count;
    while (next < end && next->offset < message.offset)
        next++;
    if (next == end)
        return false;
    if (next->offset == message.offset)
        return next->digest == message.digest;
    if (message.offset >= history->fingerprints_from && message.offset < history->fingerprints_to)
        return history->fingerprints[message.offset % HISTORY_FINGERPRINT_COUNT] ==
               get_fingerprint(message.digest);
    return message.timestamp_ms <= next->timestamp_ms_max;
}

void history_truncate(struct partition_history *history, int64_t offset)
{
    while (history->checkpoint_count && history_get_last(history)->offset >= offset)
        history->checkpoint_count--;
    history->fingerprints_from = MIN(history->fingerprints_from, offset);
    history->fingerprints_to = MIN(history->fingerprints_to, offset);
}

void history_pack(const struct partition_history *history, struct buffer *out)
{
    pack_array(out, history->checkpoint_count);
    for (int i = 0; i < history->checkpoint_count; i++) {
        pack_int(out, history->checkpoints[i].offset);
        pack_int(out, (int64_t)history->checkpoints[i].digest);
        pack_int(out, history->checkpoints[i].timestamp_ms_max);
    }
    uint16_t big_endian[HISTORY_FINGERPRINT_COUNT];
    size_t count = 0;
    for (int64_t offset = history->fingerprints_from; offset < history->fingerprints_to; offset++)
        big_endian[count++] = htobe16(history->fingerprints[offset % HISTORY_FINGERPRINT_COUNT]);
    pack_int(out, history->fingerprints_from);
    pack_text(out, (struct text){(const char *)big_endian, count * sizeof *big_endian});
}

void history_unpack(struct partition_history *history, struct unpacker *in)
{
    size_t checkpoint_count = unpack_array(in);
    history->checkpoint_count =
        checkpoint_count <= HISTORY_CHECKPOINTS_MAX ? (int)checkpoint_count : unpacker_fail(in);
    for (int i = 0; i < history->checkpoint_count; i++) {
        history->checkpoints[i].offset = unpack_int(in);
        history->checkpoints[i].digest = unpack_int(in);
        history->checkpoints[i].timestamp_ms_max = unpack_int(in);
    }
    history->fingerprints_from = history->fingerprints_to = unpack_int(in);
    struct unpacker fingerprints = unpacker_from_text(unpack_text(in));
    if (history->fingerprints_from < 0 ||
        unpacker_get_remaining(&fingerprints).size > sizeof history->fingerprints)
        unpacker_fail(in);
    while (!in->failed && unpacker_has_more(&fingerprints))
        history->fingerprints[history->fingerprints_to++ % HISTORY_FINGERPRINT_COUNT] =
            unpack_big_endian(&fingerprints, sizeof(uint16_t));
}
