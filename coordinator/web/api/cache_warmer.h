/* Keeps the totals cache nearly up to date, so that no request has much to read.  Reading every store, as
 * after a start or at midnight, is done in time slices, with requests and streams served between them. */
#pragma once

#include "coordinator/web/api/daily_totals_cache.h"

struct site;

/* Reads for up to a second before returning.  `on_warm` is called from the main loop after each background
 * pass over the stores. */
struct cache_warmer *cache_warmer_new(struct site *site, void (*on_warm)(void *context), void *context);

/* Returns false if a request made at `requested_us` must wait for `on_warm`.  The snapshot must be open. */
bool cache_warmer_poll(struct cache_warmer *warmer, int64_t requested_us);
