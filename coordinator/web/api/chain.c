/* /api/chain and /api/region: the sum over the selected stores of their local date at the chain's present.
 * Amounts are summed for each currency separately; with exchange rates there is only one. */
#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/ranking.h"
#include "coordinator/web/api/slices.h"
#include "coordinator/web/api/store_summary.h"

constexpr size_t RANKS_MAX = 200;
constexpr size_t EXTREMES_MAX = 10;
constexpr size_t FLAGGED_MAX = 50;
constexpr int RANKED_FROM_PERCENT = 2; /* of the usual day; earlier, one sale would rank a store first */

struct currency_breakdown {
    const char *currency;
    struct curve curve;
    struct ranking categories;
};

/* One slice's part, or the sum of all parts. */
struct chain_totals {
    GArray *summaries;     /* of struct store_summary */
    GPtrArray *breakdowns; /* of struct currency_breakdown */
    bool are_categories_omitted;
};

struct currency_figures {
    const char *currency;
    struct sales_figures figures;
};

/* The sums of a region, or of all selected stores. */
struct store_group {
    struct text name;
    GArray *by_currency; /* of struct currency_figures */
    uint32_t stores_today;
};

static void free_breakdown(void *data)
{
    struct currency_breakdown *breakdown = data;
    ranking_clear(&breakdown->categories);
    g_free(breakdown);
}

static void clear_chain_totals(struct chain_totals *chain)
{
    g_clear_pointer(&chain->summaries, g_array_unref);
    g_clear_pointer(&chain->breakdowns, g_ptr_array_unref);
}

static struct currency_breakdown *find_or_add_breakdown(struct chain_totals *chain, const char *currency)
{
    for (guint i = 0; i < chain->breakdowns->len; i++)
        if (((struct currency_breakdown *)chain->breakdowns->pdata[i])->currency == currency)
            return chain->breakdowns->pdata[i];
    struct currency_breakdown *breakdown = g_new0(struct currency_breakdown, 1);
    breakdown->currency = currency;
    g_ptr_array_add(chain->breakdowns, breakdown);
    return breakdown;
}

struct category_sum {
    total sales, now_sales;
    bool sold;
};

static void add_category_sales(struct category_sum *sums, struct category_sales_list entries,
                               bool is_current_window)
{
    for (size_t i = 0; i < entries.count; i++) {
        const struct category_sales *entry = &entries.items[i];
        struct category_sum *sum = &sums[entry->category];
        sum->sales += entry->sales;
        sum->now_sales += is_current_window ? entry->sales : 0;
        sum->sold = true;
    }
}

static void fill_breakdown(struct site *site, const GArray *summaries, struct currency_breakdown *breakdown)
{
    const struct totals_cache *cache = &site->cache;
    const struct commit *commit = site->snapshot->commit;
    g_autofree struct category_sum *sums = g_new0(struct category_sum, cache->categories.count);
    for (guint i = 0; i < summaries->len; i++) {
        const struct store_summary *summary = &g_array_index(summaries, struct store_summary, i);
        if (summary->summed_currency != breakdown->currency)
            continue;
        const struct cached_store *store =
            cache->stores[intern_table_find(&commit->store_names, summary->id)];
        add_category_sales(sums, store->settled, false);
        add_category_sales(sums, store->open, true);
        add_totals(breakdown->curve.sales, store->steps, sizeof store->steps);
        curve_add_baselines(&breakdown->curve, &store->baselines, commit, &store->day,
                            store->rate ?: RATE_ONE);
    }
    for (uint32_t i = 0; i < cache->categories.count; i++)
        if (sums[i].sold)
            ranking_find_or_add(&breakdown->categories, cache->categories.texts[i])->sums =
                (struct ranking_sums){.measures[MEASURE_SALES] = sums[i].sales,
                                      .now_sales = sums[i].now_sales};
}

/* A store that has never sold has no amounts, so its currency does not split the totals. */
static bool has_amounts(const struct store_summary *summary)
{
    return summary->facts.newest_sale_us != TIME_NONE;
}

static bool read_local_totals(struct site *site, const struct query_parameters *query,
                              struct chain_totals *chain, GError **error)
{
    if ((query->resource == &resource_region && !site_require_selection(query, SCOPE_REGION, error)) ||
        !(chain->summaries = store_summary_list(site, &query->selection, error)))
        return false;
    chain->breakdowns = g_ptr_array_new_with_free_func(free_breakdown);
    chain->are_categories_omitted = site->cache.without_categories;
    for (guint i = 0; i < chain->summaries->len; i++) {
        const struct store_summary *summary = &g_array_index(chain->summaries, struct store_summary, i);
        if (has_amounts(summary))
            find_or_add_breakdown(chain, summary->summed_currency);
    }
    for (guint i = 0; i < chain->breakdowns->len; i++)
        fill_breakdown(site, chain->summaries, chain->breakdowns->pdata[i]);
    return true;
}

static bool pack_chain_part(struct site *site, const struct query_parameters *query, struct buffer *out,
                            GError **error)
{
    [[gnu::cleanup(clear_chain_totals)]] struct chain_totals chain = {};
    if (!read_local_totals(site, query, &chain, error))
        return false;
    store_summary_list_pack(chain.summaries, out);
    pack_int(out, chain.are_categories_omitted);
    pack_array(out, chain.breakdowns->len);
    for (guint i = 0; i < chain.breakdowns->len; i++) {
        const struct currency_breakdown *breakdown = chain.breakdowns->pdata[i];
        pack_text(out, text_from_string(breakdown->currency));
        pack_plain(out, &breakdown->curve, sizeof breakdown->curve);
        ranking_pack(&breakdown->categories, out);
    }
    return true;
}

static void merge_chain_part(void *context, struct unpacker *in)
{
    struct chain_totals *chain = context;
    store_summary_list_merge(chain->summaries, in);
    chain->are_categories_omitted |= unpack_int(in) != 0;
    for (size_t count = unpack_array(in); count > 0 && !in->failed; count--) {
        struct currency_breakdown *breakdown = find_or_add_breakdown(chain, currency_intern(unpack_text(in)));
        struct curve curve;
        unpack_plain(in, &curve, sizeof curve);
        add_totals(&breakdown->curve, &curve, sizeof curve);
        ranking_merge(&breakdown->categories, in);
    }
}

static struct store_group make_store_group(struct text name)
{
    return (struct store_group){name,
                                .by_currency = g_array_new(false, true, sizeof(struct currency_figures))};
}

static void clear_store_group(void *group)
{
    g_array_unref(((struct store_group *)group)->by_currency);
}

/* Keeps `by_currency` sorted by currency. */
static struct sales_figures *find_or_add_figures(struct store_group *group, const char *currency)
{
    guint i = 0;
    int order = 1;
    while (i < group->by_currency->len &&
           (order = g_strcmp0(g_array_index(group->by_currency, struct currency_figures, i).currency,
                              currency)) < 0)
        i++;
    if (order != 0)
        g_array_insert_vals(group->by_currency, i, &(struct currency_figures){.currency = currency}, 1);
    return &g_array_index(group->by_currency, struct currency_figures, i).figures;
}

static void add_store_to_group(struct store_group *group, const struct store_summary *summary)
{
    group->stores_today += summary->facts.has_event_today;
    if (has_amounts(summary))
        add_totals(find_or_add_figures(group, summary->summed_currency), &summary->summed,
                   sizeof summary->summed);
}

static void put_figures(const struct currency_figures *amounts, struct buffer *out)
{
    const struct sales_figures *figures = &amounts->figures;
    put_text(out, "currency", text_from_string(amounts->currency));
    put_decimal(out, "sales_today", figures->sales);
    put_decimal(out, "sales_now", figures->now_sales);
    put_decimal_if(out, "usual_by_now", figures->usual_by_now != 0, figures->usual_by_now);
    put_decimal_if(out, "usual_day", figures->usual_day != 0, figures->usual_day);
    put_decimal_if(out, "last_week_by_now", figures->last_week_day != 0, figures->last_week_by_now);
    put_decimal_if(out, "last_week_day", figures->last_week_day != 0, figures->last_week_day);
    put_ratio(out, "velocity", figures->comparable_sales, figures->usual_by_now);
    sales_figures_put_provisional(figures, out);
}

static void put_ranking(struct ranking *ranking, const char *key, struct buffer *out)
{
    const struct ranking_entry *ranks = ranking_sort(ranking);
    put_array(out, key);
    for (size_t i = 0; i < MIN(ranking->names.count, RANKS_MAX); i++) {
        put_object(out, nullptr);
        put_text(out, "name", ranks[i].name);
        put_decimal(out, "sales_today", ranks[i].sums.measures[MEASURE_SALES]);
        put_decimal(out, "sales_now", ranks[i].sums.now_sales);
        end_object(out);
    }
    end_array(out);
}

static void put_breakdown(const struct snapshot *snapshot, struct chain_totals *chain, const char *currency,
                          struct buffer *out)
{
    struct currency_breakdown *breakdown = find_or_add_breakdown(chain, currency);
    SCOPED_RANKING(departments);
    if (chain->are_categories_omitted) {
        ranking_clear(&breakdown->categories);
        breakdown->categories = (struct ranking){};
    }
    const struct ranking_entry *categories = ranking_sort(&breakdown->categories);
    for (size_t i = 0; i < breakdown->categories.names.count; i++) {
        struct text name = dimensions_find_department(snapshot->dimensions, categories[i].name,
                                                      snapshot->commit->head.present_us);
        add_totals(&ranking_find_or_add(&departments, name)->sums, &categories[i].sums,
                   sizeof categories[i].sums);
    }
    curve_put(&breakdown->curve, snapshot->commit, out);
    put_ranking(&breakdown->categories, "categories", out);
    put_ranking(&departments, "departments", out);
}

/* With `chain`, also writes its curves and rankings. */
static void put_store_group(const struct snapshot *snapshot, struct store_group *group,
                            struct chain_totals *chain, struct buffer *out)
{
    static const char *const amount_keys[] = {
        "currency",         "sales_today",   "sales_now", "usual_by_now",      "usual_day",
        "last_week_by_now", "last_week_day", "velocity",  "provisional_sales", "provisional_share"};
    static const char *const breakdown_keys[] = {"curve", "categories", "departments"};
    put_count(out, "stores_today", group->stores_today);
    if (!group->by_currency->len)
        find_or_add_figures(group, snapshot->commit->currency);
    bool is_mixed = group->by_currency->len > 1;
    for (size_t i = 0; is_mixed && i < G_N_ELEMENTS(amount_keys); i++)
        put_raw(out, amount_keys[i], "null");
    for (size_t i = 0; is_mixed && chain && i < G_N_ELEMENTS(breakdown_keys); i++)
        put_raw(out, breakdown_keys[i], "[]");
    put_raw(out, "by_currency", is_mixed ? "[" : "null");
    for (guint i = 0; i < group->by_currency->len; i++) {
        const struct currency_figures *amounts =
            &g_array_index(group->by_currency, struct currency_figures, i);
        if (is_mixed)
            put_object(out, nullptr);
        put_figures(amounts, out);
        if (chain)
            put_breakdown(snapshot, chain, amounts->currency, out);
        if (is_mixed)
            end_object(out);
    }
    if (is_mixed)
        end_array(out);
}

/* Sorts by descending sales within each currency.  Regions with several currencies come last. */
static int compare_regions(const void *first, const void *second)
{
    const struct store_group *a = first, *b = second;
    if ((a->by_currency->len == 1) != (b->by_currency->len == 1))
        return a->by_currency->len == 1 ? -1 : 1;
    if (a->by_currency->len == 1) {
        const struct currency_figures *x = (void *)a->by_currency->data, *y = (void *)b->by_currency->data;
        if (x->currency != y->currency)
            return g_strcmp0(x->currency, y->currency);
        if (x->figures.sales != y->figures.sales)
            return x->figures.sales < y->figures.sales ? 1 : -1;
    }
    return text_compare(a->name, b->name);
}

static void put_regions(const struct snapshot *snapshot, const GArray *summaries, struct buffer *out)
{
    [[gnu::cleanup(intern_table_clear)]] struct intern_table names = {};
    g_autoptr(GArray) regions = g_array_new(false, false, sizeof(struct store_group));
    g_array_set_clear_func(regions, clear_store_group);
    for (guint i = 0; i < summaries->len; i++) {
        const struct store_summary *summary = &g_array_index(summaries, struct store_summary, i);
        if (!summary->facts.has_events)
            continue;
        uint32_t index = intern_table_add(&names, summary->attributes.region);
        if (index == regions->len)
            g_array_append_vals(regions, (struct store_group[]){make_store_group(names.texts[index])}, 1);
        add_store_to_group(&g_array_index(regions, struct store_group, index), summary);
    }
    g_array_sort(regions, compare_regions);
    put_array(out, "regions");
    for (guint i = 0; i < MIN(regions->len, RANKS_MAX); i++) {
        struct store_group *region = &g_array_index(regions, struct store_group, i);
        put_object(out, nullptr);
        put_text(out, "name", region->name);
        put_store_group(snapshot, region, nullptr, out);
        end_object(out);
    }
    end_array(out);
}

/* A store is listed only if its score is above 0. */
typedef total store_scorer(const struct store_summary *summary);

static total score_above_usual(const struct store_summary *summary)
{
    const struct sales_figures *own = &summary->own;
    bool is_ranked = own->usual_by_now > 0 && 100 * own->usual_by_now >= RANKED_FROM_PERCENT * own->usual_day;
    return is_ranked ? store_summary_get_velocity(summary) - DECIMAL_ONE : 0;
}

static total score_below_usual(const struct store_summary *summary)
{
    return -score_above_usual(summary);
}

static total score_clock_fault(const struct store_summary *summary)
{
    return summary->facts.clock_flags.silent_us + ABS(summary->facts.clock_flags.drift_us);
}

static int compare_scores(const void *first, const void *second, void *data)
{
    store_scorer *score = data;
    const struct store_summary *a = *(void *const *)first, *b = *(void *const *)second;
    total difference = score(a) - score(b);
    return difference ? (difference < 0 ? 1 : -1) : text_compare(a->id, b->id);
}

/* Returns the number of stores with a score, before `limit`. */
static guint put_top_stores(const GArray *summaries, store_scorer *score, size_t limit, const char *key,
                            struct buffer *out)
{
    g_autoptr(GPtrArray) scored = g_ptr_array_new();
    for (guint i = 0; i < summaries->len; i++)
        if (score(&g_array_index(summaries, struct store_summary, i)) > 0)
            g_ptr_array_add(scored, &g_array_index(summaries, struct store_summary, i));
    g_ptr_array_sort_with_data(scored, compare_scores, score);
    store_summary_put_page(scored, 0, limit, key, out);
    return scored->len;
}

static void put_totals(const struct snapshot *snapshot, struct chain_totals *chain, struct buffer *out)
{
    [[gnu::cleanup(intern_table_clear)]] struct intern_table zones = {};
    [[gnu::cleanup(clear_store_group)]] struct store_group all = make_store_group((struct text){});
    int64_t first_date_us = TIME_NEVER, last_date_us = TIME_NONE;
    for (guint i = 0; i < chain->summaries->len; i++) {
        const struct store_summary *summary = &g_array_index(chain->summaries, struct store_summary, i);
        if (!summary->facts.has_events)
            continue;
        intern_table_add(&zones, summary->zone);
        first_date_us = MIN(first_date_us, summary->facts.date_us);
        last_date_us = MAX(last_date_us, summary->facts.date_us);
        add_store_to_group(&all, summary);
    }
    put_array(out, "dates");
    for (int64_t us = first_date_us; us <= last_date_us; us += DAY_US)
        put_date(out, nullptr, us);
    end_array(out);
    put_count(out, "stores", chain->summaries->len);
    put_count(out, "timezones", zones.count);
    put_store_group(snapshot, &all, chain, out);
}

static bool render_chain(struct site *site, const struct query_parameters *query, struct buffer *out,
                         GError **error)
{
    [[gnu::cleanup(clear_chain_totals)]] struct chain_totals chain = {};
    if (!read_local_totals(site, query, &chain, error) ||
        !slices_merge_parts(site, query, merge_chain_part, &chain, error))
        return false;
    put_object(out, nullptr);
    site_put_commit(site, out);
    put_time(out, "as_of", site->snapshot->commit->head.present_us);
    put_text(out, "region", scope_get_name(&query->selection));
    put_totals(site->snapshot, &chain, out);
    put_bool(out, "categories_omitted", chain.are_categories_omitted);
    put_regions(site->snapshot, chain.summaries, out);
    put_top_stores(chain.summaries, score_above_usual, EXTREMES_MAX, "hottest", out);
    put_top_stores(chain.summaries, score_below_usual, EXTREMES_MAX, "coldest", out);
    put_count(out, "stores_flagged",
              put_top_stores(chain.summaries, score_clock_fault, FLAGGED_MAX, "flagged", out));
    end_object(out);
    return true;
}

static uint64_t get_chain_version(struct site *site, const struct query_parameters *)
{
    return site->snapshot->commit->head.batch;
}

#define TOTALS_RESOURCE                                                                                      \
    .uses_totals_cache = true, .render = render_chain, .pack_part = pack_chain_part,                         \
    .get_version = get_chain_version

const struct api_resource resource_chain = {"/api/chain", ACCESS_CHAIN, TOTALS_RESOURCE};
const struct api_resource resource_region = {"/api/region", ACCESS_SELECTION, TOTALS_RESOURCE};
