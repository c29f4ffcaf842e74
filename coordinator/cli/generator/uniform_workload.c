/* Generates the events of the uniform workload. */
#include "coordinator/cli/generator/uniform_workload.h"

#include "coordinator/cli/generator/prng.h"

constexpr int SALE_PERCENT = 85;
constexpr int INVENTORY_PERCENT = 10;
constexpr int RECEIPT_LINES_MIN = 6;
constexpr int DUPLICATE_DISTANCE_MAX = 1000;

int64_t uniform_workload_get_time_us(const struct uniform_workload *workload, int64_t index)
{
    return workload->start_us + (int64_t)((__int128)index * workload->span_us / workload->span_events);
}

static enum simulated_kind draw_kind(struct prng *prng)
{
    int64_t percent = prng_next_below(prng, 100);
    if (percent < SALE_PERCENT)
        return SIMULATED_SALE;
    return percent < SALE_PERCENT + INVENTORY_PERCENT ? SIMULATED_INVENTORY : SIMULATED_FOOTFALL;
}

static int draw_quantity(struct prng *prng, enum simulated_kind kind)
{
    if (kind == SIMULATED_INVENTORY)
        return prng_next_below(prng, 5) == 0 ? -prng_next_between(prng, 1, 12)
                                             : prng_next_between(prng, 1, 48);
    return prng_next_between(prng, 1, kind == SIMULATED_FOOTFALL ? 9 : 4);
}

void uniform_workload_generate_event(const struct uniform_workload *workload, const struct chain *chain,
                                     int64_t index, struct simulated_event *event)
{
    /* A duplicate is an earlier event, drawn again. */
    struct prng prng = prng_for_stream(workload->seed, index);
    while (prng_next_fraction(&prng) < workload->duplicate_share && index > 0) {
        index -= 1 + prng_next_below(&prng, MIN(index, DUPLICATE_DISTANCE_MAX));
        prng = prng_for_stream(workload->seed, index);
    }

    event->id = prng_next(&prng);
    event->kind = workload->receipts ? SIMULATED_RECEIPT : draw_kind(&prng);
    int64_t random_index = prng_next_below(&prng, workload->span_events);
    event->time_us = uniform_workload_get_time_us(workload, workload->shuffled ? random_index : index) -
                     prng_next_below(&prng, workload->disorder_us);
    int random_store = (int)prng_next_below(&prng, chain->store_count);
    event->store = prng_next_fraction(&prng) < workload->hot_share ? 0 : random_store;
    event->line_count =
        workload->receipts ? prng_next_between(&prng, RECEIPT_LINES_MIN, SIMULATED_LINES_MAX) : 1;
    for (struct simulated_line *line = event->lines; line < event->lines + event->line_count; line++) {
        line->product = (int)prng_next_below(&prng, chain->product_count);
        line->quantity = draw_quantity(&prng, event->kind);
        line->price_cents = prng_next_between(&prng, 50, 2549);
    }
}
