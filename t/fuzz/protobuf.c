/* A descriptor set, and a message after its indexes. */
#include "common/serde/protobuf.h"
#include "t/fuzz/message.h"
#include "worker/decode/protobuf/plan.h"

static void run_plan(const struct schema_type *type, const struct path *root, const struct record *records,
                     row_mask rows, struct raw_fields *raw, GPtrArray *allocations)
{
    (void)protobuf_run_plan(protobuf_compile_plan(type, root, allocations), records, 0, rows, raw);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct text input = {(const char *)bytes, size};
    g_autoptr(Schema) schema = schema_parse_descriptor_set(split_off_schema(&input), nullptr);
    struct wire_cursor in = wire_open(input);
    const struct schema_type *type = schema ? protobuf_read_message_indexes(&in, schema) : nullptr;
    if (type)
        read_both_ways((struct typed_message){SCHEMA_PROTOBUF, type,
                                              .body = wire_read_bytes(&in, wire_get_remaining_size(&in))},
                       run_plan);
    return 0;
}
