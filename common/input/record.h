/* Records and blocks: the whole interface between a source and a decoder. */
#pragma once

#include <stdint.h>

#include "common/settings/settings.h"

constexpr int BLOCK_RECORDS_MAX = 64; /* few enough that a block's columns stay in the first-level cache */
constexpr int RECORD_PADDING = 64;

/* Stored in rejects: never renumber. */
enum record_error : uint32_t {
    RECORD_OK = 0,
    RECORD_TOMBSTONE = 1,
    RECORD_OVERSIZE = 2,   /* longer than EVENT_SIZE_MAX; `bytes` is its start */
    RECORD_MISENCODED = 3, /* not valid in the source's `encoding` */
};

/* One Kafka message, line (without its newline), CSV row or MessagePack value.  Text is in UTF-8 and has no
 * byte order mark.  RECORD_PADDING bytes past the end can be read, and after text the first of them is below
 * 0x20, so that a scanner needs no bounds check inside a token. */
struct record {
    const char *bytes;
    uint32_t size;
    enum record_error error;
    int64_t position;     /* its Kafka offset, or that of its first byte in the file's content */
    int64_t timestamp_us; /* its Kafka timestamp, or 0 */
};

struct record_header {
    struct text name, value; /* `value.bytes` is nullptr for a null value */
};

/* Where a record came from.  An absent text has nullptr `bytes`.  No text needs padding. */
struct record_metadata {
    struct text topic, file_path;
    struct text key; /* a key in a schema registry's format is given as JSON */
    const struct record_header *headers;
    size_t header_count;
};

/* Consecutive records of one split. */
struct block {
    uint64_t split;     /* the split's id */
    uint32_t source;    /* an index into settings->sources */
    enum format format; /* never FORMAT_AUTO */
    /* Up to 64 KB from the start of a file, including any CSV header, so that a decoder can begin in the
     * middle.  Record positions count from the first byte of `head`.  Empty for Kafka. */
    struct text head;
    const struct record *records;
    size_t count;

    /* Opens the file's content a second time, for a value that depends on other rows.  nullptr for Kafka, a
     * retried reject, and a pipe whose committed bytes are discarded. */
    struct stream *(*reopen_content)(void *context, GError **error);
    void *reopen_context;
    uint64_t content_id; /* equal for all ranges of one content, also after it has grown */

    /* If not nullptr, the decoder stores the monotonic time here while it reads reopened content, which for a
     * large file can take longer than the worker's heartbeat timeout. */
    _Atomic int64_t *heartbeat_us;

    /* Fills the zeroed `out` for `records[index]`, valid until the next call.  Called only for a mapping that
     * needs metadata, and for a reject.  nullptr for a retried reject, whose `head` holds the metadata. */
    void (*get_metadata)(void *context, size_t index, struct record_metadata *out);
    void *metadata_context;

    uint32_t amended_size; /* if not 0, this many bytes of the only record were read before as a whole row */
};
