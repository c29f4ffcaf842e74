#include "coordinator/query/day.h"

int64_t day_get_step_us(const struct commit *commit)
{
    int64_t window_us = commit->head.window_us, step_us = -round_down(-HOUR_US, window_us);
    while (DAY_US % step_us)
        step_us += window_us;
    return step_us;
}

struct local_day day_make(const struct commit *commit, const struct store *store, int64_t date_us)
{
    const struct commit_head *head = &commit->head;
    struct local_day day = {.zone = zone_find(store->zone),
                            .as_of_us = head->present_us != TIME_NONE ? head->present_us : head->time_us};
    int64_t local_us = zone_to_local(day.zone, day.as_of_us);
    int64_t today_us = round_down(local_us - head->day_start_us, DAY_US);
    day.midnight_us = date_us == TIME_NONE ? today_us : date_us;
    day.local_start_us = day.midnight_us + head->day_start_us;
    day.span =
        (struct window){zone_to_instant(day.zone, (struct timestamp){day.local_start_us, true}),
                        zone_to_instant(day.zone, (struct timestamp){day.local_start_us + DAY_US, true})};
    day.today = day.midnight_us == today_us;
    day.clock_us = CLAMP(local_us - day.local_start_us, 0, DAY_US);
    day.now = zone_get_window(day.zone, head->window_us, head->day_start_us, day.as_of_us);
    return day;
}

size_t day_get_step_index(const struct local_day *day, int64_t step_us, int64_t start_us)
{
    int64_t clock_us = zone_to_local(day->zone, start_us) - day->local_start_us;
    return CLAMP(clock_us, 0, DAY_US - 1) / step_us;
}

constexpr int WEEK_DAYS = 7;

/* Reads the dates from `first` to `last` days back.  The baseline has those that are a multiple of `stride`
 * back. */
static bool read_history(struct snapshot *snapshot, struct text store, const struct local_day *day, int first,
                         int last, int stride, struct sales_history *history, GError **error)
{
    *history =
        (struct sales_history){.matching_us = round_down(day->clock_us, snapshot->commit->head.window_us)};
    uint32_t step_s = day_get_step_us(snapshot->commit) / SECOND_US,
             matching_s = history->matching_us / SECOND_US;
    for (int days_back = first; days_back <= last; days_back++) {
        struct text body;
        if (!snapshot_find_row(snapshot, ROW_DAY, (day->midnight_us - days_back * DAY_US) / SECOND_US, store,
                               &body, error))
            return false;
        bool is_in_baseline = days_back % stride == 0;
        bool has_sales = body.size > 0 && !window_is_removed(body);
        history->sale_day_count += has_sales;
        history->days += has_sales && is_in_baseline;
        struct cells cells = cells_from_body(body);
        for (struct cell cell; cells_next(&cells, &cell);) {
            uint32_t clock_s = big_endian_get(cell.name.bytes, CLOCK_NAME_SIZE);
            total sales = cell.measures[MEASURE_SALES];
            history->sales += sales;
            if (!is_in_baseline)
                continue;
            history->steps[MIN(clock_s / step_s, STEPS_MAX - 1)] += sales;
            if (clock_s <= matching_s)
                *(clock_s < matching_s ? &history->earlier : &history->matching) += sales;
        }
    }
    return true;
}

bool sales_history_read(struct snapshot *snapshot, struct text store, const struct local_day *day,
                        struct sales_history *history, GError **error)
{
    int stride = snapshot->commit->head.baseline == BASELINE_WEEKDAY ? WEEK_DAYS : 1;
    return read_history(snapshot, store, day, 1, SALES_HISTORY_DAYS, stride, history, error);
}

bool sales_history_read_last_week(struct snapshot *snapshot, struct text store, const struct local_day *day,
                                  struct sales_history *history, GError **error)
{
    return read_history(snapshot, store, day, WEEK_DAYS, WEEK_DAYS, 1, history, error);
}

bool sales_history_advance(struct sales_history *history, const struct commit *commit,
                           const struct local_day *day)
{
    int64_t window_us = commit->head.window_us, window_index = day->clock_us / window_us;
    if (history->matching_us == window_index * window_us)
        return true;
    if (window_us != day_get_step_us(commit))
        return false;
    history->matching_us = window_index * window_us;
    history->matching = history->steps[window_index];
    history->earlier = 0;
    for (int64_t step = 0; step < window_index; step++)
        history->earlier += history->steps[step];
    return true;
}

total sales_history_get_mean(const struct sales_history *history, total sum)
{
    return history->days ? divide_rounded(sum, history->days) : 0;
}

total sales_history_get_usual_by_now(const struct sales_history *history, const struct commit *commit,
                                     const struct local_day *day)
{
    int64_t window_us = commit->head.window_us;
    total weighted = history->earlier * window_us + history->matching * (day->clock_us % window_us);
    return history->days ? divide_rounded(weighted, (total)window_us * history->days) : 0;
}

total sales_history_get_usual_day(const struct sales_history *history)
{
    total sum = 0;
    for (size_t step = 0; step < STEPS_MAX; step++)
        sum += history->steps[step];
    return sales_history_get_mean(history, sum);
}
