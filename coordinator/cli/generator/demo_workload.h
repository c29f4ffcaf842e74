/* The demo's workload: each store's traffic follows a daily pattern in its own time zone.  One store has a
 * surge, and another has a slow clock. */
#pragma once

#include "coordinator/cli/generator/output.h"
#include "coordinator/cli/generator/prng.h"

constexpr int DEMO_SLOW_CLOCK_MINUTES = 17;

struct demo_workload {
    struct chain *chain; /* the caller frees it */
    struct prng prng;
    int64_t started_us;    /* when the demo began */
    int64_t sent_until_us; /* events have been sent up to this time */
    int surge_store, slow_store;
    int popularity_total;
};

struct demo_workload demo_workload_new(int64_t now_us);

/* Sends the 30 days before the detailed events, summarised as one sale line for each store, category and
 * hour. */
void demo_workload_send_history(struct demo_workload *workload, struct event_output *output);

/* Sends receipts, footfall and stock movements from the end of the previous call to `until_us`.  The first
 * call starts two days ago. */
void demo_workload_advance(struct demo_workload *workload, struct event_output *output, int64_t until_us);
