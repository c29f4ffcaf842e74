/* Each member type T has encode_T(), whose `scope` is the widest to write, and decode_T(). */
#include "coordinator/diagnostics/status.h"

#include "common/base/json.h"

static const char *const state_names[] = {"stopped", "starting", "running", "paused", "stopping", nullptr};
static const char *const lag_unit_names[] = {"messages", "bytes", nullptr};

const char *status_get_lag_unit_name(enum lag_unit unit)
{
    return lag_unit_names[unit];
}

void *status_allocate(struct status *status, size_t count, size_t size)
{
    void *memory = g_malloc0_n(count, size);
    g_ptr_array_add(status->allocations, memory);
    return memory;
}

json_t *status_take_json(struct status *status, json_t *json)
{
    json_array_append_new(status->references, json);
    return json;
}

void status_add_problem(struct status *status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(status->allocations, problem);
    status_string_list *problems = &status->problems;
    const char **items = status_allocate(status, problems->count + 1, sizeof *items);
    for (size_t i = 0; i < problems->count; i++)
        items[i] = problems->items[i];
    items[problems->count++] = problem;
    problems->items = items;
}

static int find_name(const char *const *names, const json_t *json)
{
    for (int i = 0; names[i]; i++)
        if (g_strcmp0(names[i], json_string_value(json)) == 0)
            return i;
    return 0;
}

static int64_t parse_time(const json_t *json)
{
    struct timestamp time;
    return json_is_string(json) && timestamp_parse(text_from_string(json_string_value(json)), &time)
               ? time.us
               : TIME_NONE;
}

#define ENCODER(type)                                                                                        \
    static json_t *encode_##type(status_##type value, [[maybe_unused]] enum status_scope scope)
#define DECODER(type) static status_##type decode_##type([[maybe_unused]] struct status *status, json_t *json)

#define SCALAR_CODEC(type, encoded, decoded)                                                                 \
    ENCODER(type)                                                                                            \
    {                                                                                                        \
        return encoded;                                                                                      \
    }                                                                                                        \
    DECODER(type)                                                                                            \
    {                                                                                                        \
        return decoded;                                                                                      \
    }

#define LIST_CODEC(type)                                                                                     \
    ENCODER(type##_list)                                                                                     \
    {                                                                                                        \
        json_t *json = json_array();                                                                         \
        STATUS_FOREACH (item, value)                                                                         \
            json_array_append_new(json, encode_##type(*item, scope));                                        \
        return json;                                                                                         \
    }                                                                                                        \
    DECODER(type##_list)                                                                                     \
    {                                                                                                        \
        status_##type##_list list = {.count = json_array_size(json)};                                        \
        list.items = status_allocate(status, list.count, sizeof *list.items);                                \
        for (size_t i = 0; i < list.count; i++)                                                              \
            list.items[i] = decode_##type(status, json_array_get(json, i));                                  \
        return list;                                                                                         \
    }

#define OPTIONAL_CODEC(type)                                                                                 \
    ENCODER(optional_##type)                                                                                 \
    {                                                                                                        \
        return value ? encode_##type(*value, scope) : json_null();                                           \
    }                                                                                                        \
    DECODER(optional_##type)                                                                                 \
    {                                                                                                        \
        status_##type *value = json_is_object(json) ? status_allocate(status, 1, sizeof *value) : nullptr;   \
        if (value)                                                                                           \
            *value = decode_##type(status, json);                                                            \
        return value;                                                                                        \
    }

#define ENCODE_MEMBER(type, name, member_scope)                                                              \
    if (STATUS_##member_scope <= scope)                                                                      \
        json_object_set_new(json, #name, encode_##type(value.name, scope));
#define DECODE_MEMBER(type, name, scope) value.name = decode_##type(status, json_object_get(json, #name));

#define STRUCT_CODEC(type, MEMBERS)                                                                          \
    ENCODER(type)                                                                                            \
    {                                                                                                        \
        json_t *json = value.report ? json_copy(value.report) : json_object();                               \
        MEMBERS(ENCODE_MEMBER)                                                                               \
        return json;                                                                                         \
    }                                                                                                        \
    DECODER(type)                                                                                            \
    {                                                                                                        \
        status_##type value = {.report = json};                                                              \
        MEMBERS(DECODE_MEMBER)                                                                               \
        return value;                                                                                        \
    }

/* clang-format off */
SCALAR_CODEC(bool, json_boolean(value), json_is_true(json))
SCALAR_CODEC(int, json_integer(value), json_integer_value(json))
SCALAR_CODEC(optional_int, value < 0 ? json_null() : json_integer(value), json_is_integer(json) ? json_integer_value(json) : -1)
SCALAR_CODEC(time, json_time(value), parse_time(json))
SCALAR_CODEC(real, json_real(value), json_number_value(json))
SCALAR_CODEC(string, json_valid_string(text_from_string(value)), json_string_value(json))
SCALAR_CODEC(json, value ? json_incref(value) : json_null(), json)
SCALAR_CODEC(state, json_string(state_names[value]), find_name(state_names, json))
SCALAR_CODEC(lag_unit, json_string(lag_unit_names[value]), find_name(lag_unit_names, json))
LIST_CODEC(int)
LIST_CODEC(string)
STRUCT_CODEC(watermark, STATUS_WATERMARK_MEMBERS)
STRUCT_CODEC(worker, STATUS_WORKER_MEMBERS)
LIST_CODEC(worker)
STRUCT_CODEC(source, STATUS_SOURCE_MEMBERS)
LIST_CODEC(source)
STRUCT_CODEC(sink, STATUS_SINK_MEMBERS)
LIST_CODEC(sink)
STRUCT_CODEC(web, STATUS_WEB_MEMBERS)
OPTIONAL_CODEC(web)
STRUCT_CODEC(failure, STATUS_FAILURE_MEMBERS)
OPTIONAL_CODEC(failure)
STRUCT_CODEC(backup, STATUS_BACKUP_MEMBERS)
STRUCT_CODEC(recount, STATUS_RECOUNT_MEMBERS)
OPTIONAL_CODEC(recount)
STRUCT_CODEC(rate, STATUS_RATE_MEMBERS)
STRUCT_CODEC(memory, STATUS_MEMORY_MEMBERS)
STRUCT_CODEC(measure, STATUS_MEASURE_MEMBERS)
LIST_CODEC(measure)
STRUCT_CODEC(table, STATUS_TABLE_MEMBERS)
LIST_CODEC(table)

ENCODER(events)
/* clang-format on */
{
    json_t *json = json_object();
#define ENCODE_COUNTER(name, description) ENCODE_MEMBER(int, name, ALWAYS)
    EVENT_COUNTERS(ENCODE_COUNTER)
    return json;
}

DECODER(events)
{
    struct counters value = {};
#define DECODE_COUNTER(name, description) DECODE_MEMBER(int, name, ALWAYS)
    EVENT_COUNTERS(DECODE_COUNTER)
    return value;
}

ENCODER(rejects)
{
    json_t *json = json_object();
    for (int reason = 0; reason < REASON_COUNT; reason++)
        json_object_set_new(json, reason_get_name(reason), json_integer(value.by_reason[reason]));
    return json;
}

DECODER(rejects)
{
    status_rejects value;
    for (int reason = 0; reason < REASON_COUNT; reason++)
        value.by_reason[reason] = json_integer_value(json_object_get(json, reason_get_name(reason)));
    return value;
}

struct status_source status_parse_source(struct status *status, json_t *report)
{
    return decode_source(status, report);
}

struct status_sink status_parse_sink(struct status *status, json_t *report)
{
    return decode_sink(status, report);
}

json_t *status_to_json(const struct status *status)
{
    const struct status value = *status;
    enum status_scope scope = status->running ? STATUS_LIVE : STATUS_ALWAYS;
    json_t *json = json_object();
    STATUS_MEMBERS(ENCODE_MEMBER)
    return json;
}

struct status *status_from_json(json_t *json)
{
    struct status value = {.allocations = g_ptr_array_new_with_free_func(g_free), .references = json_array()};
    struct status *status = &value;
    status_take_json(status, json_incref(json));
    STATUS_MEMBERS(DECODE_MEMBER)
    return g_memdup2(&value, sizeof value);
}

static void add_tables(struct status *status, const struct commit *commit)
{
    status->tables.items = status_allocate(status, DECLARED_TABLES_MAX, sizeof(struct status_table));
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
        const struct stored_table *table = commit->tables.slots[slot];
        if (!table)
            continue;
        const struct table_definition *definition = &table->definition;
        struct status_measure *measures =
            status_allocate(status, definition->measure_count, sizeof *measures);
        for (size_t i = 0; i < definition->measure_count; i++)
            measures[i] = (struct status_measure){definition->measures[i].name,
                                                  .since = definition->measures[i].since_us ?: TIME_NONE};
        status->tables.items[status->tables.count++] =
            (struct status_table){.name = definition->name,
                                  .slot = slot,
                                  .since = table->since_us ?: TIME_NONE,
                                  .measures = {measures, definition->measure_count},
                                  .errors = commit->counters.table_errors[slot]};
    }
}

struct status *status_from_commit(const struct commit *commit)
{
    struct status *status = status_from_json(nullptr);
    status->batch = commit->head.batch;
    status->epoch = commit->head.epoch;
    status->committed_at = commit->head.time_us;
    status->as_of = commit->head.present_us;
    status->events = commit->counters;
    memcpy(status->rejects.by_reason, commit->counters.reasons, sizeof status->rejects.by_reason);
    status->bytes = commit->counters.bytes;
    status->stores = commit->stores->len;
    status->categories = commit->categories.count;
    add_tables(status, commit);
    int64_t oldest_us = TIME_NEVER, newest_us = TIME_NONE;
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        int64_t watermark_us = commit_get_store(commit, i)->clock.watermark_us;
        oldest_us = watermark_us == TIME_NONE ? oldest_us : MIN(oldest_us, watermark_us);
        newest_us = MAX(newest_us, watermark_us);
    }
    status->watermark = (struct status_watermark){.oldest = MIN(oldest_us, newest_us), .newest = newest_us};
    return status;
}

void status_free(struct status *status)
{
    g_ptr_array_unref(status->allocations);
    json_decref(status->references);
    g_free(status);
}
