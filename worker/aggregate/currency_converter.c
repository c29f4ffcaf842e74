#include "worker/aggregate/currency_converter.h"

#include "common/schema/limits.h"
#include "common/state/currency.h"
#include "worker/decode/fields/currency.h"

/* Interned strings are never freed, so a `currency` field that holds something else must not add without end.
 */
constexpr uint32_t SPELLINGS_MAX = 4096;

struct store_currency {
    const char *committed;
    const char *fixed; /* the listed currency, or else `committed` */
    bool is_current;   /* `fixed` is from the present dimension snapshot */

    /* While `fixed` is nullptr: the latest run of events that name one currency. */
    const char *named;
    int64_t named_count;
    int64_t unnamed_minor_count; /* likewise, the events with `has_minor_amounts` */
};

struct currency_converter {
    struct event_filter *filter;
    int64_t dimensions_id;
    GArray *stores; /* of struct store_currency, by the filter's store index */

    struct intern_table spellings;
    const char *currencies[SPELLINGS_MAX]; /* by spelling */

    /* The ended runs of this batch.  A key is a currency's pointer, followed by the store. */
    struct intern_table count_keys, reported_keys;
    GArray *counts; /* of int64_t, by key */

    GStringChunk *details; /* of this block's rejections */
};

struct currency_converter *currency_converter_new(struct event_filter *filter, const struct commit *start)
{
    struct currency_converter *converter = g_new0(struct currency_converter, 1);
    converter->filter = filter;
    filter->chain_currency = start->currency;
    converter->stores = g_array_new(false, true, sizeof(struct store_currency));
    converter->counts = g_array_new(false, true, sizeof(int64_t));
    converter->details = g_string_chunk_new(1024);
    for (uint32_t i = 0; i < start->stores->len; i++) {
        const char *currency = commit_get_store(start, i)->currency;
        if (!currency)
            continue;
        uint32_t index = intern_table_find(&filter->combiner.stores, start->store_names.texts[i]);
        g_array_set_size(converter->stores, MAX(converter->stores->len, index + 1));
        g_array_index(converter->stores, struct store_currency, index).committed = currency;
    }
    return converter;
}

static void add_count(struct currency_converter *converter, struct text name, const char *currency,
                      int64_t event_count)
{
    if (!event_count || converter->count_keys.count >= 4 * DISTINCT_NAMES_MAX)
        return;
    char key[sizeof currency + NAME_SIZE_MAX];
    memcpy(mempcpy(key, &currency, sizeof currency), name.bytes, name.size);
    uint32_t index =
        intern_table_add(&converter->count_keys, (struct text){key, sizeof currency + name.size});
    g_array_set_size(converter->counts, converter->count_keys.count);
    g_array_index(converter->counts, int64_t, index) += event_count;
}

static void end_run(struct currency_converter *converter, struct text name, struct store_currency *store)
{
    add_count(converter, name, store->named, store->named_count);
    add_count(converter, name, nullptr, store->unnamed_minor_count);
    store->named_count = store->unnamed_minor_count = 0;
}

static total find_rate(const struct event_filter *filter, const char *currency, int64_t us)
{
    return currency_find_rate(filter->dimensions, filter->chain_currency, currency, us).value;
}

static int get_minor_places(const char *currency)
{
    int places = currency_get_minor_places(text_from_string(currency));
    return places < 0 ? 2 : places;
}

void currency_convert_moved_event(const struct event_filter *filter, const struct event *event, int64_t us,
                                  struct event_line *lines)
{
    const char *listed = currency_find_listed(filter->dimensions, event->store);
    if (!listed)
        return;
    const char *named = currency_intern(event->currency) ?: listed;
    total from_rate = named == listed ? RATE_ONE : find_rate(filter, named, us);
    total to_rate = named == listed ? RATE_ONE : find_rate(filter, listed, us);
    const int64_t *originals = (const int64_t *)filter->original_amounts.bytes;
    for (uint32_t i = 0; from_rate && to_rate && i < event->line_count; i++) {
        total amount = event->has_minor_amounts
                           ? currency_scale_minor_amount(originals[i], get_minor_places(listed))
                           : currency_exchange(originals[i], from_rate, to_rate);
        if (ABS(amount) <= INT64_MAX)
            lines[i].amount = (int64_t)amount;
    }
}

[[gnu::cold, gnu::format(printf, 3, 4)]] static void
reject_event(struct currency_converter *converter, struct event *event, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    event->outcome = EVENT_REJECTED;
    event->reason = REASON_BAD_VALUE;
    event->detail = g_string_chunk_insert(converter->details, detail);
}

static void exchange_amounts(struct currency_converter *converter, struct event *event,
                             struct event_line *lines, const char *from, const char *to)
{
    const struct event_filter *filter = converter->filter;
    int64_t us = zone_to_instant(event_filter_make_store(filter, event->store).zone, event->time);
    total from_rate = find_rate(filter, from, us), to_rate = find_rate(filter, to, us);
    if (!from_rate || !to_rate) {
        reject_event(converter, event,
                     "currency \"%s\" is not the store's, \"%s\", and [dimension rates] has no rate for "
                     "\"%s\" at the event's time",
                     from, to, from_rate ? to : from);
        return;
    }
    for (uint32_t i = 0; i < event->line_count; i++) {
        total amount = currency_exchange(lines[i].amount, from_rate, to_rate);
        if (ABS(amount) > INT64_MAX)
            reject_event(converter, event, "an amount is too large when converted from \"%s\" to \"%s\"",
                         from, to);
        lines[i].amount = (int64_t)amount;
    }
}

/* Returns nullptr for a new spelling past SPELLINGS_MAX. */
static const char *find_currency(struct currency_converter *converter, struct text spelling)
{
    int32_t index = intern_table_find_padded(&converter->spellings, spelling);
    if (G_LIKELY(index != NAME_NOT_FOUND))
        return converter->currencies[index];
    if (converter->spellings.count == SPELLINGS_MAX)
        return nullptr;
    return converter->currencies[intern_table_add(&converter->spellings, spelling)] =
               currency_intern(spelling);
}

static void convert_event(struct currency_converter *converter, struct event *event, struct event_line *lines,
                          struct store_currency *store)
{
    if (G_UNLIKELY(!store->is_current)) {
        store->fixed = currency_find_listed(converter->filter->dimensions, event->store) ?: store->committed;
        store->is_current = true;
    }
    if (event->has_minor_amounts) {
        int places = get_minor_places(store->fixed ?: converter->filter->chain_currency);
        for (uint32_t i = 0; i < event->line_count; i++)
            lines[i].amount = currency_scale_minor_amount(lines[i].amount, places);
        store->unnamed_minor_count += !store->fixed;
        return;
    }
    const char *named = find_currency(converter, event->currency);
    if (G_UNLIKELY(!named)) {
        reject_event(converter, event, "currency \"%.*s\" is past the limit of %u different currencies",
                     TEXT_FORMAT(event->currency), SPELLINGS_MAX);
    } else if (!store->fixed) {
        if (G_UNLIKELY(named != store->named))
            end_run(converter, event->store, store);
        store->named = named;
        store->named_count++;
    } else if (G_UNLIKELY(named != store->fixed)) {
        exchange_amounts(converter, event, lines, named, store->fixed);
    }
}

void currency_converter_convert_block(struct currency_converter *converter, struct decoded *decoded,
                                      size_t event_count)
{
    struct event_filter *filter = converter->filter;
    int64_t *originals =
        (int64_t *)buffer_reserve(&filter->original_amounts, decoded->line_count * sizeof *originals);
    for (size_t i = 0; i < decoded->line_count; i++)
        originals[i] = decoded->lines[i].amount;
    g_string_chunk_clear(converter->details);
    g_array_set_size(converter->stores, filter->combiner.stores.count);
    struct store_currency *stores = (struct store_currency *)converter->stores->data;
    for (guint i = 0; converter->dimensions_id != filter->rules.dimensions && i < converter->stores->len; i++)
        stores[i].is_current = false;
    converter->dimensions_id = filter->rules.dimensions;

    for (struct event *event = decoded->events; event < decoded->events + event_count; event++) {
        if (event->outcome != EVENT_READ || !event_needs_conversion(event))
            continue;
        int32_t index = intern_table_find_padded(&filter->combiner.stores, event->store);
        struct store_currency new_store = {};
        convert_event(converter, event, decoded->lines + event->first_line,
                      index == NAME_NOT_FOUND ? &new_store : &stores[index]);
        if (index == NAME_NOT_FOUND)
            end_run(converter, event->store, &new_store);
    }
}

void currency_converter_report(struct currency_converter *converter, struct report_message *report)
{
    const struct intern_table *names = &converter->filter->combiner.stores;
    for (guint i = 0; i < converter->stores->len; i++)
        end_run(converter, names->texts[i], &g_array_index(converter->stores, struct store_currency, i));
    intern_table_clear(&converter->reported_keys);
    converter->reported_keys = converter->count_keys;
    converter->count_keys = (struct intern_table){};
    for (uint32_t i = 0; i < converter->reported_keys.count; i++) {
        struct text key = converter->reported_keys.texts[i];
        const char *currency;
        memcpy(&currency, key.bytes, sizeof currency);
        struct currency_report entry = {{key.bytes + sizeof currency, key.size - sizeof currency},
                                        text_from_string(currency),
                                        g_array_index(converter->counts, int64_t, i)};
        /* A store that the filter lacks had no event counted. */
        if (intern_table_find(names, entry.store) != NAME_NOT_FOUND)
            g_array_append_val(report->currencies, entry);
    }
    g_array_set_size(converter->counts, 0);
}
