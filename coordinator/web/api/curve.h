/* The "curve" member of the API: a day's sales by step, beside the usual sales and last week's. */
#pragma once

#include "common/state/currency.h"
#include "coordinator/query/day.h"

static inline total apply_exchange_rate(total amount, total rate)
{
    return rate == RATE_ONE || !amount ? amount : currency_exchange(amount, rate, RATE_ONE);
}

/* Curves of several stores can be summed. */
struct curve {
    total sales[STEPS_MAX], usual[STEPS_MAX], last_week[STEPS_MAX];
    total usual_by_now[STEPS_MAX]; /* counts only the elapsed part of each step */
};

/* What a store's day is compared with. */
struct day_baselines {
    struct sales_history usual, last_week;
};

[[nodiscard]] bool day_baselines_read(struct snapshot *snapshot, struct text store,
                                      const struct local_day *day, struct day_baselines *baselines,
                                      GError **error);

/* Multiplies the baselines by the exchange rate `rate`. */
void curve_add_baselines(struct curve *curve, const struct day_baselines *baselines,
                         const struct commit *commit, const struct local_day *day, total rate);
void curve_put(const struct curve *curve, const struct commit *commit, struct buffer *out);
