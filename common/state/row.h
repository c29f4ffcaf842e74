/* Rows, in the encoding that rings, journals and LMDB share, and the addition of two rows.
 *
 * A key is a kind, a time and a store, and sorts by its bytes.  Time comes before store so that a batch
 * touches neighboring pages, and retention only deletes from the front.  A body is MessagePack: the batch
 * that last changed the row, then the fields that enum row_kind lists. */
#pragma once

#include "common/base/decimal.h"
#include "common/base/intern_table.h"
#include "common/base/pack.h"
#include "common/base/timestamp.h"
#include "common/schema/limits.h"
#include "common/schema/reason.h"
#include "common/schema/table_limits.h"

/* Stored in keys: never renumber. */
enum row_kind {
    ROW_REJECT = 0, /* keyed by reject_make_key(); a struct reject.  The later row replaces the earlier. */
    ROW_FINGERPRINTS = 1, /* by FINGERPRINT_SPAN_S of event time; the sorted fingerprints of counted events */
    ROW_DAY = 2,    /* by local midnight, as if in UTC; its length, and a cell for each window's clock time */
    ROW_WINDOW = 3, /* by its start; its length in seconds, and a cell for each category */
    ROW_TRANSACTION = 4, /* see worker/transactions/layout.h.  The later row replaces the earlier. */
    ROW_PROVISIONAL = 5, /* see provisional.h.  Likewise. */
    ROW_FIRST_TABLE = 8, /* one kind for each slot of the table registry; see table_row.h */
    ROW_KIND_COUNT = ROW_FIRST_TABLE + DECLARED_TABLES_MAX,
};

static inline bool row_kind_is_table(enum row_kind kind)
{
    return kind >= ROW_FIRST_TABLE && kind < ROW_KIND_COUNT;
}

/* True if keys of this kind hold a time and a store. */
static inline bool row_kind_has_time(enum row_kind kind)
{
    return kind != ROW_REJECT && kind != ROW_TRANSACTION && kind != ROW_PROVISIONAL;
}

constexpr int KEY_FIRST_KIND = 0x10; /* lower first bytes are shard metadata, so that new windows sort last */
constexpr int KEY_TIME_SIZE = 5;
constexpr int KEY_PREFIX_SIZE = 1 + KEY_TIME_SIZE;
constexpr int KEY_SIZE_MAX = 511; /* LMDB's */
constexpr int CLOCK_NAME_SIZE = 3;
constexpr int FINGERPRINT_SIZE = 12;
constexpr int FINGERPRINT_SPAN_S = 16;

/* An empty body is a tombstone: adding it to a row deletes the row. */
struct row {
    struct text key, body;
};

struct key {
    size_t size;
    char bytes[KEY_SIZE_MAX];
};

static inline void big_endian_put(char *out, uint64_t value, size_t size)
{
    value = htobe64(value);
    memcpy(out, (char *)&value + sizeof value - size, size);
}

static inline uint64_t big_endian_get(const char *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy((char *)&value + sizeof value - size, bytes, size);
    return be64toh(value);
}

/* Keys hold times as seconds from 17,000 years before 1970, which keeps them in order. */
constexpr int64_t KEY_TIME_BIAS_S = INT64_C(1) << (8 * KEY_TIME_SIZE - 1);

static inline void put_key_prefix(char *at, enum row_kind kind, int64_t time_s)
{
    at[0] = (char)(KEY_FIRST_KIND + kind);
    big_endian_put(at + 1, CLAMP(time_s, -KEY_TIME_BIAS_S, KEY_TIME_BIAS_S - 1) + KEY_TIME_BIAS_S,
                   KEY_TIME_SIZE);
}

/* In a declared table's key, each name ends in 0x00 0xff.  The first byte makes a name sort before its
 * extensions, and the second never occurs in UTF-8. */
constexpr size_t KEY_TERMINATOR_SIZE = 2;

static inline char *key_put_terminated_name(char *at, struct text name)
{
    return mempcpy(name.size ? mempcpy(at, name.bytes, name.size) : at, "\x00\xff", KEY_TERMINATOR_SIZE);
}

static inline struct text key_get_terminated_name(struct text rest)
{
    const char *last = memchr(rest.bytes, 0xff, rest.size);
    return (struct text){rest.bytes, last ? (size_t)(last - 1 - rest.bytes) : rest.size};
}

static inline struct text key_make(struct key *key, enum row_kind kind, int64_t time_s, struct text store)
{
    put_key_prefix(key->bytes, kind, time_s);
    if (store.size)
        memcpy(key->bytes + KEY_PREFIX_SIZE, store.bytes, store.size);
    key->size = KEY_PREFIX_SIZE + store.size;
    return (struct text){key->bytes, key->size};
}

static inline enum row_kind key_get_kind(struct text key)
{
    return (uint8_t)(key.bytes[0] - KEY_FIRST_KIND);
}

static inline int64_t key_get_time_s(struct text key)
{
    return (int64_t)big_endian_get(key.bytes + 1, KEY_TIME_SIZE) - KEY_TIME_BIAS_S;
}

static inline struct text key_get_store(struct text key)
{
    struct text rest = {key.bytes + KEY_PREFIX_SIZE, key.size - KEY_PREFIX_SIZE};
    return row_kind_is_table(key_get_kind(key)) ? key_get_terminated_name(rest) : rest;
}

unsigned get_shard_index(struct text store, unsigned shard_count);

unsigned key_get_shard_index(struct text key, unsigned shard_count);

static inline int64_t row_get_batch(struct text body)
{
    struct unpacker in = unpacker_from_text(body);
    return unpack_int(&in);
}

/* True if a stored body already includes a journaled one.  This test makes applying a journal idempotent. */
static inline bool row_includes(struct text stored, struct text journaled)
{
    return stored.size && journaled.size && row_get_batch(stored) >= row_get_batch(journaled);
}

/* Appends the sum of two bodies of one key; `later` is not from an earlier batch. */
void row_add(enum row_kind kind, struct text earlier, struct text later, struct buffer *out);

/* Appends `body` as a change of `batch`. */
void row_restamp(enum row_kind kind, struct text body, int64_t batch, struct buffer *out);

/* Two alternating buffers, for adding up any number of bodies. */
struct row_sum {
    struct buffer last, next;
};

static inline void row_sum_free(struct row_sum *sum)
{
    buffer_free(&sum->last);
    buffer_free(&sum->next);
}
#define SCOPED_ROW_SUM(name) [[gnu::cleanup(row_sum_free)]] struct row_sum name = {}

/* Like row_add().  The result is borrowed from `sum`, and may be passed as `earlier` in the next call. */
static inline struct text row_sum_add(struct row_sum *sum, enum row_kind kind, struct text earlier,
                                      struct text later)
{
    sum->next.size = 0;
    row_add(kind, earlier, later, &sum->next);
    *sum = (struct row_sum){sum->next, sum->last};
    return buffer_get_text(&sum->last);
}

/* A window or day row holds cells, sorted by name.  A cell is two MessagePack binaries, so that a merge can
 * skip it without decoding: the name, and then the batch that last changed the cell followed by its leading
 * measures.  Omitted measures are zero, so a new measure can be appended. */

#define UNKNOWN_CATEGORY "(unknown)"

enum measure {
    MEASURE_SALES = 0,
    MEASURE_UNITS = 1,
    MEASURE_LINES = 2,
    MEASURE_STOCK_IN = 3,
    MEASURE_STOCK_OUT = 4,
    /* These two are in the cell with the empty name, which belongs to the whole store. */
    MEASURE_RECEIPTS = 5,
    MEASURE_FOOTFALL = 6,
    /* In the store's cell: the part of the window's sales whose product or store has not arrived. */
    MEASURE_PROVISIONAL_SALES = 7,
    /* Counts voids and zero quantities, whose cell must exist although its other measures may all be 0.  A
     * subtraction always encodes this measure, which tells a removed cell from one that was always 0. */
    MEASURE_PRESENCE = 8,
    MEASURE_COUNT,

    /* The store's cell has no stock, and uses those slots for the amounts and quantities of its receipts. */
    MEASURE_BASKET_SALES = MEASURE_STOCK_IN,
    MEASURE_BASKET_UNITS = MEASURE_STOCK_OUT,
};

struct cell {
    struct text name;
    int64_t batch;
    total measures[MEASURE_COUNT];
    bool has_presence; /* MEASURE_PRESENCE is encoded */
};

/* True if everything that was added to the cell has been subtracted.  Sinks send such a cell as a row of
 * zeros, and all other readers omit it. */
static inline bool cell_is_removed(const struct cell *cell)
{
    for (size_t i = 0; cell->has_presence && i < MEASURE_COUNT; i++)
        if (cell->measures[i])
            return false;
    return cell->has_presence;
}

/* True if every cell of a window or day row is removed. */
bool window_is_removed(struct text body);

constexpr int WIDE_TOTAL_SIZE = 16; /* a total beyond 64 bits is a big-endian binary of this size */
constexpr int PUT_NAME_SIZE_MAX = 2 + NAME_SIZE_MAX;
constexpr int CELL_SIZE_MAX = PUT_NAME_SIZE_MAX + 2 + (1 + MEASURE_COUNT) * (2 + WIDE_TOTAL_SIZE);

/* Most names are short, and are copied without a call. */
static inline char *put_padded(char *at, struct text name)
{
    memcpy(at, name.bytes, NAME_INLINE_SIZE);
    if (G_UNLIKELY(name.size > NAME_INLINE_SIZE))
        memcpy(at, name.bytes, name.size);
    return at + name.size;
}

/* As pack_text(), for a padded name. */
static inline char *put_name(char *at, struct text name)
{
    at[0] = (char)SHORT_BINARY;
    at[1] = (char)name.size;
    return put_padded(at + 2, name);
}

/* Returns the name that put_name() wrote at `at`. */
static inline struct text get_name_at(const void *at)
{
    return (struct text){(const char *)at + 2, ((const uint8_t *)at)[1]};
}

static inline char *put_total(char *at, total value)
{
    if (G_LIKELY(value == (int64_t)value))
        return put_int(at, (int64_t)value);
    *at++ = (char)SHORT_BINARY;
    *at++ = WIDE_TOTAL_SIZE;
    big_endian_put(at, (uint64_t)(value >> 64), 8);
    big_endian_put(at + 8, (uint64_t)value, 8);
    return at + WIDE_TOTAL_SIZE;
}

static inline total unpack_total(struct unpacker *in)
{
    if (G_LIKELY(!unpacker_is_at_text(in)))
        return unpack_int(in);
    struct text wide = unpack_text(in);
    if (wide.size != WIDE_TOTAL_SIZE)
        return unpacker_fail(in);
    return (total)((unsigned __int128)big_endian_get(wide.bytes, 8) << 64 |
                   big_endian_get(wide.bytes + 8, 8));
}

/* A backfill makes a cell of nearly every line, so this is on the path of every event. */
static inline char *cell_put_measures(char *start, int64_t batch, const total *measures, size_t count)
{
    char *at = put_int(start + 2, batch);
    for (const total *value = measures; value < measures + count; value++)
        at = put_total(at, *value);
    start[0] = (char)SHORT_BINARY;
    start[1] = (char)(at - start - 2);
    return at;
}

struct cells {
    struct unpacker in;
    int64_t batch, span_s;
};

static inline void cells_begin(struct buffer *out, int64_t batch, int64_t span_s)
{
    pack_int(out, batch);
    pack_int(out, span_s);
}

struct cells cells_from_body(struct text body);
bool cells_next(struct cells *cells, struct cell *cell);

/* The fingerprints in the body of a ROW_FINGERPRINTS. */
struct text row_get_fingerprints(struct text body);

struct reject {
    struct text source, split; /* names */
    uint64_t identity;         /* of the split's content */
    int64_t first, last;       /* positions; past rejects_max, one row stands for `count` events */
    int64_t event_number;      /* from 1, in a Kafka message that holds several events; otherwise 0 */
    int64_t count;
    enum reason reason;
    struct text detail, payload;

    /* What is needed to decode the payload again. */
    int64_t format, record_error, timestamp_us;
    int64_t position; /* see struct record */
    struct text header;
};

struct text reject_make_key(struct key *key, const struct reject *reject);
void reject_pack(const struct reject *reject, int64_t batch, struct buffer *out);
struct reject reject_unpack(struct text body);
