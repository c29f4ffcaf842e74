#include "worker/tables/chain_amounts.h"

#include "common/state/currency.h"

static const char *find_currency(const struct currency_map *map, struct text name)
{
    int32_t index = map->names.count ? intern_table_find(&map->names, name) : NAME_NOT_FOUND;
    return index == NAME_NOT_FOUND ? nullptr : map->currencies->pdata[index];
}

static const char *add_currency(struct currency_map *map, struct text name, const char *currency)
{
    intern_table_add(&map->names, name);
    g_ptr_array_add(map->currencies, (void *)currency);
    return currency;
}

static void record_currency(struct chain_converter *converter, const char *currency)
{
    converter->first_currency = converter->first_currency ?: currency;
    converter->has_several_currencies |= currency && currency != converter->first_currency;
}

static void record_listed_currencies(struct chain_converter *converter, const struct dimensions *dimensions)
{
    g_autoptr(GArray) stores = dimensions_list_stores(dimensions);
    for (guint i = 0; i < stores->len; i++)
        record_currency(converter, currency_find_listed(dimensions, g_array_index(stores, struct text, i)));
    converter->examined_dimensions = dimensions;
}

void chain_converter_init(struct chain_converter *converter, const struct commit *commit)
{
    *converter = (struct chain_converter){.chain_currency = commit->currency,
                                          .by_store.currencies = g_ptr_array_new(),
                                          .by_spelling.currencies = g_ptr_array_new()};
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        const char *currency = commit_get_store(commit, i)->currency;
        if (currency)
            add_currency(&converter->by_store, commit->store_names.texts[i], currency);
        record_currency(converter, currency);
    }
}

void chain_converter_clear(struct chain_converter *converter)
{
    intern_table_clear(&converter->by_store.names);
    intern_table_clear(&converter->by_spelling.names);
    g_ptr_array_unref(converter->by_store.currencies);
    g_ptr_array_unref(converter->by_spelling.currencies);
}

static const char *intern_spelling(struct chain_converter *converter, struct text spelling)
{
    return find_currency(&converter->by_spelling, spelling)
               ?: add_currency(&converter->by_spelling, spelling, currency_intern(spelling));
}

/* A store's first named currency can be trusted: if its events disagree, the batch is read again in a new
 * epoch, whose commit has the store's currency. */
static const char *find_store_currency(struct chain_converter *converter, const struct fact_batch *batch,
                                       int listed_attribute, const struct table_fact *fact)
{
    struct text store = fact->location.store;
    struct text listed = listed_attribute < 0
                             ? (struct text){}
                             : dimensions_find_attribute(batch->dimensions, DIMENSION_STORES, store,
                                                         listed_attribute, TIME_NEVER);
    if (listed.size)
        return intern_spelling(converter, listed);
    const char *known = find_currency(&converter->by_store, store);
    return known || !fact->named_currency.size
               ? known
               : add_currency(&converter->by_store, store, intern_spelling(converter, fact->named_currency));
}

void chain_converter_convert_amounts(struct chain_converter *converter, const struct fact_batch *batch,
                                     struct sql_value *amounts)
{
    if (!converter->chain_currency && converter->examined_dimensions != batch->dimensions)
        record_listed_currencies(converter, batch->dimensions);
    int listed_attribute = dimensions_get_attribute_index(batch->dimensions, DIMENSION_STORES, "currency");
    for (size_t i = 0; i < batch->count; i++) {
        const struct table_fact *fact = &batch->facts[i];
        const char *currency = find_store_currency(converter, batch, listed_attribute, fact);
        record_currency(converter, currency);
        if (converter->chain_currency ? !currency || currency == converter->chain_currency
                                      : !converter->has_several_currencies)
            continue;
        total rate = converter->chain_currency
                         ? currency_find_rate(batch->dimensions, converter->chain_currency, currency,
                                              fact->location.us)
                               .value
                         : 0;
        amounts[i] =
            rate ? sql_make_number(currency_exchange(amounts[i].units, rate, RATE_ONE), DECIMAL_PLACES)
                 : sql_make_error(SQL_ERROR_NOT_NUMBER, text_from_string(currency));
    }
}
