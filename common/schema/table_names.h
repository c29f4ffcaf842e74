/* The names that a declared table can use: built-in fields, columns of dimensions, and custom fields. */
#pragma once

#include "common/schema/table_limits.h"
#include "common/settings/settings.h"

enum table_name_kind {
    TABLE_NAME_STORE,
    TABLE_NAME_TIME,
    TABLE_NAME_SKU,
    TABLE_NAME_CATEGORY,
    TABLE_NAME_AMOUNT,
    TABLE_NAME_QUANTITY,
    TABLE_NAME_COUNT,
    TABLE_NAME_PRODUCTS_COLUMN,
    TABLE_NAME_STORES_COLUMN,
    TABLE_NAME_CATEGORIES_COLUMN,
    TABLE_NAME_CUSTOM, /* any field that struct event does not hold, `id`, `type` and `price` included */
};

struct table_name {
    enum table_name_kind kind;
    const char *column;    /* the name without its dimension; it points into the resolved name */
    const char *dimension; /* "products", or nullptr for a field */
};

struct table_name table_name_resolve(const char *name);

/* A name that tables of lines and other tables both use is two custom fields. */
struct custom_field {
    const char *name; /* interned */
    bool is_in_line;  /* it has a value for each line, and its path starts there; otherwise for each event */
};

/* Returns the struct custom_field that the tables of `settings` use, in the same order in every process. */
GArray *table_names_list_custom_fields(const struct settings *settings);

/* Returns the interned names of the columns of `dimension` that the tables of `settings` use. */
GPtrArray *table_names_list_dimension_columns(const struct settings *settings, const char *dimension);

/* Whether some expression of a table needs that column only as a number. */
bool table_names_is_numeric_column(const struct settings *settings, const char *dimension,
                                   const char *column);
