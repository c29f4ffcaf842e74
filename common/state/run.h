/* A run: rows in key order, each a MessagePack key and body.  Rings and journals carry runs. */
#pragma once

#include "common/state/row.h"

static inline void run_append(struct buffer *run, struct row row)
{
    pack_text(run, row.key);
    pack_text(run, row.body);
}

/* Starts a row whose body is encoded in place.  Returns the body's offset, for run_end_row(). */
static inline size_t run_begin_row(struct buffer *run, enum row_kind kind, int64_t time_s,
                                   struct text padded_store)
{
    char *start = buffer_reserve(run, KEY_PREFIX_SIZE + PUT_NAME_SIZE_MAX + 2 * LONG_HEADER_SIZE);
    char *store = start + LONG_HEADER_SIZE + KEY_PREFIX_SIZE;
    put_padded(store, padded_store);
    put_key_prefix(put_long_header(start, KEY_PREFIX_SIZE + padded_store.size), kind, time_s);
    return run->size += store + padded_store.size + LONG_HEADER_SIZE - start;
}

static inline void run_end_row(struct buffer *run, size_t body)
{
    put_long_header(run->bytes + body - LONG_HEADER_SIZE, run->size - body);
}

bool run_next(struct unpacker *run, struct row *row);

/* An iterator over a run.  At the end, `row` has an empty key. */
struct run_cursor {
    struct row row;
    struct unpacker rest;
};

static inline void run_cursor_advance(struct run_cursor *run)
{
    if (!run_next(&run->rest, &run->row))
        run->row = (struct row){};
}

static inline struct run_cursor run_cursor_open(struct text bytes)
{
    struct run_cursor run = {.rest = unpacker_from_text(bytes)};
    run_cursor_advance(&run);
    return run;
}

/* Advances to the first row at or after `key`, and returns whether that row has `key`. */
bool run_cursor_seek(struct run_cursor *run, struct text key);

/* Merges `runs` into `out`, adding up rows of equal key, also within one input, in the order given.  Returns
 * true if it stopped early because `out` reached `size_limit`. */
bool run_merge(struct run_cursor *runs, size_t count, struct buffer *out, size_t size_limit);

/* As run_merge(), but also stops early, before a declared table's partition whose rows together exceed
 * `size_limit`, and then sets `large_key` to its key.  Otherwise `large_key` is empty. */
bool run_merge_small_rows(struct run_cursor *runs, size_t count, struct buffer *out, size_t size_limit,
                          struct text *large_key);

/* Receives one shard's sorted run of rows of one kind. */
typedef void run_callback(void *context, unsigned shard, enum row_kind kind, struct text run);
