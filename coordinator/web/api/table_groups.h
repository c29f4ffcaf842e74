/* The groups that a request selects from a declared table.  Dates are on each store's clock, and amounts in
 * its currency, so table_query_run() is called once for each time zone and currency. */
#pragma once

#include "coordinator/web/api/site.h"

constexpr size_t REQUEST_GROUPS_MAX = 6;
constexpr int GROUP_BY_DATE = -1;

struct table_request {
    const struct table *table;
    const struct table_settings *section;
    int64_t window_us;
    bool is_present_window;         /* instead of a range of dates */
    int groups[REQUEST_GROUPS_MAX]; /* column indexes, or GROUP_BY_DATE */
    size_t group_count;
    struct table_query query; /* only the conditions, the order and the row limit */
};

struct currency_groups {
    const char *currency;
    struct intern_table keys; /* each has one packed text for each of the request's groups */
    struct buffer sums;       /* indexed like `keys` */
    size_t omitted_count;     /* the groups that cannot be within the row limit, and were not kept */
};

struct table_groups {
    const struct table_request *request;
    GPtrArray *by_currency; /* of struct currency_groups, sorted by currency */
    int64_t first_date_us, last_date_us;
};

/* Initialise only `request`.  Without `keep_all`, groups past the request's row limit may be omitted. */
[[nodiscard]] bool table_groups_read(struct table_groups *groups, struct site *site,
                                     const struct query_parameters *parameters, bool keep_all,
                                     GError **error);
void table_groups_clear(struct table_groups *groups);

void table_groups_pack(const struct table_groups *groups, struct buffer *out);

/* A slice_part_merger. */
void table_groups_merge(void *context, struct unpacker *in);

/* Fills the measures in `values`, which has an element for each column. */
void table_groups_compute_measures(const struct table_groups *groups, const struct currency_groups *currency,
                                   uint32_t index, struct value *values);

/* Returns the indexes of the groups, as uint32_t, in the request's order. */
GArray *table_groups_sort(const struct table_groups *groups, const struct currency_groups *currency);
