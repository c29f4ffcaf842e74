/* A dimension snapshot: one immutable, checksummed file that every process maps, so that memory holds it
 * once.  A commit names the current snapshot.  A nullptr snapshot has no keys. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "common/base/text.h"

struct dimensions;

/* Stored: never renumber. */
enum dimension_kind {
    DIMENSION_STORES,
    DIMENSION_CATEGORIES,
    DIMENSION_PRODUCTS,
    DIMENSION_RATES, /* keyed by currency, in upper case */
    DIMENSION_KINDS
};

/* The indexes of the standard attributes.  Only stores have more than one.  The columns that the settings ask
 * for are extra attributes, with indexes from ATTRIBUTES_MAX on. */
enum { ATTRIBUTE_ONLY = 0, ATTRIBUTE_NAME = 0, ATTRIBUTE_REGION, ATTRIBUTE_ZONE, ATTRIBUTES_MAX };

/* Opens STATE/dimensions/ID.  `id` is a hash of the content, and never 0. */
struct dimensions *dimensions_open(const char *state_directory, uint64_t id, GError **error);
void dimensions_close(struct dimensions *dimensions);

/* Returns the snapshot's path, which the caller frees. */
char *dimensions_get_path(const char *state_directory, uint64_t id);

/* Deletes every snapshot whose id is not in `kept_ids`. */
void dimensions_prune(const char *state_directory, const uint64_t *kept_ids, size_t count);

/* Returned texts are borrowed until the snapshot is closed, have 16 readable bytes, and are empty if the key
 * is unknown.  A key is unknown before its first `valid_from`. */

/* Returns the attribute that holds `column`, or -1 if the snapshot lacks that column. */
int dimensions_get_attribute_index(const struct dimensions *dimensions, enum dimension_kind kind,
                                   const char *column);

/* `attribute_index` may be -1.  The text ends in NUL. */
struct text dimensions_find_attribute(const struct dimensions *dimensions, enum dimension_kind kind,
                                      struct text key, int attribute_index, int64_t at_us);

static inline struct text dimensions_find_column(const struct dimensions *dimensions,
                                                 enum dimension_kind kind, struct text key,
                                                 const char *column, int64_t at_us)
{
    return dimensions_find_attribute(dimensions, kind, key,
                                     dimensions_get_attribute_index(dimensions, kind, column), at_us);
}

/* When the version in force at `at_us` began, or TIME_NONE if it always was. */
int64_t dimensions_get_valid_from_us(const struct dimensions *dimensions, enum dimension_kind kind,
                                     struct text key, int64_t at_us);

/* Returns the struct text of every store id, in no order.  A snapshot of format 1 lists none. */
GArray *dimensions_list_stores(const struct dimensions *dimensions);

struct store_attributes {
    struct text name, region;
};
struct store_attributes dimensions_find_store(const struct dimensions *dimensions, struct text store,
                                              int64_t at_us);
struct text dimensions_find_department(const struct dimensions *dimensions, struct text category,
                                       int64_t at_us);

/* True if the key's latest version has a value, from whenever that is valid. */
bool dimensions_has_store(const struct dimensions *dimensions, struct text store);
bool dimensions_has_product(const struct dimensions *dimensions, struct text sku);

/* A name that zone_find() knows, the same in all of a store's versions; or NULL. */
const char *dimensions_find_zone(const struct dimensions *dimensions, struct text store);

/* A product is found in two steps, so that the cache misses of a whole block overlap.  The snapshot is not
 * NULL.  Categories are numbered from 0 up to dimensions_count_categories(); -1 means unknown. */
uint64_t dimensions_prefetch_product(const struct dimensions *dimensions, struct text sku);
int32_t dimensions_find_product(const struct dimensions *dimensions, struct text sku, uint64_t prefetched,
                                int64_t at_us);
size_t dimensions_count_categories(const struct dimensions *dimensions);
struct text dimensions_get_category(const struct dimensions *dimensions, int32_t index);
