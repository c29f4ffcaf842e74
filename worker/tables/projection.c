#include "worker/tables/projection.h"

#include "common/input/spelling.h"
#include "common/schema/expression.h"
#include "common/state/table_row.h"
#include "worker/decode/fields/sql_money.h"
#include "worker/tables/cell_table.h"

constexpr int WINDOW_CACHE_SIZE_BITS = 6;
constexpr int NUMBER_CACHE_SIZE_BITS = 8;

/* Keeps a total of any realistic number of rows within 128 bits. */
constexpr total VALUE_MAX = (total)1 << 90;

/* A name's values in the facts being evaluated, computed once for all tables. */
struct name_column {
    const char *text;  /* interned */
    bool is_converted; /* `amount` in the chain's currency */
    struct name_binding binding;
    struct sql_value values[EXPRESSION_ROWS_MAX];
};

/* An expression, and the column for each of its inputs. */
struct table_expression {
    struct expression *expression; /* or nullptr */
    const struct name_column **columns;
    bool is_plain_number; /* it is only the name of a built-in number, whose column is its result */
};

struct evaluated_table {
    enum row_kind kind;
    int64_t created_batch, window_us;
    bool is_per_chain;
    int64_t *error_count;
    struct table_plan plan;
    total *sums;                               /* scratch space: `plan.sum_count` for each fact */
    struct table_expression where, *arguments; /* by aggregate */
    const struct name_column *groups[TABLE_GROUPS_MAX];
    size_t group_count;
    struct zone_window {
        struct zone *zone;
        struct window window;
        int64_t start_s;
        int32_t span_s;
    } windows[1 << WINDOW_CACHE_SIZE_BITS]; /* each zone's last */
};

struct projection {
    struct projection_context *context;
    GPtrArray *tables, *columns;

    /* Recent numbers that were group values.  Formatting one costs more than all the rest of its fact. */
    struct formatted_number {
        int64_t units;
        uint8_t scale, size;
        char digits[SQL_FORMAT_SIZE];
    } numbers[1 << NUMBER_CACHE_SIZE_BITS];

    char groups[EXPRESSION_ROWS_MAX * TABLE_GROUPS_SIZE_MAX]; /* scratch space */
};

static int find_custom_field(const GArray *fields, const char *name, enum table_input from)
{
    for (guint i = 0; i < fields->len; i++) {
        const struct custom_field *field = &g_array_index(fields, struct custom_field, i);
        if (field->name == name && field->is_in_line == (from == TABLE_FROM_LINES))
            return (int)i;
    }
    return -1;
}

static const struct name_column *bind_name(struct projection *projection,
                                           const struct table_definition *definition, const char *text)
{
    GPtrArray *columns = projection->columns;
    text = g_intern_string(text);
    struct table_name name = table_name_resolve(text);
    bool is_converted = name.kind == TABLE_NAME_AMOUNT && definition->per == TABLE_PER_CHAIN;
    for (guint i = 0; i < columns->len; i++) {
        const struct name_column *column = columns->pdata[i];
        if (column->text == text && column->is_converted == is_converted)
            return column;
    }
    struct name_column *column = g_new(struct name_column, 1);
    *column = (struct name_column){
        .text = text,
        .is_converted = is_converted,
        .binding = {name, find_custom_field(projection->context->custom_fields, text, definition->from)}};
    g_ptr_array_add(columns, column);
    return column;
}

static struct table_expression bind_expression(struct projection *projection,
                                               const struct table_definition *definition,
                                               struct expression *expression)
{
    size_t input_count = expression ? expression_get_input_count(expression) : 0;
    struct table_expression bound = {expression, .columns = g_new(const struct name_column *, input_count)};
    for (size_t i = 0; i < input_count; i++)
        bound.columns[i] = bind_name(projection, definition, expression_get_input(expression, i)->name);
    enum table_name_kind kind = input_count == 1 ? bound.columns[0]->binding.name.kind : TABLE_NAME_CUSTOM;
    bound.is_plain_number =
        (kind == TABLE_NAME_AMOUNT || kind == TABLE_NAME_QUANTITY || kind == TABLE_NAME_COUNT) &&
        strcmp(expression_get_canonical_text(expression), bound.columns[0]->text) == 0;
    return bound;
}

static const struct table_aggregate *get_aggregate(const struct evaluated_table *table, size_t index)
{
    return &g_array_index(table->plan.aggregates, struct table_aggregate, index);
}

static void add_table(struct projection *projection, const struct stored_table *stored, int slot,
                      struct counters *counters)
{
    const struct table_definition *definition = &stored->definition;
    struct evaluated_table *table = g_new(struct evaluated_table, 1);
    *table = (struct evaluated_table){.kind = ROW_FIRST_TABLE + slot,
                                      .created_batch = stored->created_batch,
                                      .window_us = definition->window_us,
                                      .is_per_chain = definition->per == TABLE_PER_CHAIN,
                                      .error_count = &counters->table_errors[slot],
                                      .group_count = definition->group_count};
    table_plan_init(&table->plan, definition);
    table->sums = g_new(total, EXPRESSION_ROWS_MAX * table->plan.sum_count);
    table->where = bind_expression(projection, definition, table->plan.where);
    table->where.is_plain_number = false; /* `where = quantity` needs its conversion */
    table->arguments = g_new(struct table_expression, table->plan.aggregates->len);
    for (guint i = 0; i < table->plan.aggregates->len; i++)
        table->arguments[i] =
            bind_expression(projection, definition, get_aggregate(table, i)->input->argument);
    for (size_t i = 0; i < definition->group_count; i++)
        table->groups[i] = bind_name(projection, definition, definition->groups[i]);
    g_ptr_array_add(projection->tables, table);
}

static void free_table(void *data)
{
    struct evaluated_table *table = data;
    for (guint i = 0; i < table->plan.aggregates->len; i++)
        g_free(table->arguments[i].columns);
    g_free(table->arguments);
    g_free(table->sums);
    g_free(table->where.columns);
    table_plan_clear(&table->plan);
    g_free(table);
}

struct projection *projection_new(struct projection_context *context, const struct table_registry *registry,
                                  enum table_input from, struct counters *counters)
{
    struct projection *projection = nullptr;
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
        if (!registry->slots[slot] || registry->slots[slot]->definition.from != from)
            continue;
        if (!projection) {
            projection = g_new0(struct projection, 1);
            projection->context = context;
            projection->tables = g_ptr_array_new_with_free_func(free_table);
            projection->columns = g_ptr_array_new_with_free_func(g_free);
        }
        add_table(projection, registry->slots[slot], slot, counters);
    }
    return projection;
}

void projection_free(struct projection *projection)
{
    g_ptr_array_unref(projection->tables);
    g_ptr_array_unref(projection->columns);
    g_free(projection);
}

/* A dimension's "1.250" must not be read by the conventions of a source that has decimal commas. */
static void parse_plain_numbers(struct sql_value *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i].type == SQL_TEXT)
            values[i] = sql_parse_money(values[i].text);
}

/* Returns nullptr if there is no expression. */
static const struct sql_value *evaluate_expression(const struct table_expression *bound,
                                                   const struct fact_batch *batch)
{
    if (!bound->expression)
        return nullptr;
    if (bound->is_plain_number)
        return bound->columns[0]->values;
    expression_reset_arena(bound->expression);
    expression_set_number_parser(bound->expression, batch->number_parser);
    for (size_t i = 0; i < expression_get_input_count(bound->expression); i++) {
        const struct expression_input *input = expression_get_input(bound->expression, i);
        memcpy(input->values, bound->columns[i]->values, batch->count * sizeof *input->values);
        if (input->is_numeric && bound->columns[i]->binding.name.dimension)
            parse_plain_numbers(input->values, batch->count);
    }
    return expression_evaluate(bound->expression, batch->count);
}

static inline const struct zone_window *get_window(const struct projection_context *context,
                                                   struct evaluated_table *table,
                                                   const struct table_location *location)
{
    struct zone *zone = table->is_per_chain ? context->chain_zone : location->zone;
    struct zone_window *cached =
        &table->windows[(uintptr_t)zone * 0x9e3779b97f4a7c15 >> (64 - WINDOW_CACHE_SIZE_BITS)];
    if (G_UNLIKELY(cached->zone != zone || location->us < cached->window.start_us ||
                   location->us >= cached->window.end_us)) {
        struct window window = zone_get_window(zone, table->window_us, context->day_start_us, location->us);
        *cached = (struct zone_window){zone, window, window.start_us / SECOND_US,
                                       (int32_t)((window.end_us - window.start_us) / SECOND_US)};
    }
    return cached;
}

/* The result may point into `digits`. */
[[gnu::noinline]] static struct text convert_group_value(const struct evaluated_table *table,
                                                         const struct sql_value *value,
                                                         char digits[static SQL_FORMAT_SIZE])
{
    struct sql_value text = sql_convert_to_text(value, digits);
    if (text.type == SQL_TEXT && text.text.size <= NAME_SIZE_MAX &&
        (value->type != SQL_TEXT || text_is_utf8(text.text)))
        return value->type == SQL_NUMERAL ? normalize_identifier(text.text) : text.text;
    *table->error_count += text.type != SQL_NULL;
    return text_from_string(UNKNOWN_CATEGORY);
}

/* Likewise. */
static inline struct text get_group_text(struct projection *projection, const struct evaluated_table *table,
                                         const struct name_column *column, size_t index,
                                         char digits[static SQL_FORMAT_SIZE])
{
    const struct sql_value *value = &column->values[index];
    if (value->type == SQL_TEXT && column->binding.name.kind != TABLE_NAME_CUSTOM)
        return value->text;
    int64_t units = (int64_t)value->units;
    if (value->type != SQL_NUMBER || value->units != units)
        return convert_group_value(table, value, digits);
    struct formatted_number *cached =
        &projection->numbers[(uint64_t)units * 0x9e3779b97f4a7c15 >> (64 - NUMBER_CACHE_SIZE_BITS)];
    if (G_UNLIKELY(!cached->size || cached->units != units || cached->scale != value->scale)) {
        struct text text = convert_group_value(table, value, digits);
        *cached = (struct formatted_number){units, value->scale, .size = text.size};
        memcpy(cached->digits, text.bytes, text.size);
    }
    return (struct text){memcpy(digits, cached->digits, SQL_FORMAT_SIZE), cached->size};
}

/* Returns the fact's groups as a cell has them.  What it writes at `*scratch`, it advances that past. */
static inline struct text make_groups(struct projection *projection, const struct evaluated_table *table,
                                      size_t index, char **scratch)
{
    char *start = *scratch;
    if (table->group_count == 1) {
        *scratch += SQL_FORMAT_SIZE;
        return get_group_text(projection, table, table->groups[0], index, start);
    }
    for (size_t i = 0; i < table->group_count; i++) {
        char digits[SQL_FORMAT_SIZE];
        *scratch = key_put_terminated_name(
            *scratch, get_group_text(projection, table, table->groups[i], index, digits));
    }
    return (struct text){start, table->group_count ? *scratch - start - KEY_TERMINATOR_SIZE : 0};
}

/* The input rows that pass a table's filter. */
struct selection {
    uint32_t indexes[EXPRESSION_ROWS_MAX];
    size_t count;
};

static void select_facts(const struct evaluated_table *table, const struct fact_batch *batch,
                         struct selection *selection)
{
    const struct sql_value *conditions = evaluate_expression(&table->where, batch);
    size_t count = 0;
    for (size_t i = 0, fact_count = batch->count; i < fact_count; i++) {
        selection->indexes[count] = i;
        count += !conditions || sql_is_true(&conditions[i]);
        if (conditions && conditions[i].type == SQL_ERROR)
            ++*table->error_count;
    }
    selection->count = count;
}

/* Converts a value that is to be summed.  Returns false if it is null, or an error, which it counts. */
static inline bool get_summed_units(const struct evaluated_table *table, const struct sql_value *value,
                                    total *units)
{
    *units = value->units;
    if (G_LIKELY(value->type == SQL_NUMBER && value->scale == DECIMAL_PLACES && *units == (int64_t)*units))
        return true;
    total rounded;
    if (value->type == SQL_NUMBER && sql_round_number(value, DECIMAL_PLACES, &rounded) &&
        rounded > -VALUE_MAX && rounded < VALUE_MAX) {
        *units = rounded;
        return true;
    }
    *table->error_count += value->type != SQL_NULL;
    return false;
}

/* Sets one aggregate's sums in the addend of each selected fact. */
static void evaluate_aggregate(const struct evaluated_table *table, size_t aggregate_index,
                               const struct fact_batch *batch, const struct selection *selection)
{
    const struct table_aggregate *aggregate = get_aggregate(table, aggregate_index);
    const struct sql_value *values =
        evaluate_expression(&table->arguments[aggregate_index], batch); /* nullptr for count(*) */
    const struct table_fact *facts = batch->facts;
    const uint32_t *index = selection->indexes, *end = index + selection->count;
    size_t stride = table->plan.sum_count;
    total *sum = table->sums + aggregate->first_sum, units;
    if (aggregate->input->kind == INPUT_COUNT) {
        for (; index < end; index++, sum += stride) {
            enum sql_type type = values ? values[*index].type : SQL_BOOLEAN;
            if (G_LIKELY(type != SQL_NULL && type != SQL_ERROR))
                sum[0] = facts[*index].is_void ? -1 : 1;
            else
                *table->error_count += type == SQL_ERROR;
        }
        return;
    }
    for (; index < end; index++, sum += stride) {
        if (!get_summed_units(table, &values[*index], &units))
            continue;
        sum[0] = G_UNLIKELY(facts[*index].is_void) ? -units : units;
        sum[1] = 1;
    }
}

static_assert(EXPRESSION_ROWS_MAX <= TABLE_ADDENDS_MAX);

static void evaluate_table(struct projection *projection, struct evaluated_table *table,
                           const struct fact_batch *batch, struct buffer *out)
{
    struct selection selection;
    select_facts(table, batch, &selection);
    size_t sum_count = table->plan.sum_count;
    memset(table->sums, 0, selection.count * sum_count * sizeof *table->sums);
    for (guint i = 0; i < table->plan.aggregates->len; i++)
        if (get_aggregate(table, i)->added_batch <= batch->added_batch_max)
            evaluate_aggregate(table, i, batch, &selection);

    struct table_addends addends;
    addends.count = selection.count;
    addends.sums = table->sums;
    for (size_t i = 0; i < addends.count; i++) {
        const struct table_location *location = &batch->facts[selection.indexes[i]].location;
        const struct zone_window *window = get_window(projection->context, table, location);
        table->sums[i * sum_count] = 1;
        addends.stores[i] = table->is_per_chain ? (struct text){} : location->store;
        addends.starts_s[i] = window->start_s;
        addends.spans_s[i] = window->span_s;
    }
    char *scratch = projection->groups;
    for (size_t i = 0; i < addends.count; i++)
        addends.groups[i] = make_groups(projection, table, selection.indexes[i], &scratch);
    if (out)
        table_aggregator_encode_addends(projection->context->aggregator, table->kind, &addends, out);
    else
        table_aggregator_add(projection->context->aggregator, table->kind, &addends);
}

[[gnu::flatten]] void projection_add_facts(struct projection *projection, const struct fact_batch *batch,
                                           struct buffer *out)
{
    for (guint i = 0; i < projection->columns->len; i++) {
        struct name_column *column = projection->columns->pdata[i];
        fact_batch_fill_column(batch, &column->binding, column->values);
        if (column->is_converted)
            chain_converter_convert_amounts(&projection->context->converter, batch, column->values);
    }
    for (guint i = 0; i < projection->tables->len; i++) {
        struct evaluated_table *table = projection->tables->pdata[i];
        if (table->created_batch <= batch->added_batch_max)
            evaluate_table(projection, table, batch, out);
    }
}
