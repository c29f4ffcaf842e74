/* Reverses a CSV row that was counted while truncated, so that the complete row can replace it. */
#pragma once

#include "worker/aggregate/currency_converter.h"

/* `block` holds the complete row alone, of which `block->amended_size` bytes were read before.  Returns
 * whether those bytes had counted as an event. */
bool amendment_reverse_row(struct event_filter *filter, struct currency_converter *converter,
                           struct decoder *decoder, const struct source_settings *source,
                           const struct block *block);
