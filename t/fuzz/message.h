/* For fuzzers whose input is a schema, "===" and a message. */
#pragma once

#include "common/registry/message_reader.h"
#include "t/unit/decode.h"
#include "worker/decode/fields/mapping.h"

/* Leaves the message in `input`. */
static inline struct text split_off_schema(struct text *input)
{
    const char *separator = input->size ? memmem(input->bytes, input->size, "===", 3) : nullptr;
    struct text schema = {input->bytes, separator ? (size_t)(separator - input->bytes) : 0};
    if (separator)
        *input = (struct text){separator + 3, input->size - schema.size - 3};
    return schema;
}

typedef void plan_runner(const struct schema_type *type, const struct path *root,
                         const struct record *records, row_mask rows, struct raw_fields *raw,
                         GPtrArray *allocations);

/* Converts the message to JSON, which must be well formed, and runs its plan on a block of the message and
 * its first half. */
static inline void read_both_ways(struct typed_message message, plan_runner *run_plan)
{
    static struct decoder_fixture fixture;
    static struct mapping mapping;
    static struct raw_fields raw;
    if (!fixture.decoder) {
        fixture = fixture_open("field.sku=item.code\nfield.category=tags[1]");
        g_assert(mapping_compile(&mapping, fixture.settings, fixture.settings->sources->pdata[0], nullptr));
        raw_fields_init(&raw, mapping.slot_count);
    }
    SCOPED_BUFFER(json);
    if (typed_message_write_json(&message, &json, nullptr) && text_is_utf8(buffer_get_text(&json))) {
        json_error_t error;
        json_auto_t *value = json_loadb(json.bytes, json.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
        g_assert(value || json_error_code(&error) == json_error_numeric_overflow ||
                 json_error_code(&error) == json_error_null_byte_in_key);
    }
    struct text half = {message.body.bytes, message.body.size / 2};
    g_autofree char *padded = copy_with_padding(message.body), *padded_half = copy_with_padding(half);
    const struct record records[] = {{.bytes = padded_half, .size = half.size},
                                     {.bytes = padded, .size = message.body.size}};
    g_autoptr(GPtrArray) allocations = g_ptr_array_new_with_free_func(g_free);
    raw_fields_reset_arena(&raw);
    raw_fields_start_batch(&raw);
    for (size_t row = 0; row < G_N_ELEMENTS(records); row++)
        raw_fields_begin_event(&raw, row);
    run_plan(message.type, mapping.root, records, row_mask_of_first(G_N_ELEMENTS(records)), &raw,
             allocations);
}
