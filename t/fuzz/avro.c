/* An Avro schema and a message, or a container file. */
#include "common/serde/avro_container.h"
#include "t/fuzz/message.h"
#include "worker/decode/avro/plan.h"

static void read_container(struct text file)
{
    constexpr size_t CHUNK_SIZE = 100;
    constexpr int READ_COUNT_MAX = 1000;
    struct avro_container *container = avro_container_new();
    char lines[4096];
    ssize_t size = 0;
    for (size_t offset = 0; offset < file.size && size == 0; offset += CHUNK_SIZE) {
        avro_container_feed(container,
                            (struct text){file.bytes + offset, MIN(CHUNK_SIZE, file.size - offset)});
        for (int i = 0;
             i < READ_COUNT_MAX && (size = avro_container_read(container, lines, sizeof lines, nullptr)) > 0;)
            i++;
    }
    avro_container_free(container);
}

static void run_plan(const struct schema_type *type, const struct path *root, const struct record *records,
                     row_mask rows, struct raw_fields *raw, GPtrArray *allocations)
{
    (void)avro_run_plan(avro_compile_plan(type, root, allocations), records, 0, rows, raw);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct text input = {(const char *)bytes, size};
    if (size && input.bytes[0] == AVRO_CONTAINER_MAGIC[0]) {
        read_container(input);
        return 0;
    }
    struct text schema_text = split_off_schema(&input);
    g_autofree char *text = g_strndup(schema_text.bytes, schema_text.size);
    g_autoptr(Schema) schema = schema_parse_avro((const char *[]){text, nullptr}, nullptr);
    if (schema)
        read_both_ways((struct typed_message){SCHEMA_AVRO, schema->root, .body = input}, run_plan);
    return 0;
}
