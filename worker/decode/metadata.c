/* Paths in a Kafka key are read by a JSON scanner of their own, into a column batch of their own. */
#include "worker/decode/metadata.h"

#include "common/base/pack.h"
#include "common/input/spelling.h"
#include "common/registry/registry.h"
#include "worker/decode/fields/computed_columns.h"
#include "worker/decode/json/scanner.h"
#include "worker/decode/json/token.h"

/* Stored: starts a reject's head.  No text file starts with a NUL. */
static const char head_magic[] = "\0metadata";

struct metadata_reader {
    const struct mapping *mapping;

    struct path *key_root; /* nullptr unless an expression has kafka_key('path') */
    struct json_scanner *key_scanner;
    struct raw_fields key_fields;
    uint8_t key_slots[SLOTS_MAX]; /* by the slot of an input, its slot in `key_fields` */

    struct buffer wrapped_head;

    struct block retried_block;
    struct record retried_record;
    struct record_metadata retried_metadata;
    GArray *retried_headers;
};

static const struct metadata_input *get_input(const struct metadata_reader *reader, size_t index)
{
    return &g_array_index(reader->mapping->bindings.metadata_inputs, struct metadata_input, index);
}

static bool is_key_path(const struct expression_input *input)
{
    return input->kind == INPUT_KAFKA_KEY && input->name;
}

/* Returns the slot of the path, which is `new_slot` unless an earlier input has the same path. */
static uint8_t add_key_path(struct metadata_reader *reader, size_t input_index, uint8_t new_slot)
{
    const char *path = bindings_strip_root(get_input(reader, input_index)->input->name, SCOPE_EVENT);
    for (size_t i = 0; i < input_index; i++) {
        const struct metadata_input *earlier = get_input(reader, i);
        if (is_key_path(earlier->input) &&
            strcmp(bindings_strip_root(earlier->input->name, SCOPE_EVENT), path) == 0)
            return reader->key_slots[earlier->slot];
    }
    /* A connector puts the same envelope around the key as around the value. */
    g_autofree char *payload_path = g_strconcat("payload.", path, nullptr);
    if (reader->mapping->source->envelope != ENVELOPE_NONE)
        path_add(reader->key_root, payload_path, false, new_slot);
    path_add(reader->key_root, path, false, new_slot);
    path_add(reader->key_root, path, true, new_slot);
    return new_slot;
}

struct metadata_reader *metadata_reader_new(const struct mapping *mapping)
{
    struct metadata_reader *reader = g_new0(struct metadata_reader, 1);
    reader->mapping = mapping;
    reader->retried_headers = g_array_new(false, false, sizeof(struct record_header));
    size_t slot_count = SLOT_FIRST_MAPPED;
    for (size_t i = 0; i < mapping->bindings.metadata_inputs->len; i++) {
        if (!is_key_path(get_input(reader, i)->input))
            continue;
        reader->key_root = reader->key_root ?: path_new(nullptr);
        reader->key_slots[get_input(reader, i)->slot] = add_key_path(reader, i, (uint8_t)slot_count++);
    }
    if (reader->key_root) {
        reader->key_scanner = json_scanner_new(reader->key_root, true);
        raw_fields_init(&reader->key_fields, slot_count);
    }
    return reader;
}

void metadata_reader_free(struct metadata_reader *reader)
{
    if (!reader)
        return;
    path_free(reader->key_root);
    json_scanner_free(reader->key_scanner);
    raw_fields_clear(&reader->key_fields);
    buffer_free(&reader->wrapped_head);
    g_array_unref(reader->retried_headers);
    g_free(reader);
}

static struct record_metadata get_metadata(const struct block *block, size_t index)
{
    struct record_metadata metadata = {};
    if (block->get_metadata)
        block->get_metadata(block->metadata_context, index, &metadata);
    return metadata;
}

/* Empty and absent text are both NULL in an expression, so they are stored alike. */
static void pack_optional_text(struct buffer *out, struct text text)
{
    pack_text(out, text.size ? text : text_from_string(""));
}

struct text metadata_wrap_head(struct metadata_reader *reader, const struct block *block, size_t index,
                               struct text head)
{
    if (!block->get_metadata)
        return head;
    struct record_metadata metadata = get_metadata(block, index);
    struct buffer *out = &reader->wrapped_head;
    out->size = 0;
    buffer_append(out, head_magic, sizeof head_magic);
    pack_optional_text(out, metadata.topic);
    pack_optional_text(out, metadata.file_path);
    pack_optional_text(out, metadata.key);
    pack_array(out, metadata.header_count);
    for (size_t i = 0; i < metadata.header_count; i++) {
        pack_optional_text(out, metadata.headers[i].name);
        pack_optional_text(out, metadata.headers[i].value);
    }
    if (head.size)
        buffer_append_text(out, head);
    return buffer_get_text(out);
}

static void get_retried_metadata(void *context, size_t, struct record_metadata *out)
{
    *out = ((const struct metadata_reader *)context)->retried_metadata;
}

const struct block *metadata_unwrap_block(struct metadata_reader *reader, const struct block *block)
{
    if (block->get_metadata || block->count != 1 || block->head.size < sizeof head_magic ||
        memcmp(block->head.bytes, head_magic, sizeof head_magic) != 0)
        return block;
    struct unpacker in = unpacker_from_text(
        (struct text){block->head.bytes + sizeof head_magic, block->head.size - sizeof head_magic});
    struct record_metadata *metadata = &reader->retried_metadata;
    metadata->topic = unpack_text(&in);
    metadata->file_path = unpack_text(&in);
    metadata->key = unpack_text(&in);
    g_array_set_size(reader->retried_headers, 0);
    for (size_t count = unpack_array(&in); count > 0 && !in.failed; count--) {
        struct record_header header = {.name = unpack_text(&in)};
        header.value = unpack_text(&in);
        g_array_append_val(reader->retried_headers, header);
    }
    if (in.failed)
        return block;
    metadata->headers = (const void *)reader->retried_headers->data;
    metadata->header_count = reader->retried_headers->len;

    struct block *copy = &reader->retried_block;
    *copy = *block;
    copy->head = unpacker_get_remaining(&in);
    copy->records = &reader->retried_record;
    copy->get_metadata = get_retried_metadata;
    copy->metadata_context = reader;
    reader->retried_record = block->records[0];
    reader->retried_record.position -= (int64_t)(block->head.size - copy->head.size);
    return copy;
}

/* Copies a key or a header into `raw`, with a binary integer as its digits. */
static struct text copy_bytes(struct raw_fields *raw, struct text bytes)
{
    uint32_t integer;
    if (!parse_serialized_integer(bytes, &integer))
        return raw_fields_copy_text(raw, bytes);
    char digits[DECIMAL_STRING_SIZE];
    return raw_fields_copy_text(raw, (struct text){digits, integer_format(integer, digits)});
}

/* A key that is a JSON string, as JSON serializers write one, loses its quotes and its registry prefix. */
static struct text copy_key(struct raw_fields *raw, struct text key)
{
    key = copy_bytes(raw, key);
    const char *start = key.bytes + registry_get_prefix_size(key), *end = key.bytes + key.size;
    bool has_escapes;
    if (end - start < 2 || *start != '"' || end[-1] != '"' ||
        json_find_string_end(start + 1 + json_measure_plain_text(start + 1, false), &has_escapes) != end - 1)
        return key;
    struct text content = {start + 1, end - start - 2};
    return has_escapes ? json_unescape(raw, content) : content;
}

/* Of a repeated header, the last counts. */
static struct text find_header(const struct record_metadata *metadata, const char *name)
{
    for (size_t i = metadata->header_count; i-- > 0;)
        if (text_equal(metadata->headers[i].name, text_from_string(name)))
            return metadata->headers[i].value;
    return (struct text){};
}

/* Returns whether the key is a JSON object, whose values are then in that row of `key_fields`. */
static bool scan_key(struct metadata_reader *reader, struct text key, size_t row, struct record *key_records)
{
    key = raw_fields_copy_text(&reader->key_fields, key);
    key_records[row] = (struct record){.bytes = key.bytes, .size = (uint32_t)key.size};
    return json_scan(reader->key_scanner, key_records, row, row + 1, &reader->key_fields) > row &&
           reader->key_fields.events[row].outcome == EVENT_READ;
}

static void fill_slot(const struct metadata_input *bound, const struct record *record,
                      const struct record_metadata *metadata, struct raw_fields *raw, struct slots event)
{
    enum expression_input_kind kind = bound->input->kind;
    if (kind == INPUT_KAFKA_TIMESTAMP) {
        SLOT_KIND(event, bound->slot) = record->timestamp_us > 0 ? KIND_INSTANT : KIND_NULL;
        SLOT_VALUE(event, bound->slot).integer = record->timestamp_us;
    } else if (kind == INPUT_KAFKA_KEY) {
        slot_set_text(event, bound->slot, copy_key(raw, metadata->key));
    } else if (kind == INPUT_KAFKA_HEADER) {
        struct text header = find_header(metadata, bound->input->name);
        if (header.bytes) /* otherwise the slot stays absent, so that validation finds a mistyped name */
            slot_set_text(event, bound->slot, copy_bytes(raw, header));
    } else {
        struct text text = kind == INPUT_KAFKA_TOPIC ? metadata->topic : metadata->file_path;
        slot_set_text(event, bound->slot, raw_fields_copy_text(raw, text));
    }
}

void metadata_fill_columns(struct metadata_reader *reader, const struct block *block, struct raw_fields *raw)
{
    size_t input_count = reader->mapping->bindings.metadata_inputs->len;
    struct record key_records[BLOCK_RECORDS_MAX];
    if (reader->key_root) {
        raw_fields_reset_arena(&reader->key_fields);
        raw_fields_start_batch(&reader->key_fields);
    }
    for (size_t row = 0; input_count && row < block->count; row++) {
        struct record_metadata metadata = get_metadata(block, row);
        struct slots event = page_get_row(raw->event_page, row);
        bool is_key_object = reader->key_root && scan_key(reader, metadata.key, row, key_records);
        for (size_t i = 0; i < input_count; i++) {
            const struct metadata_input *bound = get_input(reader, i);
            if (!is_key_path(bound->input)) {
                fill_slot(bound, &block->records[row], &metadata, raw, event);
            } else if (is_key_object) {
                struct slots key = reader->key_fields.event;
                SLOT_KIND(event, bound->slot) = SLOT_KIND(key, reader->key_slots[bound->slot]);
                SLOT_VALUE(event, bound->slot) = SLOT_VALUE(key, reader->key_slots[bound->slot]);
            }
        }
    }
}

struct text metadata_get_key_id(const struct metadata_reader *reader, const struct block *block, size_t index,
                                struct raw_fields *raw)
{
    struct record_metadata metadata = get_metadata(block, index);
    if (metadata.key.size == 0)
        return (struct text){};
    if (reader->mapping->source->envelope != ENVELOPE_DEBEZIUM) {
        /* As an id field is read, so that the two are equal. */
        struct text key = copy_key(raw, metadata.key);
        return text_is_utf8(key) ? text_trim(key) : key;
    }
    size_t size = metadata.topic.size + 1 + metadata.key.size;
    char *id = raw_fields_allocate(raw, size), *separator = id + metadata.topic.size;
    memcpy(id, metadata.topic.bytes ?: "", metadata.topic.size);
    *separator = '\0';
    memcpy(separator + 1, metadata.key.bytes, metadata.key.size);
    return (struct text){id, size};
}
