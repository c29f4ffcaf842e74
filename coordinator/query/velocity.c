#include "coordinator/query/velocity.h"

#include "coordinator/query/day.h"

int64_t velocity_get_as_of_us(const struct commit *commit, const struct store *store)
{
    return store->clock.newest_sale_us == TIME_NONE ? TIME_NONE : commit->head.present_us;
}

static total sum_day_sales(struct text body)
{
    total sales = 0;
    struct cells cells = cells_from_body(body);
    for (struct cell cell; cells_next(&cells, &cell);)
        sales += cell.measures[MEASURE_SALES];
    return sales;
}

static bool compute_row(struct snapshot *snapshot, struct text name, const struct store *store,
                        struct value *values, GError **error)
{
    struct local_day day = day_make(snapshot->commit, store, TIME_NONE);
    struct sales_history history;
    struct text today_body;
    if (!sales_history_read(snapshot, name, &day, &history, error) ||
        !snapshot_find_row(snapshot, ROW_DAY, day.midnight_us / SECOND_US, name, &today_body, error))
        return false;
    total today = sum_day_sales(today_body),
          usual = sales_history_get_usual_by_now(&history, snapshot->commit, &day);
    struct store_attributes attributes = dimensions_find_store(snapshot->dimensions, name, day.as_of_us);
    values[VELOCITY_STORE] = value_from_text(name);
    values[VELOCITY_AS_OF] = value_from_time(day.as_of_us);
    values[VELOCITY_TODAY] = value_from_number(today);
    values[VELOCITY_USUAL] = (struct value){.null = history.days == 0, .number = usual};
    values[VELOCITY_RATIO] = usual > 0 ? value_from_number(divide_rounded(today * DECIMAL_ONE, usual))
                                       : (struct value){.null = true};
    values[VELOCITY_HISTORY] = value_from_number(history.sales);
    values[VELOCITY_DAYS] = value_from_number(history.sale_day_count);
    values[VELOCITY_STORE_NAME] = value_from_text(attributes.name);
    values[VELOCITY_REGION] = value_from_text(attributes.region);
    return true;
}

static bool scan_velocity(struct snapshot *snapshot, const struct snapshot_filter *filter,
                          table_visitor *visit, void *context, GError **error)
{
    struct intern_table *names = &snapshot->commit->store_names;
    int32_t filtered_index = filter->store.size ? intern_table_find(names, filter->store) : NAME_NOT_FOUND;
    if (!filter->store.size)
        intern_table_update_ranks(names);
    uint32_t count = filter->store.size ? filtered_index != NAME_NOT_FOUND : names->count;
    for (uint32_t rank = 0; rank < count; rank++) {
        uint32_t store_index = filter->store.size ? (uint32_t)filtered_index : names->by_rank[rank];
        const struct store *store = commit_get_store(snapshot->commit, store_index);
        struct text name = names->texts[store_index];
        int64_t as_of_us = velocity_get_as_of_us(snapshot->commit, store);
        if (store->clock.sale_batch <= filter->changed_after || text_compare(name, filter->after) <= 0 ||
            as_of_us < filter->from_us || as_of_us >= filter->to_us)
            continue;
        struct value values[VELOCITY_COLUMN_COUNT];
        if (!compute_row(snapshot, name, store, values, error))
            return false;
        if (!visit(context, &(struct table_row){values, name, .batch = store->clock.sale_batch,
                                                .is_empty = as_of_us == TIME_NONE}))
            break;
    }
    return true;
}

const struct table table_velocity = {
    .name = "velocity",
    .description = "Each store's day so far against the same point of a usual day.",
    .columns = (const struct column[]){VELOCITY_COLUMNS(COLUMN_DESCRIPTION)},
    .column_count = VELOCITY_COLUMN_COUNT,
    .scan = scan_velocity,
    .row_kind = ROW_DAY,
    .has_store_and_time = true,
    .update_driver = &velocity_update_driver,
    .append_driver = &velocity_append_driver,
};
