/* The fast path for a line's quantity and amount, with their defaults and the source's scale. */
#pragma once

#include "worker/decode/fields/field_reader.h"

/* Multiplies `*value` by `factor`, both in units of 1 / DECIMAL_ONE.  Fails on overflow, and unless
 * `may_round` also if the product needs rounding: an intermediate product must be exact. */
ALWAYS_INLINE bool multiply_fixed_point(int64_t *value, int64_t factor, bool may_round)
{
    int64_t product, rounded;
    if (ckd_mul(&product, *value, factor) ||
        ckd_add(&rounded, product, product < 0 ? -DECIMAL_ONE / 2 : DECIMAL_ONE / 2))
        return false;
    *value = rounded / DECIMAL_ONE;
    return may_round || product % DECIMAL_ONE == 0;
}

/* Detects the common absent values, chiefly an empty CSV cell, without a function call. */
ALWAYS_INLINE bool is_absent_fast(struct slots slots, enum field field)
{
    enum value_kind kind = field_get_kind(slots, field);
    return kind <= KIND_NULL || (kind == KIND_TEXT && field_get_value(slots, field)->text.size == 0);
}

/* Multiplies the amount by the source's scale and, if it `is_price`, by the quantity. */
ALWAYS_INLINE bool line_compute_amount_fast(const struct field_reader *reader, bool is_price,
                                            struct event_line *line)
{
    bool is_scaled = reader->mapping.is_scaled;
    return (!is_price || multiply_fixed_point(&line->amount, line->quantity, !is_scaled)) &&
           (!is_scaled || (reader->scale->fixed_point_factor &&
                           multiply_fixed_point(&line->amount, reader->scale->fixed_point_factor, true)));
}

/* The fast path, in 64-bit integers.  Returns false without rejecting the event for a long number or any
 * error; the assembler then decides. */
ALWAYS_INLINE bool line_read_numbers_fast(const struct field_reader *reader, struct slots slots,
                                          enum event_type type, struct event_line *line)
{
    const struct mapping *mapping = &reader->mapping;
    bool may_use_price = true;
    if (!field_read_fast(reader, slots, FIELD_QUANTITY, &line->quantity)) {
        if (type != EVENT_SALE || !is_absent_fast(slots, FIELD_QUANTITY))
            return false;
        line->quantity = DECIMAL_ONE;
        may_use_price = !mapping->is_explicit[FIELD_QUANTITY];
    }
    line->amount = 0;
    if (type != EVENT_SALE)
        return true;
    bool is_price = !field_read_fast(reader, slots, FIELD_AMOUNT, &line->amount);
    return (!is_price || (may_use_price && is_absent_fast(slots, FIELD_AMOUNT) &&
                          field_read_fast(reader, slots, FIELD_PRICE, &line->amount))) &&
           line_compute_amount_fast(reader, is_price, line);
}
