#include "common/serde/avro_container.h"

#include "common/base/log.h"
#include "common/serde/avro.h"
#include "common/serde/avro_codec.h"

struct avro_container {
    struct buffer input, block, lines;
    size_t input_offset, lines_offset; /* of the first unconsumed byte */

    struct schema *schema; /* nullptr until the header is read */
    avro_codec *decompress;
    char sync_marker[AVRO_SYNC_SIZE];

    struct wire_cursor records; /* in `block` */
    uint64_t remaining_count;
};

enum read_result { READ_DONE, READ_NEEDS_INPUT, READ_FAILED };

struct avro_container *avro_container_new(void)
{
    return g_new0(struct avro_container, 1);
}

void avro_container_free(struct avro_container *container)
{
    if (!container)
        return;
    buffer_free(&container->input);
    buffer_free(&container->block);
    buffer_free(&container->lines);
    schema_free(container->schema);
    g_free(container);
}

void avro_container_feed(struct avro_container *container, struct text bytes)
{
    struct buffer *input = &container->input;
    if (container->input_offset)
        memmove(input->bytes, input->bytes + container->input_offset, input->size -= container->input_offset);
    container->input_offset = 0;
    buffer_append_text(input, bytes);
}

bool avro_container_is_complete(const struct avro_container *container)
{
    return container->schema && container->input_offset == container->input.size;
}

static enum read_result set_damage_error(const char *cause, GError **error)
{
    error_set(error, "its Avro data is damaged: a block %s", cause);
    return READ_FAILED;
}

static enum read_result read_header(struct avro_container *container, struct wire_cursor *in, GError **error)
{
    struct text schema = {"", 0}, codec = text_from_string("null");
    wire_read_bytes(in, strlen(AVRO_CONTAINER_MAGIC));
    for (uint64_t count; (count = avro_read_block_count(in));) {
        for (; count && !in->error; count--) {
            struct text key = avro_read_bytes(in), value = avro_read_bytes(in);
            if (text_equal(key, text_from_string("avro.schema")))
                schema = value;
            else if (text_equal(key, text_from_string("avro.codec")))
                codec = value;
        }
    }
    struct text sync_marker = wire_read_bytes(in, AVRO_SYNC_SIZE);
    if (in->error)
        return READ_NEEDS_INPUT;
    memcpy(container->sync_marker, sync_marker.bytes, AVRO_SYNC_SIZE);
    g_autofree char *schema_text = g_strndup(schema.bytes, schema.size);
    if (!(container->decompress = avro_find_codec(codec)))
        error_set(error, "its Avro codec is not null, deflate, snappy, zstandard, bzip2 or xz");
    else
        container->schema = schema_parse_avro((const char *[]){schema_text, nullptr}, error);
    return container->schema ? READ_DONE : READ_FAILED;
}

static enum read_result read_block(struct avro_container *container, struct wire_cursor *in, GError **error)
{
    uint64_t count = (uint64_t)wire_read_zigzag(in);
    struct text block = avro_read_bytes(in), sync_marker = wire_read_bytes(in, AVRO_SYNC_SIZE);
    if (in->error)
        return READ_NEEDS_INPUT;
    if (memcmp(sync_marker.bytes, container->sync_marker, AVRO_SYNC_SIZE) != 0)
        return set_damage_error("has no sync marker", error);
    container->block.size = 0;
    if (!container->decompress(block, &container->block))
        return set_damage_error("cannot be decompressed, or exceeds 64 MiB", error);
    /* Records that take no bytes would never end. */
    if (count > container->block.size)
        return set_damage_error("has more records than bytes", error);
    container->records = wire_open(buffer_get_text(&container->block));
    container->remaining_count = count;
    return READ_DONE;
}

static enum read_result read_input(struct avro_container *container, GError **error)
{
    struct wire_cursor in = wire_open(buffer_get_text(&container->input));
    wire_read_bytes(&in, container->input_offset);
    size_t unread_size = wire_get_remaining_size(&in);
    enum read_result result = (container->schema ? read_block : read_header)(container, &in, error);
    if (result == READ_DONE)
        container->input_offset += unread_size - wire_get_remaining_size(&in);
    if (result == READ_NEEDS_INPUT && (in.error != WIRE_TRUNCATED || unread_size > AVRO_BLOCK_SIZE_MAX))
        return set_damage_error("has an invalid size, or exceeds 64 MiB", error);
    return result;
}

static enum read_result convert_record(struct avro_container *container, GError **error)
{
    struct wire_cursor *records = &container->records;
    container->lines.size = container->lines_offset = 0;
    avro_write_json(records, container->schema->root, AVRO_BLOCK_SIZE_MAX, &container->lines);
    buffer_append(&container->lines, "\n", 1);
    if (--container->remaining_count == 0 && records->at != records->end)
        wire_fail(records, "is longer than its schema allows");
    if (!records->error)
        return READ_DONE;
    container->lines.size = 0;
    error_set(error, "an Avro record %s", records->error);
    return READ_FAILED;
}

ssize_t avro_container_read(struct avro_container *container, char *out, size_t size, GError **error)
{
    size_t stored_size = 0;
    for (enum read_result result = READ_DONE; result != READ_NEEDS_INPUT && stored_size < size;) {
        size_t copied_size = MIN(container->lines.size - container->lines_offset, size - stored_size);
        if (copied_size)
            memcpy(out + stored_size, container->lines.bytes + container->lines_offset, copied_size);
        else if ((result = (container->remaining_count ? convert_record : read_input)(container, error)) ==
                 READ_FAILED)
            return -1;
        container->lines_offset += copied_size;
        stored_size += copied_size;
    }
    return (ssize_t)stored_size;
}
