#include "worker/tables/fact.h"

#include "common/base/log.h"
#include "common/state/row.h"

static struct sql_value make_text_or_null(struct text text)
{
    return text.size ? sql_make_text(text) : sql_make_null();
}

static struct text find_category(const struct dimensions *dimensions, const struct table_fact *fact)
{
    return fact->category.size ? fact->category
                               : dimensions_find_attribute(dimensions, DIMENSION_PRODUCTS, fact->sku,
                                                           ATTRIBUTE_ONLY, fact->location.us);
}

static void fill_dimension_column(const struct fact_batch *batch, enum dimension_kind kind,
                                  const char *column, struct sql_value *values)
{
    int attribute = dimensions_get_attribute_index(batch->dimensions, kind, column);
    for (size_t i = 0; i < batch->count; i++) {
        const struct table_fact *fact = &batch->facts[i];
        struct text key = kind == DIMENSION_PRODUCTS ? fact->sku
                          : kind == DIMENSION_STORES ? fact->location.store
                                                     : find_category(batch->dimensions, fact);
        /* The last good snapshot stays in force if the dimension lacks a column that a reload asked for. */
        values[i] = attribute < 0 ? sql_make_error(SQL_ERROR_NOT_NUMBER, text_from_string(column))
                                  : make_text_or_null(dimensions_find_attribute(
                                        batch->dimensions, kind, key, attribute, fact->location.us));
    }
}

static struct sql_value get_custom_value(const struct fact_batch *batch, const struct table_fact *fact,
                                         int custom_index)
{
    if (custom_index < 0 || !batch->custom_columns)
        return sql_make_null();
    struct sql_value value =
        batch->custom_columns[custom_index]
                             [fact->from == TABLE_FROM_LINES ? fact->line_index : fact->event_index];
    return value.type == SQL_TEXT ? make_text_or_null(text_trim(value.text)) : value;
}

void fact_batch_fill_column(const struct fact_batch *batch, const struct name_binding *binding,
                            struct sql_value *values)
{
    /* Assigning a whole text value would build it on the stack, and stall on reading it back. */
#define FILL_TEXT(value)                                                                                     \
    for (const struct table_fact *fact = batch->facts; fact < batch->facts + batch->count; fact++) {         \
        values->text = (value);                                                                              \
        values->type = values->text.size ? SQL_TEXT : SQL_NULL;                                              \
        values++->scale = 0;                                                                                 \
    }                                                                                                        \
    return
#define FILL(value)                                                                                          \
    for (const struct table_fact *fact = batch->facts; fact < batch->facts + batch->count; fact++)           \
        *values++ = (value);                                                                                 \
    return

    switch (binding->name.kind) {
    case TABLE_NAME_STORE:
        FILL_TEXT(fact->location.store);
    case TABLE_NAME_TIME:
        FILL(sql_make_instant(fact->location.us));
    case TABLE_NAME_SKU:
        FILL_TEXT(fact->sku);
    case TABLE_NAME_CATEGORY:
        FILL_TEXT(find_category(batch->dimensions, fact));
    case TABLE_NAME_AMOUNT:
        FILL(sql_make_number(fact->amount, DECIMAL_PLACES));
    case TABLE_NAME_QUANTITY:
        FILL(sql_make_number(fact->quantity, DECIMAL_PLACES));
    case TABLE_NAME_COUNT:
        FILL(sql_make_number(fact->quantity, 0));
    case TABLE_NAME_CUSTOM:
        FILL(get_custom_value(batch, fact, binding->custom_index));
    case TABLE_NAME_PRODUCTS_COLUMN:
        fill_dimension_column(batch, DIMENSION_PRODUCTS, binding->name.column, values);
        return;
    case TABLE_NAME_STORES_COLUMN:
        fill_dimension_column(batch, DIMENSION_STORES, binding->name.column, values);
        return;
    case TABLE_NAME_CATEGORIES_COLUMN:
        fill_dimension_column(batch, DIMENSION_CATEGORIES, binding->name.column, values);
        return;
    }
#undef FILL
#undef FILL_TEXT
}

static void pack_total(struct buffer *out, total value)
{
    char *start = buffer_reserve(out, 2 + WIDE_TOTAL_SIZE);
    out->size += put_total(start, value) - start;
}

static void pack_value(const struct sql_value *value, struct buffer *out)
{
    pack_int(out, value->type);
    if (value->type == SQL_TEXT || value->type == SQL_NUMERAL) {
        pack_text(out, value->text);
    } else if (value->type == SQL_NUMBER) {
        pack_total(out, value->units);
        pack_int(out, value->scale);
    } else if (value->type == SQL_BOOLEAN || value->type == SQL_INSTANT) {
        pack_int(out, value->type == SQL_BOOLEAN ? value->boolean : value->instant_us);
    }
}

static struct sql_value unpack_value(struct unpacker *in)
{
    struct sql_value value = {.type = unpack_int(in)};
    if (value.type == SQL_TEXT || value.type == SQL_NUMERAL) {
        value.text = unpack_text(in);
    } else if (value.type == SQL_NUMBER) {
        value.units = unpack_total(in);
        value.scale = unpack_int(in);
    } else if (value.type == SQL_BOOLEAN) {
        value.boolean = unpack_int(in);
    } else if (value.type == SQL_INSTANT) {
        value.instant_us = unpack_int(in);
    }
    return value;
}

static bool is_field_of(const struct custom_field *field, enum table_input from)
{
    return field->is_in_line == (from == TABLE_FROM_LINES);
}

/* Custom fields are saved by name, because a reload can change their order.  An empty name ends them. */
void fact_batch_save(const struct fact_batch *batch, size_t index, const GArray *custom_fields,
                     struct buffer *saved)
{
    const struct table_fact *fact = &batch->facts[index];
    pack_int(saved, batch->added_batch_max);
    pack_int(saved, fact->from);
    pack_int(saved, fact->is_void);
    pack_text(saved, fact->named_currency);
    pack_text(saved, fact->sku);
    pack_text(saved, fact->category);
    pack_total(saved, fact->amount);
    pack_total(saved, fact->quantity);
    for (guint i = 0; i < custom_fields->len; i++) {
        const struct custom_field *field = &g_array_index(custom_fields, struct custom_field, i);
        struct sql_value value = get_custom_value(batch, fact, is_field_of(field, fact->from) ? (int)i : -1);
        if (value.type == SQL_NULL)
            continue;
        struct sql_value number =
            value.type == SQL_TEXT ? sql_convert_to_number(&value, &batch->number_parser) : sql_make_null();
        pack_text(saved, text_from_string(field->name));
        pack_value(&value, saved);
        pack_value(&number, saved);
    }
    pack_text(saved, (struct text){});
}

static struct sql_value parse_restored_number(void *context, struct text text)
{
    const struct restored_fact *restored = context;
    for (size_t i = 0; i < restored->field_count; i++)
        if (restored->values[i].type == SQL_TEXT && text_equal(restored->values[i].text, text))
            return restored->numbers[i];
    return sql_parse_number(text);
}

void fact_restore(struct restored_fact *restored, const GArray *custom_fields, struct unpacker *in)
{
    struct table_fact *fact = &restored->fact;
    restored->batch = (struct fact_batch){.facts = fact,
                                          .count = 1,
                                          .custom_columns = restored->columns,
                                          .number_parser = {parse_restored_number, restored},
                                          .added_batch_max = unpack_int(in)};
    *fact = (struct table_fact){.from = unpack_int(in)};
    fact->is_void = unpack_int(in);
    fact->named_currency = unpack_text(in);
    fact->sku = unpack_text(in);
    fact->category = unpack_text(in);
    fact->amount = unpack_total(in);
    fact->quantity = unpack_total(in);
    restored->field_count = custom_fields->len;
    for (size_t i = 0; i < restored->field_count; i++) {
        restored->values[i] = sql_make_null();
        restored->columns[i] = &restored->values[i];
    }
    for (struct text name; (name = unpack_text(in)).size;) {
        struct sql_value value = unpack_value(in), number = unpack_value(in);
        for (guint i = 0; i < custom_fields->len; i++) {
            const struct custom_field *field = &g_array_index(custom_fields, struct custom_field, i);
            if (!is_field_of(field, fact->from) || !text_equal(name, text_from_string(field->name)))
                continue;
            restored->values[i] = value;
            restored->numbers[i] = number;
        }
    }
    INVARIANT(!in->failed);
}
