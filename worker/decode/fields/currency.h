/* The minor units of ISO 4217 currencies, for `amount_scale = minor`. */
#pragma once

#include "common/base/decimal.h"
#include "common/base/text.h"

constexpr int MINOR_PLACES_MAX = 4;

/* The number of decimal places in the minor unit of `code`, in any case, or -1 unless it is three letters. */
int currency_get_minor_places(struct text code);

/* The amounts of an event with `has_minor_amounts` are truncated to this many more places than
 * DECIMAL_PLACES, so that the result is rounded only once. */
constexpr int MINOR_GUARD_PLACES = 1;

/* Converts such an amount to major units, in 1 / DECIMAL_ONE. */
int64_t currency_scale_minor_amount(int64_t amount, int minor_places);
