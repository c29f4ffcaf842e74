/* A file that the scanner thread has opened: its format, first event, size and record boundaries. */
#pragma once

#include <stdatomic.h>

#include "common/input/extent.h"
#include "common/input/stream.h"
#include "common/settings/settings.h"
#include "coordinator/daemon/catalog/file/file_index.h"

struct content {
    const char *path;
    const struct source_settings *source;
    uint32_t source_index;
    const atomic_bool *is_cancelled;

    enum format format;
    struct stream *stream;
    struct buffer head;
    uint64_t first_event;
    int64_t size; /* set by content_measure() */
};

/* The caller has set the fields above `format`.  A content may be reopened in another format. */
bool content_open(struct content *content, enum format format, GError **error);
void content_close(struct content *content);

/* Reads a compressed file to its end, so that nothing is counted from one whose checksum will fail. */
bool content_measure(struct content *content, GError **error);

/* Hashes of each prefix that ends with a record, within the first 16 KiB, as uint64_t.  A file is indexed by
 * its last anchor, which is also an anchor of any file that continues it. */
GArray *content_compute_anchors(const struct content *content);

/* Fails if a range past `start` is not written yet, as in a parallel download.  Holes are always found, and
 * preallocated zeros only with `scans_for_zeros`. */
[[nodiscard]] bool content_check_written(const struct content *content, int64_t start, bool scans_for_zeros,
                                         GError **error);

struct extent content_make_extent(const struct content *content, int64_t start, int64_t end);

/* Whether the content's bytes in `span` have the span's digest. */
bool content_matches_span(const struct content *content, struct span span);

/* Whether a CSV row lacks fields or a closing quote, and so cannot have been counted. */
bool content_row_is_short(const struct content *content, struct text row);

struct range_options {
    bool defers_tail;        /* an unfinished last record is left out */
    bool splits_all_formats; /* with few files, framing one twice to divide it among workers is worthwhile */
    void (*add_range)(void *context, int64_t start, int64_t end);
    void *context;
};

/* Splits the bytes from `start` to `end` into ranges.  Returns the end of the last range, or -1 on error. */
int64_t content_split_ranges(const struct content *content, int64_t start, int64_t end,
                             const struct range_options *options, GError **error);
