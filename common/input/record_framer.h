/* Splits a range of a stream into records, and computes the digest of the consumed bytes.  Workers read with
 * it and the catalog chooses ranges with it, so both agree on where every record ends. */
#pragma once

#include "common/base/buffer.h"
#include "common/input/record.h"
#include "common/input/stream.h"

constexpr int64_t FRAMER_NO_END = INT64_MAX;

/* How to treat a last record that lacks its newline, closing quote or final bytes. */
enum framer_tail { TAIL_READ, TAIL_WAITS };

enum framer_outcome {
    FRAMER_RECORDS,
    FRAMER_BUSY, /* bytes were consumed, but no record is complete yet */
    FRAMER_END,
    FRAMER_FAILED, /* among other causes, the content stopped short of `end` */
};

struct framer_point {
    int64_t position;
    uint64_t digest;            /* of the content from the framer's `start` to `position` */
    int64_t unterminated_start; /* where an unfinished last record began, if one was read; or -1 */
};

struct record_framer;

/* The source's `format` setting or, by default, the format that the file's extension implies. */
enum format framer_choose_format(const struct source_settings *source, const char *path);

/* Whether the same rule names Avro, for which framer_choose_format() gives FORMAT_JSON. */
bool framer_expects_avro(const struct source_settings *source, const char *path);

struct stream *framer_open_stream(const char *path, enum format format, const char *encoding, GError **error);

/* Borrows the stream.  `start` and `end` lie between records. */
struct record_framer *framer_new(struct stream *stream, enum format format, int64_t start, int64_t end,
                                 enum framer_tail tail);
void framer_free(struct record_framer *framer);

/* Applies a source's `escape` setting, which decides where CSV rows end.  Call it before framer_next(). */
void framer_set_escape(struct record_framer *framer, enum csv_escape escape);

typedef struct record_framer RecordFramer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RecordFramer, framer_free)

/* On entry, `*count` is the capacity of `records`; on return, the number of records.  They are valid until
 * the next call, and are contiguous in memory apart from line endings and blank lines.  Reads the stream at
 * most once. */
enum framer_outcome framer_next(struct record_framer *framer, struct record *records, size_t *count,
                                GError **error);

/* Undoes the last framer_next().  Only framer_get_point() may follow. */
void framer_unread(struct record_framer *framer);

int64_t framer_get_position(const struct record_framer *framer);
struct framer_point framer_get_point(const struct record_framer *framer);

/* The bytes that the last call consumed, including line endings and blank lines; for an oversize record, only
 * its start. */
struct text framer_get_consumed(const struct record_framer *framer);

/* Fails if the content stops short of `end`. */
bool framer_digest_range(struct stream *stream, int64_t start, int64_t end, uint64_t *digest, GError **error);

/* Replaces `out` with `size` bytes from `start`, or fewer at the end of the content. */
bool framer_copy_range(struct stream *stream, int64_t start, size_t size, struct buffer *out, GError **error);

int64_t framer_count_lines(struct text text);
