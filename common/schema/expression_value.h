/* The values of SQL expressions, and the conversions between their types.  Types belong to values rather than
 * to columns, because one path may hold a number in one event and text in the next. */
#pragma once

#include "common/base/text.h"
#include "common/schema/scaled_decimal.h"

enum sql_type : uint8_t {
    SQL_NULL,
    SQL_NUMBER,    /* `units` / 10^`scale` */
    SQL_BOOLEAN,   /* `boolean` */
    SQL_TEXT,      /* `text`, which may be any bytes */
    SQL_NUMERAL,   /* a number as JSON writes it, in `text`; parsed only where its value is needed */
    SQL_INSTANT,   /* `instant_us` */
    SQL_COMPOSITE, /* an object or array: not NULL, and an error in any operation but IS NULL */
    SQL_ERROR,     /* `error`, with the offending value in `text` unless `text.bytes` is nullptr */
};

enum sql_error : uint8_t {
    SQL_ERROR_OVERFLOW,
    SQL_ERROR_DIVISION_BY_ZERO,
    SQL_ERROR_NOT_NUMBER,
    SQL_ERROR_AMBIGUOUS_NUMBER, /* only from a `sql_number_parser` */
    SQL_ERROR_NOT_INTEGER,
    SQL_ERROR_NOT_BOOLEAN,
    SQL_ERROR_NOT_INSTANT,
    SQL_ERROR_COMPOSITE,
    SQL_ERROR_TEXT_TOO_LONG,
    SQL_ERROR_BASE64_NUMBER, /* only from a `sql_number_parser` */
};

/* Follows the text of a SQL_ERROR_BASE64_NUMBER in a message, also outside expressions. */
#define BASE64_NUMBER_ERROR                                                                                  \
    "may be a base64 decimal, which cannot be read without its schema; enable schemas in the connector, or " \
    "set its decimal.handling.mode to string and set decimal = ."

/* An error is a value, so a branch that CASE, coalesce, AND or OR does not take cannot fail a row. */
struct sql_value {
    union {
        decimal_units units;
        struct text text;
        int64_t instant_us;
        bool boolean;
    };
    enum sql_type type;
    union {
        uint8_t scale;
        enum sql_error error;
    };
};

constexpr size_t SQL_TEXT_SIZE_MAX = 64 << 10; /* of text that `||`, lower or upper builds */
constexpr size_t SQL_FORMAT_SIZE = 48;

static inline struct sql_value sql_make_null(void)
{
    return (struct sql_value){.type = SQL_NULL};
}

static inline struct sql_value sql_make_number(total units, int scale)
{
    return (struct sql_value){.units = units, .type = SQL_NUMBER, .scale = (uint8_t)scale};
}

static inline struct sql_value sql_make_boolean(bool boolean)
{
    return (struct sql_value){.boolean = boolean, .type = SQL_BOOLEAN};
}

static inline struct sql_value sql_make_text(struct text text)
{
    return (struct sql_value){.text = text, .type = SQL_TEXT};
}

static inline struct sql_value sql_make_numeral(struct text text)
{
    return (struct sql_value){.text = text, .type = SQL_NUMERAL};
}

static inline struct sql_value sql_make_instant(int64_t us)
{
    return (struct sql_value){.instant_us = us, .type = SQL_INSTANT};
}

static inline struct sql_value sql_make_error(enum sql_error error, struct text offending_text)
{
    return (struct sql_value){.text = offending_text, .type = SQL_ERROR, .error = error};
}

static inline struct scaled_decimal sql_get_decimal(const struct sql_value *number)
{
    return (struct scaled_decimal){number->units, number->scale};
}

static inline bool sql_is_true(const struct sql_value *value)
{
    return value->type == SQL_BOOLEAN && value->boolean;
}

/* Parses text by a source's conventions, such as "$1,200.00" or "3,86".  Returns SQL_NUMBER or SQL_ERROR. */
struct sql_number_parser {
    struct sql_value (*parse)(void *context, struct text text); /* nullptr for sql_parse_number() */
    void *context;
};

/* Parses a sign, digits, a fraction and an exponent, with spaces around them.  Returns SQL_NUMBER or
 * SQL_ERROR. */
struct sql_value sql_parse_number(struct text text);

/* Each returns a value of the type that it names, SQL_NULL or SQL_ERROR.  `parser` may be nullptr. */
struct sql_value sql_convert_to_number(const struct sql_value *value, const struct sql_number_parser *parser);
struct sql_value sql_convert_to_boolean(const struct sql_value *value);
struct sql_value sql_convert_to_instant(const struct sql_value *value);

/* As above; the result may point into `buffer`.  A computed number has no trailing zeros in its fraction. */
struct sql_value sql_convert_to_text(const struct sql_value *value, char buffer[static SQL_FORMAT_SIZE]);

/* Rounds a SQL_NUMBER half away from zero, to units of 10^-`places`.  Returns false on overflow. */
[[nodiscard]] static inline bool sql_round_number(const struct sql_value *number, int places, total *out)
{
    *out = number->units;
    return number->scale == places || scaled_decimal_rescale(sql_get_decimal(number), places, out);
}

/* Returns a new string for a SQL_ERROR, such as `"abc" is not a number` or `division by zero`. */
char *sql_describe_error(const struct sql_value *error);
