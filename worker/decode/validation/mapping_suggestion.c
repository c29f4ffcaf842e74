#include "worker/decode/validation/mapping_suggestion.h"

/* `names` are as normalize_name() gives them, the most likely first. */
struct field_hint {
    const char *field, *default_path, *names;
};

static const struct field_hint
    time_hint =
        {"time", "event_time",
         "eventtime timestamp soldat saletime transactiontime completetime enddatetime datetime occurredat "
         "createdat closedat processedat paiddate closeddate openeddate createtime ts time "
         "transactiondate saledate orderdate date"},
    date_hint = {"date", "", "date transactiondate saledate orderdate"},
    store_hint =
        {"store", "store_id",
         "storeid storenumber storeno storecode store shopid shop locationid branchid branch outletid "
         "outlet siteid site restaurantguid restaurantid retailstoreid unitid location"},
    currency_hint = {"currency", "currency", "currency currencycode totalmoneycurrency"},
    category_hint = {"category", "category",
                     "category categoryname productcategory department dept producttype salescategoryguid "
                     "merchandisehierarchy categoryid"},
    sku_hint =
        {"sku", "sku",
         "sku productid itemid catalogobjectid itemguid productcode itemcode stockcode barcode upc ean "
         "gtin plu variantid"},
    quantity_hint = {"quantity", "quantity", "quantity qty unitquantity lineitemquantity units"},
    amount_hint =
        {"amount", "amount",
         "amount netamount extendedamount linetotal totalmoneyamount calcsubtotal subtotal totalamount "
         "total totalprice amountcents totalcents netsales sales revenue sum"},
    price_hint = {"price", "unit_price", "unitprice price lineitemprice actualsalesunitprice pricecents"};

/* Keeps letters and digits in lower case, so that store_id, storeId, "Store ID" and store.id are equal. */
static char *normalize_name(const char *name)
{
    GString *normalized = g_string_new(nullptr);
    for (; *name && strcmp(name, ".#text") != 0; name++)
        if (g_ascii_isalnum(*name) || *name & 0x80)
            g_string_append_c(normalized, g_ascii_tolower(*name));
    return g_string_free(normalized, false);
}

static bool contains_any(const char *path, const char *pattern)
{
    return g_regex_match_simple(pattern, path, G_REGEX_CASELESS, 0);
}

/* The amounts under such keys are not what was sold. */
static bool is_incidental(const char *path)
{
    return contains_any(path,
                        "tax|discount|tender|payment|tip|fee|charge|shipping|modifier|customer|address");
}

/* Returns how many leading keys of `path` must be dropped for the rest to be `name`, or -1. */
static int count_keys_before(const char *path, const char *name)
{
    for (int key_count = 0;; key_count++) {
        g_autofree char *normalized = normalize_name(path);
        if (strcmp(normalized, name) == 0)
            return key_count;
        if (!(path = strchr(path, '.')))
            return -1;
        path++;
    }
}

/* Prefers the least nested match, and then the most likely name.  Returns nullptr if no path matches. */
static const char *find_path(const struct path_group *group, const struct field_hint *hint)
{
    g_auto(GStrv) names = g_strsplit(hint->names, " ", 0);
    const char *best_path = nullptr;
    int best_depth = INT_MAX;
    for (char **name = names; *name; name++) {
        for (guint i = 0; i < group->paths->len; i++) {
            const char *path = group->paths->pdata[i];
            int depth = count_keys_before(path, *name);
            if (depth >= 0 && depth < best_depth && !is_incidental(path)) {
                best_path = path;
                best_depth = depth;
            }
        }
    }
    return best_path;
}

/* Returns the array of objects that has the most fields of a line, an amount or a price among them. */
static const struct path_group *find_lines(const struct feed_shape *shape, bool are_returns)
{
    const struct path_group *best_group = nullptr;
    int best_score = 0;
    for (guint i = 1; i < shape->groups->len; i++) {
        const struct path_group *group = shape->groups->pdata[i];
        if (is_incidental(group->array_path) ||
            contains_any(group->array_path, "return|refund") != are_returns ||
            !(find_path(group, &amount_hint) || find_path(group, &price_hint)))
            continue;
        int score = !!find_path(group, &sku_hint) + !!find_path(group, &category_hint) +
                    !!find_path(group, &quantity_hint) + contains_any(group->array_path, "line|item");
        if (score > best_score) {
            best_group = group;
            best_score = score;
        }
    }
    return best_group;
}

static void add_field(json_t *settings, const struct field_hint *hint, const char *path)
{
    if (path && strcmp(path, hint->default_path) != 0)
        json_array_append_new(settings, json_sprintf("field.%s = %s", hint->field, path));
}

static void suggest_event_fields(const struct path_group *event, json_t *settings)
{
    const char *time = find_path(event, &time_hint), *date = find_path(event, &date_hint);
    add_field(settings, &store_hint, find_path(event, &store_hint));
    add_field(settings, &time_hint, time);
    if (date && time && date != time && contains_any(time, "(^|\\.|sale.?|transaction.?)time$"))
        add_field(settings, &date_hint, date);
    add_field(settings, &currency_hint, find_path(event, &currency_hint));
}

static void suggest_line_fields(const struct path_group *line, json_t *settings)
{
    const char *amount = find_path(line, &amount_hint), *money = amount ?: find_path(line, &price_hint);
    add_field(settings, &category_hint, find_path(line, &category_hint));
    add_field(settings, &sku_hint, find_path(line, &sku_hint));
    add_field(settings, &quantity_hint, find_path(line, &quantity_hint));
    add_field(settings, amount ? &amount_hint : &price_hint, money);
    if (money && contains_any(money, "cents$|money\\.amount$"))
        json_array_append_new(
            settings, json_sprintf("amount_scale = %s", contains_any(money, "cents$") ? "0.01" : "minor"));
}

json_t *suggest_mapping(const struct feed_shape *shape)
{
    json_t *settings = json_array();
    if (shape->required_envelope)
        json_array_append_new(
            settings, json_sprintf("envelope = %s",
                                   shape->required_envelope == ENVELOPE_CONNECT ? "connect" : "debezium"));
    const struct path_group *event = shape->groups->pdata[0], *lines = find_lines(shape, false),
                            *return_lines = find_lines(shape, true);
    suggest_event_fields(event, settings);
    if (lines)
        add_field(settings, &(struct field_hint){"lines", "lines", ""}, lines->array_path);
    if (return_lines)
        add_field(settings, &(struct field_hint){"return_lines", "", ""}, return_lines->array_path);
    suggest_line_fields(lines ?: event, settings);
    return settings;
}
