/* /api/stores: one page of the stores, searched and sorted. */
#include <microhttpd.h>

#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/slices.h"
#include "coordinator/web/api/store_summary.h"

enum sort_key { BY_ID, BY_NAME, BY_REGION, BY_SALES, BY_USUAL, BY_VELOCITY, BY_NEWEST_SALE, SORT_KEY_COUNT };

static const char *const sort_names[SORT_KEY_COUNT + 1] = {
    "store_id", "store_name", "region", "sales_today", "usual_by_now", "velocity", "newest_sale_at"};

struct sort_order {
    enum sort_key key;
    bool descending;
};

static bool parse_sort_order(struct text sort, struct sort_order *order, GError **error)
{
    *order = (struct sort_order){.descending = sort.size && sort.bytes[0] == '-'};
    if (!sort.size)
        return true;
    struct text name = {sort.bytes + order->descending, sort.size - order->descending};
    for (; order->key < SORT_KEY_COUNT; order->key++)
        if (text_equal(name, text_from_string(sort_names[order->key])))
            return true;
    g_autofree char *names = g_strjoinv(", ", (char **)sort_names);
    return site_set_http_error(error, MHD_HTTP_BAD_REQUEST,
                               "\"sort\" must be one of %s, with \"-\" in front to descend", names);
}

static struct value get_sort_value(const struct store_summary *summary, enum sort_key key)
{
    int64_t newest_sale_us = summary->facts.newest_sale_us;
    switch (key) {
    case BY_NAME:
        return value_from_text(summary->attributes.name.size ? summary->attributes.name : summary->id);
    case BY_REGION:
        return value_from_text(summary->attributes.region);
    case BY_SALES:
        return value_from_number(summary->summed.sales);
    case BY_USUAL:
        return (struct value){.null = !summary->facts.days, .number = summary->summed.usual_by_now};
    case BY_VELOCITY:
        return (struct value){.null = summary->own.usual_by_now <= 0,
                              .number = store_summary_get_velocity(summary)};
    case BY_NEWEST_SALE:
        return (struct value){.null = newest_sale_us == TIME_NONE, .number = newest_sale_us};
    default:
        return value_from_text(summary->id);
    }
}

/* Removes case and accents, so that "zurich" finds Zürich, and Évry and Łódź sort before Zug. */
static char *normalize_for_search(const char *text)
{
    if (g_str_is_ascii(text))
        return g_ascii_strdown(text, -1);
    g_autofree char *lower = g_utf8_casefold(text, -1),
                    *decomposed = g_utf8_normalize(lower, -1, G_NORMALIZE_ALL);
    GString *plain = g_string_new(nullptr);
    for (const char *at = decomposed; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (character > 0x7f && g_unichar_get_script(character) == G_UNICODE_SCRIPT_LATIN) {
            g_autofree char *letter = g_utf8_substring(at, 0, 1), *ascii = g_str_to_ascii(letter, "C");
            g_string_append(plain, strchr(ascii, '?') ? letter : ascii);
        } else if (!g_unichar_ismark(character)) {
            g_string_append_unichar(plain, character);
        }
    }
    return g_string_free(plain, false);
}

struct sort_entry {
    const struct store_summary *summary;
    struct value value;
    char *normalized; /* owns the text of `value` for a name or a region */
};

static void clear_sort_entry(void *entry)
{
    g_free(((struct sort_entry *)entry)->normalized);
}

static struct sort_entry make_sort_entry(const struct store_summary *summary, enum sort_key key)
{
    struct sort_entry entry = {summary, .value = get_sort_value(summary, key)};
    if (key == BY_NAME || key == BY_REGION) {
        g_autofree char *printable = text_to_printable_string(entry.value.text);
        entry.value.text = text_from_string(entry.normalized = normalize_for_search(printable));
    }
    return entry;
}

/* Nulls sort last in both directions.  Amounts that cannot be converted sort within their currency. */
static int compare_entries(const void *first, const void *second, void *data)
{
    const struct sort_order *order = data;
    const struct sort_entry *a = first, *b = second;
    struct value x = a->value, y = b->value;
    if (x.null != y.null)
        return x.null - y.null;
    if ((order->key == BY_SALES || order->key == BY_USUAL) &&
        a->summary->summed_currency != b->summary->summed_currency)
        return g_strcmp0(a->summary->summed_currency, b->summary->summed_currency);
    int comparison = x.null                    ? 0
                     : order->key <= BY_REGION ? text_compare(x.text, y.text)
                                               : (x.number > y.number) - (x.number < y.number);
    return comparison ? (order->descending ? -comparison : comparison)
                      : text_compare(a->summary->id, b->summary->id);
}

static bool matches_all_words(const struct store_summary *summary, char **words)
{
    if (!*words)
        return true;
    g_autofree char *id = text_to_printable_string(summary->id),
                    *name = text_to_printable_string(summary->attributes.name),
                    *region = text_to_printable_string(summary->attributes.region);
    g_autofree char *description = g_strjoin(" ", id, name, region, nullptr);
    g_autofree char *normalized = normalize_for_search(description);
    while (*words && strstr(normalized, *words))
        words++;
    return !*words;
}

/* Adds the stores that only the dimension knows. */
static void add_stores_without_events(struct site *site, const struct scope *selection, GArray *summaries)
{
    [[gnu::cleanup(intern_table_clear)]] struct intern_table listed = {};
    for (guint i = 0; i < summaries->len; i++)
        intern_table_add(&listed, g_array_index(summaries, struct store_summary, i).id);
    g_autoptr(GArray) ids = dimensions_list_stores(site->snapshot->dimensions);
    for (guint i = 0; i < ids->len; i++) {
        struct text id = g_array_index(ids, struct text, i);
        if (intern_table_find(&listed, id) == NAME_NOT_FOUND &&
            access_is_store_in_scope(selection, id, site->snapshot))
            g_array_append_vals(summaries, (struct store_summary[]){store_summary_make_empty(site, id)}, 1);
    }
}

static bool pack_stores_part(struct site *site, const struct query_parameters *query, struct buffer *out,
                             GError **error)
{
    g_autoptr(GArray) summaries = store_summary_list(site, &query->selection, error);
    if (summaries)
        store_summary_list_pack(summaries, out);
    return summaries != nullptr;
}

static bool render_stores(struct site *site, const struct query_parameters *query, struct buffer *out,
                          GError **error)
{
    struct sort_order order;
    g_autoptr(GArray) summaries = parse_sort_order(query->sort, &order, error)
                                      ? store_summary_list(site, &query->selection, error)
                                      : nullptr;
    if (!summaries || !slices_merge_parts(site, query, store_summary_list_merge, summaries, error))
        return false;
    if (query->search.size)
        add_stores_without_events(site, &query->selection, summaries);
    g_autofree char *printable = text_to_printable_string(query->search),
                    *valid_utf8 = g_utf8_make_valid(printable, -1);
    g_autofree char *search = normalize_for_search(valid_utf8);
    g_auto(GStrv) words = g_strsplit(search, " ", -1);
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct sort_entry));
    g_array_set_clear_func(entries, clear_sort_entry);
    for (guint i = 0; i < summaries->len; i++) {
        const struct store_summary *summary = &g_array_index(summaries, struct store_summary, i);
        if (matches_all_words(summary, words))
            g_array_append_vals(entries, (struct sort_entry[]){make_sort_entry(summary, order.key)}, 1);
    }
    g_array_sort_with_data(entries, compare_entries, &order);
    g_autoptr(GPtrArray) matches = g_ptr_array_new();
    for (guint i = 0; i < entries->len; i++)
        g_ptr_array_add(matches, (void *)g_array_index(entries, struct sort_entry, i).summary);

    put_object(out, nullptr);
    site_put_commit(site, out);
    put_count(out, "found", matches->len);
    store_summary_put_page(matches, query->offset, query->limit, "stores", out);
    end_object(out);
    return true;
}

const struct api_resource resource_stores = {"/api/stores", ACCESS_SELECTION, .uses_totals_cache = true,
                                             .render = render_stores, .pack_part = pack_stores_part};
