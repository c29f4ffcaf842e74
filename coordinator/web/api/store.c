/* /api/store: one local date of one store, read from its rows without the totals cache. */
#include <xxhash.h>

#include "coordinator/query/windows.h"
#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/ranking.h"
#include "coordinator/web/api/slices.h"
#include "coordinator/web/api/store_summary.h"

constexpr size_t CATEGORIES_MAX = 500;

struct receipt_totals {
    total count, footfall;
    total basket_count, basket_sales, basket_units; /* of the receipts whose sums are stored */
};

struct store_day {
    struct local_day day;
    int64_t step_us;
    struct sales_figures figures;
    struct store_summary summary;
    struct curve curve;
    struct ranking categories;
    struct receipt_totals receipts;
};

static void clear_store_day(struct store_day *store_day)
{
    ranking_clear(&store_day->categories);
}

static void rank_add_cell(struct ranking_sums *rank, const struct cell *cell, bool is_current_window)
{
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        rank->measures[i] += cell->measures[i];
    if (is_current_window) {
        rank->now_sales += cell->measures[MEASURE_SALES];
        rank->now_units += cell->measures[MEASURE_UNITS];
    }
}

static void add_store_cell(struct receipt_totals *receipts, const total *measures)
{
    receipts->count += measures[MEASURE_RECEIPTS];
    receipts->footfall += measures[MEASURE_FOOTFALL];
    /* Windows written in state format 1 have a receipt count but no sums. */
    if (!measures[MEASURE_BASKET_SALES] && !measures[MEASURE_BASKET_UNITS])
        return;
    receipts->basket_count += measures[MEASURE_RECEIPTS];
    receipts->basket_sales += measures[MEASURE_BASKET_SALES];
    receipts->basket_units += measures[MEASURE_BASKET_UNITS];
}

static bool add_window(void *context, struct row row)
{
    struct store_day *store_day = context;
    int64_t start_us = key_get_time_s(row.key) * SECOND_US;
    bool is_current_window = start_us == store_day->day.now.start_us;
    total *step = &store_day->curve.sales[day_get_step_index(&store_day->day, store_day->step_us, start_us)];
    struct cells cells = cells_from_body(row.body);
    for (struct cell cell; cells_next(&cells, &cell);) {
        if (cell_is_removed(&cell))
            continue;
        *step += cell.measures[MEASURE_SALES];
        store_day->figures.sales += cell.measures[MEASURE_SALES];
        if (cell.name.size) {
            rank_add_cell(&ranking_find_or_add(&store_day->categories, cell.name)->sums, &cell,
                          is_current_window);
        } else {
            add_store_cell(&store_day->receipts, cell.measures);
            store_day->figures.provisional_sales += cell.measures[MEASURE_PROVISIONAL_SALES];
        }
    }
    return true;
}

static void put_totals(const struct ranking_sums *rank, struct buffer *out)
{
    put_decimal(out, "total_sales", rank->measures[MEASURE_SALES]);
    put_decimal(out, "units", rank->measures[MEASURE_UNITS]);
    put_count(out, "sale_lines", rank->measures[MEASURE_LINES]);
    put_decimal(out, "stock_in", rank->measures[MEASURE_STOCK_IN]);
    put_decimal(out, "stock_out", rank->measures[MEASURE_STOCK_OUT]);
    put_decimal(out, "sales_now", rank->now_sales);
    put_decimal(out, "units_now", rank->now_units);
}

static void put_categories(const struct snapshot *snapshot, struct store_day *store_day, struct buffer *out)
{
    const struct local_day *day = &store_day->day;
    int64_t at_us = window_get_attribute_time_us(day->today ? day->now.end_us : day->span.end_us);
    const struct ranking_entry *ranks = ranking_sort(&store_day->categories);
    size_t count = store_day->categories.names.count;
    struct ranking_sums totals = {};
    put_count(out, "category_count", count);
    put_array(out, "categories");
    for (size_t i = 0; i < count; i++) {
        const struct ranking_entry *rank = &ranks[i];
        add_totals(&totals, &rank->sums, sizeof totals);
        if (i >= CATEGORIES_MAX)
            continue;
        put_object(out, nullptr);
        put_text(out, "category", rank->name);
        put_text(out, "department", dimensions_find_department(snapshot->dimensions, rank->name, at_us));
        put_totals(&rank->sums, out);
        end_object(out);
    }
    end_array(out);
    put_totals(&totals, out);
}

static void put_present(const struct commit *commit, const struct local_day *day, struct buffer *out)
{
    put_date(out, "today", zone_to_local(day->zone, day->as_of_us) - commit->head.day_start_us);
    if (!day->today) {
        put_raw(out, "now", "null");
        return;
    }
    put_object(out, "now");
    put_time(out, "window_start", day->now.start_us);
    put_time(out, "window_end", day->now.end_us);
    put_clock(out, "from", zone_to_local(day->zone, day->now.start_us));
    put_clock(out, "to", zone_to_local(day->zone, day->now.end_us));
    end_object(out);
}

static void put_receipt_figures(const struct receipt_totals *receipts, struct buffer *out)
{
    put_count(out, "receipts", receipts->count);
    put_count(out, "footfall", receipts->footfall);
    put_ratio(out, "conversion", receipts->count, receipts->count ? receipts->footfall : 0);
    put_ratio(out, "basket_sales", receipts->basket_sales, receipts->basket_count * DECIMAL_ONE);
    put_ratio(out, "basket_units", receipts->basket_units, receipts->basket_count * DECIMAL_ONE);
}

static bool read_local_day(struct site *site, const struct query_parameters *query,
                           struct store_day *store_day, GError **error)
{
    if (!site_require_selection(query, SCOPE_STORE, error))
        return false;
    const struct commit *commit = site->snapshot->commit;
    struct text id = scope_get_name(&query->selection);
    struct store store = site_get_store(site, id);
    store_day->day = day_make(commit, &store, query->date_us);
    store_day->step_us = day_get_step_us(commit);
    struct snapshot_filter filter = {store_day->day.span.start_us, store_day->day.span.end_us, .store = id};
    struct day_baselines baselines;
    if (!snapshot_scan(site->snapshot, ROW_WINDOW, &filter, add_window, store_day, error) ||
        !day_baselines_read(site->snapshot, id, &store_day->day, &baselines, error))
        return false;
    curve_add_baselines(&store_day->curve, &baselines, commit, &store_day->day, RATE_ONE);
    store_day->summary = store_summary_make(site, id, &store_day->day, &baselines, store_day->figures);
    return true;
}

static bool pack_store_part(struct site *site, const struct query_parameters *query, struct buffer *out,
                            GError **error)
{
    [[gnu::cleanup(clear_store_day)]] struct store_day store_day = {};
    if (!read_local_day(site, query, &store_day, error))
        return false;
    store_summary_pack(&store_day.summary, out);
    pack_plain(out, &store_day.curve, sizeof store_day.curve);
    pack_plain(out, &store_day.receipts, sizeof store_day.receipts);
    ranking_pack(&store_day.categories, out);
    return true;
}

static void merge_store_part(void *context, struct unpacker *in)
{
    struct store_day *store_day = context, other = {.summary = store_summary_unpack(in)};
    unpack_plain(in, &other.curve, sizeof other.curve);
    unpack_plain(in, &other.receipts, sizeof other.receipts);
    add_totals(&store_day->curve, &other.curve, sizeof other.curve);
    add_totals(&store_day->receipts, &other.receipts, sizeof other.receipts);
    ranking_merge(&store_day->categories, in);
    if (!store_summary_merge(&store_day->summary, &other.summary))
        unpacker_fail(in);
}

static bool render_store(struct site *site, const struct query_parameters *query, struct buffer *out,
                         GError **error)
{
    [[gnu::cleanup(clear_store_day)]] struct store_day store_day = {};
    if (!read_local_day(site, query, &store_day, error) ||
        !slices_merge_parts(site, query, merge_store_part, &store_day, error))
        return false;
    if (!store_day.summary.facts.has_events && !site_is_store_known(site, store_day.summary.id) &&
        !site->missing_slices.size)
        return site_set_unknown_store_error(store_day.summary.id, error);
    put_object(out, nullptr);
    site_put_commit(site, out);
    store_summary_put_members(&store_day.summary, out);
    sales_figures_put_provisional(&store_day.summary.own, out);
    put_present(site->snapshot->commit, &store_day.day, out);
    put_categories(site->snapshot, &store_day, out);
    put_receipt_figures(&store_day.receipts, out);
    curve_put(&store_day.curve, site->snapshot->commit, out);
    end_object(out);
    return true;
}

/* The shard's batch covers corrections, which change a store's rows without any event. */
static uint64_t get_store_version(struct site *site, const struct query_parameters *query)
{
    const struct commit *commit = site->snapshot->commit;
    struct text id = scope_get_name(&query->selection);
    int32_t store_index = intern_table_find(&commit->store_names, id);
    struct clock_assessment clock_flags = store_index == NAME_NOT_FOUND
                                              ? (struct clock_assessment){}
                                              : site_assess_store_clock(site, store_index);
    int64_t inputs[] = {site_get_store(site, id).clock.events,
                        commit->shards[get_shard_index(id, commit->head.shard_count)].batch,
                        commit->rules.dimensions,
                        site_get_present_us(commit),
                        clock_flags.silent_us / MINUTE_US,
                        clock_flags.drift_us / MINUTE_US};
    return XXH3_64bits(inputs, sizeof inputs);
}

const struct api_resource resource_store = {"/api/store", ACCESS_SELECTION, .render = render_store,
                                            .pack_part = pack_store_part, .get_version = get_store_version};
