/* Compares the rows of declared tables. */
#include "worker/recount/table_diff.h"

#include "common/state/table_merger.h"

static void add_to_totals(total *totals, const struct table_sums *sums)
{
    for (size_t i = 0; i < sums->count; i++)
        totals[i] += sums->values[i];
}

void diff_account_table_row(struct diff_context *context, struct row row)
{
    if (table_store_is_rollup(key_get_store(row.key)))
        return;
    [[gnu::cleanup(table_merger_clear)]] struct table_merger merger = {};
    table_merger_add_row(&merger, nullptr, row);
    while (table_merger_next(&merger))
        add_to_totals(context->tables[key_get_kind(row.key) - ROW_FIRST_TABLE].sums[SIDE_AFTER],
                      table_merger_get_sums(&merger, 0));
}

static void append_rollup(struct diff_context *context)
{
    if (context->rollup_body.size)
        run_append(&context->run, (struct row){{context->rollup_key.bytes, context->rollup_key.size},
                                               buffer_get_text(&context->rollup_body)});
    context->rollup_body.size = 0;
}

/* A roll-up also holds the stores that are not recounted, so it is not compared.  It gets each store's
 * difference as a segment, in the store's shard. */
static void add_to_rollup(struct diff_context *context, struct text key, int64_t span_s, struct text cells)
{
    if (!context->rollup_body.size) {
        table_key_make(&context->rollup_key, key_get_kind(key), key_get_time_s(key),
                       text_from_string(TABLE_ROLLUP_STORE),
                       key_get_shard_index(key, context->commit->head.shard_count));
        table_body_begin(&context->rollup_body, context->batch, 0, span_s);
    }
    table_segment_pack(&(struct table_segment){.cells = cells}, &context->rollup_body);
}

bool diff_finish_table(struct diff_context *context, GError **error)
{
    append_rollup(context);
    if (!context->table_error)
        return true;
    g_propagate_error(error, g_steal_pointer(&context->table_error));
    return false;
}

/* Appends a cell to `cells` for each that differs between the sides, and returns their number. */
static int64_t diff_cells(struct table_merger *mergers, struct table_diff *table, int64_t batch,
                          struct buffer *cells)
{
    int64_t changed_count = 0;
    bool has_cell[SIDE_COUNT] = {table_merger_next(&mergers[SIDE_BEFORE]),
                                 table_merger_next(&mergers[SIDE_AFTER])};
    while (has_cell[SIDE_BEFORE] || has_cell[SIDE_AFTER]) {
        int order = has_cell[SIDE_BEFORE] && has_cell[SIDE_AFTER]
                        ? text_compare(mergers[SIDE_BEFORE].groups, mergers[SIDE_AFTER].groups)
                        : has_cell[SIDE_AFTER] - has_cell[SIDE_BEFORE];
        const bool is_current[SIDE_COUNT] = {order <= 0, order >= 0};
        struct table_sums difference;
        table_sums_clear(&difference);
        for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
            if (!is_current[side])
                continue;
            const struct table_sums *sums = table_merger_get_sums(&mergers[side], 0);
            add_to_totals(table->sums[side], sums);
            table_sums_extend(&difference, sums->count);
            for (size_t i = 0; i < sums->count; i++)
                difference.values[i] += side == SIDE_BEFORE ? -sums->values[i] : sums->values[i];
        }
        while (difference.count && difference.values[difference.count - 1] == 0)
            difference.count--;
        if (difference.count) {
            table_cell_pack(mergers[order < 0 ? SIDE_BEFORE : SIDE_AFTER].groups, batch, difference.values,
                            difference.count, cells);
            changed_count++;
        }
        for (enum diff_side side = 0; side < SIDE_COUNT; side++)
            has_cell[side] = is_current[side] ? table_merger_next(&mergers[side]) : has_cell[side];
    }
    return changed_count;
}

void diff_table_row(struct diff_context *context, struct text key, struct text live,
                    const struct text *recounted)
{
    const struct stored_table *stored = table_registry_get(&context->commit->tables, key_get_kind(key));
    int64_t start_us = key_get_time_s(key) * SECOND_US;
    if (context->table_error || key_is_table_block(key) || table_store_is_rollup(key_get_store(key)) ||
        start_us < stored->expired_before_us)
        return;
    int part_index = diff_find_part(context, key_get_store(key), start_us);
    if (part_index < 0)
        return;
    const struct text bodies[SIDE_COUNT] = {live, recounted[part_index]};
    struct shard *shards[SIDE_COUNT] = {context->shards[0], context->shards[1 + part_index]};
    struct table_merger mergers[SIDE_COUNT] = {};
    for (enum diff_side side = 0; side < SIDE_COUNT; side++)
        table_merger_add_row(&mergers[side], shards[side], (struct row){key, bodies[side]});
    struct table_diff *table = &context->tables[key_get_kind(key) - ROW_FIRST_TABLE];
    context->body.size = 0;
    int64_t changed_count = diff_cells(mergers, table, context->batch, &context->body);
    bool ok = true;
    for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
        ok = ok && table_merger_check(&mergers[side], &context->table_error);
        table_merger_clear(&mergers[side]);
    }
    if (!changed_count)
        return;

    table->changed_row_count += changed_count;
    if (memcmp(key.bytes, context->rollup_key.bytes, KEY_PREFIX_SIZE) != 0)
        append_rollup(context);
    int64_t span_s = table_body_unpack(bodies[SIDE_AFTER].size ? bodies[SIDE_AFTER] : live).span_s;
    table_row_append(&context->run, key, context->batch, span_s, buffer_get_text(&context->body),
                     changed_count);
    if (table_has_rollup(&stored->definition))
        add_to_rollup(context, key, span_s, buffer_get_text(&context->body));
}

void diff_count_changed_cells(struct diff_context *context, struct row difference, int sign)
{
    [[gnu::cleanup(table_merger_clear)]] struct table_merger merger = {};
    table_merger_add_row(&merger, nullptr, difference);
    while (!table_store_is_rollup(key_get_store(difference.key)) && table_merger_next(&merger)) {
        const struct table_sums *sums = table_merger_get_sums(&merger, 0);
        bool has_changed = false;
        for (size_t i = 0; i < sums->count; i++)
            has_changed |= sums->values[i] != 0;
        context->tables[key_get_kind(difference.key) - ROW_FIRST_TABLE].changed_row_count +=
            sign * has_changed;
    }
}

static json_t *measures_to_json(const struct table_definition *definition, const struct table_plan *plan,
                                const total *sums)
{
    json_t *json = json_object();
    for (size_t i = 0; i < definition->measure_count; i++) {
        total value;
        char text[DECIMAL_STRING_SIZE];
        bool is_null = !table_plan_compute_measure(plan, i, sums, &value);
        if (!is_null && table_plan_is_count(plan, i))
            integer_format(value / DECIMAL_ONE, text);
        else if (!is_null)
            decimal_format(value, text);
        json_object_set_new(json, definition->measures[i].name, is_null ? json_null() : json_string(text));
    }
    return json;
}

json_t *diff_summarize_table(const struct diff_context *context, int slot, bool has_one_currency)
{
    const struct stored_table *table = context->commit->tables.slots[slot];
    const struct table_definition *definition = &table->definition;
    const struct table_diff *diff = &context->tables[slot];
    json_t *json =
        json_pack("{ss sI}", "name", definition->name, "changed_rows", (json_int_t)diff->changed_row_count);
    if (!has_one_currency && definition->per != TABLE_PER_CHAIN)
        return json;
    struct table_plan plan;
    table_plan_init(&plan, definition);
    json_object_set_new(json, "before", measures_to_json(definition, &plan, diff->sums[SIDE_BEFORE]));
    json_object_set_new(json, "after", measures_to_json(definition, &plan, diff->sums[SIDE_AFTER]));
    table_plan_clear(&plan);
    return json;
}
