/* Builds the chain from fixed lists of names, and writes its dimension files. */
#include "coordinator/cli/generator/chain.h"

#include "common/base/log.h"

constexpr int TOWNS_PER_REGION = 4;

/* The regions span all time zones, so some stores are open whenever the demo runs. */
static const struct region {
    const char *name, *zone, *towns[TOWNS_PER_REGION];
} regions[] = {
    {"US East", "America/New_York", {"Boston", "Brooklyn", "Atlanta", "Raleigh"}},
    {"Britain", "Europe/London", {"Leeds", "Bristol", "Glasgow", "Camden"}},
    {"India", "Asia/Kolkata", {"Pune", "Bengaluru", "Jaipur", "Kochi"}},
    {"US West", "America/Los_Angeles", {"Portland", "Oakland", "Seattle", "Pasadena"}},
    {"Australia", "Australia/Sydney", {"Sydney", "Newcastle", "Canberra", "Wollongong"}},
    {"Central Europe", "Europe/Berlin", {"Köln", "Hamburg", "München", "Leipzig"}},
    {"US Central", "America/Chicago", {"Chicago", "Austin", "Madison", "Nashville"}},
    {"Japan", "Asia/Tokyo", {"Osaka", "Sapporo", "Kyoto", "Fukuoka"}},
    {"Brazil", "America/Sao_Paulo", {"São Paulo", "Curitiba", "Santos", "Campinas"}},
    {"New Zealand", "Pacific/Auckland", {"Auckland", "Wellington", "Dunedin", "Nelson"}},
};

static const char *const sites[] = {"Central",  "Riverside", "Market Square", "Station",
                                    "Old Town", "Parkside",  "North"};

static const char *const numbered_departments[] = {
    "dairy",     "bakery", "produce",   "meat",          "frozen",
    "beverages", "snacks", "household", "personal care", "café",
};

static const struct chain_category supermarket[] = {
    {"Fruit", "Produce", 80, 290},
    {"Vegetables", "Produce", 85, 230},
    {"Salads", "Produce", 30, 320},
    {"Herbs", "Produce", 10, 170},
    {"Flowers", "Produce", 5, 1100},
    {"Milk", "Dairy", 70, 240},
    {"Cheese", "Dairy", 42, 480},
    {"Yoghurt", "Dairy", 36, 210},
    {"Eggs", "Dairy", 32, 390},
    {"Butter", "Dairy", 18, 370},
    {"Bread", "Bakery", 66, 280},
    {"Pastries", "Bakery", 26, 230},
    {"Cakes", "Bakery", 10, 750},
    {"Wraps & flatbreads", "Bakery", 11, 260},
    {"Poultry", "Meat & fish", 30, 790},
    {"Beef", "Meat & fish", 19, 1050},
    {"Pork", "Meat & fish", 14, 690},
    {"Fish", "Meat & fish", 14, 940},
    {"Cooked meats", "Meat & fish", 22, 420},
    {"Ice cream", "Frozen", 17, 460},
    {"Frozen pizza", "Frozen", 15, 510},
    {"Frozen vegetables", "Frozen", 14, 240},
    {"Frozen meals", "Frozen", 16, 440},
    {"Pasta & rice", "Pantry", 30, 210},
    {"Tins", "Pantry", 32, 160},
    {"Cereal", "Pantry", 23, 410},
    {"Sauces", "Pantry", 23, 290},
    {"Oil & vinegar", "Pantry", 8, 640},
    {"Baking", "Pantry", 11, 270},
    {"Spices", "Pantry", 7, 250},
    {"Water", "Drinks", 30, 190},
    {"Juice", "Drinks", 24, 330},
    {"Soft drinks", "Drinks", 44, 260},
    {"Coffee", "Drinks", 17, 820},
    {"Tea", "Drinks", 10, 380},
    {"Beer", "Drinks", 19, 990},
    {"Wine", "Drinks", 16, 1240},
    {"Crisps", "Snacks", 38, 240},
    {"Chocolate", "Snacks", 36, 220},
    {"Biscuits", "Snacks", 26, 230},
    {"Nuts", "Snacks", 11, 430},
    {"Laundry", "Household", 9, 930},
    {"Cleaning", "Household", 13, 350},
    {"Paper goods", "Household", 17, 620},
    {"Pet food", "Household", 14, 710},
    {"Hair & skin", "Health & beauty", 13, 560},
    {"Dental", "Health & beauty", 8, 340},
    {"Baby", "Health & beauty", 7, 1080},
    {"Sandwiches", "Food to go", 27, 450},
    {"Hot drinks", "Food to go", 24, 310},
};

static struct chain_store create_store(size_t index, enum chain_flags flags)
{
    const size_t towns = G_N_ELEMENTS(regions) * TOWNS_PER_REGION,
                 branch = index / (towns * G_N_ELEMENTS(sites));
    const struct region *region = &regions[index % G_N_ELEMENTS(regions)];
    GString *name = g_string_new(region->towns[index % towns / G_N_ELEMENTS(regions)]);
    g_string_append_printf(name, " %s", sites[index % G_N_ELEMENTS(sites)]);
    if (branch > 0)
        g_string_append_printf(name, " %zu", branch + 1);
    GTimeZone *zone = g_time_zone_new_identifier(flags & CHAIN_ZONES ? region->zone : "UTC");
    if (!zone)
        log_fatal("cannot find the time zone %s: install tzdata", region->zone);
    return (struct chain_store){g_strdup_printf("S%04zu", index + 1), g_string_free(name, false),
                                region->name, zone};
}

static struct chain_category create_category(size_t index, enum chain_flags flags)
{
    if (flags & CHAIN_REAL_NAMES) {
        INVARIANT(index < G_N_ELEMENTS(supermarket));
        struct chain_category category = supermarket[index];
        category.name = g_strdup(category.name);
        return category;
    }
    const char *department = numbered_departments[index % G_N_ELEMENTS(numbered_departments)];
    char *name = g_strdup_printf("%s-%zu", department, index / G_N_ELEMENTS(numbered_departments));
    return (struct chain_category){.name = name, .department = department};
}

struct chain *chain_new(int stores, int categories, int products, enum chain_flags flags)
{
    struct chain *chain = g_new(struct chain, 1);
    *chain = (struct chain){g_new(struct chain_store, stores), g_new(struct chain_category, categories),
                            stores, categories, .product_count = products};
    for (int i = 0; i < stores; i++)
        chain->stores[i] = create_store(i, flags);
    for (int i = 0; i < categories; i++)
        chain->categories[i] = create_category(i, flags);
    return chain;
}

void chain_free(struct chain *chain)
{
    for (int i = 0; i < chain->store_count; i++) {
        g_free(chain->stores[i].id);
        g_free(chain->stores[i].name);
        g_time_zone_unref(chain->stores[i].zone);
    }
    for (int i = 0; i < chain->category_count; i++)
        g_free(chain->categories[i].name);
    g_free(chain->stores);
    g_free(chain->categories);
    g_free(chain);
}

int64_t chain_get_local_us(const struct chain_store *store, int64_t us)
{
    int interval = g_time_zone_find_interval(store->zone, G_TIME_TYPE_UNIVERSAL, us / G_USEC_PER_SEC);
    return us + (int64_t)g_time_zone_get_offset(store->zone, interval) * G_USEC_PER_SEC;
}

static bool write_table(const char *directory, const char *name, const GString *rows, GError **error)
{
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    return g_file_set_contents(path, rows->str, (gssize)rows->len, error);
}

/* No name above needs quoting. */
bool chain_write_dimensions(const struct chain *chain, const char *directory, GError **error)
{
    g_autoptr(GString) stores = g_string_new("store_id,name,region,timezone\n");
    g_autoptr(GString) categories = g_string_new("category,department\n");
    g_autoptr(GString) products =
        g_string_new(chain->has_product_details ? "sku,category,name,unit_cost\n" : "sku,category\n");
    for (const struct chain_store *store = chain->stores; store < chain->stores + chain->store_count; store++)
        g_string_append_printf(stores, "%s,%s,%s,%s\n", store->id, store->name, store->region,
                               g_time_zone_get_identifier(store->zone));
    for (int i = 0; i < chain->category_count; i++)
        g_string_append_printf(categories, "%s,%s\n", chain->categories[i].name,
                               chain->categories[i].department);
    for (int i = 0; i < chain->product_count; i++) {
        const struct chain_category *category = &chain->categories[chain_get_category(chain, i)];
        int cost_cents = category->price_cents * 3 / 5;
        g_string_append_printf(products, "%08d,%s", chain_get_sku(i), category->name);
        if (chain->has_product_details)
            g_string_append_printf(products, ",%s %d,%d.%02d", category->name, i / chain->category_count + 1,
                                   cost_cents / 100, cost_cents % 100);
        g_string_append_c(products, '\n');
    }

    if (g_mkdir_with_parents(directory, 0777) != 0)
        return error_set_errno(error, "could not create the directory \"%s\"", directory);
    return write_table(directory, "stores.csv", stores, error) &&
           write_table(directory, "categories.csv", categories, error) &&
           write_table(directory, "products.csv", products, error);
}
