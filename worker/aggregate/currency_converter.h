/* Brings a block's amounts into their stores' currencies, before the events are filtered.
 *
 * A store whose currency is neither listed nor committed takes the one that its events name.  A reader cannot
 * know what other readers see, so it counts such events unconverted and reports how many named each currency.
 * If they disagree, the coordinator fixes the store's currency and has the batch read again.  Minor amounts
 * that name none are scaled as the chain's, and reported under an empty currency. */
#pragma once

#include "worker/aggregate/event_filter.h"

struct currency_converter;

/* `filter` was initialised from `start`, and supplies the store indexes and the dimension snapshot. */
struct currency_converter *currency_converter_new(struct event_filter *filter, const struct commit *start);

static inline bool event_needs_conversion(const struct event *event)
{
    return event->type == EVENT_SALE && (event->currency.size || event->has_minor_amounts);
}

/* For a provisional sale that moves: sets the amounts of `lines` from `filter->original_amounts`, in the
 * currency that the store is now listed with.  Changes nothing if there is no such currency, or no rate. */
void currency_convert_moved_event(const struct event_filter *filter, const struct event *event, int64_t us,
                                  struct event_line *lines);

/* Changes amounts in place, and rejects an event that has no rate. */
void currency_converter_convert_block(struct currency_converter *converter, struct decoded *decoded,
                                      size_t event_count);

/* Adds the batch's counts to `report`.  Their texts are valid until the next call. */
void currency_converter_report(struct currency_converter *converter, struct report_message *report);
