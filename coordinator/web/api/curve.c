#include "coordinator/web/api/curve.h"

#include "coordinator/web/api/json_writer.h"

bool day_baselines_read(struct snapshot *snapshot, struct text store, const struct local_day *day,
                        struct day_baselines *baselines, GError **error)
{
    return sales_history_read(snapshot, store, day, &baselines->usual, error) &&
           sales_history_read_last_week(snapshot, store, day, &baselines->last_week, error);
}

void curve_add_baselines(struct curve *curve, const struct day_baselines *baselines,
                         const struct commit *commit, const struct local_day *day, total rate)
{
    const struct sales_history *history = &baselines->usual;
    size_t current_step = day->clock_us / day_get_step_us(commit);
    total earlier_sales = 0;
    for (size_t step = 0; step < STEPS_MAX; step++) {
        total usual = apply_exchange_rate(sales_history_get_mean(history, history->steps[step]), rate);
        curve->usual[step] += usual;
        curve->last_week[step] += apply_exchange_rate(baselines->last_week.steps[step], rate);
        if (step < current_step)
            curve->usual_by_now[step] += usual;
        else if (step == current_step && usual)
            curve->usual_by_now[step] +=
                apply_exchange_rate(sales_history_get_usual_by_now(history, commit, day) -
                                        sales_history_get_mean(history, earlier_sales),
                                    rate);
        earlier_sales += history->steps[step];
    }
}

void curve_put(const struct curve *curve, const struct commit *commit, struct buffer *out)
{
    int64_t step_us = day_get_step_us(commit);
    put_array(out, "curve");
    for (int64_t step = 0; step < DAY_US / step_us; step++) {
        put_object(out, nullptr);
        put_clock(out, "from", commit->head.day_start_us + step * step_us);
        put_decimal(out, "total_sales", curve->sales[step]);
        put_decimal(out, "usual", curve->usual[step]);
        put_decimal(out, "usual_by_now", curve->usual_by_now[step]);
        put_decimal(out, "last_week", curve->last_week[step]);
        end_object(out);
    }
    end_array(out);
}
