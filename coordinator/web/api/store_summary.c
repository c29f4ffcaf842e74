#include "coordinator/web/api/store_summary.h"

#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/slices.h"

static bool is_usually_closed(const struct commit *commit, const struct local_day *day,
                              const struct sales_history *history)
{
    return day->today && history->days && !history->steps[day->clock_us / day_get_step_us(commit)];
}

struct store_summary store_summary_make(struct site *site, struct text id, const struct local_day *day,
                                        const struct day_baselines *baselines, struct sales_figures figures)
{
    const struct commit *commit = site->snapshot->commit;
    int32_t store_index = intern_table_find(&commit->store_names, id);
    struct store store = site_get_store(site, id);
    const char *currency = currency_find_for_store(commit, site->snapshot->dimensions, id);
    figures.comparable_sales = baselines->usual.days ? figures.sales : 0;
    figures.usual_by_now = sales_history_get_usual_by_now(&baselines->usual, commit, day);
    figures.usual_day = sales_history_get_usual_day(&baselines->usual);
    figures.last_week_by_now = sales_history_get_usual_by_now(&baselines->last_week, commit, day);
    figures.last_week_day = sales_history_get_usual_day(&baselines->last_week);
    struct clock_assessment flags = store_index == NAME_NOT_FOUND
                                        ? (struct clock_assessment){}
                                        : site_assess_store_clock(site, store_index);
    if (!day->today || is_usually_closed(commit, day, &baselines->usual))
        flags = (struct clock_assessment){.drift_us = MAX(flags.drift_us, 0)};
    return (struct store_summary){
        .id = id,
        .zone = text_from_string(store.zone),
        .attributes = dimensions_find_store(site->snapshot->dimensions, id, day->as_of_us),
        .currency = currency,
        .summed_currency = currency,
        .own = figures,
        .summed = figures,
        .facts = {day->midnight_us, day->as_of_us, store.clock.newest_sale_us, baselines->usual.days,
                  baselines->last_week.days, store.clock.events != 0,
                  store.clock.newest_us >= day->span.start_us, flags},
    };
}

struct store_summary store_summary_make_empty(struct site *site, struct text id)
{
    struct store store = site_get_store(site, id);
    struct local_day day = day_make(site->snapshot->commit, &store, TIME_NONE);
    return store_summary_make(site, id, &day, &(struct day_baselines){}, (struct sales_figures){});
}

void sales_figures_put_provisional(const struct sales_figures *figures, struct buffer *out)
{
    put_decimal(out, "provisional_sales", figures->provisional_sales);
    put_ratio(out, "provisional_share", figures->provisional_sales, figures->sales);
}

void store_summary_put_members(const struct store_summary *summary, struct buffer *out)
{
    const struct store_facts *facts = &summary->facts;
    const struct sales_figures *own = &summary->own;
    put_text(out, "store_id", summary->id);
    put_text(out, "store_name", summary->attributes.name);
    put_text(out, "region", summary->attributes.region);
    put_text(out, "timezone", summary->zone);
    put_text(out, "currency", text_from_string(summary->currency));
    put_date(out, "date", facts->date_us);
    put_time(out, "as_of", facts->as_of_us);
    put_time(out, "newest_sale_at", facts->newest_sale_us);
    put_decimal(out, "sales_today", own->sales);
    put_decimal_if(out, "usual_by_now", facts->days, own->usual_by_now);
    put_decimal_if(out, "usual_day", facts->days, own->usual_day);
    put_decimal_if(out, "last_week_by_now", facts->last_week_days, own->last_week_by_now);
    put_decimal_if(out, "last_week_day", facts->last_week_days, own->last_week_day);
    put_ratio(out, "velocity", own->sales, own->usual_by_now);
    put_count(out, "days", facts->days);
    put_count(out, "silent_s", facts->clock_flags.silent_us / SECOND_US);
    put_count(out, "drift_s", facts->clock_flags.drift_us / SECOND_US);
}

void store_summary_pack(const struct store_summary *summary, struct buffer *out)
{
    pack_text(out, summary->id);
    pack_text(out, summary->zone);
    pack_text(out, summary->attributes.name);
    pack_text(out, summary->attributes.region);
    pack_text(out, text_from_string(summary->currency));
    pack_text(out, text_from_string(summary->summed_currency));
    pack_plain(out, &summary->own, sizeof summary->own);
    pack_plain(out, &summary->summed, sizeof summary->summed);
    pack_ints(out, &summary->facts, sizeof summary->facts);
}

struct store_summary store_summary_unpack(struct unpacker *in)
{
    struct store_summary summary = {.id = unpack_text(in)};
    summary.zone = unpack_text(in);
    summary.attributes.name = unpack_text(in);
    summary.attributes.region = unpack_text(in);
    summary.currency = currency_intern(unpack_text(in));
    summary.summed_currency = currency_intern(unpack_text(in));
    unpack_plain(in, &summary.own, sizeof summary.own);
    unpack_plain(in, &summary.summed, sizeof summary.summed);
    unpack_ints(in, &summary.facts, sizeof summary.facts);
    return summary;
}

bool store_summary_merge(struct store_summary *summary, const struct store_summary *other)
{
    struct store_facts *facts = &summary->facts;
    if (!facts->has_events || !other->facts.has_events) {
        *summary = other->facts.has_events ? *other : *summary;
        return true;
    }
    if (facts->newest_sale_us == TIME_NONE) {
        summary->currency = other->currency;
        summary->summed_currency = other->summed_currency;
    } else if (other->facts.newest_sale_us != TIME_NONE &&
               (summary->currency != other->currency || summary->summed_currency != other->summed_currency)) {
        return false;
    }
    add_totals(&summary->own, &other->own, sizeof other->own);
    add_totals(&summary->summed, &other->summed, sizeof other->summed);
    facts->newest_sale_us = MAX(facts->newest_sale_us, other->facts.newest_sale_us);
    facts->days = MAX(facts->days, other->facts.days);
    facts->last_week_days |= other->facts.last_week_days;
    facts->has_event_today |= other->facts.has_event_today;
    facts->clock_flags.silent_us = MIN(facts->clock_flags.silent_us, other->facts.clock_flags.silent_us);
    facts->clock_flags.drift_us = facts->clock_flags.drift_us ?: other->facts.clock_flags.drift_us;
    return true;
}

static struct store_summary summarize_cached_store(struct site *site, struct text id,
                                                   const struct cached_store *store)
{
    struct sales_figures sales = {store->own.today, store->own.open,
                                  .provisional_sales = store->own.provisional_today};
    struct store_summary summary = store_summary_make(site, id, &store->day, &store->baselines, sales);
    if (!store->rate)
        return summary;
    summary.summed_currency = site->snapshot->commit->currency;
    summary.summed = (struct sales_figures){store->converted.today,
                                            store->converted.open,
                                            store->converted.provisional_today,
                                            summary.facts.days ? store->converted.today : 0,
                                            apply_exchange_rate(summary.own.usual_by_now, store->rate),
                                            apply_exchange_rate(summary.own.usual_day, store->rate),
                                            apply_exchange_rate(summary.own.last_week_by_now, store->rate),
                                            apply_exchange_rate(summary.own.last_week_day, store->rate)};
    return summary;
}

GArray *store_summary_list(struct site *site, const struct scope *selection, GError **error)
{
    if (!totals_cache_refresh(&site->cache, site->snapshot, error))
        return nullptr;
    GArray *summaries = g_array_new(false, false, sizeof(struct store_summary));
    for (uint32_t i = 0; i < site->cache.store_count; i++) {
        struct text id = site->snapshot->commit->store_names.texts[i];
        if (!access_is_store_in_scope(selection, id, site->snapshot))
            continue;
        struct store_summary summary = summarize_cached_store(site, id, site->cache.stores[i]);
        g_array_append_val(summaries, summary);
    }
    return summaries;
}

void store_summary_list_pack(const GArray *summaries, struct buffer *out)
{
    pack_array(out, summaries->len);
    for (guint i = 0; i < summaries->len; i++)
        store_summary_pack(&g_array_index(summaries, struct store_summary, i), out);
}

void store_summary_list_merge(void *context, struct unpacker *in)
{
    GArray *summaries = context;
    [[gnu::cleanup(intern_table_clear)]] struct intern_table ids = {};
    for (guint i = 0; i < summaries->len; i++)
        intern_table_add(&ids, g_array_index(summaries, struct store_summary, i).id);
    for (size_t count = unpack_array(in); count > 0 && !in->failed; count--) {
        struct store_summary other = store_summary_unpack(in);
        int32_t index = intern_table_find(&ids, other.id);
        if (index == NAME_NOT_FOUND)
            g_array_append_val(summaries, other);
        else if (!store_summary_merge(&g_array_index(summaries, struct store_summary, index), &other))
            unpacker_fail(in);
    }
}

void store_summary_put_page(const GPtrArray *summaries, size_t offset, size_t limit, const char *key,
                            struct buffer *out)
{
    put_array(out, key);
    for (size_t i = offset; i < MIN(summaries->len, offset + limit); i++) {
        put_object(out, nullptr);
        store_summary_put_members(summaries->pdata[i], out);
        end_object(out);
    }
    end_array(out);
}
