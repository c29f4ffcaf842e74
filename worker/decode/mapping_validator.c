/* Counts which fields a source's first events have, and describes what is wrong with its mapping. */
#include "worker/decode/mapping_validator.h"

#include <inttypes.h>

#include "worker/decode/validation/field_presence.h"
#include "worker/decode/validation/filter_check.h"
#include "worker/decode/validation/identity_check.h"
#include "worker/decode/validation/mapping_suggestion.h"

constexpr int SAMPLES_MAX = 256;
constexpr size_t SAMPLE_SIZE_MAX = 256 << 10;
constexpr size_t SAMPLED_BYTES_MAX = 16 << 20;
constexpr size_t MESSAGE_PATHS_MAX = 80;

struct mapping_validator {
    const struct mapping *mapping; /* nullptr before the first record */
    int64_t read_count, rejected_count, ignored_count;
    int64_t sale_count; /* among those read */
    int64_t base64_number_count;
    int64_t expected_counts[FIELDS_COUNT]; /* the events that should have had each field */
    bool is_seen[FIELDS_COUNT];
    slot_set seen_slots[SCOPE_LINE + 1]; /* by scope */
    int64_t reason_counts[REASON_COUNT];
    char *first_details[REASON_COUNT];
    char *update_error; /* of the first Debezium update that names no row */
    int sample_count;
    size_t sampled_bytes;
    struct feed_shape shape;
    struct filter_check filters;
    struct identity_check identities;
    struct topic_check *topics; /* borrowed; may be nullptr */
};

struct mapping_validator *validator_new(void)
{
    struct mapping_validator *validator = g_new0(struct mapping_validator, 1);
    feed_shape_init(&validator->shape);
    return validator;
}

void validator_free(struct mapping_validator *validator)
{
    if (!validator)
        return;
    for (int reason = 0; reason < REASON_COUNT; reason++)
        g_free(validator->first_details[reason]);
    g_free(validator->update_error);
    feed_shape_clear(&validator->shape);
    identity_check_clear(&validator->identities);
    g_free(validator);
}

void validator_set_topic_check(struct mapping_validator *validator, struct topic_check *topics)
{
    validator->topics = topics;
}

static bool has_type_word(struct field_reader *reader)
{
    struct text word;
    return !slot_format_text(&reader->raw, reader->raw.event, reader->mapping.slots[FIELD_TYPE], &word) ||
           word.size;
}

static slot_set get_present_slots(const struct mapping *mapping, struct slots row)
{
    slot_set slots = 0;
    for (size_t slot = SLOT_FIRST_MAPPED; slot < mapping->slot_count; slot++)
        if (SLOT_KIND(row, slot) != KIND_ABSENT)
            slots |= slot_set_of((uint8_t)slot);
    return slots;
}

static void mark_seen_slots(struct mapping_validator *validator, const struct field_reader *reader)
{
    const struct raw_fields *raw = &reader->raw;
    slot_set event_slots = get_present_slots(&reader->mapping, raw->event);
    validator->seen_slots[SCOPE_EVENT] |= event_slots;
    if (!event_has_line_rows(raw))
        validator->seen_slots[SCOPE_LINE] |= event_slots;
    for (uint32_t i = 0; event_has_line_rows(raw) && i < raw->lines->count; i++)
        validator->seen_slots[SCOPE_LINE] |= get_present_slots(&reader->mapping, raw_fields_get_line(raw, i));
}

void validator_add_record(struct mapping_validator *validator, struct field_reader *reader, bool scanned,
                          enum meaning meaning)
{
    const struct event *event = reader->raw.out;
    validator->mapping = &reader->mapping;
    validator->base64_number_count = reader->base64_number_count;
    validator->read_count += event->outcome == EVENT_READ;
    validator->sale_count += event->outcome == EVENT_READ && event->type == EVENT_SALE;
    validator->ignored_count +=
        (event->outcome == EVENT_IGNORED || event->outcome == EVENT_REMOVAL) && scanned;
    if (event->outcome == EVENT_REJECTED) {
        validator->rejected_count++;
        if (validator->reason_counts[event->reason]++ == 0)
            validator->first_details[event->reason] = g_strdup(event->detail);
        if (scanned && reader->lacks_update_id && !validator->update_error)
            validator->update_error = g_strdup(event->detail);
    }
    if (!scanned || event->outcome == EVENT_NONE)
        return;

    bool is_ignored = event->outcome != EVENT_READ && event->outcome != EVENT_REJECTED;
    for (enum field field = 0; field < FIELDS_COUNT; field++) {
        validator->is_seen[field] |= field_is_present(reader, field);
        validator->expected_counts[field] += !is_ignored && field_is_expected(reader, field, meaning);
    }
    if (!is_ignored && validator->topics)
        topic_check_add_event(validator->topics, has_type_word(reader), event->outcome == EVENT_READ);
    filter_check_add_event(&validator->filters, reader, meaning);
    mark_seen_slots(validator, reader);
}

void validator_add_identity(struct mapping_validator *validator, const struct event *event,
                            const struct event_line *lines)
{
    if (event->outcome == EVENT_READ && event->id.size)
        identity_check_add_event(&validator->identities, validator->mapping->source, event, lines);
}

void validator_list_json_keys(struct mapping_validator *validator, struct text record)
{
    json_auto_t *json =
        json_loadb(record.bytes, record.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, nullptr);
    feed_shape_add_record(&validator->shape, json, validator->mapping->source->envelope);
}

void validator_list_msgpack_keys(struct mapping_validator *validator, struct text record)
{
    json_auto_t *json = convert_msgpack_keys(record);
    feed_shape_add_record(&validator->shape, json, validator->mapping->source->envelope);
}

void validator_add_keys(struct mapping_validator *validator, validator_key_lister *list_keys,
                        struct text record)
{
    if (validator->sample_count == SAMPLES_MAX || record.size > SAMPLE_SIZE_MAX ||
        validator->sampled_bytes > SAMPLED_BYTES_MAX)
        return;
    validator->sample_count++;
    validator->sampled_bytes += record.size;
    if (list_keys)
        list_keys(validator, record);
}

void validator_add_columns(struct mapping_validator *validator, const GPtrArray *columns)
{
    for (guint i = 0; i < columns->len; i++)
        feed_shape_add_column(&validator->shape, columns->pdata[i]);
}

json_t *validator_describe_feed(const struct mapping_validator *validator)
{
    g_autoptr(GString) paths = g_string_new(nullptr);
    feed_shape_format(&validator->shape, SIZE_MAX, "\n", paths);
    return json_pack("{ss so}", "paths", paths->str, "suggested_settings",
                     suggest_mapping(&validator->shape));
}

/* Whether the user gave the field a path that no event has had. */
static bool is_unproven(const struct mapping_validator *validator, const struct mapping *mapping, int field)
{
    return mapping->is_explicit[field] && mapping->paths[field] && !validator->is_seen[field];
}

static void describe_absent_fields(const struct mapping_validator *validator, const struct mapping *mapping,
                                   GString *text)
{
    for (int field = 0; field < FIELDS_COUNT; field++) {
        if (!is_unproven(validator, mapping, field) || !validator->expected_counts[field])
            continue;
        g_string_append_printf(
            text, "%sfield.%s = %s is in none of the events that should have it (%" PRId64 " tried)",
            text->len ? "; " : "", field_names[field], mapping->paths[field],
            validator->expected_counts[field]);
    }
}

/* Other settings may be wrapped in quotes, but that turns a whole expression into one path. */
static void describe_quoted_expressions(const struct mapping_validator *validator,
                                        const struct mapping *mapping, GString *text)
{
    for (guint i = 0; text->len == 0 && i < mapping->bindings.expressions->len; i++) {
        const struct bound_expression *bound =
            &g_array_index(mapping->bindings.expressions, struct bound_expression, i);
        const char *canonical_text = expression_get_canonical_text(bound->expression);
        if (g_regex_match_simple("^\"[^\"]*\"$", canonical_text, 0, 0) &&
            validator->read_count + validator->ignored_count + validator->rejected_count > 0 &&
            !(validator->seen_slots[bound->scope] & slot_set_of(bound->input_slots[0])))
            g_string_append_printf(text,
                                   "%s = %s names a path that no event has; double quotes enclose a path, so "
                                   "remove them, or use single quotes for text",
                                   bound->key, canonical_text);
    }
}

static void describe_rejects(const struct mapping_validator *validator, GString *text)
{
    int top_reason = 0;
    for (int reason = 1; reason < REASON_COUNT; reason++)
        if (validator->reason_counts[reason] > validator->reason_counts[top_reason])
            top_reason = reason;
    g_string_append_printf(text, "none of the first events can be read (%" PRId64 " tried; %s: %s)",
                           validator->rejected_count, reason_get_name(top_reason),
                           validator->first_details[top_reason]);
    if (validator->sample_count == 0 && validator->shape.path_count == 0)
        g_string_append(text, "; if they are in another format, name it with \"format\" or --format, or set "
                              "schema_registry, and unpack any compression but gzip or zstd");
}

/* Appends the field names that were seen.  Consumes `text`, and returns nullptr if it is empty. */
static char *finish_message(const struct mapping_validator *validator, GString *text)
{
    if (text->len && validator->shape.path_count)
        feed_shape_format(&validator->shape, MESSAGE_PATHS_MAX, "; ",
                          g_string_append(text, "; the fields seen are: "));
    return g_string_free(text, text->len == 0);
}

/* Among many base64 decimals, a few spell numbers, and only those would be counted. */
static bool has_base64_decimals(const struct mapping_validator *validator)
{
    int64_t base64_count = MIN(validator->base64_number_count, validator->rejected_count);
    return base64_count >= MAX(validator->sale_count, 1) &&
           base64_count > validator->reason_counts[REASON_BAD_VALUE] * 3 / 4 &&
           (base64_count > 1 || validator->mapping->source->envelope);
}

/* Returns a new string for a mapping that reads the events but would count them wrongly, or nullptr. */
static char *describe_miscount(const struct mapping_validator *validator)
{
    if (validator->shape.required_envelope == ENVELOPE_DEBEZIUM)
        return g_strdup("the events are Debezium changes, whose updates would be counted as new sales; set "
                        "envelope = debezium, and start each path inside the changed row");
    if (validator->shape.required_envelope == ENVELOPE_CONNECT)
        return g_strdup("the events are Kafka Connect envelopes with decimals, which only their schema can "
                        "decode; set envelope = connect, and start each path inside the payload");
    if (has_base64_decimals(validator))
        return g_strdup(
            "the numbers are base64 decimals, as Kafka Connect writes them, which cannot be read "
            "without their schema; set the connector's decimal.handling.mode to string, or enable "
            "its schemas and set \"envelope\"");
    if (validator->update_error)
        return g_strdup(validator->update_error);
    char *topic_error = validator->topics ? topic_check_get_error(validator->topics) : nullptr;
    return topic_error ?: g_strdup(validator->identities.error);
}

bool validator_awaits_filter_path(const struct mapping_validator *validator)
{
    return filter_check_awaits_path(&validator->filters, validator->mapping, validator->seen_slots);
}

char *validator_get_error(const struct mapping_validator *validator, const struct mapping *mapping)
{
    g_autofree char *miscount = describe_miscount(validator);
    GString *text = g_string_new(miscount);
    if (!miscount)
        describe_absent_fields(validator, mapping, text);
    describe_quoted_expressions(validator, mapping, text);
    g_autofree char *filter_error =
        filter_check_get_error(&validator->filters, mapping, validator->seen_slots, &validator->shape);
    if (text->len == 0 && filter_error)
        g_string_append(text, filter_error);
    /* One bad event must not fail a source whose events are mostly ignored on purpose. */
    if (text->len == 0 && validator->read_count == 0 && validator->rejected_count > validator->ignored_count)
        describe_rejects(validator, text);
    return finish_message(validator, text);
}

static void list_unseen_path(GString *text, const char *key, const char *path)
{
    g_autofree char *phrase = g_strdup_printf("%s names \"%s\"", key, path);
    if (!strstr(text->str, phrase))
        g_string_append_printf(text, "%s%s", text->len ? " and " : "", phrase);
}

static void list_unseen_inputs(const struct mapping_validator *validator,
                               const struct bound_expression *bound, GString *text)
{
    for (size_t i = 0; i < expression_get_input_count(bound->expression); i++) {
        const struct expression_input *input = expression_get_input(bound->expression, i);
        if (input->name && !(validator->seen_slots[bound->scope] & slot_set_of(bound->input_slots[i])))
            list_unseen_path(text, bound->key, input->name);
    }
}

char *validator_get_warning(const struct mapping_validator *validator, const struct mapping *mapping)
{
    GString *text = g_string_new(nullptr);
    const struct bindings *bindings = &mapping->bindings;
    slot_set seen_slots = validator->seen_slots[SCOPE_EVENT] | validator->seen_slots[SCOPE_LINE];
    for (size_t i = 0; i < mapping->skip_rule_count; i++)
        if (!(seen_slots & slot_set_of(mapping->skip_rules[i].slot)))
            list_unseen_path(text, "skip", mapping->slot_paths[mapping->skip_rules[i].slot]);
    for (size_t id = 1; id < bindings->list_count; id++)
        if (bindings->lists[id].role == LIST_RETURN_LINES &&
            !(seen_slots & slot_set_of(bindings->lists[id].slot)))
            list_unseen_path(text, "field.return_lines", mapping->slot_paths[bindings->lists[id].slot]);
    for (guint i = 0; i < bindings->expressions->len; i++)
        list_unseen_inputs(validator, &g_array_index(bindings->expressions, struct bound_expression, i),
                           text);
    if (text->len)
        g_string_append(text,
                        ", which none of the events tried has; if that is a typo, the totals will be wrong");
    return finish_message(validator, text);
}

bool validator_has_passed(const struct mapping_validator *validator, const struct mapping *mapping)
{
    if (mapping->where_slot != SLOT_EMPTY && !validator->filters.tested_counts[SCOPE_EVENT])
        return false;
    if (mapping->line_where_slot != SLOT_EMPTY && !validator->filters.tested_counts[SCOPE_LINE])
        return false;
    for (int field = 0; field < FIELDS_COUNT; field++)
        if (is_unproven(validator, mapping, field))
            return false;
    return validator->read_count + validator->ignored_count > 0;
}
