/* A JSON Schema, which may be invalid, and a message in each envelope. */
#include "t/fuzz/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct text input = {(const char *)bytes, size};
    g_autoptr(Schema) schema = schema_parse_json_schema(split_off_schema(&input), nullptr);
    for (enum envelope envelope = ENVELOPE_CONNECT; envelope <= ENVELOPE_DEBEZIUM; envelope++) {
        struct message_reader reader;
        message_reader_init(&reader, (struct registry_settings){}, envelope);
        SCOPED_BUFFER(row);
        g_autoptr(GError) error = nullptr;
        enum row_change change = message_reader_write_row(
            &reader, &(struct typed_message){SCHEMA_JSON, schema ? schema->root : nullptr, .body = input},
            &row, &error);
        g_assert((change == CHANGE_INVALID) == (error != nullptr));
        g_assert(message_reader_write_key(&reader, input, (struct lookup_policy){}, &row, nullptr) ==
                 SCHEMA_READY);
        message_reader_clear(&reader);
    }
    return 0;
}
