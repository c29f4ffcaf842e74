/* A contribution: what one event adds to the tables, as a list of additive entries.
 *
 * An event is encoded this way when its sums cannot simply be added where it is decoded: for `dedupe`, for
 * `updates`, and while its product or store is unknown.  Every correction subtracts a stored contribution and
 * adds a new one, so it subtracts exactly what was added, whatever has been reconfigured since. */
#pragma once

#include "common/base/log.h"
#include "common/state/row.h"

/* Stored: never renumber.  Lower values are an enum sum_kind: a category and two addends. */
enum entry_kind : uint8_t {
    ENTRY_WINDOW = 8,       /* the store and window of the sums that follow */
    ENTRY_TABLE = 9,        /* a row of a declared table */
    ENTRY_PROVISIONAL = 10, /* see provisional.h */
    ENTRY_GROUP = 11,       /* a nested contribution, whose ENTRY_WINDOW does not outlast it */
};

struct store_window {
    struct text store;
    int64_t start_s, span_s;
    int64_t local_s; /* see struct window_key */
};

struct contribution_entry {
    uint8_t kind;
    union {
        struct {
            struct text category;
            int64_t a, b;
        };
        struct store_window window;
        struct text payload; /* of the other kinds */
    };
};

/* `category` is padded. */
static inline void contribution_put_sum(struct buffer *out, struct text category, uint8_t sum_kind, int64_t a,
                                        int64_t b)
{
    char *start = buffer_reserve(out, 1 + PUT_NAME_SIZE_MAX + 2 * PACKED_INT_SIZE_MAX);
    *start = (char)sum_kind;
    out->size += put_int(put_int(put_name(start + 1, category), a), b) - start;
}

static inline void contribution_put_window(struct buffer *out, const struct store_window *window)
{
    pack_int(out, ENTRY_WINDOW);
    pack_text(out, window->store);
    pack_int(out, window->start_s);
    pack_int(out, window->span_s);
    pack_int(out, window->local_s);
}

static inline void contribution_put_payload(struct buffer *out, enum entry_kind kind, struct text payload)
{
    pack_int(out, kind);
    pack_text(out, payload);
}

/* Starts a binary that is encoded in place.  Returns its offset, for pack_end_binary(). */
static inline size_t pack_begin_binary(struct buffer *out)
{
    buffer_reserve(out, LONG_HEADER_SIZE);
    return out->size += LONG_HEADER_SIZE;
}

static inline void pack_end_binary(struct buffer *out, size_t offset)
{
    put_long_header(out->bytes + offset - LONG_HEADER_SIZE, out->size - offset);
}

/* Stored bytes have already passed a checksum, so the caller treats `in->failed` as a bug. */
static inline bool contribution_next(struct unpacker *in, struct contribution_entry *entry)
{
    if (!unpacker_has_more(in))
        return false;
    *entry = (struct contribution_entry){.kind = *in->next++, .window = {}};
    struct text text = unpack_text(in);
    if (entry->kind < ENTRY_WINDOW) {
        entry->category = text;
        entry->a = unpack_int(in);
        entry->b = unpack_int(in);
    } else if (entry->kind == ENTRY_WINDOW) {
        entry->window.store = text;
        entry->window.start_s = unpack_int(in);
        entry->window.span_s = unpack_int(in);
        entry->window.local_s = unpack_int(in);
    } else {
        entry->payload = text;
    }
    return !in->failed;
}

/* Returns the ENTRY_WINDOW with which a stored contribution starts. */
static inline struct store_window contribution_get_window(struct text contribution)
{
    struct unpacker in = unpacker_from_text(contribution);
    struct contribution_entry first = {};
    bool has_window = contribution_next(&in, &first) && first.kind == ENTRY_WINDOW;
    INVARIANT(has_window);
    return first.window;
}
