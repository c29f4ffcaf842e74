#include "common/state/row.h"

#include <xxhash.h>

#include "common/base/log.h"
#include "common/state/provisional.h"
#include "common/state/table_row.h"

unsigned get_shard_index(struct text store, unsigned shard_count)
{
    return XXH3_64bits(store.bytes, store.size) % shard_count;
}

unsigned key_get_shard_index(struct text key, unsigned shard_count)
{
    switch (key_get_kind(key)) {
    case ROW_REJECT: /* the last 16 bytes vary with the record's position */
        return get_shard_index((struct text){key.bytes, key.size - 2 * sizeof(uint64_t)}, shard_count);
    case ROW_TRANSACTION:
        return (uint8_t)key.bytes[1] % shard_count;
    case ROW_PROVISIONAL:
        return provisional_key_unpack(key).shard_index % shard_count;
    default:
        return row_kind_is_table(key_get_kind(key)) && table_store_is_distributed(key_get_store(key))
                   ? (uint8_t)key.bytes[table_key_get_partition(key).size] % shard_count
                   : get_shard_index(key_get_store(key), shard_count);
    }
}

struct cells cells_from_body(struct text body)
{
    struct cells cells = {.in = unpacker_from_text(body)};
    cells.batch = unpack_int(&cells.in);
    cells.span_s = unpack_int(&cells.in);
    return cells;
}

/* An encoded cell.  Stored bytes have already passed a checksum, so a malformed cell is a bug. */
struct packed_cell {
    struct text name, encoded_measures;
};

static inline struct packed_cell parse_cell(struct unpacker in)
{
    struct text name = get_name_at(in.next);
    size_t size = unpacker_get_remaining(&in).size;
    INVARIANT(size > name.size + 4);
    struct text encoded_measures = get_name_at(name.bytes + name.size);
    INVARIANT(size >= name.size + 4 + encoded_measures.size);
    return (struct packed_cell){name, encoded_measures};
}

static inline const uint8_t *get_cell_end(struct packed_cell cell)
{
    return (const uint8_t *)cell.encoded_measures.bytes + cell.encoded_measures.size;
}

/* Returns the number of encoded measures.  `end` is the end of the whole body, which allows word-sized
 * loads. */
static inline size_t unpack_measures(struct packed_cell packed, const uint8_t *end, struct cell *cell)
{
    struct unpacker in = {(const uint8_t *)packed.encoded_measures.bytes, end, false};
    size_t count = 0;
    cell->name = packed.name;
    cell->batch = unpack_int(&in);
#pragma GCC unroll 9
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        bool is_present = in.next < get_cell_end(packed);
        cell->measures[i] = is_present ? unpack_total(&in) : 0;
        count += is_present;
    }
    INVARIANT(!in.failed && in.next == get_cell_end(packed));
    cell->has_presence = count > MEASURE_PRESENCE;
    return count;
}

[[gnu::flatten]] bool cells_next(struct cells *cells, struct cell *cell)
{
    if (!unpacker_has_more(&cells->in))
        return false;
    struct packed_cell packed = parse_cell(cells->in);
    unpack_measures(packed, cells->in.end, cell);
    cells->in.next = get_cell_end(packed);
    return true;
}

bool window_is_removed(struct text body)
{
    struct cells cells = cells_from_body(body);
    for (struct cell cell; cells_next(&cells, &cell);)
        if (!cell_is_removed(&cell))
            return false;
    return true;
}

static void copy_cells(struct text body, int64_t batch, struct buffer *out)
{
    struct cells cells = cells_from_body(body);
    cells_begin(out, batch, cells.span_s);
    for (struct cell cell; cells_next(&cells, &cell);) {
        size_t count = cell.has_presence ? MEASURE_COUNT : MEASURE_PRESENCE;
        while (count <= MEASURE_PRESENCE && count > 1 && cell.measures[count - 1] == 0)
            count--;
        pack_text(out, cell.name);
        char *start = buffer_reserve(out, CELL_SIZE_MAX);
        out->size += cell_put_measures(start, batch, cell.measures, count) - start;
    }
}

void row_restamp(enum row_kind kind, struct text body, int64_t batch, struct buffer *out)
{
    if (kind == ROW_DAY || kind == ROW_WINDOW) {
        copy_cells(body, batch, out);
        return;
    }
    struct unpacker in = unpacker_from_text(body);
    unpack_int(&in);
    pack_int(out, batch);
    buffer_append_text(out, unpacker_get_remaining(&in));
}

/* Copies from `in` up to `end`.  `out` must have space for STRIDE bytes, however few are copied. */
static inline char *copy_short(char *out, struct unpacker in, const uint8_t *end)
{
    constexpr int STRIDE = 48;
    if (G_LIKELY(end - in.next <= STRIDE && in.end - in.next >= STRIDE))
        memcpy(out, in.next, STRIDE);
    else
        memcpy(out, in.next, end - in.next);
    return out + (end - in.next);
}

[[gnu::flatten]] static void add_cells(struct text earlier, struct text later, struct buffer *out)
{
    struct cells newer = cells_from_body(later);
    struct unpacker a = cells_from_body(earlier).in, b = newer.in;
    cells_begin(out, newer.batch, newer.span_s);
    while (unpacker_has_more(&a) && unpacker_has_more(&b)) {
        char *start = buffer_reserve(out, CELL_SIZE_MAX), *at;
        struct packed_cell x = parse_cell(a), y = parse_cell(b);
        int order = text_compare(x.name, y.name);
        if (order < 0) {
            at = copy_short(start, a, get_cell_end(x));
            a.next = get_cell_end(x);
        } else if (order > 0) {
            at = copy_short(start, b, get_cell_end(y));
            b.next = get_cell_end(y);
        } else {
            struct cell addend, sum;
            size_t x_count = unpack_measures(x, a.end, &addend), y_count = unpack_measures(y, b.end, &sum);
            for (size_t i = 0; i < MEASURE_COUNT; i++)
                sum.measures[i] += addend.measures[i];
            at = cell_put_measures(copy_short(start, b, b.next + 2 + y.name.size), sum.batch, sum.measures,
                                   MAX(x_count, y_count));
            a.next = get_cell_end(x);
            b.next = get_cell_end(y);
        }
        out->size += at - start;
    }
    buffer_append_text(out, unpacker_get_remaining(unpacker_has_more(&a) ? &a : &b));
}

struct text row_get_fingerprints(struct text body)
{
    struct unpacker in = unpacker_from_text(body);
    unpack_int(&in);
    return unpack_text(&in);
}

/* Merges two sorted lists.  Dedupe has removed known fingerprints from `later`, so one that is in both is a
 * recount's way to remove it. */
static void add_fingerprints(struct text earlier, struct text later, struct buffer *out)
{
    struct text a = row_get_fingerprints(earlier), b = row_get_fingerprints(later);
    pack_int(out, row_get_batch(later));
    buffer_reserve(out, LONG_HEADER_SIZE);
    size_t start = out->size += LONG_HEADER_SIZE;
    while (a.size && b.size) {
        int order = memcmp(a.bytes, b.bytes, FINGERPRINT_SIZE);
        if (order)
            buffer_append(out, order < 0 ? a.bytes : b.bytes, FINGERPRINT_SIZE);
        if (order <= 0)
            a = (struct text){a.bytes + FINGERPRINT_SIZE, a.size - FINGERPRINT_SIZE};
        if (order >= 0)
            b = (struct text){b.bytes + FINGERPRINT_SIZE, b.size - FINGERPRINT_SIZE};
    }
    buffer_append_text(out, a.size ? a : b);
    put_long_header(out->bytes + start - LONG_HEADER_SIZE, out->size - start);
}

void row_add(enum row_kind kind, struct text earlier, struct text later, struct buffer *out)
{
    if (kind == ROW_REJECT || kind == ROW_TRANSACTION || kind == ROW_PROVISIONAL || earlier.size == 0)
        buffer_append_text(out, later);
    else if (kind == ROW_FINGERPRINTS)
        add_fingerprints(earlier, later, out);
    else if (row_kind_is_table(kind))
        table_row_add(earlier, later, out);
    else
        add_cells(earlier, later, out);
}

struct text reject_make_key(struct key *key, const struct reject *reject)
{
    /* The body has the whole split name; the key only has to sort, so a long name is truncated. */
    int size = g_snprintf(key->bytes, sizeof key->bytes, "%c%.*s%c%.*s", KEY_FIRST_KIND + ROW_REJECT,
                          TEXT_FORMAT(reject->source), '\0', (int)MIN(reject->split.size, 400),
                          reject->split.bytes) +
               1;
    big_endian_put(key->bytes + size, reject->identity, 8);
    big_endian_put(key->bytes + size + 8, reject->first, 8);
    key->size = size + 16;
    if (reject->event_number) {
        big_endian_put(key->bytes + key->size, reject->event_number, 4);
        key->size += 4;
    }
    return (struct text){key->bytes, key->size};
}

/* clang-format off */
#define REJECT_FIELDS(TEXT, INT) \
    TEXT(source) TEXT(split) INT(identity) INT(first) INT(last) INT(count) INT(reason) TEXT(detail) \
    TEXT(payload) INT(format) INT(record_error) INT(timestamp_us) TEXT(header) INT(event_number) \
    INT(position)
/* clang-format on */

void reject_pack(const struct reject *reject, int64_t batch, struct buffer *out)
{
    pack_int(out, batch);
#define PACK_TEXT(field) pack_text(out, reject->field);
#define PACK_INT(field) pack_int(out, (int64_t)reject->field);
    REJECT_FIELDS(PACK_TEXT, PACK_INT)
}

struct reject reject_unpack(struct text body)
{
    struct reject reject = {};
    struct unpacker in = unpacker_from_text(body);
    unpack_int(&in);
#define UNPACK_TEXT(field) reject.field = unpack_text(&in);
#define UNPACK_INT(field)                                                                                    \
    reject.field = unpacker_has_more(&in) ? unpack_int(&in) : 0; /* older formats end earlier */
    REJECT_FIELDS(UNPACK_TEXT, UNPACK_INT)
    INVARIANT(!in.failed && reject.reason < REASON_COUNT);
    return reject;
}
