/* Compiles a table definition, and lays out the sums of its rows. */
#include "common/base/log.h"
#include "common/schema/expression.h"
#include "common/schema/table_definition.h"

static struct expression *compile_valid(const char *text, enum expression_role role)
{
    struct expression *expression = expression_compile(text, role, nullptr);
    INVARIANT(expression);
    return expression;
}

static size_t find_or_add_aggregate(struct table_plan *plan, const struct expression_input *input,
                                    int64_t added_batch)
{
    for (guint i = 0; i < plan->aggregates->len; i++) {
        const struct table_aggregate *aggregate = &g_array_index(plan->aggregates, struct table_aggregate, i);
        if (aggregate->added_batch == added_batch && strcmp(aggregate->input->name, input->name) == 0)
            return aggregate->first_sum;
    }
    struct table_aggregate aggregate = {input, plan->sum_count, added_batch};
    g_array_append_val(plan->aggregates, aggregate);
    plan->sum_count += input->kind == INPUT_SUM ? 2 : 1;
    return aggregate.first_sum;
}

void table_plan_init(struct table_plan *plan, const struct table_definition *definition)
{
    *plan = (struct table_plan){
        .where = definition->where ? compile_valid(definition->where, EXPRESSION_CONDITION) : nullptr,
        .measure_count = definition->measure_count,
        .aggregates = g_array_new(false, false, sizeof(struct table_aggregate)),
        .sum_count = 1};
    for (size_t i = 0; i < definition->measure_count; i++) {
        const struct table_measure *measure = &definition->measures[i];
        struct expression *expression = compile_valid(measure->text, EXPRESSION_MEASURE);
        size_t input_count = expression_get_input_count(expression);
        plan->measures[i] = (struct table_measure_plan){expression, g_new(size_t, input_count)};
        for (size_t j = 0; j < input_count; j++)
            plan->measures[i].first_sums[j] =
                find_or_add_aggregate(plan, expression_get_input(expression, j), measure->added_batch);
    }
}

void table_plan_clear(struct table_plan *plan)
{
    g_clear_pointer(&plan->where, expression_free);
    for (size_t i = 0; i < plan->measure_count; i++) {
        expression_free(plan->measures[i].expression);
        g_free(plan->measures[i].first_sums);
    }
    g_array_unref(plan->aggregates);
}

/* Returns the aggregate that is the whole measure, or nullptr. */
static const struct expression_input *get_only_aggregate(const struct expression *measure)
{
    const struct expression_input *input =
        expression_get_input_count(measure) == 1 ? expression_get_input(measure, 0) : nullptr;
    return input && strcmp(input->name, expression_get_canonical_text(measure)) == 0 ? input : nullptr;
}

bool table_plan_is_count(const struct table_plan *plan, size_t measure_index)
{
    const struct expression_input *input = get_only_aggregate(plan->measures[measure_index].expression);
    return input && input->kind == INPUT_COUNT;
}

bool table_plan_compute_measure(const struct table_plan *plan, size_t measure_index, const total *sums,
                                total *value)
{
    const struct table_measure_plan *measure = &plan->measures[measure_index];
    for (size_t i = 0; i < expression_get_input_count(measure->expression); i++) {
        const struct expression_input *input = expression_get_input(measure->expression, i);
        const total *sum = &sums[measure->first_sums[i]];
        input->values[0] = input->kind == INPUT_COUNT ? sql_make_number(sum[0], 0)
                           : sum[1]                   ? sql_make_number(sum[0], DECIMAL_PLACES)
                                                      : sql_make_null();
    }
    const struct sql_value *result = expression_evaluate(measure->expression, 1);
    bool is_number = result->type == SQL_NUMBER && sql_round_number(result, DECIMAL_PLACES, value);
    expression_reset_arena(measure->expression);
    return is_number;
}
