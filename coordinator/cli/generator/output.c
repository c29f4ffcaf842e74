/* Buffers encoded events into large writes, or passes them to librdkafka. */
#include "coordinator/cli/generator/output.h"

#include <stdio.h>

#include "common/base/log.h"
#include "common/kafka/topic_writer.h"
#include "coordinator/cli/generator/schema_encoder.h"

constexpr int WRITE_SIZE = 256 * 1024;
constexpr int METADATA_TIMEOUT_MS = 10'000;
constexpr int QUEUE_WAIT_MS = 10;

struct event_output {
    struct event_encoding encoding;
    const struct chain *chain;
    struct buffer pending;
    int64_t pending_count; /* of events */
    char *name;
    GError *error;
    FILE *file;
    rd_kafka_t *kafka;
    struct topic_writer *writer;
};

static struct event_output *event_output_new(const char *name, const struct event_encoding *encoding,
                                             const struct chain *chain)
{
    struct event_output *output = g_new(struct event_output, 1);
    *output = (struct event_output){.encoding = *encoding, .chain = chain, .name = g_strdup(name)};
    return output;
}

static void set_file_error(struct event_output *output)
{
    if (!output->error)
        error_set_errno(&output->error, "could not write events to %s", output->name);
}

static void write_bytes(struct event_output *output, const struct buffer *bytes)
{
    if (!output->error && bytes->size && fwrite(bytes->bytes, bytes->size, 1, output->file) != 1)
        set_file_error(output);
}

struct event_output *event_output_open_file(int fd, const char *name, const struct event_encoding *encoding,
                                            const struct chain *chain)
{
    struct event_output *output = event_output_new(name, encoding, chain);
    output->file = fd < 0 ? nullptr : fdopen(fd, "w");
    if (output->file)
        setvbuf(output->file, nullptr, _IONBF, 0);
    else
        set_file_error(output);
    if (encoding->format == ENCODING_CSV)
        buffer_append_text(&output->pending, text_from_string(EVENT_CSV_HEADER "\n"));
    if (encoding->format == ENCODING_AVRO) {
        SCOPED_BUFFER(header);
        schema_encoder_write_container_header(&header, encoding);
        write_bytes(output, &header);
    }
    return output;
}

static void check_kafka_result(struct event_output *output, rd_kafka_resp_err_t code)
{
    if (!code || output->error)
        return;
    g_autofree char *reason = kafka_explain(output->kafka, code);
    error_set(&output->error, "could not send events to topic \"%s\": %s", output->name, reason);
}

static void on_delivery(rd_kafka_t *, const rd_kafka_message_t *message, void *)
{
    check_kafka_result(message->_private, message->err);
}

struct event_output *event_output_open_kafka(const struct kafka_connection *connection, const char *topic,
                                             const struct event_encoding *encoding, const struct chain *chain,
                                             GError **error)
{
    static const struct pair defaults[] = {
        {"enable.idempotence", "true"},         {"message.timeout.ms", "60000"},
        {"delivery.report.only.error", "true"}, {"queue.buffering.max.kbytes", "65536"},
        {"partitioner", "murmur2_random"},      {},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_t *kafka = kafka_open(
        connection, (struct kafka_options){.type = RD_KAFKA_PRODUCER, .conf = conf, .defaults = defaults},
        error);
    if (!kafka)
        return nullptr;
    struct event_output *output = event_output_new(topic, encoding, chain);
    output->kafka = kafka;
    check_kafka_result(output, topic_writer_open(kafka, topic, METADATA_TIMEOUT_MS, &output->writer));
    return output;
}

static void produce_event(struct event_output *output, const char *key)
{
    while (!output->error) {
        rd_kafka_resp_err_t code = topic_writer_send(output->writer, text_from_string(key),
                                                     buffer_get_text(&output->pending), output, -1);
        if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
            check_kafka_result(output, code);
            break;
        }
        rd_kafka_poll(output->kafka, QUEUE_WAIT_MS);
    }
    output->pending.size = 0;
}

void event_output_send(struct event_output *output, const struct simulated_event *event)
{
    size_t start = output->pending.size;
    event_encode(&output->pending, &output->encoding, output->chain, event);
    if (output->kafka) {
        produce_event(output, output->chain->stores[event->store].id);
        return;
    }
    output->pending_count++;
    if (output->encoding.format == ENCODING_PROTOBUF)
        schema_encoder_insert_length(&output->pending, start);
    else if (output->encoding.format == ENCODING_JSON || output->encoding.format == ENCODING_CSV)
        buffer_append(&output->pending, "\n", 1);
    if (output->pending.size >= WRITE_SIZE)
        event_output_flush(output);
}

void event_output_flush(struct event_output *output)
{
    SCOPED_BUFFER(block);
    if (output->encoding.format == ENCODING_AVRO && output->pending_count)
        schema_encoder_write_container_block(&block, buffer_get_text(&output->pending),
                                             output->pending_count);
    if (output->kafka)
        rd_kafka_poll(output->kafka, 0);
    else
        write_bytes(output, block.size ? &block : &output->pending);
    output->pending_count = 0;
    output->pending.size = 0;
}

bool event_output_has_failed(const struct event_output *output)
{
    return output->error;
}

bool event_output_close(struct event_output *output, GError **error)
{
    event_output_flush(output);
    if (output->file && fclose(output->file) != 0)
        set_file_error(output);
    if (output->kafka) {
        if (!output->error)
            check_kafka_result(output, rd_kafka_flush(output->kafka, -1));
        g_clear_pointer(&output->writer, topic_writer_close);
        kafka_close(output->kafka);
    }
    bool ok = !output->error;
    if (!ok)
        g_propagate_error(error, output->error);
    buffer_free(&output->pending);
    g_free(output->name);
    g_free(output);
    return ok;
}
