/* The lifetime of a compiled expression, and what its callers can ask about it. */
#include "common/schema/expression_program.h"

static bool observes_operand_type(const struct operation *operation, size_t operand_index)
{
    if (operation->opcode == OP_COALESCE || operation->opcode == OP_IF)
        return operation->is_type_observed;
    if (operation->opcode == OP_COMPARE) {
        const struct operation *other = operation->operands[1 - operand_index];
        return other->opcode != OP_CONSTANT || other->values->type != SQL_NUMBER;
    }
    return operation->opcode < OP_TO_NUMBER || operation->opcode > OP_ROUND;
}

void expression_mark_numeric_inputs(struct expression *expression)
{
    expression->result->is_type_observed = true;
    for (guint i = expression->operations->len; i-- > 0;) {
        struct operation *operation = expression->operations->pdata[i];
        for (size_t j = 0; j < OPERANDS_MAX && operation->operands[j]; j++)
            operation->operands[j]->is_type_observed |= observes_operand_type(operation, j);
        operation->input.is_numeric = !operation->is_type_observed;
    }
}

static void free_operation(void *data)
{
    struct operation *operation = data;
    g_clear_pointer(&operation->set.texts, g_array_unref);
    g_clear_pointer(&operation->set.numbers, g_array_unref);
    g_free(operation->input.name);
    expression_free(operation->input.argument);
    g_free(operation);
}

struct expression *expression_new(enum expression_role role)
{
    struct expression *expression = g_new0(struct expression, 1);
    expression->role = role;
    expression->operations = g_ptr_array_new_with_free_func(free_operation);
    expression->inputs = g_ptr_array_new();
    return expression;
}

void expression_free(struct expression *expression)
{
    if (!expression)
        return;
    g_ptr_array_unref(expression->operations);
    g_ptr_array_unref(expression->inputs);
    text_arena_clear(&expression->literals);
    text_arena_clear(&expression->computed_texts);
    g_free(expression->canonical_text);
    g_free(expression);
}

size_t expression_get_input_count(const struct expression *expression)
{
    return expression->inputs->len;
}

const struct expression_input *expression_get_input(const struct expression *expression, size_t index)
{
    return &((const struct operation *)expression->inputs->pdata[index])->input;
}

const char *expression_get_canonical_text(const struct expression *expression)
{
    return expression->canonical_text;
}

struct sql_column *expression_get_input_column(struct expression *expression, size_t index)
{
    return &((struct operation *)expression->inputs->pdata[index])->column;
}

void expression_set_number_parser(struct expression *expression, struct sql_number_parser parser)
{
    expression->number_parser = parser;
}

void expression_reset_arena(struct expression *expression)
{
    text_arena_clear(&expression->computed_texts);
}
