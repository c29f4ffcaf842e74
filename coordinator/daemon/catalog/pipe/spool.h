/* Drains a pipe into a file, from which workers read it, and can read it again until it is committed.  The
 * file holds the pipe's content at its own offsets; what is committed becomes a hole. */
#pragma once

#include "common/input/extent.h"

struct spool;

/* A chunk of the spool that ends between records. */
struct spool_chunk {
    int64_t start, end;
    int64_t lines_before;
};

/* Stored beside a spool, so that a later run can find its source. */
struct spool_origin {
    const char *pipe, *source_name;
};

/* Creates the spool file in `directory`, and starts a thread that fills it. */
struct spool *spool_start(const char *pipe, const struct source_settings *source, const char *directory,
                          bool is_followed, GError **error);

/* Packs the position for a commit.  `unfinished` are the struct spool_chunk that were taken and not read. */
void spool_save(struct spool *spool, const GArray *unfinished, struct buffer *out);

/* Opens the spool that an earlier run left as `name` in `directory`, at its position among the `saved` ones.
 * Returns nullptr if `name` is no spool, or after removing one that holds nothing to resume. */
struct spool *spool_recover(const char *directory, const char *name, struct text saved);
struct spool_origin spool_get_origin(const struct spool *spool);
const char *spool_get_path(const struct spool *spool);

/* A retained file is synced now, and spool_free() leaves it for a later run. */
void spool_set_retained(struct spool *spool, bool is_retained);

/* Removes the file.  A thread that is waiting for the pipe ends with its next bytes, or with the process. */
void spool_free(struct spool *spool);

/* From now on `wake`, which may be nullptr, is woken when there is a chunk to take or the pipe has ended. */
void spool_set_wake_source(struct spool *spool, GSource *wake);

/* Returns false if no chunk is ready.  A small chunk stays open briefly, so that more input can join it. */
bool spool_take_chunk(struct spool *spool, struct spool_chunk *chunk);

/* Puts a chunk back, before all others. */
void spool_requeue_chunk(struct spool *spool, struct spool_chunk chunk);

/* The extent borrows its texts from the spool. */
struct extent spool_make_extent(const struct spool *spool, struct spool_chunk chunk);

/* Nothing before `offset` will be read again. */
void spool_release(struct spool *spool, int64_t offset);

struct spool_status {
    bool is_drained; /* the pipe has ended and every chunk is taken */
    bool has_queued_chunks;
    bool is_half_full;
    bool is_full; /* the pipe is not read until more bytes are released */
    const char *error_message;
    int64_t taken_offset; /* the end of the last chunk that was taken */
};

struct spool_status spool_get_status(struct spool *spool);
