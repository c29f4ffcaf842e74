/* Appends typed values to JSON text.  A decimal becomes an exact number, and a time an ISO 8601 string.
 *
 * The digest of an Avro container file is computed over this output, so a change to it makes counted files
 * look new. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/decimal.h"
#include "common/serde/schema.h"

constexpr size_t DECIMAL_BYTES_MAX = 128;
#define DECIMAL_TOO_LONG "has a decimal of more than 128 bytes"

static inline void json_write_literal(struct buffer *out, const char *literal)
{
    buffer_append(out, literal, strlen(literal));
}

/* Writes a comma, unless an object or array has just been opened. */
void json_write_separator(struct buffer *out);

/* Writes the separator, the key and the colon. */
void json_write_key(struct buffer *out, struct text key);

/* Invalid UTF-8 is copied, for the reader of the JSON to refuse. */
void json_write_string(struct buffer *out, struct text text);
void json_write_real(struct buffer *out, double value, bool is_float32);

/* Writes units / 10^scale. */
void json_write_number(struct buffer *out, total units, int32_t scale);

/* As json_write_number(), for big-endian two's complement.  Fails past DECIMAL_BYTES_MAX. */
[[nodiscard]] bool json_write_decimal(struct buffer *out, struct text units, int32_t scale);

/* Each applies the logical type.  Plain bytes become base64. */
void json_write_integer(struct buffer *out, const struct schema_type *type, int64_t value);
[[nodiscard]] bool json_write_bytes(struct buffer *out, const struct schema_type *type, struct text bytes);

/* Writes microseconds since 1970 as one of the four logical types of time. */
void json_write_time(struct buffer *out, enum logical_type logical, total us);

/* Converts the value of a logical type of time to microseconds. */
static inline total logical_time_to_us(const struct schema_type *type, int64_t value)
{
    return type->logical == LOGICAL_DATE ? (total)value * 86'400'000'000
           : type->scale == 3            ? (total)value * 1000
           : type->scale == 9            ? value / 1000 - (value % 1000 < 0)
                                         : value;
}

/* Whether the year has four digits. */
static inline bool logical_time_is_in_range(total us)
{
    return us >= INT64_C(-30'610'224'000'000'000) && us < INT64_C(253'402'300'800'000'000);
}
