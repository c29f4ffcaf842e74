/* The position in one partition, and the state machine that checks it against the log.  It does no I/O: the
 * caller fetches from `fetch_offset` and passes on what arrives.
 *
 * A check first fetches the last message that was read.  If that message is unchanged, so is the log before
 * it. Otherwise the check steps back through the checkpoints until one matches, and scans forward from there
 * to the first message that was not read: that is where the logs diverge. */
#pragma once

#include "common/kafka/history.h"

constexpr int64_t OFFSET_UNBOUNDED = INT64_MAX;

struct kafka_position {
    int64_t next;        /* the offset to read */
    int64_t event_index; /* how many events of the message at `next` have been read, if it holds several */
    struct partition_history history;
};

/* The offset after the last message that was read, wholly or partly. */
static inline int64_t kafka_position_get_read_end(const struct kafka_position *position)
{
    return position->next + (position->event_index > 0);
}

/* What a metadata query said of the log before the partition was started. */
struct log_bounds {
    int64_t beginning;
    int64_t end; /* OFFSET_UNBOUNDED unless the log was shorter than the position */
};

enum partition_phase {
    PARTITION_SEEKING_CHECKPOINT, /* waits for the message at `checkpoint_index` */
    PARTITION_SCANNING,           /* compares the messages before the position with the history */
    PARTITION_READING,
};

struct partition_cursor {
    struct kafka_position position;
    struct log_bounds bounds;
    enum partition_phase phase;
    int64_t fetch_offset;

    int checkpoint_index;
    bool has_match; /* this check has found a message that was read */
    struct message_summary last_match;
};

enum partition_action {
    PARTITION_SKIP,      /* drop the message */
    PARTITION_DELIVER,   /* the message is unread */
    PARTITION_SEEK,      /* drop what is queued, and fetch from `fetch_offset` */
    PARTITION_TRUNCATED, /* the position has moved back to where the logs diverge */
    PARTITION_RECREATED, /* the log holds nothing that was read */
    PARTITION_LOST,      /* `bounds` are out of date: query them again */
};

/* Begins a check, and sets `fetch_offset`. */
void partition_begin_check(struct partition_cursor *cursor);

/* Until the phase is PARTITION_READING, each message goes through this function. */
enum partition_action partition_check_message(struct partition_cursor *cursor,
                                              struct message_summary message);

/* The log has no committed message at `offset` or after.  PARTITION_SKIP may have advanced the position. */
enum partition_action partition_check_end(struct partition_cursor *cursor, int64_t offset);

void kafka_position_pack(const struct kafka_position *position, struct buffer *out);
void kafka_position_unpack(struct kafka_position *position, struct unpacker *in);
