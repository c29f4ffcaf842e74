/* The tables that users see, computed from a snapshot.  Export, sinks and the web server get their columns
 * and rows here. */
#pragma once

#include "coordinator/query/snapshot.h"

enum column_type { COLUMN_TIME, COLUMN_TEXT, COLUMN_DECIMAL, COLUMN_COUNT };

constexpr size_t COLUMNS_MAX = 48;

struct value;
struct table_row;

struct column {
    const char *name;
    enum column_type type;
    bool key;
    const char *description;

    /* Only for a column from table_add_column().  `row` has the values of the columns before it. */
    struct value (*compute)(const struct snapshot *snapshot, const struct table_row *row);

    /* For a measure that was added to a declared table: the wall clock from which it counts; otherwise 0. */
    int64_t since_us;
};

/* Text is valid UTF-8, but may hold NUL.  A key is never null. */
struct value {
    bool null;
    union {
        int64_t time_us;
        struct text text;
        total number; /* of a COLUMN_DECIMAL, in units of 1 / DECIMAL_ONE */
    };
};

struct table_row {
    const struct value *values; /* one for each column; borrowed during the visit */
    struct text key;            /* for snapshot_filter.after; shared by a window's categories */
    int64_t batch;              /* the last batch that changed the row's totals */

    /* Corrections have removed all that the row counted, and its measures are 0.  Only sinks use the row. */
    bool is_empty;

    const total *sums; /* of a declared table: see declared_table_compute_measures() */
};

/* Returning false stops the scan once every row with this `key` has been visited. */
typedef bool table_visitor(void *context, const struct table_row *row);

struct change_driver;
struct declared_table;

struct table {
    const char *name, *description;
    const struct column *columns;
    size_t column_count;

    /* For table_scan(): reads the columns of a built-in table that have no `compute`. */
    bool (*scan)(struct snapshot *snapshot, const struct snapshot_filter *filter, table_visitor *visit,
                 void *context, GError **error);
    bool has_store_and_time; /* so `scan` can filter by them; with `is_per_chain`, only by time */
    bool is_per_chain;       /* it has no store_id, and the store in its row keys is empty */
    enum row_kind row_kind;  /* of the stored rows that `scan` reads, for commit_get_retained_from_s() */

    /* These three are 0 for a built-in table.  A table that is dropped and declared again has a later
     * `created_batch`. */
    struct declared_table *declared;
    int64_t created_batch;
    int64_t since_us; /* the wall clock from which it counts, or 0 if it covers every event of the state */

    /* How the change feed finds the rows to deliver, in each sink mode. */
    const struct change_driver *update_driver, *append_driver;
};

/* Defined in change_feed.c. */
extern const struct change_driver sales_update_driver, stores_update_driver, window_append_driver,
    velocity_update_driver, velocity_append_driver, rejects_change_driver, declared_update_driver,
    declared_append_driver;

/* Visits rows in key order, empty rows included.  `changed_after` considers totals only, not dimension
 * attributes or the passing of time. */
[[nodiscard]] bool table_scan(const struct table *table, struct snapshot *snapshot,
                              const struct snapshot_filter *filter, table_visitor *visit, void *context,
                              GError **error);

/* Returns the index of the column, or -1. */
int table_find_column(const struct table *table, struct text name);

/* The built-in tables without the columns that settings add.  table_set.h has the tables that users see. */
extern const struct table table_sales, table_stores, table_velocity, table_rejects;
extern const struct table *const tables[]; /* ends in nullptr */

/* The error suggests valid table names. */
const struct table *table_find(const char *name, GError **error);

/* Each table lists its columns once, as COLUMN(ENUMERATOR, name, TYPE, key, description).  These macros
 * expand that list to an enum of column indexes and an array of struct column. */
#define COLUMN_ENUMERATOR(enumerator, ...) enumerator,
#define COLUMN_DESCRIPTION(enumerator, name, type, key, description)                                         \
    {#name, COLUMN_##type, key, description, .since_us = 0},

static inline struct value value_from_time(int64_t us)
{
    return (struct value){.time_us = us};
}

static inline struct value value_from_number(total number)
{
    return (struct value){.number = number};
}

static inline struct value value_from_text(struct text text)
{
    return (struct value){.null = text.size == 0, .text = text};
}
