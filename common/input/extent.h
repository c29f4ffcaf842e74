/* The messages between the catalog and the sources: a split's extent, and the progress made on it. */
#pragma once

#include "common/base/pack.h"
#include "common/settings/settings.h"

constexpr int EXTENT_HEAD_SIZE = 64 << 10;

/* The bytes of a file's content, or the offsets of a partition, from `start` up to `end`. */
struct extent {
    enum extent_kind { EXTENT_FILE, EXTENT_SPOOL, EXTENT_PARTITION } kind;
    enum format format;
    struct text name;
    struct text object; /* the path to open, or the topic */
    int64_t number;     /* a file's inode, the newlines in a spool before `start`, or the partition */
    int64_t start, end;
    uint64_t identity;
    uint64_t sample_rank_max; /* if not 0, the worker samples a file's events up to this rank */
    int64_t sample_start;     /* the records before this offset have been sampled already */
    int64_t amended_size;     /* this many bytes of the first record were read before, as a whole CSV row */

    /* The digest of the file's first `prefix_size` bytes, which detects a replacement since it was listed. */
    int64_t prefix_size;
    uint64_t prefix_digest;

    struct text cursor; /* of a partition: its struct log_bounds and struct kafka_position */
};

GBytes *extent_pack(const struct extent *extent);

/* The result's texts point into `packed`. */
struct extent extent_unpack(GBytes *packed);

enum progress_state {
    PROGRESS_READING,
    PROGRESS_FINISHED,
    PROGRESS_FAILED,    /* the worker has stopped reading the split */
    PROGRESS_LOST,      /* the partition must be looked up and listed again */
    PROGRESS_TRUNCATED, /* the partition's log diverges from what was read, at `to` */
    PROGRESS_REPLACED,  /* the partition's log holds nothing that was read */
};

struct progress {
    uint64_t split;
    enum progress_state state;
    int64_t from, to;
    int64_t newline_count;      /* newlines consumed from a spool */
    int64_t unterminated_start; /* where a file's unfinished last record began, or -1 */
    uint64_t digest;            /* of the bytes consumed */
    struct text cursor;         /* a partition's struct kafka_position */
    struct text sample;         /* the dates of a partition's events, or empty */
};

void progress_pack(const struct progress *progress, struct buffer *out);
struct progress progress_unpack(struct unpacker *in);
