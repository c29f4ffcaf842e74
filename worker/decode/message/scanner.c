#include "worker/decode/message/scanner.h"

#include <errno.h>

#include "common/base/log.h"
#include "common/registry/message_reader.h"
#include "common/serde/json_members.h"
#include "worker/decode/avro/plan.h"
#include "worker/decode/fields/typed_value.h"
#include "worker/decode/protobuf/plan.h"

/* `rejects retry` asks the registry again about an unknown id, but not once for every reject. */
constexpr int64_t RECHECK_INTERVAL_US = SECOND_US;

struct message_scanner {
    const struct mapping *mapping;
    struct json_scanner *json;
    struct message_reader reader;

    enum format format; /* of the current block */
    struct lookup_policy policy;
    int64_t rechecked_us;

    bool uses_plans;
    GHashTable *plans; /* by type */
    GPtrArray *plan_allocations;

    struct buffer json_text;
    struct record converted[BLOCK_RECORDS_MAX];
    enum row_change changes[BLOCK_RECORDS_MAX];       /* of the converted records */
    const char *single_line_bytes[BLOCK_RECORDS_MAX]; /* the records that drop_empty_lists() changed */
    size_t single_line_count;
};

static bool check_settings(const struct source_settings *source, GError **error)
{
    if (source->format == FORMAT_CSV || source->format == FORMAT_MSGPACK)
        return error_set(
            error, "\"envelope\", \"schema\" and \"schema_registry\" do not apply to CSV or MessagePack");
    if (source->format == FORMAT_AVRO && source->kind == SOURCE_FILE)
        return true; /* a container file has its own schema */
    bool needs_schema = source->format == FORMAT_PROTOBUF || source->format == FORMAT_AVRO;
    return !needs_schema || source->schema || source->schema_registry ||
           error_set(error, "format = %s needs \"schema\" or \"schema_registry\"",
                     source->format == FORMAT_AVRO ? "avro" : "protobuf");
}

/* In JSON, a google.type.Money named total has keys such as "total.currency_code" beside it.  The mapping
 * looks for a key with a dot only at the top of an event or line, so this adds them further down. */
static void add_money_keys(struct path *path)
{
    static const char *const members[] = {"currency_code", "units", "nanos"};
    if (!path)
        return;
    for (size_t i = 0; i < PATH_TABLE_SIZE; i++)
        add_money_keys(path->children[i]);
    for (size_t i = 0; i < path->item_count; i++)
        add_money_keys(path->items[i]);
    add_money_keys(path->line);
    for (size_t i = 0; path->key.size && i < G_N_ELEMENTS(members); i++) {
        const struct path *member = plan_find_child(path, members[i]);
        g_autofree char *key = g_strdup_printf("%.*s.%s", TEXT_FORMAT(path->key), members[i]);
        if (member && member->slot != SLOT_UNMAPPED)
            path_add(path->parent, key, true, member->slot);
    }
}

struct message_scanner *message_scanner_new(const struct settings *settings, const struct mapping *mapping,
                                            struct json_scanner *json, GError **error)
{
    const struct source_settings *source = mapping->source;
    struct message_scanner *scanner = g_new0(struct message_scanner, 1);
    scanner->mapping = mapping;
    scanner->json = json;
    add_money_keys(mapping->root);
    scanner->uses_plans = source->envelope != ENVELOPE_DEBEZIUM;
    scanner->plans = g_hash_table_new(nullptr, nullptr);
    scanner->plan_allocations = g_ptr_array_new_with_free_func(g_free);
    message_reader_init(&scanner->reader, REGISTRY_SETTINGS_OF(source, settings->pipeline->state),
                        source->envelope);
    if (check_settings(source, error) &&
        message_reader_load_schema(&scanner->reader, source->format, source->schema, source->message, error))
        return scanner;
    g_prefix_error(error, "[%s]: ", source->section.title);
    error_mark_as_usage(error);
    message_scanner_free(scanner);
    return nullptr;
}

void message_scanner_free(struct message_scanner *scanner)
{
    if (!scanner)
        return;
    message_reader_clear(&scanner->reader);
    g_hash_table_unref(scanner->plans);
    g_ptr_array_unref(scanner->plan_allocations);
    buffer_free(&scanner->json_text);
    g_free(scanner);
}

void message_scanner_open_block(struct message_scanner *scanner, const struct block *block)
{
    scanner->format = block->format;
    scanner->single_line_count = 0;
    scanner->policy = (struct lookup_policy){};
    /* A block with no `head` at all comes straight from Kafka, and its source has just looked up its schemas.
     */
    if (!block->head.bytes)
        return;
    int64_t now_us = g_get_monotonic_time();
    if (now_us - scanner->rechecked_us > RECHECK_INTERVAL_US)
        scanner->rechecked_us = now_us;
    scanner->policy = (struct lookup_policy){.checked_since_us = scanner->rechecked_us, .may_wait = true};
}

static bool open_message(struct message_scanner *scanner, const struct record *record,
                         struct typed_message *message, GError **error)
{
    return message_reader_open(&scanner->reader, PART_VALUE, scanner->format,
                               (struct text){record->bytes, record->size}, scanner->policy, message,
                               error) == SCHEMA_READY;
}

static const void *get_plan(struct message_scanner *scanner, const struct typed_message *message)
{
    const void *plan = g_hash_table_lookup(scanner->plans, message->type);
    if (!plan) {
        const struct path *root = scanner->mapping->root;
        plan = message->language == SCHEMA_AVRO
                   ? (const void *)avro_compile_plan(message->type, root, scanner->plan_allocations)
                   : protobuf_compile_plan(message->type, root, scanner->plan_allocations);
        g_hash_table_insert(scanner->plans, (void *)message->type, (void *)plan);
    }
    return plan;
}

/* Returns the rows that the plan cannot fill, which are empty again. */
static row_mask run_plan(struct message_scanner *scanner, const struct typed_message *message,
                         const struct record *records, size_t header_size, row_mask rows,
                         struct raw_fields *raw)
{
    const void *plan = get_plan(scanner, message);
    rows &= message->language == SCHEMA_AVRO ? ~avro_run_plan(plan, records, header_size, rows, raw)
                                             : ~protobuf_run_plan(plan, records, header_size, rows, raw);
    EACH_ROW (row, rows) {
        raw_fields_begin_event(raw, row);
        for (size_t slot = 0; slot < raw->slot_count; slot++)
            SLOT_KIND(raw->event, slot) = KIND_ABSENT;
        *raw->lines = (struct line_range){};
    }
    return rows;
}

static bool has_value(const struct mapping *mapping, struct slots event, enum field field)
{
    uint8_t slot = mapping->slots[field], kind = SLOT_KIND(event, slot);
    bool is_text = kind == KIND_TEXT || kind == KIND_UNCHECKED_TEXT;
    return kind == KIND_INTEGER  ? SLOT_VALUE(event, slot).integer != 0
           : kind == KIND_DIGITS ? SLOT_VALUE(event, slot).text.bytes[0] != '0'
                                 : is_text && SLOT_VALUE(event, slot).text.size;
}

/* Protobuf cannot tell an unset `lines` from an empty one.  A message that has no lines but names a product
 * is an event of one line, and any other is a receipt without lines. */
static void drop_empty_lists(struct message_scanner *scanner, const struct record *record,
                             struct raw_fields *raw)
{
    const struct mapping *mapping = scanner->mapping;
    if (raw->lines->count ||
        !(has_value(mapping, raw->event, FIELD_SKU) || has_value(mapping, raw->event, FIELD_CATEGORY)))
        return;
    for (size_t id = 1; id < mapping->bindings.list_count; id++)
        SLOT_KIND(raw->event, mapping->bindings.lists[id].slot) = KIND_ABSENT;
    SLOT_KIND(raw->event, SLOT_LIST) = false;
    scanner->single_line_bytes[scanner->single_line_count++] = record->bytes;
}

/* Copies a JSON value without the members of its objects that are empty arrays. */
static void write_without_empty_arrays(struct text value, struct buffer *out)
{
    if (!json_text_starts_with(value, '{')) {
        buffer_append_text(out, value);
        return;
    }
    json_write_literal(out, "{");
    struct json_members members = json_members_open(value);
    for (struct text key, member; json_members_next(&members, &key, &member);) {
        if (json_text_is(member, "[]"))
            continue;
        json_write_separator(out);
        buffer_append(out, key.bytes - 1, key.size + strlen("\"\":"));
        write_without_empty_arrays(member, out);
    }
    json_write_literal(out, "}");
}

/* The JSON scanner is much faster for a run of rows than for each alone. */
static void scan_converted_rows(struct message_scanner *scanner, row_mask rows, struct raw_fields *raw)
{
    row_mask last_rows = rows & ~(rows >> 1);
    EACH_ROW (first, rows & ~(rows << 1)) {
        size_t end = first + __builtin_ctzll(last_rows >> first) + 1;
        INVARIANT(json_scan(scanner->json, scanner->converted, first, end, raw) == end);
    }
    EACH_ROW (row, rows) {
        raw_fields_select(raw, row);
        if (scanner->changes[row] == CHANGE_UPDATE)
            raw_fields_mark_update(raw);
        if (scanner->changes[row] == CHANGE_DELETE && raw->out->outcome == EVENT_READ)
            raw_fields_set_outcome(raw, EVENT_REMOVAL);
    }
}

/* Fills `converted` for the selected row, or sets the row's outcome and returns false. */
static bool convert_to_json(struct message_scanner *scanner, const struct typed_message *message, size_t row,
                            struct raw_fields *raw)
{
    g_autoptr(GError) error = nullptr;
    struct buffer *json = &scanner->json_text;
    json->size = 0;
    enum row_change change = message_reader_write_row(&scanner->reader, message, json, &error);
    if (change == CHANGE_INVALID)
        return raw_fields_reject(raw, error->code == E2BIG ? REASON_TOO_LARGE : REASON_MALFORMED, "%s",
                                 error->message);
    if (change == CHANGE_TRUNCATE)
        log_warning("source %s: Debezium reports that a table was truncated. Its rows stay counted",
                    scanner->mapping->source->section.name);
    if (change > CHANGE_DELETE)
        return raw_fields_set_outcome(
            raw, change == CHANGE_TOMBSTONE && source_has_updates(scanner->mapping->source) ? EVENT_REMOVAL
                                                                                            : EVENT_IGNORED);
    if (!json->size || json->size > EVENT_SIZE_MAX)
        return raw_fields_reject(raw, json->size ? REASON_TOO_LARGE : REASON_MALFORMED,
                                 "the event's JSON must have from 1 to %d bytes", EVENT_SIZE_MAX);
    /* Slots point into the text, so it is copied to the block's arena. */
    scanner->converted[row] =
        (struct record){.bytes = raw_fields_copy_text(raw, buffer_get_text(json)).bytes, .size = json->size};
    scanner->changes[row] = change;
    return true;
}

/* Returns those of `rows` that have the schema of `model`, whose body starts after `header_size` bytes. */
static row_mask find_same_schema(const struct record *records, row_mask rows, const struct record *model,
                                 size_t header_size)
{
    size_t prefix_size = registry_get_prefix_size((struct text){model->bytes, model->size});
    size_t word_size = MIN(header_size, sizeof(uint64_t));
    uint64_t word = word_load_prefix(model->bytes, word_size);
    EACH_ROW (row, rows) {
        struct text bytes = {records[row].bytes, records[row].size};
        if (bytes.size < header_size || word_load_prefix(bytes.bytes, word_size) != word ||
            (header_size > word_size && memcmp(bytes.bytes, model->bytes, header_size) != 0) ||
            registry_get_prefix_size(bytes) != prefix_size)
            rows &= ~ROW_BIT(row);
    }
    return rows;
}

struct scan_progress {
    row_mask pending_rows, converted_rows, protobuf_rows;
};

/* Handles the first pending row, and all others that have its schema. */
static void scan_next_schema(struct message_scanner *scanner, const struct record *records,
                             struct scan_progress *progress, struct raw_fields *raw)
{
    size_t first = __builtin_ctzll(progress->pending_rows);
    row_mask rows = ROW_BIT(first);
    progress->pending_rows &= ~rows;
    raw_fields_select(raw, first);
    g_autoptr(GError) error = nullptr;
    struct typed_message message;
    if (!open_message(scanner, &records[first], &message, &error)) {
        raw_fields_reject(raw, REASON_MALFORMED, "%s", error->message);
        return;
    }
    if (message.language == SCHEMA_JSON) {
        progress->converted_rows |= convert_to_json(scanner, &message, first, raw) ? rows : 0;
        return;
    }
    size_t header_size = records[first].size - message.body.size;
    rows |= find_same_schema(records, progress->pending_rows, &records[first], header_size);
    progress->pending_rows &= ~rows;
    progress->protobuf_rows |= message.language == SCHEMA_PROTOBUF ? rows : 0;
    if (scanner->uses_plans)
        rows = run_plan(scanner, &message, records, header_size, rows, raw);
    EACH_ROW (row, rows) {
        raw_fields_select(raw, row);
        message.body = (struct text){records[row].bytes + header_size, records[row].size - header_size};
        progress->converted_rows |= convert_to_json(scanner, &message, row, raw) ? ROW_BIT(row) : 0;
    }
}

size_t message_scanner_scan_records(struct message_scanner *scanner, const struct record *records,
                                    size_t first, size_t end, struct raw_fields *raw)
{
    size_t stop = first;
    for (; stop < end && record_is_scannable(&records[stop]); stop++)
        raw_fields_begin_event(raw, stop);
    struct scan_progress progress = {.pending_rows = row_mask_of_first(stop) & ~row_mask_of_first(first)};
    while (progress.pending_rows)
        scan_next_schema(scanner, records, &progress, raw);
    scan_converted_rows(scanner, progress.converted_rows, raw);

    row_mask rows_with_lists = row_mask_find_bytes(&SLOT_KIND(raw->event_page, SLOT_LIST), 1, UINT8_MAX);
    EACH_ROW (row, progress.protobuf_rows & rows_with_lists) {
        raw_fields_select(raw, row);
        if (raw->out->outcome == EVENT_READ)
            drop_empty_lists(scanner, &records[row], raw);
    }
    return stop;
}

struct text message_scanner_format_json(struct message_scanner *scanner, const struct record *record)
{
    struct typed_message message;
    SCOPED_BUFFER(json);
    if (!record_is_scannable(record) || !open_message(scanner, record, &message, nullptr) ||
        !typed_message_write_json(&message, &json, nullptr) || !json.size)
        return (struct text){};
    bool is_single_line = false;
    for (size_t i = 0; i < scanner->single_line_count; i++)
        is_single_line |= scanner->single_line_bytes[i] == record->bytes;
    scanner->json_text.size = 0;
    if (is_single_line)
        write_without_empty_arrays(buffer_get_text(&json), &scanner->json_text);
    else
        buffer_append_text(&scanner->json_text, buffer_get_text(&json));
    return buffer_get_text(&scanner->json_text);
}
