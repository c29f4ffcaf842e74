/* One table of fields gives both schemas and both encodings.  A Protobuf field's number is its position. */
#include "coordinator/cli/generator/schema_encoder.h"

#include <jansson.h>

#include "common/serde/avro_container.h"
#include "common/serde/wire_writer.h"

/* Fixed, so that the same seed gives the same bytes. */
static const char sync_marker[AVRO_SYNC_SIZE + 1] = "tillring-avro-01";

enum field_type {
    FIELD_TEXT,
    FIELD_INTEGER,
    FIELD_CENTS,
    FIELD_BOOLEAN,
    FIELD_TIME,
    FIELD_RECORD,
    FIELD_ARRAY
};

struct field_definition {
    const char *name; /* nullptr ends a record */
    enum field_type type;
    bool is_optional;
    const char *record_name;
    const struct field_definition *fields;
};

#define REQUIRED(key, field_type) {.name = key, .type = FIELD_##field_type}
#define OPTIONAL(key, field_type) {.name = key, .type = FIELD_##field_type, .is_optional = true}
#define NESTED(key, field_type, record, members) {key, FIELD_##field_type, false, record, members}
#define HEADER_FIELDS                                                                                        \
    REQUIRED("event_id", TEXT), REQUIRED("type", TEXT), REQUIRED("event_time", TIME),                        \
        REQUIRED("store_id", TEXT)
#define MIXED_FIELDS OPTIONAL("channel", TEXT), OPTIONAL("coupon", TEXT), OPTIONAL("offline", BOOLEAN)

static const struct field_definition tax_fields[] = {
    REQUIRED("code", TEXT), REQUIRED("rate", CENTS), REQUIRED("amount", CENTS), {}};
static const struct field_definition promotion_fields[] = {REQUIRED("id", TEXT), REQUIRED("kind", TEXT), {}};
static const struct field_definition customer_fields[] = {
    REQUIRED("loyalty_id", TEXT), REQUIRED("tier", TEXT), REQUIRED("opt_in", BOOLEAN), {}};
static const struct field_definition payment_fields[] = {
    REQUIRED("method", TEXT), REQUIRED("total", CENTS), REQUIRED("auth", TEXT), {}};
static const struct field_definition line_fields[] = {
    REQUIRED("line", INTEGER),
    REQUIRED("sku", TEXT),
    REQUIRED("name", TEXT),
    OPTIONAL("category", TEXT),
    OPTIONAL("quantity", INTEGER),
    REQUIRED("unit_price", CENTS),
    REQUIRED("amount", CENTS),
    NESTED("tax", RECORD, "Tax", tax_fields),
    NESTED("promotions", ARRAY, "Promotion", promotion_fields),
    REQUIRED("voided", BOOLEAN),
    {}};
static const struct field_definition receipt_fields[] = {
    HEADER_FIELDS,
    REQUIRED("till", INTEGER),
    REQUIRED("cashier", TEXT),
    REQUIRED("currency", TEXT),
    NESTED("customer", RECORD, "Customer", customer_fields),
    NESTED("lines", ARRAY, "Line", line_fields),
    NESTED("payment", RECORD, "Payment", payment_fields),
    MIXED_FIELDS,
    {}};
static const struct field_definition event_fields[] = {HEADER_FIELDS,
                                                       OPTIONAL("category", TEXT),
                                                       OPTIONAL("sku", TEXT),
                                                       OPTIONAL("quantity", INTEGER),
                                                       OPTIONAL("amount", CENTS),
                                                       OPTIONAL("count", INTEGER),
                                                       MIXED_FIELDS,
                                                       {}};

static const struct field_definition *get_root(const struct event_encoding *encoding)
{
    static const struct field_definition roots[] = {NESTED("", RECORD, "Event", event_fields),
                                                    NESTED("", RECORD, "Receipt", receipt_fields)};
    return &roots[encoding->receipts];
}

/* Protobuf has no standard type for a local time, so both formats have it as text. */
static enum field_type get_type(const struct event_encoding *encoding, const struct field_definition *field)
{
    return field->type == FIELD_TIME && encoding->local_times ? FIELD_TEXT : field->type;
}

static json_t *build_avro_type(const struct event_encoding *encoding, const struct field_definition *field)
{
    static const char *const primitives[] = {
        [FIELD_TEXT] = "string", [FIELD_INTEGER] = "long", [FIELD_BOOLEAN] = "boolean"};
    enum field_type type = get_type(encoding, field);
    if (type == FIELD_CENTS)
        return json_pack("{ss ss si si}", "type", "bytes", "logicalType", "decimal", "precision", 18, "scale",
                         2);
    if (type == FIELD_TIME)
        return json_pack("{ss ss}", "type", "long", "logicalType", "timestamp-millis");
    if (!field->fields)
        return json_string(primitives[type]);
    json_t *fields = json_array();
    for (const struct field_definition *child = field->fields; child->name; child++) {
        json_t *child_type = build_avro_type(encoding, child);
        json_array_append_new(
            fields, json_pack("{ss so}", "name", child->name, "type",
                              child->is_optional ? json_pack("[so]", "null", child_type) : child_type));
    }
    json_t *record = json_pack("{ss ss so}", "type", "record", "name", field->record_name, "fields", fields);
    return type == FIELD_ARRAY ? json_pack("{ss so}", "type", "array", "items", record) : record;
}

static void append_protobuf_message(GString *text, const struct event_encoding *encoding,
                                    const struct field_definition *record, int indent)
{
    static const char *const type_names[] = {[FIELD_TEXT] = "string",
                                             [FIELD_INTEGER] = "sint64",
                                             [FIELD_CENTS] = "double",
                                             [FIELD_BOOLEAN] = "bool",
                                             [FIELD_TIME] = "google.protobuf.Timestamp"};
    g_string_append_printf(text, "%*smessage %s {\n", indent, "", record->record_name);
    for (const struct field_definition *field = record->fields; field->name; field++) {
        if (field->fields)
            append_protobuf_message(text, encoding, field, indent + 2);
        g_string_append_printf(text, "%*s%s%s %s = %td;\n", indent + 2, "",
                               field->type == FIELD_ARRAY ? "repeated "
                               : field->is_optional       ? "optional "
                                                          : "",
                               field->record_name ?: type_names[get_type(encoding, field)], field->name,
                               field - record->fields + 1);
    }
    g_string_append_printf(text, "%*s}\n", indent, "");
}

char *schema_encoder_format_schema(const struct event_encoding *encoding)
{
    if (encoding->format == ENCODING_AVRO) {
        json_auto_t *schema = build_avro_type(encoding, get_root(encoding));
        return json_dumps(schema, JSON_INDENT(2));
    }
    GString *text = g_string_new("syntax = \"proto3\";\n\nimport \"google/protobuf/timestamp.proto\";\n\n");
    append_protobuf_message(text, encoding, get_root(encoding), 0);
    return g_string_free(text, false);
}

static const struct event_member *find_member(const struct event_member *object, const char *name)
{
    struct text key = text_from_string(name);
    for (const struct event_member *child = object->children; child < object->children + object->number;
         child++)
        if (text_equal(child->key, key))
            return child->type == MEMBER_NULL ? nullptr : child;
    return nullptr;
}

static void write_avro_decimal(struct buffer *out, int64_t units)
{
    size_t size = sizeof units - __builtin_clrsbll(units) / 8;
    uint64_t bits = htobe64(units);
    avro_write_bytes(out, (struct text){(const char *)&bits + sizeof bits - size, size});
}

static void write_avro_record(struct buffer *out, const struct event_encoding *encoding,
                              const struct field_definition *record, const struct event_member *object)
{
    for (const struct field_definition *field = record->fields; field->name; field++) {
        const struct event_member *member = find_member(object, field->name);
        if (field->is_optional)
            wire_write_zigzag(out, member != nullptr);
        if (!member)
            continue;
        switch (get_type(encoding, field)) {
        case FIELD_TEXT:
            avro_write_bytes(out, text_from_string(member->text));
            break;
        case FIELD_INTEGER:
        case FIELD_TIME:
            wire_write_zigzag(out, field->type == FIELD_TIME ? member->number / 1000 : member->number);
            break;
        case FIELD_CENTS:
            write_avro_decimal(out, member->number);
            break;
        case FIELD_BOOLEAN:
            wire_write_varint(out, member->number);
            break;
        case FIELD_RECORD:
            write_avro_record(out, encoding, field, member);
            break;
        case FIELD_ARRAY:
            if (member->number)
                wire_write_zigzag(out, member->number);
            for (int64_t i = 0; i < member->number; i++)
                write_avro_record(out, encoding, field, &member->children[i]);
            wire_write_zigzag(out, 0);
        }
    }
}

void schema_encoder_insert_length(struct buffer *out, size_t start)
{
    char length[10];
    size_t size = out->size - start;
    wire_write_varint(out, size);
    size_t length_size = out->size - start - size;
    memcpy(length, out->bytes + start + size, length_size);
    memmove(out->bytes + start + length_size, out->bytes + start, size);
    memcpy(out->bytes + start, length, length_size);
}

static void write_protobuf_fields(struct buffer *out, const struct event_encoding *encoding,
                                  const struct field_definition *record, const struct event_member *object);

/* Writes a record or a time. */
static void write_protobuf_message(struct buffer *out, const struct event_encoding *encoding, uint32_t number,
                                   const struct field_definition *field, const struct event_member *member)
{
    wire_write_varint(out, number << 3 | WIRE_LENGTH);
    size_t start = out->size;
    if (field->fields) {
        write_protobuf_fields(out, encoding, field, member);
    } else {
        protobuf_write_varint(out, 1, member->number / 1'000'000);
        protobuf_write_varint(out, 2, member->number / 1000 % 1000 * 1'000'000);
    }
    schema_encoder_insert_length(out, start);
}

static void write_protobuf_fields(struct buffer *out, const struct event_encoding *encoding,
                                  const struct field_definition *record, const struct event_member *object)
{
    for (const struct field_definition *field = record->fields; field->name; field++) {
        const struct event_member *member = find_member(object, field->name);
        uint32_t number = field - record->fields + 1;
        if (!member)
            continue;
        switch (get_type(encoding, field)) {
        case FIELD_TEXT:
            protobuf_write_bytes(out, number, text_from_string(member->text));
            break;
        case FIELD_INTEGER:
            wire_write_varint(out, number << 3 | WIRE_VARINT);
            wire_write_zigzag(out, member->number);
            break;
        case FIELD_CENTS:
            protobuf_write_double(out, number, (double)member->number / 100);
            break;
        case FIELD_BOOLEAN:
            protobuf_write_varint(out, number, member->number);
            break;
        case FIELD_TIME:
        case FIELD_RECORD:
            write_protobuf_message(out, encoding, number, field, member);
            break;
        case FIELD_ARRAY:
            for (int64_t i = 0; i < member->number; i++)
                write_protobuf_message(out, encoding, number, field, &member->children[i]);
        }
    }
}

void schema_encoder_write_event(struct buffer *out, const struct event_encoding *encoding,
                                const struct event_member *event)
{
    bool is_avro = encoding->format == ENCODING_AVRO;
    if (encoding->schema_id) {
        buffer_append(out, "", 1);
        buffer_append(out, &(uint32_t){htobe32(encoding->schema_id)}, sizeof(uint32_t));
        buffer_append(out, "", !is_avro); /* the index of the first message type */
    }
    (is_avro ? write_avro_record : write_protobuf_fields)(out, encoding, get_root(encoding), event);
}

void schema_encoder_write_container_header(struct buffer *out, const struct event_encoding *encoding)
{
    g_autofree char *schema = schema_encoder_format_schema(encoding);
    buffer_append_text(out, text_from_string(AVRO_CONTAINER_MAGIC));
    wire_write_zigzag(out, 1);
    avro_write_bytes(out, text_from_string("avro.schema"));
    avro_write_bytes(out, text_from_string(schema));
    wire_write_zigzag(out, 0);
    buffer_append(out, sync_marker, AVRO_SYNC_SIZE);
}

void schema_encoder_write_container_block(struct buffer *out, struct text events, int64_t count)
{
    wire_write_zigzag(out, count);
    avro_write_bytes(out, events);
    buffer_append(out, sync_marker, AVRO_SYNC_SIZE);
}
