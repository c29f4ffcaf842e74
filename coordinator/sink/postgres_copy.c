/* Rows in COPY's binary format, which spares the server the parsing of every time and number. */
#include <assert.h>

#include "coordinator/query/format.h"
#include "coordinator/sink/postgres_link.h"

constexpr int64_t POSTGRES_EPOCH_US = 946684800 * SECOND_US; /* 2000-01-01 */

constexpr int NUMERIC_BASE = 10'000;
constexpr int NUMERIC_DIGITS_MAX = 10;
constexpr int NUMERIC_NEGATIVE = 0x4000;
static_assert((int)DECIMAL_ONE == NUMERIC_BASE, "a decimal's fraction is one digit of a numeric");

static inline void put_big_endian(struct buffer *out, int64_t value, size_t size)
{
    big_endian_put(buffer_reserve(out, size), value, size);
    out->size += size;
}

static void put_integer(struct buffer *out, int64_t value)
{
    put_big_endian(out, sizeof value, 4);
    put_big_endian(out, value, sizeof value);
}

static void put_numeric(struct buffer *out, total value, bool has_fraction)
{
    uint16_t digits[NUMERIC_DIGITS_MAX];
    int count = 0;
    unsigned __int128 rest = value < 0 ? -(unsigned __int128)value : (unsigned __int128)value;
    for (; rest > UINT64_MAX; rest /= NUMERIC_BASE)
        digits[count++] = rest % NUMERIC_BASE;
    for (uint64_t small = rest; small; small /= NUMERIC_BASE)
        digits[count++] = small % NUMERIC_BASE;
    put_big_endian(out, 8 + 2 * count, 4);
    put_big_endian(out, count, 2);
    put_big_endian(out, count - 1 - has_fraction, 2); /* the first digit's power of the base */
    put_big_endian(out, value < 0 ? NUMERIC_NEGATIVE : 0, 2);
    put_big_endian(out, has_fraction ? DECIMAL_PLACES : 0, 2);
    while (count > 0)
        put_big_endian(out, digits[--count], 2);
}

/* PostgreSQL's text cannot hold NUL, so such a name is stored as a space and a JSON string.  Names are
 * trimmed, so the result cannot equal another name. */
static void put_text(struct buffer *out, struct text text)
{
    put_big_endian(out, 0, 4);
    size_t start = out->size;
    if (memchr(text.bytes, '\0', text.size)) {
        buffer_append_text(out, text_from_string(" "));
        format_json_string(text, out);
    } else {
        buffer_append_text(out, text);
    }
    big_endian_put(out->bytes + start - 4, out->size - start, 4);
}

void postgres_encode_page(const struct sink_page *page, struct buffer *out)
{
    static const char signature[] = "PGCOPY\n\377\r\n";
    const struct table *table = page->target->table;
    buffer_append(out, signature, sizeof signature);
    put_big_endian(out, 0, 8); /* no flags, and no more header */
    for (size_t row = 0; row < page->count; row++) {
        const struct value *values = sink_get_row(page, row);
        put_big_endian(out, (int64_t)table->column_count + 2, 2);
        for (size_t i = 0; i < table->column_count; i++) {
            enum column_type type = table->columns[i].type;
            if (values[i].null)
                put_big_endian(out, -1, 4);
            else if (type == COLUMN_TIME)
                put_integer(out, values[i].time_us - POSTGRES_EPOCH_US);
            else if (type == COLUMN_TEXT)
                put_text(out, values[i].text);
            else
                put_numeric(out, values[i].number, type == COLUMN_DECIMAL);
        }
        put_integer(out, page->version);
        put_integer(out, (int64_t)row);
    }
    put_big_endian(out, -1, 2);
}
