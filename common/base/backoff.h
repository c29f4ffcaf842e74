/* Exponential backoff between retries. */
#pragma once

#include <glib.h>

/* Returns the delay that follows `previous_us`, which is 0 before the first failure and after a success. */
static inline int64_t backoff_get_next_us(int64_t previous_us, int64_t min_us, int64_t max_us)
{
    return CLAMP(2 * previous_us, min_us, max_us);
}
