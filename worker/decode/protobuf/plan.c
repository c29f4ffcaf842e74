#include "worker/decode/protobuf/plan.h"

#include "common/serde/protobuf.h"
#include "worker/decode/fields/typed_value.h"
#include "worker/decode/protobuf/action.h"

constexpr uint32_t FIELD_NUMBER_LIMIT = 4096;

static struct action compile_action(const struct schema_field *field, const struct path *path,
                                    GPtrArray *allocations)
{
    const struct schema_type *type = field->type;
    struct action action = {.operation = path ? ACTION_UNSUPPORTED : ACTION_SKIP,
                            .slot = path ? path->slot : SLOT_UNMAPPED,
                            .wire_type = protobuf_get_wire_type(type),
                            .is_repeated = field->is_repeated,
                            .type = type,
                            .path = path};
    bool is_message = type->kind == TYPE_RECORD && !type->logical;
    if (!path || field->default_text ||
        (path->line ? !is_message || !field->is_repeated : field->is_repeated))
        return action;
    if (is_message) {
        action.operation = path->line ? ACTION_ELEMENT : ACTION_MESSAGE;
        action.plan = protobuf_compile_plan(type, path->line ?: path, allocations);
    } else if (type->kind != TYPE_RECORD) {
        action.operation = choose_scalar_operation(type);
        action.symbols = plan_copy_symbols(allocations, type);
    } else if (!plan_find_child(path, "units") && !plan_find_child(path, "nanos")) {
        const struct path *currency = plan_find_child(path, "currency_code");
        action.operation = type->logical == LOGICAL_TIMESTAMP_MESSAGE ? ACTION_TIMESTAMP : ACTION_WELL_KNOWN;
        action.currency_slot = currency ? currency->slot : SLOT_UNMAPPED;
    }
    return action;
}

static bool has_lists(const struct action *action)
{
    return action->operation == ACTION_ELEMENT ||
           (action->operation == ACTION_MESSAGE && action->plan->has_lists);
}

const struct protobuf_plan *protobuf_compile_plan(const struct schema_type *type, const struct path *root,
                                                  GPtrArray *allocations)
{
    struct protobuf_plan *plan = plan_allocate(allocations, sizeof *plan);
    uint32_t last_number = type->field_count ? type->fields[type->field_count - 1].number : 0;
    plan->number_limit = MIN(last_number + 1, FIELD_NUMBER_LIMIT);
    plan->action_numbers = plan_allocate(allocations, plan->number_limit);
    plan->actions =
        plan_allocate(allocations, MIN(type->field_count, ACTION_COUNT_MAX) * sizeof *plan->actions);
    int32_t oneof_numbers[ACTION_COUNT_MAX];
    int count = 0;
    for (size_t i = 0; i < type->field_count; i++) {
        const struct schema_field *field = &type->fields[i];
        const struct path *path = plan_find_child(root, field->name);
        if (!path && !field->oneof_number)
            continue;
        if (count == ACTION_COUNT_MAX || (uint32_t)field->number >= plan->number_limit)
            return plan;
        plan->actions[count] = compile_action(field, path, allocations);
        plan->has_lists |= has_lists(&plan->actions[count]);
        plan->implicit_actions |= (uint64_t)(!field->has_presence || field->default_text) << count;
        oneof_numbers[count] = field->oneof_number;
        plan->action_numbers[field->number] = ++count;
    }
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++)
            plan->actions[i].conflicts |=
                (uint64_t)(i == j || (oneof_numbers[i] && oneof_numbers[i] == oneof_numbers[j])) << j;
    plan->action_count = count;
    plan->is_supported = type->kind == TYPE_RECORD && !type->logical;
    return plan;
}
