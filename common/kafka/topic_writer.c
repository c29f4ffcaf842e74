#include "common/kafka/topic_writer.h"

enum { METADATA_RETRY_US = 20000 };

typedef int32_t partitioner_function(const rd_kafka_topic_t *topic, const void *key, size_t key_size,
                                     int32_t partition_count, void *topic_opaque, void *message_opaque);

struct topic_writer {
    rd_kafka_t *producer;
    rd_kafka_topic_t *topic;
    partitioner_function *partitioner;
    int partition_count, unwritten_count;
    bool written[]; /* by partition: the leader has answered a first message */
};

/* The function behind the producer's `partitioner` property.  The "_random" variants differ only for a
 * message that has no key. */
static partitioner_function *find_partitioner(rd_kafka_t *producer)
{
    char name[32] = "";
    size_t size = sizeof name;
    rd_kafka_conf_get(rd_kafka_conf(producer), "partitioner", name, &size);
    return g_str_has_prefix(name, "murmur2") ? rd_kafka_msg_partitioner_murmur2
           : g_str_has_prefix(name, "fnv1a") ? rd_kafka_msg_partitioner_fnv1a
           : strcmp(name, "random") == 0     ? rd_kafka_msg_partitioner_random
                                             : rd_kafka_msg_partitioner_consistent;
}

static rd_kafka_resp_err_t fetch_partition_count(rd_kafka_t *producer, rd_kafka_topic_t *topic,
                                                 int timeout_ms, int *partition_count)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(producer, false, topic, &metadata, timeout_ms);
    if (code)
        return code;
    *partition_count = metadata->topic_cnt ? metadata->topics->partition_cnt : 0;
    if (!*partition_count)
        code = metadata->topic_cnt && metadata->topics->err ? metadata->topics->err
                                                            : RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    rd_kafka_metadata_destroy(metadata);
    return code;
}

rd_kafka_resp_err_t topic_create_compacted(rd_kafka_t *producer, const char *name, int partition_count,
                                           const char *segment_ms, int timeout_ms)
{
    char error_text[256];
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(name, partition_count, -1, error_text, sizeof error_text);
    rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "compact");
    if (segment_ms)
        rd_kafka_NewTopic_set_config(topic, "segment.ms", segment_ms);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(producer, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, error_text, sizeof error_text);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(producer);
    rd_kafka_CreateTopics(producer, &topic, 1, options, queue);

    rd_kafka_event_t *reply = rd_kafka_queue_poll(queue, -1);
    rd_kafka_resp_err_t code = rd_kafka_event_error(reply);
    size_t count;
    if (!code)
        code = rd_kafka_topic_result_error(
            *rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(reply), &count));
    rd_kafka_event_destroy(reply);
    rd_kafka_queue_destroy(queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_NewTopic_destroy(topic);
    return code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ? RD_KAFKA_RESP_ERR_NO_ERROR : code;
}

rd_kafka_resp_err_t topic_writer_open(rd_kafka_t *producer, const char *name, int timeout_ms,
                                      struct topic_writer **writer)
{
    *writer = nullptr;
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, name, nullptr);
    if (!topic)
        return rd_kafka_last_error();
    int64_t deadline_us = g_get_monotonic_time() + timeout_ms * INT64_C(1000);
    int partition_count = 0;
    rd_kafka_resp_err_t code;
    /* Until a creation has reached the broker that is asked, it gives one of these two errors. */
    while (((code = fetch_partition_count(producer, topic, timeout_ms, &partition_count)) ==
                RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE ||
            code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) &&
           g_get_monotonic_time() < deadline_us)
        g_usleep(METADATA_RETRY_US);
    if (code) {
        rd_kafka_topic_destroy(topic);
        return code;
    }
    *writer = g_malloc0(sizeof **writer + partition_count * sizeof(bool));
    **writer =
        (struct topic_writer){producer, topic, find_partitioner(producer), partition_count, partition_count};
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

rd_kafka_resp_err_t topic_writer_send(struct topic_writer *writer, struct text key, struct text value,
                                      void *opaque, int timeout_ms)
{
    int32_t partition = RD_KAFKA_PARTITION_UA;
    if (writer->unwritten_count)
        partition = writer->partitioner(writer->topic, key.bytes, key.size, writer->partition_count, nullptr,
                                        nullptr);
    if (rd_kafka_produce(writer->topic, partition, RD_KAFKA_MSG_F_COPY, (void *)value.bytes, value.size,
                         key.bytes, key.size, opaque) != 0)
        return rd_kafka_last_error();
    if (partition == RD_KAFKA_PARTITION_UA || writer->written[partition])
        return RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_resp_err_t code = rd_kafka_flush(writer->producer, timeout_ms);
    writer->written[partition] = !code;
    writer->unwritten_count -= !code;
    return code;
}

int topic_writer_get_partition_count(const struct topic_writer *writer)
{
    return writer->partition_count;
}

void topic_writer_close(struct topic_writer *writer)
{
    rd_kafka_topic_destroy(writer->topic);
    g_free(writer);
}
