/* A simulated retail chain: its stores, categories and products, and their dimension files. */
#pragma once

#include <glib.h>
#include <stdint.h>

constexpr int CHAIN_SKUS = 40'000'000;

struct chain_store {
    char *id, *name;
    const char *region;
    GTimeZone *zone;
};

struct chain_category {
    char *name;
    const char *department;
    int popularity, price_cents;
};

struct chain {
    struct chain_store *stores;
    struct chain_category *categories;
    int store_count, category_count, product_count;
    bool has_product_details; /* products.csv also has `name` and `unit_cost` */
};

enum chain_flags {
    CHAIN_ZONES = 1,      /* each store uses its region's time zone instead of UTC */
    CHAIN_REAL_NAMES = 2, /* up to 50 supermarket categories instead of numbered ones */
};

struct chain *chain_new(int stores, int categories, int products, enum chain_flags flags);
void chain_free(struct chain *chain);
typedef struct chain Chain;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Chain, chain_free)

/* Writes stores.csv, categories.csv and products.csv. */
[[nodiscard]] bool chain_write_dimensions(const struct chain *chain, const char *directory, GError **error);

/* Converts an instant to the store's local time, in microseconds since 1970-01-01 00:00 local. */
int64_t chain_get_local_us(const struct chain_store *store, int64_t us);

/* The factor shares no divisor with CHAIN_SKUS, so no two products collide. */
static inline int chain_get_sku(int product)
{
    return (int)((product + INT64_C(1)) * 24720247 % CHAIN_SKUS);
}

static inline int chain_get_category(const struct chain *chain, int product)
{
    return product % chain->category_count;
}
