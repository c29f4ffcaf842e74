#include "worker/tables/preview.h"

#include "common/base/json.h"
#include "common/state/run.h"
#include "common/state/table_merger.h"
#include "worker/tables/evaluator.h"

constexpr size_t ROWS_SHOWN = 3; /* for each table */

struct preview {
    const struct commit *commit;
    json_t *lines;
};

static void describe_row(const struct table_definition *definition, const struct table_plan *plan,
                         int64_t start_s, struct table_merger *merger, GString *line)
{
    const total *sums = table_merger_get_sums(merger, plan->sum_count)->values;
    struct text groups[TABLE_GROUPS_MAX];
    table_split_groups(merger->groups, groups, definition->group_count);
    char start[TIMESTAMP_STRING_SIZE];
    timestamp_format(start_s * SECOND_US, start);
    g_string_printf(line, "%s: window %s", definition->name, start);
    for (size_t i = 0; i < definition->group_count; i++)
        g_string_append_printf(line, ", %s %.*s", table_definition_get_group_column(definition, i),
                               TEXT_FORMAT(groups[i]));
    for (size_t i = 0; i < definition->measure_count; i++) {
        char digits[DECIMAL_STRING_SIZE] = "empty";
        total value;
        if (table_plan_compute_measure(plan, i, sums, &value))
            table_plan_is_count(plan, i) ? integer_format(value / DECIMAL_ONE, digits)
                                         : decimal_format(value, digits);
        g_string_append_printf(line, ", %s %s", definition->measures[i].name, digits);
    }
}

static void describe_run(void *data, unsigned, enum row_kind kind, struct text run)
{
    const struct preview *preview = data;
    const struct table_definition *definition =
        &table_registry_get(&preview->commit->tables, kind)->definition;
    struct table_plan plan;
    table_plan_init(&plan, definition);
    g_autoptr(GString) line = g_string_new(nullptr);
    struct row row = run_cursor_open(run).row; /* one event has one store and one window */
    [[gnu::cleanup(table_merger_clear)]] struct table_merger merger = {};
    table_merger_add_row(&merger, nullptr, row);
    for (size_t i = 0; i < ROWS_SHOWN && table_merger_next(&merger); i++) {
        describe_row(definition, &plan, key_get_time_s(row.key), &merger, line);
        json_array_append_new(preview->lines, json_valid_string((struct text){line->str, line->len}));
    }
    if (table_merger_next(&merger))
        json_array_append_new(preview->lines, json_sprintf("%s: more rows", definition->name));
    table_plan_clear(&plan);
}

json_t *table_preview_describe_event(const struct settings *settings, const struct dimensions *dimensions,
                                     const struct decoded *decoded, const struct event *event)
{
    g_autoptr(Commit) commit = commit_new(settings->pipeline);
    table_registry_apply_settings(commit, settings, 0);
    struct preview preview = {commit, json_array()};
    struct table_aggregator *aggregator = table_aggregator_new(&commit->tables, 1);
    if (!aggregator)
        return preview.lines;
    struct table_evaluator *evaluator = table_evaluator_new(settings, commit, aggregator, &commit->counters);
    struct zone *zone = zone_find(dimensions_find_zone(dimensions, event->store) ?: commit->timezone);
    table_evaluator_begin_block(evaluator, decoded, dimensions);
    table_evaluator_add_event(
        evaluator, &(struct table_event){event, zone_to_instant(zone, event->time), .zone = zone}, nullptr);
    table_evaluator_end_block(evaluator);
    table_aggregator_flush_to_shard(aggregator, 1, 0, describe_run, &preview);
    table_evaluator_free(evaluator);
    table_aggregator_free(aggregator);
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        if (commit->counters.table_errors[slot])
            json_array_append_new(preview.lines,
                                  json_sprintf("%s: an expression has an error, and gives NULL",
                                               commit->tables.slots[slot]->definition.name));
    return preview.lines;
}
