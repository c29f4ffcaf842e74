/* One local date of one store, and the sales history that it is compared with.  The velocity table and the
 * API both compute their figures here. */
#pragma once

#include "common/base/timezone.h"
#include "coordinator/query/snapshot.h"

constexpr size_t STEPS_MAX = 24;
constexpr int SALES_HISTORY_DAYS = 30;

/* Returns the step of a day's sales curve: the shortest whole number of windows that is at least an hour and
 * divides a day. */
int64_t day_get_step_us(const struct commit *commit);

struct local_day {
    struct zone *zone;
    int64_t midnight_us;    /* the date */
    int64_t local_start_us; /* on the store's clock: `day_start` after that midnight */
    struct window span;     /* the start and end of the date, in UTC */
    int64_t as_of_us;       /* the chain's present, even if the date is not today */
    bool today;
    int64_t clock_us;  /* the elapsed part of the date, on the store's clock */
    struct window now; /* the window of as_of_us */
};

/* `date_us` is a midnight, or TIME_NONE for the store's today. */
struct local_day day_make(const struct commit *commit, const struct store *store, int64_t date_us);

/* Returns the index of the curve step that contains the window starting at `start_us`. */
size_t day_get_step_index(const struct local_day *day, int64_t step_us, int64_t start_us);

/* Sums over the 30 dates before a day. */
struct sales_history {
    int sale_day_count; /* of all 30 dates */
    total sales;

    /* The rest covers only the dates that `baseline` selects. */
    int days;
    total steps[STEPS_MAX];
    int64_t matching_us;     /* the local start time of the day's current window */
    total earlier, matching; /* sales before that window, and in it */
};

[[nodiscard]] bool sales_history_read(struct snapshot *snapshot, struct text store,
                                      const struct local_day *day, struct sales_history *history,
                                      GError **error);

/* Like sales_history_read(), with the same weekday of the week before as the only date. */
[[nodiscard]] bool sales_history_read_last_week(struct snapshot *snapshot, struct text store,
                                                const struct local_day *day, struct sales_history *history,
                                                GError **error);

/* Moves `history` to a later time of the same day.  Returns false if the history must be read again
 * instead. */
bool sales_history_advance(struct sales_history *history, const struct commit *commit,
                           const struct local_day *day);

/* These return 0 if the history has no days. */
total sales_history_get_mean(const struct sales_history *history, total sum);
total sales_history_get_usual_by_now(const struct sales_history *history, const struct commit *commit,
                                     const struct local_day *day);
total sales_history_get_usual_day(const struct sales_history *history);
