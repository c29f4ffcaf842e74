#include "common/kafka/partition.h"

/* How many offsets before a position with no history are searched for a first checkpoint. */
constexpr int64_t FIRST_CHECKPOINT_DISTANCE_MAX = 4;

/* Seeks the newest checkpoint before `index` that the log can hold or, if there is none, the log's beginning.
 */
static void seek_checkpoint_before(struct partition_cursor *cursor, int index)
{
    const struct checkpoint *checkpoints = cursor->position.history.checkpoints;
    do
        index--;
    while (index >= 0 && checkpoints[index].offset >= cursor->bounds.end);
    bool is_in_log = index >= 0 && checkpoints[index].offset >= cursor->bounds.beginning;
    cursor->checkpoint_index = index;
    cursor->phase = is_in_log ? PARTITION_SEEKING_CHECKPOINT : PARTITION_SCANNING;
    cursor->fetch_offset = is_in_log ? checkpoints[index].offset : cursor->bounds.beginning;
}

void partition_begin_check(struct partition_cursor *cursor)
{
    const struct kafka_position *position = &cursor->position;
    cursor->has_match = false;
    seek_checkpoint_before(cursor, position->history.checkpoint_count);
    /* With no history yet, the message before the position becomes the first checkpoint. */
    if (!position->history.checkpoint_count)
        cursor->fetch_offset = MAX(MIN(position->next, cursor->bounds.end) - 1, cursor->bounds.beginning);
}

static void finish_check(struct partition_cursor *cursor)
{
    cursor->phase = PARTITION_READING;
    cursor->bounds.end = OFFSET_UNBOUNDED;
}

static enum partition_action diverge_at(struct partition_cursor *cursor, int64_t offset)
{
    struct partition_history *history = &cursor->position.history;
    /* If retention has removed the oldest checkpoint, what is left of the log was not read either way. */
    bool has_expired = history->checkpoint_count && history->checkpoints[0].offset < cursor->bounds.beginning;
    if (!cursor->has_match && !has_expired)
        return PARTITION_RECREATED;
    history_truncate(history, offset);
    if (cursor->has_match)
        history_add_checkpoint(history, cursor->last_match);
    cursor->position.next = offset;
    cursor->position.event_index = 0;
    return PARTITION_TRUNCATED;
}

static enum partition_action scan_message(struct partition_cursor *cursor, struct message_summary message)
{
    struct kafka_position *position = &cursor->position;
    const struct checkpoint *last = history_get_last(&position->history);
    if (!last && message.offset < position->next) {
        history_add_checkpoint(&position->history, message);
        last = history_get_last(&position->history);
    }
    /* The last checkpoint is at the position itself while a message with several events is partly read. */
    int64_t scan_last = last ? MAX(position->next - 1, last->offset) : -1;
    if (last && message.offset <= scan_last) {
        if (!history_contains(&position->history, message))
            return diverge_at(cursor, cursor->has_match ? cursor->last_match.offset + 1 : message.offset);
        cursor->has_match = true;
        cursor->last_match = message;
        if (message.offset == last->offset)
            history_add_checkpoint(&position->history, message);
        if (message.offset < scan_last)
            return PARTITION_SKIP;
    }
    finish_check(cursor);
    return message.offset < position->next ? PARTITION_SKIP : PARTITION_DELIVER;
}

enum partition_action partition_check_message(struct partition_cursor *cursor, struct message_summary message)
{
    if (message.offset < cursor->fetch_offset)
        return PARTITION_SKIP;
    if (cursor->phase == PARTITION_SEEKING_CHECKPOINT) {
        /* A missing message proves nothing: compaction may have removed it, or this may be another log. */
        const struct checkpoint *expected = &cursor->position.history.checkpoints[cursor->checkpoint_index];
        if (message.offset != expected->offset || message.digest != expected->digest) {
            seek_checkpoint_before(cursor, cursor->checkpoint_index);
            return PARTITION_SEEK;
        }
        cursor->phase = PARTITION_SCANNING;
    }
    return scan_message(cursor, message);
}

enum partition_action partition_check_end(struct partition_cursor *cursor, int64_t offset)
{
    struct kafka_position *position = &cursor->position;
    int64_t read_end = kafka_position_get_read_end(position);
    /* A new leader's high watermark can trail for a moment, so an early end is not proof of a truncation.  A
     * broker answers the query behind `bounds` only once its high watermark has caught up. */
    if (offset < read_end && cursor->bounds.end >= read_end)
        return PARTITION_LOST;
    if (cursor->phase == PARTITION_SEEKING_CHECKPOINT) {
        seek_checkpoint_before(cursor, cursor->checkpoint_index);
        return PARTITION_SEEK;
    }
    if (offset < read_end)
        return diverge_at(cursor, cursor->has_match ? cursor->last_match.offset + 1 : offset);
    /* The offsets before the position may hold transaction markers, which cannot be checkpoints. */
    if (cursor->phase == PARTITION_SCANNING && !position->history.checkpoint_count &&
        cursor->fetch_offset >
            MAX(cursor->bounds.beginning, position->next - FIRST_CHECKPOINT_DISTANCE_MAX)) {
        cursor->fetch_offset--;
        return PARTITION_SEEK;
    }
    finish_check(cursor);
    position->next = offset; /* over transaction markers and aborted messages */
    position->event_index = 0;
    return PARTITION_SKIP;
}

void kafka_position_pack(const struct kafka_position *position, struct buffer *out)
{
    pack_int(out, position->next);
    pack_int(out, position->event_index);
    history_pack(&position->history, out);
}

void kafka_position_unpack(struct kafka_position *position, struct unpacker *in)
{
    position->next = unpack_int(in);
    position->event_index = unpack_int(in);
    history_unpack(&position->history, in);
}
