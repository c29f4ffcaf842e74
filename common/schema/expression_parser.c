/* A precedence-climbing parser that emits operations as it goes.  BETWEEN, CASE, nullif, avg and calls with
 * many arguments are rewritten as simpler operations.  A parsing function returns nullptr after an error. */
#include "common/base/log.h"
#include "common/schema/expression_lexer.h"
#include "common/schema/expression_program.h"

enum precedence {
    PRECEDENCE_NONE,
    PRECEDENCE_OR,
    PRECEDENCE_AND,
    PRECEDENCE_NOT,
    PRECEDENCE_IS,
    PRECEDENCE_COMPARISON,
    PRECEDENCE_MEMBERSHIP, /* IN, LIKE and BETWEEN */
    PRECEDENCE_CONCATENATION,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_SIGN,
};

struct parser {
    const struct token *token; /* the next one */
    struct expression *expression;
    int depth;
    size_t operation_count; /* including those of the aggregates' arguments */
    bool has_failed;
    GError **error;
};

static struct operation *parse_expression(struct parser *parser, enum precedence outer_precedence);
static struct expression *compile_tokens(struct parser *parser, enum expression_role role);

/* Keeps the first error, since later ones are its consequences. */
G_GNUC_PRINTF(3, 4)
static struct operation *fail_at(struct parser *parser, const struct token *token, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!parser->has_failed)
        error_set(parser->error, "column %d: %s", token->column, message);
    parser->has_failed = true;
    return nullptr;
}

static struct operation *fail_expecting(struct parser *parser, const char *expected)
{
    g_autofree char *found = format_tokens(parser->token, 1);
    return fail_at(parser, parser->token, "expected %s, found %s", expected,
                   parser->token->kind == TOKEN_END ? "the end of the expression" : found);
}

static bool is_symbol(const struct token *token, const char *symbol)
{
    return token->kind == TOKEN_SYMBOL && strcmp(token->value, symbol) == 0;
}

static bool accept_symbol(struct parser *parser, const char *symbol)
{
    bool is_match = !parser->has_failed && is_symbol(parser->token, symbol);
    parser->token += is_match;
    return is_match;
}

static bool expect_symbol(struct parser *parser, const char *symbol)
{
    if (accept_symbol(parser, symbol))
        return true;
    g_autofree char *quoted = g_strdup_printf("\"%s\"", symbol);
    return fail_expecting(parser, quoted);
}

/* Emitting */

static struct operation *emit(struct parser *parser, enum opcode opcode, struct operation *first,
                              struct operation *second, struct operation *third)
{
    if (parser->has_failed)
        return nullptr;
    if (parser->operation_count++ == EXPRESSION_OPERATIONS_MAX)
        return fail_at(parser, parser->token, "the expression has more than %zu operations",
                       EXPRESSION_OPERATIONS_MAX);
    struct operation *operation = g_new(struct operation, 1);
    *operation = (struct operation){.opcode = opcode, .operands = {first, second, third}};
    g_ptr_array_add(parser->expression->operations, operation);
    return operation;
}

static struct operation *emit_unary(struct parser *parser, enum opcode opcode, struct operation *operand)
{
    return emit(parser, opcode, operand, nullptr, nullptr);
}

static struct operation *emit_constant(struct parser *parser, struct sql_value value)
{
    struct operation *constant = emit_unary(parser, OP_CONSTANT, nullptr);
    if (!constant)
        return nullptr;
    operation_clear_result(constant);
    for (size_t row = 0; row < ROW_MASK_SIZE; row++)
        operation_set_result(constant, row, value);
    return constant;
}

static struct operation *emit_boolean(struct parser *parser, struct operation *operand)
{
    bool is_boolean = operand && ((operand->opcode >= OP_TO_BOOLEAN && operand->opcode <= OP_OR) ||
                                  operand->opcode == OP_LIKE);
    return is_boolean ? operand : emit_unary(parser, OP_TO_BOOLEAN, operand);
}

static struct operation *emit_number(struct parser *parser, struct operation *operand)
{
    bool is_number = operand && operand->opcode >= OP_TO_NUMBER && operand->opcode <= OP_ROUND;
    return is_number ? operand : emit_unary(parser, OP_TO_NUMBER, operand);
}

static struct operation *emit_not(struct parser *parser, struct operation *operand)
{
    return emit_unary(parser, OP_NOT, emit_boolean(parser, operand));
}

static struct operation *emit_binary(struct parser *parser, enum opcode opcode, struct operation *left,
                                     struct operation *right)
{
    if (opcode == OP_AND || opcode == OP_OR) {
        left = emit_boolean(parser, left);
        right = emit_boolean(parser, right);
    }
    return emit(parser, opcode, left, right, nullptr);
}

static struct operation *emit_comparison(struct parser *parser, uint8_t orderings, struct operation *left,
                                         struct operation *right)
{
    struct operation *comparison = emit_binary(parser, OP_COMPARE, left, right);
    if (comparison)
        comparison->orderings = orderings;
    return comparison;
}

static struct operation *emit_input(struct parser *parser, enum expression_input_kind kind, const char *name,
                                    const struct token *token)
{
    GPtrArray *inputs = parser->expression->inputs;
    if (parser->expression->role == EXPRESSION_MEASURE && kind != INPUT_SUM && kind != INPUT_COUNT)
        return fail_at(parser, token, "%s must be inside sum(), count() or avg()", token->value);
    for (guint i = 0; i < inputs->len; i++) {
        struct operation *existing = inputs->pdata[i];
        if (existing->input.kind == kind && g_strcmp0(existing->input.name, name) == 0)
            return existing;
    }
    struct operation *operation = emit_unary(parser, OP_INPUT, nullptr);
    if (operation) {
        operation->input = (struct expression_input){
            .kind = kind, .name = g_strdup(name), .column = token->column, .values = operation->values};
        g_ptr_array_add(inputs, operation);
    }
    return operation;
}

/* Function calls */

static const struct function {
    const char *name;
    enum opcode opcode;
    guint min_count, max_count; /* of arguments */
} functions[] = {
    {"coalesce", OP_COALESCE, 1, G_MAXUINT},
    {"nullif", OP_IF, 2, 2},
    {"abs", OP_ABS, 1, 1},
    {"round", OP_ROUND, 1, 2},
    {"least", OP_LEAST, 1, G_MAXUINT},
    {"greatest", OP_GREATEST, 1, G_MAXUINT},
    {"lower", OP_LOWER, 1, 1},
    {"upper", OP_UPPER, 1, 1},
    {"trim", OP_TRIM, 1, 2},
    {"substr", OP_SUBSTR, 2, 3},
    {"split_part", OP_SPLIT_PART, 3, 3},
};

static const char *const metadata_functions[] = {
    [INPUT_KAFKA_KEY] = "kafka_key",     [INPUT_KAFKA_HEADER] = "kafka_header",
    [INPUT_KAFKA_TOPIC] = "kafka_topic", [INPUT_KAFKA_TIMESTAMP] = "kafka_timestamp",
    [INPUT_FILE_PATH] = "file_path",
};

/* Parses up to and including the closing parenthesis.  The array is not empty. */
static GPtrArray *parse_list(struct parser *parser)
{
    GPtrArray *items = g_ptr_array_new();
    do
        g_ptr_array_add(items, parse_expression(parser, PRECEDENCE_NONE));
    while (accept_symbol(parser, ","));
    expect_symbol(parser, ")");
    return items;
}

static struct operation *parse_scalar_call(struct parser *parser, const struct function *function,
                                           const struct token *name)
{
    g_autoptr(GPtrArray) list = parse_list(parser);
    if (function->min_count == function->max_count && list->len != function->min_count)
        return fail_at(parser, name, "%s() takes %u argument%s, not %u", name->value, function->min_count,
                       function->min_count == 1 ? "" : "s", list->len);
    if (list->len < function->min_count || list->len > function->max_count)
        return fail_at(parser, name, "%s() takes %u or %u arguments, not %u", name->value,
                       function->min_count, function->max_count, list->len);

    struct operation *first = list->pdata[0], *second = list->len > 1 ? list->pdata[1] : nullptr;
    if (function->max_count == G_MAXUINT) {
        for (guint i = 1; i < list->len; i++)
            first = emit_binary(parser, function->opcode, first, list->pdata[i]);
        return first;
    }
    if (function->opcode == OP_IF) {
        struct operation *is_equal = emit_comparison(parser, ORDER_EQUAL, first, second);
        return emit(parser, OP_IF, is_equal, emit_constant(parser, sql_make_null()), first);
    }
    if (function->opcode == OP_ROUND && !second)
        second = emit_constant(parser, sql_make_number(0, 0));
    return emit(parser, function->opcode, first, second, list->len > 2 ? list->pdata[2] : nullptr);
}

static struct operation *parse_metadata_call(struct parser *parser, enum expression_input_kind kind,
                                             const struct token *name)
{
    const char *argument = nullptr;
    if (kind == INPUT_KAFKA_HEADER || (kind == INPUT_KAFKA_KEY && !is_symbol(parser->token, ")"))) {
        if (parser->token->kind != TOKEN_TEXT || !*parser->token->value)
            return fail_expecting(parser, "a name in single quotes");
        argument = parser->token++->value;
    }
    return expect_symbol(parser, ")") ? emit_input(parser, kind, argument, name) : nullptr;
}

static struct operation *parse_aggregate_argument(struct parser *parser, enum expression_input_kind kind,
                                                  const struct token *name)
{
    bool is_count_call = strcmp(name->value, "count") == 0;
    struct expression *argument = nullptr;
    if (!is_count_call || !accept_symbol(parser, "*"))
        argument = compile_tokens(parser, is_count_call ? EXPRESSION_VALUE : EXPRESSION_NUMBER);

    /* avg(x) counts only the values that it sums, which are the numbers: count(+x) rather than count(x). */
    g_autofree char *canonical_text = g_strdup_printf("%s%s)",
                                                      kind == INPUT_SUM ? "sum("
                                                      : is_count_call   ? "count("
                                                                        : "count(+",
                                                      argument ? argument->canonical_text : "*");
    struct operation *aggregate =
        expect_symbol(parser, ")") ? emit_input(parser, kind, canonical_text, name) : nullptr;
    if (aggregate && !aggregate->input.argument)
        aggregate->input.argument = argument;
    else
        expression_free(argument);
    return aggregate;
}

static struct operation *parse_aggregate_call(struct parser *parser, const struct token *name)
{
    if (parser->expression->role != EXPRESSION_MEASURE)
        return fail_at(parser, name, "%s() is allowed only in a table's measure, outside other aggregates",
                       name->value);
    if (parser->token->kind == TOKEN_PATH && g_ascii_strcasecmp(parser->token->value, "distinct") == 0 &&
        parser->token[1].kind == TOKEN_PATH)
        return fail_at(parser, parser->token, "DISTINCT is not supported");
    if (strcmp(name->value, "avg") != 0)
        return parse_aggregate_argument(parser, strcmp(name->value, "sum") == 0 ? INPUT_SUM : INPUT_COUNT,
                                        name);

    const struct token *argument_start = parser->token;
    struct operation *sum = parse_aggregate_argument(parser, INPUT_SUM, name);
    if (!sum)
        return nullptr;
    parser->token = argument_start;
    return emit_binary(parser, OP_DIVIDE, sum, parse_aggregate_argument(parser, INPUT_COUNT, name));
}

static struct operation *parse_call(struct parser *parser)
{
    const struct token *name = parser->token;
    parser->token += 2; /* the lexer has seen the parenthesis */
    if (g_strv_contains((const char *const[]){"sum", "count", "avg", nullptr}, name->value))
        return parse_aggregate_call(parser, name);

    g_autoptr(GString) valid_names = g_string_new(nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        if (strcmp(name->value, functions[i].name) == 0)
            return parse_scalar_call(parser, &functions[i], name);
        g_string_append_printf(valid_names, "%s%s", i ? ", " : "", functions[i].name);
    }
    for (enum expression_input_kind kind = INPUT_KAFKA_KEY; kind <= INPUT_FILE_PATH; kind++) {
        if (strcmp(name->value, metadata_functions[kind]) == 0)
            return parse_metadata_call(parser, kind, name);
        g_string_append_printf(valid_names, ", %s", metadata_functions[kind]);
    }
    return fail_at(parser, name, "unknown function %s(); the functions are %s%s", name->value,
                   parser->expression->role == EXPRESSION_MEASURE ? "sum, count, avg, " : "",
                   valid_names->str);
}

/* Operands */

static struct operation *parse_case(struct parser *parser)
{
    struct operation *subject =
        is_symbol(parser->token, "WHEN") ? nullptr : parse_expression(parser, PRECEDENCE_NONE);
    g_autoptr(GPtrArray) branches = g_ptr_array_new(); /* conditions and results, alternating */
    expect_symbol(parser, "WHEN");
    do {
        struct operation *test = parse_expression(parser, PRECEDENCE_NONE);
        g_ptr_array_add(branches, subject ? emit_comparison(parser, ORDER_EQUAL, subject, test)
                                          : emit_boolean(parser, test));
        expect_symbol(parser, "THEN");
        g_ptr_array_add(branches, parse_expression(parser, PRECEDENCE_NONE));
    } while (accept_symbol(parser, "WHEN"));

    struct operation *result = accept_symbol(parser, "ELSE") ? parse_expression(parser, PRECEDENCE_NONE)
                                                             : emit_constant(parser, sql_make_null());
    expect_symbol(parser, "END");
    for (guint i = branches->len; i > 0; i -= 2)
        result = emit(parser, OP_IF, branches->pdata[i - 2], branches->pdata[i - 1], result);
    return result;
}

/* Parses a TOKEN_TEXT or a TOKEN_NUMBER. */
static struct sql_value parse_literal(struct parser *parser)
{
    const struct token *token = parser->token++;
    struct text text = text_from_string(token->value);
    if (token->kind == TOKEN_TEXT)
        return sql_make_text(text_arena_copy(&parser->expression->literals, text));
    struct sql_value number = sql_parse_number(text);
    if (number.type == SQL_ERROR)
        fail_at(parser, token, "the number has more than %d digits", SCALED_DIGITS_MAX);
    return number;
}

static struct operation *parse_operand(struct parser *parser)
{
    const struct token *token = parser->token;
    if (token->kind == TOKEN_TEXT || token->kind == TOKEN_NUMBER)
        return emit_constant(parser, parse_literal(parser));
    if (token->kind == TOKEN_PATH)
        return emit_input(parser, INPUT_PATH, parser->token++->value, token);
    if (token->kind == TOKEN_FUNCTION)
        return parse_call(parser);
    if (accept_symbol(parser, "NULL"))
        return emit_constant(parser, sql_make_null());
    if (accept_symbol(parser, "TRUE") || accept_symbol(parser, "FALSE"))
        return emit_constant(parser, sql_make_boolean(is_symbol(token, "TRUE")));
    if (accept_symbol(parser, "CASE"))
        return parse_case(parser);
    if (accept_symbol(parser, "NOT"))
        return emit_not(parser, parse_expression(parser, PRECEDENCE_NOT));
    if (accept_symbol(parser, "+"))
        return emit_number(parser, parse_expression(parser, PRECEDENCE_SIGN));
    if (accept_symbol(parser, "-")) {
        struct operation *zero = emit_constant(parser, sql_make_number(0, 0));
        return emit_binary(parser, OP_SUBTRACT, zero, parse_expression(parser, PRECEDENCE_SIGN));
    }
    if (!accept_symbol(parser, "("))
        return fail_expecting(parser, "a value");
    struct operation *inner = parse_expression(parser, PRECEDENCE_NONE);
    return expect_symbol(parser, ")") ? inner : nullptr;
}

/* Operators */

static struct operation *parse_is(struct parser *parser, struct operation *subject)
{
    bool is_negated = accept_symbol(parser, "NOT"), expects_false = is_symbol(parser->token, "FALSE");
    struct operation *test;
    if (accept_symbol(parser, "NULL")) {
        test = emit_unary(parser, OP_IS_NULL, subject);
    } else if (accept_symbol(parser, "TRUE") || accept_symbol(parser, "FALSE")) {
        test = expects_false ? emit_not(parser, subject) : emit_boolean(parser, subject);
        test = emit_binary(parser, OP_COALESCE, test, emit_constant(parser, sql_make_boolean(false)));
    } else {
        return fail_expecting(parser, "NULL, TRUE or FALSE");
    }
    return is_negated ? emit_not(parser, test) : test;
}

/* Whether the list at `token` holds only text literals or only number literals. */
static bool is_literal_list(const struct token *token)
{
    enum token_kind kind = token->kind;
    if (kind != TOKEN_TEXT && kind != TOKEN_NUMBER)
        return false;
    while (token->kind == kind && is_symbol(token + 1, ","))
        token += 2;
    return token->kind == kind && is_symbol(token + 1, ")");
}

static struct operation *parse_literal_list(struct parser *parser, struct operation *subject)
{
    struct operation *test = emit_unary(parser, OP_IN, subject);
    if (!test)
        return nullptr;
    struct literal_set *set = &test->set;
    *set = (struct literal_set){g_array_new(false, false, sizeof(struct text)),
                                g_array_new(false, false, sizeof(struct scaled_decimal)),
                                parser->token->kind == TOKEN_NUMBER};
    do {
        struct sql_value literal = parse_literal(parser), number = sql_convert_to_number(&literal, nullptr);
        if (literal.type == SQL_TEXT)
            g_array_append_val(set->texts, literal.text);
        if (number.type == SQL_NUMBER)
            g_array_append_vals(set->numbers, (struct scaled_decimal[]){sql_get_decimal(&number)}, 1);
    } while (accept_symbol(parser, ","));
    g_array_sort(set->texts, literal_compare_texts);
    g_array_sort(set->numbers, literal_compare_numbers);
    return expect_symbol(parser, ")") ? test : nullptr;
}

static struct operation *parse_in(struct parser *parser, struct operation *subject)
{
    if (!expect_symbol(parser, "("))
        return nullptr;
    if (is_literal_list(parser->token))
        return parse_literal_list(parser, subject);
    g_autoptr(GPtrArray) items = parse_list(parser);
    struct operation *test = emit_comparison(parser, ORDER_EQUAL, subject, items->pdata[0]);
    for (guint i = 1; i < items->len; i++)
        test =
            emit_binary(parser, OP_OR, test, emit_comparison(parser, ORDER_EQUAL, subject, items->pdata[i]));
    return test;
}

static struct operation *parse_like(struct parser *parser, struct operation *subject)
{
    struct operation *pattern = parse_expression(parser, PRECEDENCE_MEMBERSHIP), *escape = nullptr;
    if (accept_symbol(parser, "ESCAPE")) {
        if (parser->token->kind != TOKEN_TEXT || strlen(parser->token->value) != 1)
            return fail_expecting(parser, "one ASCII character in single quotes");
        escape = parse_operand(parser);
    }
    return emit(parser, OP_LIKE, subject, pattern, escape);
}

static struct operation *parse_between(struct parser *parser, struct operation *subject)
{
    struct operation *is_above = emit_comparison(parser, ORDER_GREATER | ORDER_EQUAL, subject,
                                                 parse_expression(parser, PRECEDENCE_MEMBERSHIP));
    expect_symbol(parser, "AND");
    struct operation *is_below = emit_comparison(parser, ORDER_LESS | ORDER_EQUAL, subject,
                                                 parse_expression(parser, PRECEDENCE_MEMBERSHIP));
    return emit_binary(parser, OP_AND, is_above, is_below);
}

static struct operation *parse_negated_test(struct parser *parser, struct operation *subject)
{
    if (accept_symbol(parser, "IN"))
        return emit_not(parser, parse_in(parser, subject));
    if (accept_symbol(parser, "LIKE"))
        return emit_not(parser, parse_like(parser, subject));
    if (accept_symbol(parser, "BETWEEN"))
        return emit_not(parser, parse_between(parser, subject));
    return fail_expecting(parser, "IN, LIKE or BETWEEN");
}

static const struct infix_operator {
    const char *symbol;
    enum precedence precedence;
    enum opcode opcode;
    uint8_t orderings;
    struct operation *(*parse)(struct parser *parser, struct operation *subject); /* in place of `opcode` */
} infix_operators[] = {
    {"OR", PRECEDENCE_OR, .opcode = OP_OR},
    {"AND", PRECEDENCE_AND, .opcode = OP_AND},
    {"IS", PRECEDENCE_IS, .parse = parse_is},
    {"=", PRECEDENCE_COMPARISON, .orderings = ORDER_EQUAL},
    {"<>", PRECEDENCE_COMPARISON, .orderings = ORDER_LESS | ORDER_GREATER},
    {"<", PRECEDENCE_COMPARISON, .orderings = ORDER_LESS},
    {"<=", PRECEDENCE_COMPARISON, .orderings = ORDER_LESS | ORDER_EQUAL},
    {">", PRECEDENCE_COMPARISON, .orderings = ORDER_GREATER},
    {">=", PRECEDENCE_COMPARISON, .orderings = ORDER_GREATER | ORDER_EQUAL},
    {"IN", PRECEDENCE_MEMBERSHIP, .parse = parse_in},
    {"LIKE", PRECEDENCE_MEMBERSHIP, .parse = parse_like},
    {"BETWEEN", PRECEDENCE_MEMBERSHIP, .parse = parse_between},
    {"NOT", PRECEDENCE_MEMBERSHIP, .parse = parse_negated_test},
    {"||", PRECEDENCE_CONCATENATION, .opcode = OP_CONCATENATE},
    {"+", PRECEDENCE_SUM, .opcode = OP_ADD},
    {"-", PRECEDENCE_SUM, .opcode = OP_SUBTRACT},
    {"*", PRECEDENCE_PRODUCT, .opcode = OP_MULTIPLY},
    {"/", PRECEDENCE_PRODUCT, .opcode = OP_DIVIDE},
};

static const struct infix_operator *accept_operator(struct parser *parser, enum precedence outer_precedence)
{
    for (size_t i = 0; i < G_N_ELEMENTS(infix_operators); i++)
        if (infix_operators[i].precedence > outer_precedence &&
            accept_symbol(parser, infix_operators[i].symbol))
            return &infix_operators[i];
    return nullptr;
}

/* Parses operators that bind more tightly than `outer_precedence`. */
static struct operation *parse_expression(struct parser *parser, enum precedence outer_precedence)
{
    if (parser->has_failed || parser->depth > EXPRESSION_NESTING_MAX)
        return fail_at(parser, parser->token, "the expression is nested more than %d levels deep",
                       EXPRESSION_NESTING_MAX);
    parser->depth++;
    struct operation *left = parse_operand(parser);
    bool follows_comparison = false;
    for (const struct infix_operator *infix; (infix = accept_operator(parser, outer_precedence));) {
        if (infix->orderings && follows_comparison)
            left = fail_at(parser, parser->token - 1, "comparisons cannot be chained; use AND or BETWEEN");
        else if (infix->parse)
            left = infix->parse(parser, left);
        else if (infix->orderings)
            left =
                emit_comparison(parser, infix->orderings, left, parse_expression(parser, infix->precedence));
        else
            left = emit_binary(parser, infix->opcode, left, parse_expression(parser, infix->precedence));
        follows_comparison = infix->orderings;
    }
    parser->depth--;
    return parser->has_failed ? nullptr : left;
}

/* Compiling */

/* Compiles a whole expression or an aggregate's argument, up to the first token that cannot continue it. */
static struct expression *compile_tokens(struct parser *parser, enum expression_role role)
{
    struct expression *enclosing = parser->expression, *expression = expression_new(role);
    const struct token *start = parser->token;
    parser->expression = expression;
    struct operation *result = parse_expression(parser, PRECEDENCE_NONE);
    expression->result = role == EXPRESSION_VALUE       ? result
                         : role == EXPRESSION_CONDITION ? emit_boolean(parser, result)
                                                        : emit_number(parser, result);
    parser->expression = enclosing;
    if (parser->has_failed) {
        expression_free(expression);
        return nullptr;
    }
    expression->canonical_text = format_tokens(start, parser->token - start);
    expression_mark_numeric_inputs(expression);
    return expression;
}

struct expression *expression_compile(const char *text, enum expression_role role, GError **error)
{
    if (strlen(text) > EXPRESSION_SIZE_MAX) {
        error_set(error, "the expression is longer than %zu bytes", EXPRESSION_SIZE_MAX);
        return nullptr;
    }
    if (!g_utf8_validate(text, -1, nullptr)) {
        error_set(error, "the expression is not UTF-8");
        return nullptr;
    }
    g_autoptr(GArray) tokens = tokenize_expression(text, error);
    if (!tokens)
        return nullptr;

    const struct token *first_token = &g_array_index(tokens, struct token, 0);
    struct parser parser = {.token = first_token, .error = error};
    struct expression *expression = compile_tokens(&parser, role);
    if (expression && parser.token->kind != TOKEN_END)
        fail_expecting(&parser, "an operator");
    else if (expression && role == EXPRESSION_MEASURE && expression->inputs->len == 0)
        fail_at(&parser, first_token, "a measure needs sum(), count() or avg()");
    if (parser.has_failed)
        g_clear_pointer(&expression, expression_free);
    return expression;
}
