/* What a declared table computes, as text, and its compiled form. */
#pragma once

#include "common/base/decimal.h"
#include "common/schema/table_limits.h"
#include "common/settings/settings.h"

struct expression;
struct expression_input;

/* Every string is interned, so a definition is copied by assignment and its strings are compared as pointers.
 * Expressions are in their canonical text. */
struct table_definition {
    const char *name;
    enum table_input from;
    enum table_scope per;
    int64_t window_us;
    const char *where; /* or nullptr */
    const char *groups[TABLE_GROUPS_MAX];
    size_t group_count;

    /* A new measure is appended, so that the indexes of the stored sums never change. */
    struct table_measure {
        const char *name, *text;
        int64_t added_batch; /* the last batch that was committed without the measure */
        int64_t since_us;    /* the wall clock from which it counts, or 0 if it covers every event */
    } measures[TABLE_MEASURES_MAX];
    size_t measure_count;
};

/* Validates one section.  The measures have the order of the file. */
[[nodiscard]] bool table_definition_parse(const struct settings *settings,
                                          const struct table_settings *section,
                                          struct table_definition *definition, GError **error);

/* Validates every [table] section, and the limits that they share. */
[[nodiscard]] bool table_definitions_check(const struct settings *settings, GError **error);

/* The column's name: `brand` for products.brand, and `method` for payment.method. */
const char *table_definition_get_group_column(const struct table_definition *definition, size_t group_index);

/* A row stores additive sums, from which the measures are computed when it is read.  Sum 0 counts the input
 * rows, and the row exists while that is not 0.  count() has one sum.  sum() has two: the total, and the
 * count of its non-null values, because the sum of none is null.  A void subtracts from a count() or a total,
 * but adds to the other counts.  Measures that were added together share their equal aggregates. */
struct table_aggregate {
    const struct expression_input *input;
    size_t first_sum;
    int64_t added_batch;
};

/* Expressions own their columns, so each thread needs its own plan. */
struct table_plan {
    struct expression *where; /* or nullptr */
    struct table_measure_plan {
        struct expression *expression;
        size_t *first_sums; /* by input */
    } measures[TABLE_MEASURES_MAX];
    size_t measure_count;
    GArray *aggregates; /* of struct table_aggregate */
    size_t sum_count;
};

/* `definition` is valid. */
void table_plan_init(struct table_plan *plan, const struct table_definition *definition);
void table_plan_clear(struct table_plan *plan);

/* Returns the measure in units of 1 / DECIMAL_ONE.  Returns false if it is null. */
bool table_plan_compute_measure(const struct table_plan *plan, size_t measure_index, const total *sums,
                                total *value);

/* True if the measure is one count(), which makes its column an integer. */
bool table_plan_is_count(const struct table_plan *plan, size_t measure_index);
