/* Sums by name, sorted by descending sales.  Used for categories and departments. */
#pragma once

#include "common/base/intern_table.h"
#include "common/state/row.h"

struct ranking_entry {
    struct text name;
    struct ranking_sums {
        total measures[MEASURE_COUNT]; /* of the day */
        total now_sales, now_units;    /* of the present window */
    } sums;
};

/* A zeroed ranking is empty. */
struct ranking {
    struct intern_table names;
    struct buffer ranks; /* indexed like `names`, until sorted */
};

/* Finds or adds the entry for `name`.  The pointer is valid until the next call. */
struct ranking_entry *ranking_find_or_add(struct ranking *ranking, struct text name);

/* Returns `names.count` ranks.  Nothing can be added afterwards. */
const struct ranking_entry *ranking_sort(struct ranking *ranking);

void ranking_pack(const struct ranking *ranking, struct buffer *out);
void ranking_merge(struct ranking *ranking, struct unpacker *in);

void ranking_clear(struct ranking *ranking);
#define SCOPED_RANKING(name) [[gnu::cleanup(ranking_clear)]] struct ranking name = {}
