/* One content that has been seen, and the spans of it that have been read. */
#pragma once

#include <sys/stat.h>

#include "common/recount/plan.h"

struct span {
    int64_t start, end;
    uint64_t digest;
};

/* Borrowed spans, in order. */
struct span_list {
    const struct span *spans;
    size_t count;
};

int64_t span_list_get_bytes(struct span_list list);

/* The bytes before the span at `index`, or for `list.count` those from the last span up to `size`. */
struct span span_list_get_gap(struct span_list list, size_t index, int64_t size);

/* One content, which keeps its entry after it has left its path. */
struct known_file {
    int64_t id;
    char *path; /* where it was last seen; empty if that is unknown */
    int64_t reject_identity;
    int64_t stamp, inode;
    int64_t first_event; /* the digest of that record */
    int64_t format, size;
    int64_t unterminated_offset;          /* of a last record that was read without its ending; or -1 */
    int64_t amended_offset, amended_size; /* a truncated row that is to be reversed when it is read again */
    struct event_times times;             /* the minimum is greater than the maximum if none is known */
    int64_t source_digest;                /* of the name of the source that read it, or 0 */
    int64_t mapping_digest;               /* source_compute_mapping_digest() for all of `times`, or 0 */
    int64_t inherited_size;               /* the bytes at its start that were counted from another file */
    int64_t first_read_us;                /* on the wall clock, or 0 */
    int64_t revision;                     /* how often a recount has replaced its content */
    int64_t is_superseded;                /* given paths have taken its place in all of its times */
    int64_t is_replacement;    /* it was given to a recount, and counts only in that recount's scope */
    int64_t lacks_sample;      /* it was counted under catalog format 1 and could not be sampled since */
    int64_t event_count;       /* of valid events, as far as they were sampled */
    int64_t coincidence_count; /* of its sampled events that other files had, without a refusal */
    int64_t accepted_number;   /* the index's `acceptance_count` when its latest bytes were accepted */
    int64_t compared_number;   /* files accepted up to this number were compared with all of those bytes */
    GArray *spans;             /* those read, in order, none touching the next */

    /* The last bytes that tasks were made for.  Valid only in the session that set it, until a task fails. */
    struct span boundary;
    int64_t boundary_session;

    /* These are not stored. */
    int reference_count, task_count;
    int unsampled_task_count;        /* of those tasks, how many a worker is still to sample */
    struct event_times probed_times; /* stand in for `times` until then */
    bool is_awaited;                 /* another file cannot be classified until this one has no tasks */
};

void known_file_pack(const struct known_file *file, struct buffer *out);
void known_file_unpack(struct unpacker *in, struct known_file *file);
void known_file_unpack_spans(struct unpacker *in, struct known_file *file);
struct span span_unpack(struct unpacker *in);

/* Copies all that is stored of a file, except for its id. */
void known_file_assign(struct known_file *file, const struct known_file *other);

/* A hash of the metadata that changes whenever the content may have changed. */
int64_t file_compute_stamp(const struct stat *status);

void known_file_add_span(struct known_file *file, struct span span);
int64_t known_file_get_read_end(const struct known_file *file);

/* Whether the record at `offset` has been read, or may be by a task. */
bool known_file_covers_offset(const struct known_file *file, int64_t offset);

static inline struct span *known_file_get_span(const struct known_file *file, size_t index)
{
    return &g_array_index(file->spans, struct span, index);
}

static inline struct span_list known_file_get_spans(const struct known_file *file)
{
    return (struct span_list){(const struct span *)file->spans->data, file->spans->len};
}

static inline int64_t known_file_get_read_bytes(const struct known_file *file)
{
    return span_list_get_bytes(known_file_get_spans(file));
}

static inline bool known_file_is_fully_read(const struct known_file *file)
{
    return known_file_get_read_bytes(file) == file->size;
}
