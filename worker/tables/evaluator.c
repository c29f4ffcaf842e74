#include "worker/tables/evaluator.h"

#include "common/schema/expression.h"
#include "worker/tables/projection.h"

constexpr int TABLE_INPUT_COUNT = TABLE_FROM_FOOTFALL + 1;

/* The tables that have one `from`, and the facts that wait for them. */
struct table_group {
    struct projection *projection; /* nullptr if there are no such tables */
    struct table_fact facts[EXPRESSION_ROWS_MAX];
    size_t fact_count;
};

struct table_evaluator {
    struct projection_context context;
    int64_t added_batch_max;

    const struct decoded *decoded;
    const struct dimensions *dimensions;
    struct table_group groups[TABLE_INPUT_COUNT];
};

static int64_t find_last_added_batch(const struct table_registry *registry)
{
    int64_t batch = 0;
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++)
        for (size_t i = 0; registry->slots[slot] && i < registry->slots[slot]->definition.measure_count; i++)
            batch = MAX(batch, registry->slots[slot]->definition.measures[i].added_batch);
    return batch;
}

struct table_evaluator *table_evaluator_new(const struct settings *settings, const struct commit *commit,
                                            struct table_aggregator *aggregator, struct counters *counters)
{
    if (!aggregator)
        return nullptr;
    struct table_evaluator *evaluator = g_new0(struct table_evaluator, 1);
    evaluator->context =
        (struct projection_context){aggregator, table_names_list_custom_fields(settings),
                                    zone_find(commit->timezone), .day_start_us = commit->head.day_start_us};
    chain_converter_init(&evaluator->context.converter, commit);
    evaluator->added_batch_max = find_last_added_batch(&commit->tables);
    for (int from = 0; from < TABLE_INPUT_COUNT; from++)
        evaluator->groups[from].projection =
            projection_new(&evaluator->context, &commit->tables, from, counters);
    return evaluator;
}

void table_evaluator_free(struct table_evaluator *evaluator)
{
    for (int from = 0; from < TABLE_INPUT_COUNT; from++)
        g_clear_pointer(&evaluator->groups[from].projection, projection_free);
    chain_converter_clear(&evaluator->context.converter);
    g_array_unref(evaluator->context.custom_fields);
    g_free(evaluator);
}

static struct fact_batch make_batch(const struct table_evaluator *evaluator, const struct table_fact *facts,
                                    size_t count)
{
    return (struct fact_batch){facts,
                               count,
                               evaluator->dimensions,
                               evaluator->decoded->custom_columns,
                               evaluator->decoded->number_parser,
                               evaluator->added_batch_max};
}

[[gnu::noinline]] static void flush_facts(struct table_evaluator *evaluator, struct table_group *group,
                                          struct buffer *out)
{
    if (!group->fact_count)
        return;
    struct fact_batch batch = make_batch(evaluator, group->facts, group->fact_count);
    projection_add_facts(group->projection, &batch, out);
    group->fact_count = 0;
}

void table_evaluator_begin_block(struct table_evaluator *evaluator, const struct decoded *decoded,
                                 const struct dimensions *dimensions)
{
    evaluator->decoded = decoded;
    evaluator->dimensions = dimensions;
}

void table_evaluator_end_block(struct table_evaluator *evaluator)
{
    for (int from = 0; from < TABLE_INPUT_COUNT; from++)
        flush_facts(evaluator, &evaluator->groups[from], nullptr);
}

/* Sets what the facts of one event share.  A void is evaluated as the sale that it cancels, and subtracted,
 * so that it also cancels that sale's count and custom fields. */
static void init_fact(struct table_fact *fact, const struct table_evaluator *evaluator,
                      const struct table_event *event, enum table_input from)
{
    fact->location.store = event->event->store;
    fact->location.zone = event->zone;
    fact->location.us = event->us;
    fact->named_currency = event->event->currency;
    fact->from = from;
    fact->is_void = event->event->kind == EVENT_KIND_VOID;
    fact->event_index = event->event - evaluator->decoded->events;
}

static void init_line_fact(struct table_fact *fact, const struct table_evaluator *evaluator,
                           const struct table_event *event, uint32_t line_index)
{
    const struct event_line *line = &evaluator->decoded->lines[line_index];
    init_fact(fact, evaluator, event,
              event->event->type == EVENT_SALE ? TABLE_FROM_LINES : TABLE_FROM_INVENTORY);
    fact->line_index = line_index;
    fact->sku = line->sku;
    fact->category = line->category;
    fact->amount = fact->is_void ? -line->amount : line->amount;
    fact->quantity = fact->is_void ? -line->quantity : line->quantity;
}

static void init_summary_fact(struct table_fact *fact, const struct table_evaluator *evaluator,
                              const struct table_event *event)
{
    bool is_footfall = event->event->type == EVENT_FOOTFALL;
    *fact = (struct table_fact){.quantity = is_footfall ? event->event->count : 0};
    init_fact(fact, evaluator, event, is_footfall ? TABLE_FROM_FOOTFALL : TABLE_FROM_RECEIPTS);
    for (uint32_t i = 0; !is_footfall && i < event->event->line_count; i++) {
        const struct event_line *line = &evaluator->decoded->lines[event->event->first_line + i];
        fact->amount += fact->is_void ? -line->amount : line->amount;
        fact->quantity += fact->is_void ? -line->quantity : line->quantity;
    }
}

/* Each returns the group of the tables that take that part of the event, or nullptr if none does. */
static struct table_group *find_line_group(struct table_evaluator *evaluator, const struct event *event)
{
    struct table_group *group =
        &evaluator->groups[event->type == EVENT_SALE ? TABLE_FROM_LINES : TABLE_FROM_INVENTORY];
    return event->type != EVENT_FOOTFALL && group->projection ? group : nullptr;
}

static struct table_group *find_summary_group(struct table_evaluator *evaluator, const struct event *event)
{
    bool is_footfall = event->type == EVENT_FOOTFALL;
    struct table_group *group = &evaluator->groups[is_footfall ? TABLE_FROM_FOOTFALL : TABLE_FROM_RECEIPTS];
    return (is_footfall || (event->type == EVENT_SALE && event->receipt)) && group->projection ? group
                                                                                               : nullptr;
}

static void add_lines(struct table_evaluator *evaluator, const struct table_event *event, uint32_t first_line,
                      uint32_t line_count, struct buffer *out)
{
    struct table_group *group = find_line_group(evaluator, event->event);
    if (!group)
        return;
    if (out)
        flush_facts(evaluator, group, nullptr);
    for (uint32_t line = first_line; line < first_line + line_count; line++) {
        init_line_fact(&group->facts[group->fact_count++], evaluator, event, line);
        if (group->fact_count == EXPRESSION_ROWS_MAX)
            flush_facts(evaluator, group, out);
    }
    if (out)
        flush_facts(evaluator, group, out);
}

[[gnu::flatten]] void table_evaluator_add_line(struct table_evaluator *evaluator,
                                               const struct table_event *event, uint32_t line_index,
                                               struct buffer *out)
{
    add_lines(evaluator, event, line_index, 1, out);
}

void table_evaluator_add_summary(struct table_evaluator *evaluator, const struct table_event *event,
                                 struct buffer *out)
{
    struct table_group *group = find_summary_group(evaluator, event->event);
    if (!group)
        return;
    if (out)
        flush_facts(evaluator, group, nullptr);
    init_summary_fact(&group->facts[group->fact_count++], evaluator, event);
    if (out || group->fact_count == EXPRESSION_ROWS_MAX)
        flush_facts(evaluator, group, out);
}

void table_evaluator_add_event(struct table_evaluator *evaluator, const struct table_event *event,
                               struct buffer *out)
{
    add_lines(evaluator, event, event->event->first_line, event->event->line_count, out);
    table_evaluator_add_summary(evaluator, event, out);
}

static void save_fact(const struct table_evaluator *evaluator, const struct table_fact *fact,
                      struct buffer *saved)
{
    struct fact_batch batch = make_batch(evaluator, fact, 1);
    fact_batch_save(&batch, 0, evaluator->context.custom_fields, saved);
}

void table_evaluator_save_line(struct table_evaluator *evaluator, const struct table_event *event,
                               uint32_t line_index, struct buffer *saved)
{
    if (!find_line_group(evaluator, event->event))
        return;
    struct table_fact fact;
    init_line_fact(&fact, evaluator, event, line_index);
    save_fact(evaluator, &fact, saved);
}

void table_evaluator_save_summary(struct table_evaluator *evaluator, const struct table_event *event,
                                  struct buffer *saved)
{
    if (!find_summary_group(evaluator, event->event))
        return;
    struct table_fact fact;
    init_summary_fact(&fact, evaluator, event);
    save_fact(evaluator, &fact, saved);
}

void table_evaluator_add_saved(struct table_evaluator *evaluator, struct text saved,
                               const struct table_location *location, total amount, struct buffer *out)
{
    struct restored_fact restored;
    for (struct unpacker in = unpacker_from_text(saved); unpacker_has_more(&in);) {
        fact_restore(&restored, evaluator->context.custom_fields, &in);
        restored.fact.location = *location;
        restored.fact.amount = restored.fact.is_void ? -amount : amount;
        restored.batch.dimensions = evaluator->dimensions;
        if (evaluator->groups[restored.fact.from].projection)
            projection_add_facts(evaluator->groups[restored.fact.from].projection, &restored.batch, out);
    }
}
