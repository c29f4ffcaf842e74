#include "coordinator/web/api/table_groups.h"

#include <microhttpd.h>

#include "common/base/log.h"
#include "coordinator/query/declared_table.h"
#include "coordinator/web/api/slices.h"

/* The stores of one query.  Both strings are interned. */
struct store_class {
    const char *zone, *currency;
};

struct class_query {
    struct table_groups *groups;
    const struct commit *commit;
    const int *class_indexes; /* by store; -1 outside the selection */
    int class_index;
    struct zone *zone;
    const char *currency;
    struct buffer key;
};

static size_t get_sums_size(const struct table_groups *groups)
{
    return declared_table_get_sum_count(groups->request->table) * sizeof(total);
}

static void free_currency_groups(void *data)
{
    struct currency_groups *currency = data;
    intern_table_clear(&currency->keys);
    buffer_free(&currency->sums);
    g_free(currency);
}

static struct currency_groups *find_or_add_currency(struct table_groups *groups, const char *code)
{
    guint i = 0;
    for (; i < groups->by_currency->len; i++) {
        struct currency_groups *currency = groups->by_currency->pdata[i];
        if (currency->currency == code)
            return currency;
        if (g_strcmp0(currency->currency, code) > 0)
            break;
    }
    struct currency_groups *added = g_new0(struct currency_groups, 1);
    added->currency = code;
    g_ptr_array_insert(groups->by_currency, (int)i, added);
    return added;
}

static void add_group(const struct table_groups *groups, struct currency_groups *currency, struct text key,
                      const total *sums)
{
    size_t size = get_sums_size(groups), offset = intern_table_add(&currency->keys, key) * size;
    if (offset == currency->sums.size)
        buffer_append(&currency->sums, sums, size);
    else
        add_totals(currency->sums.bytes + offset, sums, size);
}

static bool is_store_in_class(void *context, struct text store)
{
    const struct class_query *query = context;
    int32_t store_index = intern_table_find(&query->commit->store_names, store);
    return store_index != NAME_NOT_FOUND && query->class_indexes[store_index] == query->class_index;
}

static bool add_row(void *context, const struct table_row *row)
{
    struct class_query *query = context;
    const struct table_request *request = query->groups->request;
    query->key.size = 0;
    for (const int *column = request->groups; column < request->groups + request->group_count; column++) {
        char time[TIMESTAMP_STRING_SIZE];
        int64_t start_us = row->values[DECLARED_WINDOW_START].time_us;
        if (*column == GROUP_BY_DATE) {
            timestamp_format(zone_to_local(query->zone, start_us) - query->commit->head.day_start_us, time);
            pack_text(&query->key, (struct text){time, strcspn(time, "T")});
        } else if (*column == DECLARED_WINDOW_START) {
            pack_text(&query->key, (struct text){time, timestamp_format(start_us, time)});
        } else {
            pack_text(&query->key, row->values[*column].text);
        }
    }
    add_group(query->groups, find_or_add_currency(query->groups, query->currency),
              buffer_get_text(&query->key), row->sums);
    return true;
}

/* Fills `class_indexes`, and returns the classes of the selected stores. */
static GArray *classify_stores(const struct site *site, const struct table_request *request,
                               const struct scope *selection, int *class_indexes)
{
    const struct snapshot *snapshot = site->snapshot;
    const struct commit *commit = snapshot->commit;
    bool has_currency = request->section->from != TABLE_FROM_FOOTFALL;
    GArray *classes = g_array_new(false, false, sizeof(struct store_class));
    for (guint i = 0; !request->table->is_per_chain && i < commit->stores->len; i++) {
        struct text id = commit->store_names.texts[i];
        class_indexes[i] = -1;
        if (!access_is_store_in_scope(selection, id, snapshot))
            continue;
        struct store_class class = {commit_get_store(commit, i)->zone,
                                    has_currency ? currency_find_for_store(commit, snapshot->dimensions, id)
                                                 : nullptr};
        guint index = 0;
        while (index < classes->len &&
               memcmp(&g_array_index(classes, struct store_class, index), &class, sizeof class) != 0)
            index++;
        if (index == classes->len)
            g_array_append_val(classes, class);
        class_indexes[i] = (int)index;
    }
    if (!classes->len) {
        const char *currency = request->table->is_per_chain
                                   ? currency_find_for_chain_tables(commit, snapshot->dimensions)
                                   : commit->currency;
        g_array_append_vals(classes,
                            &(struct store_class){commit->timezone, has_currency ? currency : nullptr}, 1);
    }
    return classes;
}

/* Also widens the result's range of dates. */
static struct snapshot_filter make_filter(struct table_groups *groups, const struct commit *commit,
                                          const char *zone, const struct query_parameters *parameters)
{
    struct store store = {.zone = zone};
    struct local_day last = day_make(commit, &store, parameters->to_us);
    struct local_day first =
        parameters->from_us == TIME_NONE ? last : day_make(commit, &store, parameters->from_us);
    groups->first_date_us = MIN(groups->first_date_us, first.midnight_us);
    groups->last_date_us = MAX(groups->last_date_us, last.midnight_us);
    struct window span =
        groups->request->is_present_window
            ? zone_get_window(last.zone, groups->request->window_us, commit->head.day_start_us, last.as_of_us)
            : (struct window){first.span.start_us, last.span.end_us};
    return (struct snapshot_filter){span.start_us, span.end_us,
                                    .store = parameters->selection.kind == SCOPE_STORE
                                                 ? scope_get_name(&parameters->selection)
                                                 : (struct text){}};
}

static bool set_query_error(GError **error, GError *cause)
{
    if (error_get_exit_status(cause) == EXIT_USAGE)
        return site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "%s", cause->message);
    return error_set(error, "%s", cause->message);
}

bool table_groups_read(struct table_groups *groups, struct site *site,
                       const struct query_parameters *parameters, bool keep_all, GError **error)
{
    const struct table_request *request = groups->request;
    const struct commit *commit = site->snapshot->commit;
    *groups = (struct table_groups){request, g_ptr_array_new_with_free_func(free_currency_groups), TIME_NEVER,
                                    TIME_NONE};
    g_autofree int *class_indexes = g_new(int, commit->stores->len);
    g_autoptr(GArray) classes = classify_stores(site, request, &parameters->selection, class_indexes);

    struct table_query query = request->query;
    for (size_t i = 0; i < request->group_count; i++) {
        keep_all |= request->groups[i] == GROUP_BY_DATE;
        query.group_columns |=
            UINT64_C(1) << (request->groups[i] == GROUP_BY_DATE ? DECLARED_WINDOW_START : request->groups[i]);
    }
    if (keep_all || classes->len > 1 || query.order_column < 0) {
        query.order_column = -1;
        query.row_count_max = QUERY_GROUPS_MAX;
    }
    if (classes->len > 1 || parameters->selection.kind == SCOPE_REGION)
        query.accept_store = is_store_in_class;

    for (guint i = 0; i < classes->len; i++) {
        struct store_class class = g_array_index(classes, struct store_class, i);
        struct class_query context = {
            groups, commit, class_indexes, (int)i, zone_find(class.zone), .currency = class.currency};
        query.accept_store_context = &context;
        query.filter = make_filter(groups, commit, class.zone, parameters);
        size_t group_count;
        g_autoptr(GError) cause = nullptr;
        bool ok =
            table_query_run(request->table, site->snapshot, &query, add_row, &context, &group_count, &cause);
        buffer_free(&context.key);
        if (!ok)
            return set_query_error(error, cause);
        if (group_count > query.row_count_max)
            find_or_add_currency(groups, class.currency)->omitted_count = group_count - query.row_count_max;
    }
    return true;
}

void table_groups_clear(struct table_groups *groups)
{
    g_clear_pointer(&groups->by_currency, g_ptr_array_unref);
}

/* Identifies the meaning of the sums, which two slices must share. */
static char *describe_measures(const struct table_groups *groups)
{
    const struct table *table = groups->request->table;
    GString *names = g_string_new(nullptr);
    for (size_t i = 0; i < table->column_count; i++)
        g_string_append_printf(names, "%s,", table->columns[i].name);
    g_string_append_printf(names, "%zu", get_sums_size(groups));
    return g_string_free(names, false);
}

void table_groups_pack(const struct table_groups *groups, struct buffer *out)
{
    g_autofree char *measures = describe_measures(groups);
    pack_text(out, text_from_string(measures));
    pack_array(out, groups->by_currency->len);
    for (guint i = 0; i < groups->by_currency->len; i++) {
        const struct currency_groups *currency = groups->by_currency->pdata[i];
        pack_text(out, text_from_string(currency->currency));
        pack_array(out, currency->keys.count);
        for (uint32_t k = 0; k < currency->keys.count; k++) {
            pack_text(out, currency->keys.texts[k]);
            pack_plain(out, currency->sums.bytes + k * get_sums_size(groups), get_sums_size(groups));
        }
    }
}

void table_groups_merge(void *context, struct unpacker *in)
{
    struct table_groups *groups = context;
    g_autofree char *measures = describe_measures(groups);
    if (!text_equal(unpack_text(in), text_from_string(measures)))
        unpacker_fail(in);
    g_autofree total *sums = g_malloc(get_sums_size(groups));
    for (size_t currency_count = unpack_array(in); currency_count > 0 && !in->failed; currency_count--) {
        struct currency_groups *currency = find_or_add_currency(groups, currency_intern(unpack_text(in)));
        for (size_t count = unpack_array(in); count > 0 && !in->failed; count--) {
            struct text key = unpack_text(in);
            unpack_plain(in, sums, get_sums_size(groups));
            add_group(groups, currency, key, sums);
        }
    }
}

void table_groups_compute_measures(const struct table_groups *groups, const struct currency_groups *currency,
                                   uint32_t index, struct value *values)
{
    declared_table_compute_measures(groups->request->table,
                                    (const total *)(currency->sums.bytes + index * get_sums_size(groups)),
                                    values);
}

struct group_order {
    const struct currency_groups *currency;
    const struct value *measures; /* by group; nullptr to sort by key alone */
    bool is_descending;
};

static int compare_keys(struct text first, struct text second)
{
    struct unpacker a = unpacker_from_text(first), b = unpacker_from_text(second);
    int order = 0;
    while (!order && unpacker_has_more(&a))
        order = text_compare(unpack_text(&a), unpack_text(&b));
    return order;
}

/* Nulls sort last in both directions. */
static int compare_groups(const void *first, const void *second, void *data)
{
    const struct group_order *order = data;
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    if (order->measures) {
        struct value x = order->measures[a], y = order->measures[b];
        if (x.null != y.null)
            return x.null - y.null;
        if (!x.null && x.number != y.number)
            return (x.number < y.number) == order->is_descending ? 1 : -1;
    }
    return compare_keys(order->currency->keys.texts[a], order->currency->keys.texts[b]);
}

GArray *table_groups_sort(const struct table_groups *groups, const struct currency_groups *currency)
{
    const struct table_query *query = &groups->request->query;
    GArray *indexes = g_array_sized_new(false, false, sizeof(uint32_t), currency->keys.count);
    g_autofree struct value *measures =
        query->order_column < 0 ? nullptr : g_new(struct value, currency->keys.count);
    for (uint32_t i = 0; i < currency->keys.count; i++) {
        g_array_append_val(indexes, i);
        if (!measures)
            continue;
        struct value values[COLUMNS_MAX];
        table_groups_compute_measures(groups, currency, i, values);
        measures[i] = values[query->order_column];
    }
    g_array_sort_with_data(indexes, compare_groups,
                           &(struct group_order){currency, measures, query->is_descending});
    return indexes;
}
