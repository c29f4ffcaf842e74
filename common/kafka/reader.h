/* Reads partitions of one cluster from given positions, for event sources and dimensions alike.  Each
 * committed message is delivered once and in order, through leader changes, reconnections and retriable
 * errors.  Whatever else happens to a partition ends that partition alone.  One thread uses a reader, and no
 * call waits for data.
 *
 * It uses librdkafka's simple consumer: the caller keeps the positions, so there is no group to join. */
#pragma once

#include "common/kafka/fetcher.h"
#include "common/kafka/partition.h"

struct kafka_reader;

/* `connection` must outlive the reader.  `wake_fd` is an eventfd that is written to when messages arrive.  A
 * `guard` of all zeros is none. */
struct kafka_reader *kafka_reader_new(struct kafka_connection connection, size_t memory_bytes, int wake_fd,
                                      struct fetch_guard guard);

/* Does not wait for the connections to close. */
void kafka_reader_free(struct kafka_reader *reader);

struct kafka_partition {
    char *topic, *name; /* the name is "TOPIC/NUMBER" */
    int32_t number;
    int64_t
        end; /* reading finishes here or at an open transaction, whichever is first; or OFFSET_UNBOUNDED */
    struct partition_cursor cursor;
    void *context; /* the caller's */
};

/* The result is valid until an event ends the partition and the reader is polled again. */
struct kafka_partition *kafka_reader_add(struct kafka_reader *reader, const char *topic, int32_t number,
                                         const struct kafka_position *position, struct log_bounds bounds,
                                         int64_t end);

/* Ends a partition, with no event. */
void kafka_reader_remove(struct kafka_reader *reader, struct kafka_partition *public);

enum kafka_event_type {
    KAFKA_IDLE,     /* nothing now: wait for `wake_fd`, for under a second */
    KAFKA_MESSAGES, /* they come again until kafka_reader_consume() takes them */
    KAFKA_AT_END,   /* the partition has no committed message after its position, which may have advanced */

    /* These end the partition. */
    KAFKA_FINISHED,
    KAFKA_TRUNCATED,   /* its position is now where the logs diverge */
    KAFKA_RECREATED,   /* the log holds nothing that was read */
    KAFKA_LOST,        /* its position is outside the log, or the partition is gone: query the bounds again */
    KAFKA_UNAVAILABLE, /* retriable errors have gone on for seconds */
    KAFKA_CORRUPT,     /* the next batch cannot be read */
};

/* Borrowed until the next poll. */
struct kafka_event {
    enum kafka_event_type type;
    struct kafka_partition *partition;
    rd_kafka_message_t *const *messages;
    size_t message_count;
    const char *error; /* of the last two types */
};

struct kafka_event kafka_reader_poll(struct kafka_reader *reader);

/* Moves the position past the first `count` messages that the last poll returned, and frees them. */
void kafka_reader_consume(struct kafka_reader *reader, size_t count);

/* Moves the position to event `event_index` within the first message that the last poll returned. */
void kafka_reader_consume_events(struct kafka_reader *reader, int64_t event_index);

/* Whether fetches are coming back full, so that any wait for messages is a wait for the network. */
bool kafka_reader_is_fetch_bound(const struct kafka_reader *reader);
