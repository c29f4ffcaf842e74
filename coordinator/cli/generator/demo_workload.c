/* Models each store's traffic over time, and its customers' purchases. */
#include "coordinator/cli/generator/demo_workload.h"

#include "common/base/timestamp.h"

constexpr int STORE_COUNT = 40;
constexpr int CATEGORY_COUNT = 50;
constexpr int PRODUCTS_PER_CATEGORY = 20;
constexpr int HISTORY_DAYS = 30;
constexpr int BASKET_LINES_MAX = 10;

static const double peak_receipts_per_hour = 280, visitors_per_receipt = 1.4, movements_per_receipt = 0.05;
static const double surge_factor = 2.5;
static const int64_t surge_us = 3 * HOUR_US;

static const int percent_by_hour[24] = {[7] = 22, 42, 55, 64, 78, 96, 88, 70, 72, 86, 100, 92, 68, 44, 24};
static const int percent_by_weekday[7] = {98, 108, 114, 96, 93, 94, 97}; /* from Thursday, as 1970 began */
static const int quantities[] = {1, 1, 1, 1, 1, 1, 1, 2, 2, 3};
static const double quantity_mean = 1.4;

/* Returns a factor within `spread` of 1 that depends only on `store` and `stream`. */
static double get_variation(int store, int64_t stream, double spread)
{
    struct prng prng = prng_for_stream(store, stream);
    return 1 + spread * (2 * prng_next_fraction(&prng) - 1);
}

/* Rounds stochastically, which preserves the mean. */
static int draw_count(struct demo_workload *workload, double mean)
{
    return (int)(mean + prng_next_fraction(&workload->prng));
}

static double get_receipts_per_hour(const struct demo_workload *workload, int store, int64_t us)
{
    int64_t local_us = chain_get_local_us(&workload->chain->stores[store], us), day = local_us / DAY_US;
    int64_t hour = local_us % DAY_US / HOUR_US;
    double hourly_factor = percent_by_hour[hour] * percent_by_weekday[day % 7] / 1e4;
    double size = get_variation(store, 0, 0.45), daily_factor = get_variation(store, day, 0.14);
    bool is_surging = store == workload->surge_store && us > workload->started_us - surge_us;
    return peak_receipts_per_hour * hourly_factor * size * daily_factor * (is_surging ? surge_factor : 1);
}

/* Returns the store, other than `excluded_store`, whose local time is nearest to noon. */
static int find_store_nearest_noon(const struct chain *chain, int64_t now_us, int excluded_store)
{
    int best = 0;
    int64_t best_distance_us = DAY_US;
    for (int store = 0; store < chain->store_count; store++) {
        int64_t distance_us = ABS(chain_get_local_us(&chain->stores[store], now_us) % DAY_US - 12 * HOUR_US);
        if (store != excluded_store && distance_us < best_distance_us) {
            best = store;
            best_distance_us = distance_us;
        }
    }
    return best;
}

struct demo_workload demo_workload_new(int64_t now_us)
{
    struct demo_workload workload = {
        .chain = chain_new(STORE_COUNT, CATEGORY_COUNT, CATEGORY_COUNT * PRODUCTS_PER_CATEGORY,
                           CHAIN_ZONES | CHAIN_REAL_NAMES),
        .started_us = now_us,
        .sent_until_us = round_down(now_us - 2 * DAY_US, HOUR_US),
    };
    workload.chain->has_product_details = true;
    workload.surge_store = find_store_nearest_noon(workload.chain, now_us, -1);
    workload.slow_store = find_store_nearest_noon(workload.chain, now_us, workload.surge_store);
    for (int category = 0; category < CATEGORY_COUNT; category++)
        workload.popularity_total += workload.chain->categories[category].popularity;
    return workload;
}

static void send_hour_summary(struct demo_workload *workload, struct event_output *output, int store,
                              int64_t start_us)
{
    /* Averages both ends of the hour, because some time zones are offset by half an hour. */
    double receipts = (get_receipts_per_hour(workload, store, start_us) +
                       get_receipts_per_hour(workload, store, start_us + HOUR_US - 1)) /
                      2;
    double units = receipts * (1 + BASKET_LINES_MAX) / 2 * quantity_mean;
    struct simulated_event event = {.kind = SIMULATED_SALE, .store = store, .line_count = 1};
    for (int i = 0; i < CATEGORY_COUNT && units > 0; i++) {
        const struct chain_category *category = &workload->chain->categories[i];
        double share = (double)category->popularity / workload->popularity_total *
                       (0.7 + 0.6 * prng_next_fraction(&workload->prng));
        event.time_us = start_us + prng_next_below(&workload->prng, HOUR_US);
        event.lines[0] =
            (struct simulated_line){i, draw_count(workload, units * share), category->price_cents};
        if (event.lines[0].quantity > 0)
            event_output_send(output, &event);
    }
}

void demo_workload_send_history(struct demo_workload *workload, struct event_output *output)
{
    for (int64_t us = workload->sent_until_us - HISTORY_DAYS * DAY_US; us < workload->sent_until_us;
         us += HOUR_US)
        for (int store = 0; store < STORE_COUNT; store++)
            send_hour_summary(workload, output, store, us);
}

static struct simulated_line draw_line(struct demo_workload *workload)
{
    const struct chain_category *categories = workload->chain->categories;
    int category = 0;
    for (int64_t weight = prng_next_below(&workload->prng, workload->popularity_total);
         weight >= categories[category].popularity;)
        weight -= categories[category++].popularity;
    int product =
        category + CATEGORY_COUNT * prng_next_between(&workload->prng, 0, PRODUCTS_PER_CATEGORY - 1);
    return (struct simulated_line){
        product, quantities[prng_next_below(&workload->prng, G_N_ELEMENTS(quantities))],
        draw_count(workload, categories[category].price_cents * get_variation(STORE_COUNT, product, 0.3))};
}

static void send_event(struct demo_workload *workload, struct event_output *output, int store,
                       int64_t step_us, enum simulated_kind kind, int count)
{
    struct simulated_event event = {
        .kind = kind,
        .store = store,
        .time_us = workload->sent_until_us + prng_next_below(&workload->prng, step_us),
        .line_count = kind == SIMULATED_RECEIPT ? count : 1,
    };
    if (store == workload->slow_store)
        event.time_us -= DEMO_SLOW_CLOCK_MINUTES * MINUTE_US;
    for (int i = 0; i < event.line_count; i++)
        event.lines[i] = draw_line(workload);
    if (kind != SIMULATED_RECEIPT)
        event.lines[0].quantity = count;
    event_output_send(output, &event);
}

static void send_step(struct demo_workload *workload, struct event_output *output, int store, int64_t step_us)
{
    double receipts =
        get_receipts_per_hour(workload, store, workload->sent_until_us) * (double)step_us / HOUR_US;
    int visitors = draw_count(workload, receipts * visitors_per_receipt * get_variation(store, 1, 0.15));
    if (visitors > 0)
        send_event(workload, output, store, step_us, SIMULATED_FOOTFALL, visitors);
    for (int remaining = draw_count(workload, receipts); remaining > 0; remaining--)
        send_event(workload, output, store, step_us, SIMULATED_RECEIPT,
                   prng_next_between(&workload->prng, 1, BASKET_LINES_MAX));
    for (int remaining = draw_count(workload, receipts * movements_per_receipt); remaining > 0; remaining--) {
        bool is_waste = prng_next_below(&workload->prng, 3) == 0;
        int units = is_waste ? -prng_next_between(&workload->prng, 1, 12)
                             : 24 * prng_next_between(&workload->prng, 4, 14);
        send_event(workload, output, store, step_us, SIMULATED_INVENTORY, units);
    }
}

void demo_workload_advance(struct demo_workload *workload, struct event_output *output, int64_t until_us)
{
    while (workload->sent_until_us < until_us) {
        int64_t step_us = MIN(until_us - workload->sent_until_us, MINUTE_US);
        for (int store = 0; store < STORE_COUNT; store++)
            send_step(workload, output, store, step_us);
        workload->sent_until_us += step_us;
    }
    event_output_flush(output);
}
