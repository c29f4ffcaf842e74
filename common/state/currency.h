/* Currencies and exchange rates.  A currency is an interned, upper-case string, so pointers can be compared;
 * nullptr means that none is known. */
#pragma once

#include "common/state/commit.h"
#include "common/state/dimensions.h"

/* Returns nullptr for empty text.  Thread-safe. */
const char *currency_intern(struct text code);

/* Returns the currency that the stores dimension gives `store`, or nullptr. */
const char *currency_find_listed(const struct dimensions *dimensions, struct text store);

/* The currency of a store's totals: the listed one, or else the one that its events name, or else the
 * chain's. */
const char *currency_find_for_store(const struct commit *commit, const struct dimensions *dimensions,
                                    struct text store);

/* The currency of the tables with per = chain.  Without a chain currency, they sum amounts only until a
 * second currency is known, so it is the first one, which can differ between slices. */
const char *currency_find_for_chain_tables(const struct commit *commit, const struct dimensions *dimensions);

/* An exchange rate, in units of 1 / RATE_ONE of the chain's currency; 0 if there is none. */
struct rate {
    total value;
    int64_t valid_from_us;
};
constexpr total RATE_ONE = 1'000'000'000'000'000'000;

constexpr total RATE_MAX = 1'000'000'000'000;

/* Returns 0 unless `text` is a positive number up to RATE_MAX.  The decimal mark may be a comma, except in a
 * number such as 1,250, which is ambiguous. */
total currency_parse_rate(struct text text);

/* The rate of the chain's own currency, `chain`, is always RATE_ONE. */
struct rate currency_find_rate(const struct dimensions *dimensions, const char *chain, const char *currency,
                               int64_t at_us);

/* Returns `amount` times `from` divided by `to`, rounded half away from zero.  Neither rate is 0. */
total currency_exchange(total amount, total from, total to);

/* Converts `*amount` from `currency` to the chain's.  Fails if there is no rate at `at_us`. */
[[nodiscard]] bool currency_convert_to_chain(const struct commit *commit, const struct dimensions *dimensions,
                                             const char *currency, int64_t at_us, total *amount);
