#include "coordinator/query/currency_columns.h"

#include "common/state/currency.h"
#include "coordinator/query/declared_table.h"
#include "coordinator/query/windows.h"

static const char *find_row_currency(const struct snapshot *snapshot, const struct table_row *row)
{
    return currency_find_for_store(snapshot->commit, snapshot->dimensions, key_get_store(row->key));
}

static struct value compute_currency(const struct snapshot *snapshot, const struct table_row *row)
{
    return value_from_text(text_from_string(find_row_currency(snapshot, row)));
}

static struct value convert_total(const struct snapshot *snapshot, const struct table_row *row, total amount)
{
    bool has_rate =
        currency_convert_to_chain(snapshot->commit, snapshot->dimensions, find_row_currency(snapshot, row),
                                  key_get_time_s(row->key) * SECOND_US, &amount);
    return (struct value){.null = !has_rate && !row->is_empty, .number = amount};
}

static struct value compute_sales_total(const struct snapshot *snapshot, const struct table_row *row)
{
    return convert_total(snapshot, row, row->values[SALES_TOTAL].number);
}

static struct value compute_stores_total(const struct snapshot *snapshot, const struct table_row *row)
{
    return convert_total(snapshot, row, row->values[STORES_TOTAL].number);
}

/* The search can visit every store, so its result is cached for the batch. */
static struct value compute_slice_currency(const struct snapshot *snapshot, const struct table_row *)
{
    static thread_local int64_t cached_batch = -1;
    static thread_local const char *currency;
    if (cached_batch != snapshot->commit->head.batch)
        currency = currency_find_for_chain_tables(snapshot->commit, snapshot->dimensions);
    cached_batch = snapshot->commit->head.batch;
    return value_from_text(text_from_string(currency));
}

void currency_columns_add_for_slice(struct table *table)
{
    if (!table->is_per_chain || declared_table_get_definition(table)->from == TABLE_FROM_FOOTFALL)
        return;
    for (size_t i = 0; i < table->column_count; i++)
        if (g_ascii_strcasecmp(table->columns[i].name, "currency") == 0)
            return;
    table_add_column(table, (struct column){.name = "currency",
                                            .type = COLUMN_TEXT,
                                            .description = "The currency of the slice's amounts, if known.",
                                            .compute = compute_slice_currency});
}

void currency_columns_add(struct table *table)
{
    if (table->scan != table_sales.scan && table->scan != table_stores.scan)
        return;
    table_add_column(table, (struct column){.name = "currency",
                                            .type = COLUMN_TEXT,
                                            .description = "The store's currency, which total_sales is in.",
                                            .compute = compute_currency});
    table_add_column(
        table,
        (struct column){
            .name = "total_sales_converted",
            .type = COLUMN_DECIMAL,
            .description =
                "total_sales in the chain's currency, at the rate of window_start; empty without a rate.",
            .compute = table->scan == table_sales.scan ? compute_sales_total : compute_stores_total});
}
