/* The input rows of declared tables, the values of names in them, and their stored form. */
#pragma once

#include "common/base/timezone.h"
#include "common/schema/table_names.h"
#include "common/state/dimensions.h"
#include "worker/decode/decoder.h"

/* Where and when a fact happened, which a late dimension row can change. */
struct table_location {
    struct text store;
    struct zone *zone;
    int64_t us;
};

struct table_fact {
    struct table_location location;
    enum table_input from;
    bool is_void;                     /* its values, which are not negated, are subtracted */
    uint32_t event_index, line_index; /* in the custom columns */
    struct text named_currency;       /* as in the event */
    struct text sku, category;        /* as in the line */
    total amount, quantity;           /* for footfall, `quantity` is the count, not scaled */
};

/* Facts of one `from`, and what their names refer to. */
struct fact_batch {
    const struct table_fact *facts;
    size_t count;
    const struct dimensions *dimensions;
    const struct sql_value *const *custom_columns;
    struct sql_number_parser number_parser;

    /* Only tables and measures with an `added_batch` up to this are evaluated. */
    int64_t added_batch_max;
};

/* A name that the tables of one `from` use. */
struct name_binding {
    struct table_name name;
    int custom_index; /* in the custom columns; -1 if the settings lack the field, which is then null */
};

/* Writes the name's value in each fact to `values`. */
void fact_batch_fill_column(const struct fact_batch *batch, const struct name_binding *binding,
                            struct sql_value *values);

/* Appends fact `index` to `saved`.  `custom_fields` is the array of struct custom_field that `batch` has. */
void fact_batch_save(const struct fact_batch *batch, size_t index, const GArray *custom_fields,
                     struct buffer *saved);

/* Holds one restored fact.  Texts are borrowed from the saved bytes. */
struct restored_fact {
    struct table_fact fact;
    struct fact_batch batch;
    struct sql_value values[CUSTOM_FIELDS_MAX];
    const struct sql_value *columns[CUSTOM_FIELDS_MAX];

    /* What the source's conventions made of each text as a number. */
    struct sql_value numbers[CUSTOM_FIELDS_MAX];
    size_t field_count;
};

/* Reads the next fact.  The caller sets `fact.location` and `batch.dimensions`. */
void fact_restore(struct restored_fact *restored, const GArray *custom_fields, struct unpacker *in);
