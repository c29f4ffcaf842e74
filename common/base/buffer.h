/* A growable byte buffer whose appends are inlined, unlike GLib's.  A zeroed struct is an empty buffer. */
#pragma once

#include <glib.h>

#include "common/base/text.h"

struct buffer {
    char *bytes;
    size_t size, capacity;
};

/* Returns space for `extra_size` bytes at the end; the caller adds what it used to `size`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra_size)
{
    if (G_UNLIKELY(buffer->capacity - buffer->size <= extra_size)) {
        buffer->capacity = MAX(buffer->size + extra_size + 1, buffer->capacity * 2);
        buffer->bytes = g_realloc(buffer->bytes, buffer->capacity);
    }
    return buffer->bytes + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer->size += size;
}

static inline void buffer_append_text(struct buffer *buffer, struct text text)
{
    buffer_append(buffer, text.bytes, text.size);
}

static inline struct text buffer_get_text(const struct buffer *buffer)
{
    return (struct text){buffer->bytes, buffer->size};
}

static inline void buffer_free(struct buffer *buffer)
{
    g_free(buffer->bytes);
    *buffer = (struct buffer){};
}

#define SCOPED_BUFFER(name) [[gnu::cleanup(buffer_free)]] struct buffer name = {}
