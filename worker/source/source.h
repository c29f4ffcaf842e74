/* Reads the splits that were assigned to this process, a block of records at a time.  Not thread-safe.  There
 * is no close function, because a worker starts each epoch by replacing its process image. */
#pragma once

#include "common/input/record.h"
#include "common/input/split.h"
#include "common/kafka/reader.h"

struct decoded;
struct sources;

/* Queues and buffers, librdkafka's included, stay within `memory_bytes`. */
struct sources *sources_new(const struct settings *settings, size_t memory_bytes, struct fetch_guard guard);

size_t sources_count_kafka(const struct settings *settings);

/* File splits are read in the order that they were added, alternating with Kafka partitions. */
void sources_add(struct sources *sources, const struct split *split);

enum source_outcome {
    SOURCE_BLOCK,    /* records, borrowed until the next call; the position is already past them */
    SOURCE_MOVED,    /* a position advanced with no record, as over a transaction marker */
    SOURCE_FINISHED, /* block->split has reached its end */
    SOURCE_FAULT,    /* block->split is read no further, and *error says why */
    SOURCE_IDLE,     /* no input is available: poll sources_get_fd() */
};

/* Never blocks on the network or a pipe.  A block has at most `records_max` records. */
enum source_outcome sources_next(struct sources *sources, size_t records_max, struct block *block,
                                 GError **error);
int sources_get_fd(const struct sources *sources);

/* Whether SOURCE_IDLE currently means that messages exist but have not yet arrived from a broker. */
bool sources_are_fetch_bound(const struct sources *sources);

/* Adds the current block's events to its split's sample, if the split is sampled. */
void sources_sample(struct sources *sources, const struct block *block, const struct decoded *decoded);

/* Appends, for catalog_add_samples(), the samples of files that were taken since the last call. */
void sources_flush_samples(struct sources *sources, struct buffer *out);

/* Moves the position back before the current block, and stops reading its split. */
void sources_abandon(struct sources *sources);

/* Appends, for catalog_advance(), the position of each split that moved or finished since the last call. */
void sources_report(struct sources *sources, struct buffer *out);

/* The location of a record of the current block.  For nullptr it has only `name` and `identity`, which saves
 * counting lines. */
struct record_location {
    const char *name;     /* a path, "-", or "topic/partition"; borrowed with the block */
    uint64_t identity;    /* distinguishes contents that had the same name; stable across rereads */
    int64_t number;       /* its line from 1, its Kafka offset, or in a MessagePack file its byte offset */
    int64_t event_number; /* from 1, in a Kafka message that holds several events; otherwise 0 */
};
struct record_location sources_locate(struct sources *sources, const struct record *record);
