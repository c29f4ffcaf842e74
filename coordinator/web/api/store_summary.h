/* A store's summary: its row of the velocity table, last week's figures and its clock flags.  Summaries of
 * one store from several slices can be added. */
#pragma once

#include "coordinator/web/api/site.h"

/* Only totals, so that add_totals() applies. */
struct sales_figures {
    total sales, now_sales, provisional_sales;
    total comparable_sales; /* `sales` of the stores that have a sales history */
    total usual_by_now, usual_day, last_week_by_now, last_week_day;
};

struct store_summary {
    struct text id, zone;
    struct store_attributes attributes;

    /* `summed` is what a chain or a region adds up: `own` in the chain's currency or, without a rate,
     * unchanged. */
    const char *currency, *summed_currency;
    struct sales_figures own, summed;

    struct store_facts {
        int64_t date_us, as_of_us, newest_sale_us;
        int64_t days, last_week_days;
        int64_t has_events, has_event_today;
        struct clock_assessment clock_flags;
    } facts;
};

/* Takes the day's own sales from `figures`.  The result borrows `id`, and texts from the snapshot. */
struct store_summary store_summary_make(struct site *site, struct text id, const struct local_day *day,
                                        const struct day_baselines *baselines, struct sales_figures figures);

/* For a store that has had no event. */
struct store_summary store_summary_make_empty(struct site *site, struct text id);

void store_summary_put_members(const struct store_summary *summary, struct buffer *out);
void sales_figures_put_provisional(const struct sales_figures *figures, struct buffer *out);

/* Valid if `own.usual_by_now` is above 0. */
static inline total store_summary_get_velocity(const struct store_summary *summary)
{
    return summary->own.usual_by_now > 0
               ? divide_rounded(summary->own.sales * DECIMAL_ONE, summary->own.usual_by_now)
               : 0;
}

void store_summary_pack(const struct store_summary *summary, struct buffer *out);
struct store_summary store_summary_unpack(struct unpacker *in);

/* Adds another slice's summary of the same store.  Fails if both have sales, in different currencies. */
[[nodiscard]] bool store_summary_merge(struct store_summary *summary, const struct store_summary *other);

/* Refreshes the totals cache, and returns the summaries of the stores in `selection`; or nullptr with `error`
 * set.
 */
GArray *store_summary_list(struct site *site, const struct scope *selection, GError **error);
void store_summary_list_pack(const GArray *summaries, struct buffer *out);

/* A slice_part_merger whose context is such a list. */
void store_summary_list_merge(void *context, struct unpacker *in);

/* Writes one page of `summaries`, an array of pointers, as a JSON array. */
void store_summary_put_page(const GPtrArray *summaries, size_t offset, size_t limit, const char *key,
                            struct buffer *out);
