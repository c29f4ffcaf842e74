#include "common/kafka/metadata.h"

constexpr int REQUEST_TIMEOUT_MS = 2500;

struct query {
    rd_kafka_t *kafka;
    const char *brokers, *topic;
    int64_t start;
    struct kafka_topic_metadata result;
};

void kafka_topic_metadata_clear(struct kafka_topic_metadata *topic)
{
    g_clear_pointer(&topic->partitions, g_array_unref);
    g_clear_pointer(&topic->problem, g_free);
}

rd_kafka_t *kafka_open_for_metadata(const struct kafka_connection *connection, enum isolation isolation,
                                    const char *group, GError **error)
{
    const struct pair defaults[] = {
        {"enable.auto.commit", "false"},
        {"isolation.level", isolation == ISOLATION_COMMITTED ? "read_committed" : "read_uncommitted"},
        {"allow.auto.create.topics", "false"},
        {group ? "group.id" : nullptr, group},
        {}};
    /* This handle never fetches, but librdkafka checks these limits against each other and the user's. */
    const struct pair overrides[] = {{"fetch.max.bytes", "1000"}, {"message.max.bytes", "1000"}, {}};
    return kafka_open(
        connection,
        (struct kafka_options){.type = RD_KAFKA_CONSUMER, .defaults = defaults, .overrides = overrides},
        error);
}

rd_kafka_resp_err_t kafka_find_offsets(rd_kafka_t *kafka, rd_kafka_topic_partition_list_t *partitions,
                                       int64_t query, int timeout_ms)
{
    for (int i = 0; i < partitions->cnt; i++)
        partitions->elems[i].offset = query;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(kafka, partitions, timeout_ms);
    for (int i = 0; !code && i < partitions->cnt; i++) {
        code = partitions->elems[i].err;
        if (!code && query < 0 && partitions->elems[i].offset < 0)
            code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    }
    return code;
}

/* Keeps the first problem. */
static void record_problem(struct query *query, const char *action, rd_kafka_resp_err_t code)
{
    if (query->result.problem)
        return;
    g_autofree char *cause = kafka_explain(query->kafka, code);
    bool is_missing =
        code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART || code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    query->result.is_permanent =
        code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED || code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
    query->result.problem =
        is_missing ? g_strdup_printf("topic \"%s\" does not exist at %s", query->topic, query->brokers)
                   : g_strdup_printf("could not %s topic \"%s\" at %s: %s", action, query->topic,
                                     query->brokers, cause);
}

/* The end is requested before the time, so a message that is written between the two lies past both. */
static rd_kafka_resp_err_t query_leader(struct query *query, rd_kafka_topic_partition_list_t *list)
{
    auto partitions = (struct kafka_partition_metadata *)query->result.partitions->data;
    int64_t sent_us = g_get_monotonic_time();
    rd_kafka_resp_err_t code =
        kafka_find_offsets(query->kafka, list, RD_KAFKA_OFFSET_END, REQUEST_TIMEOUT_MS);
    if (code)
        return code;
    query->result.round_trip_us = MAX(query->result.round_trip_us, g_get_monotonic_time() - sent_us);
    for (int i = 0; i < list->cnt; i++)
        partitions[list->elems[i].partition].end = list->elems[i].offset;

    if (query->start != RD_KAFKA_OFFSET_INVALID) {
        if ((code = kafka_find_offsets(query->kafka, list, RD_KAFKA_OFFSET_BEGINNING, REQUEST_TIMEOUT_MS)))
            return code;
        for (int i = 0; i < list->cnt; i++) {
            struct kafka_partition_metadata *partition = &partitions[list->elems[i].partition];
            partition->beginning = list->elems[i].offset;
            partition->end = MAX(partition->end, partition->beginning);
            partition->start =
                query->start == RD_KAFKA_OFFSET_BEGINNING ? partition->beginning : partition->end;
        }
    }
    bool starts_at_time = query->start >= 0;
    if (starts_at_time && (code = kafka_find_offsets(query->kafka, list, query->start, REQUEST_TIMEOUT_MS)))
        return code;
    for (int i = 0; i < list->cnt; i++) {
        struct kafka_partition_metadata *partition = &partitions[list->elems[i].partition];
        if (starts_at_time && list->elems[i].offset >= 0)
            partition->start = MIN(partition->end, list->elems[i].offset);
        partition->is_known = true;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Each leader gets a request of its own, so a leader that is down affects only its own partitions. */
static void query_partitions(struct query *query, const rd_kafka_metadata_t *metadata)
{
    const rd_kafka_metadata_topic_t *topic = metadata->topics;
    g_array_set_size(query->result.partitions, topic->partition_cnt);
    int led_count = 0;
    for (int broker = 0; broker < metadata->broker_cnt; broker++) {
        g_autoptr(rd_kafka_topic_partition_list_t) list =
            rd_kafka_topic_partition_list_new(topic->partition_cnt);
        for (int i = 0; i < topic->partition_cnt; i++)
            if (topic->partitions[i].leader == metadata->brokers[broker].id &&
                topic->partitions[i].id < topic->partition_cnt)
                rd_kafka_topic_partition_list_add(list, topic->topic, topic->partitions[i].id);
        rd_kafka_resp_err_t code = list->cnt ? query_leader(query, list) : RD_KAFKA_RESP_ERR_NO_ERROR;
        if (code)
            record_problem(query, "find the end of", code);
        led_count += list->cnt;
    }
    if (led_count < MAX(topic->partition_cnt, 1))
        record_problem(query, "reach every partition of", RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE);
}

struct kafka_topic_metadata kafka_query_topic(rd_kafka_t *kafka, const char *brokers, const char *topic,
                                              int64_t start)
{
    struct query query = {kafka,
                          brokers,
                          topic,
                          start,
                          {.partitions = g_array_new(false, true, sizeof(struct kafka_partition_metadata))}};
    const rd_kafka_metadata_t *metadata = nullptr;
    g_autoptr(rd_kafka_topic_t) handle = rd_kafka_topic_new(kafka, topic, nullptr);
    rd_kafka_resp_err_t code = handle ? rd_kafka_metadata(kafka, false, handle, &metadata, REQUEST_TIMEOUT_MS)
                                      : rd_kafka_last_error();
    if (code || !metadata) {
        record_problem(&query, "reach", code);
        return query.result;
    }
    query.result.is_reachable = true;
    if (metadata->topic_cnt != 1 || metadata->topics->err)
        record_problem(&query, "list",
                       metadata->topic_cnt ? metadata->topics->err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC);
    else
        query_partitions(&query, metadata);
    rd_kafka_metadata_destroy(metadata);
    return query.result;
}

void kafka_request_topic_settings(rd_kafka_t *kafka, char **topics, rd_kafka_queue_t *replies)
{
    g_autoptr(GPtrArray) resources =
        g_ptr_array_new_with_free_func((GDestroyNotify)rd_kafka_ConfigResource_destroy);
    for (char **topic = topics; *topic; topic++)
        g_ptr_array_add(resources, rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, *topic));
    rd_kafka_DescribeConfigs(kafka, (rd_kafka_ConfigResource_t **)resources->pdata, resources->len, nullptr,
                             replies);
}

char **kafka_list_compacted_topics(rd_kafka_event_t *reply)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    size_t resource_count = 0;
    const rd_kafka_ConfigResource_t **resources =
        rd_kafka_event_error(reply) ? nullptr
                                    : rd_kafka_DescribeConfigs_result_resources(reply, &resource_count);
    for (size_t i = 0; i < resource_count; i++) {
        size_t entry_count;
        const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resources[i], &entry_count);
        for (size_t j = 0; j < entry_count; j++)
            if (strcmp(rd_kafka_ConfigEntry_name(entries[j]), "cleanup.policy") == 0 &&
                strstr(rd_kafka_ConfigEntry_value(entries[j]) ?: "", "compact"))
                g_strv_builder_add(names, rd_kafka_ConfigResource_name(resources[i]));
    }
    return g_strv_builder_end(names);
}

void kafka_append_brokers(rd_kafka_t *kafka, int timeout_ms, GString *list)
{
    const rd_kafka_metadata_t *metadata;
    if (rd_kafka_metadata(kafka, false, nullptr, &metadata, timeout_ms))
        return;
    for (int i = 0; i < metadata->broker_cnt; i++) {
        const rd_kafka_metadata_broker_t *broker = &metadata->brokers[i];
        bool is_ipv6 = strchr(broker->host, ':');
        g_string_append_printf(list, ",%s%s%s:%d", is_ipv6 ? "[" : "", broker->host, is_ipv6 ? "]" : "",
                               broker->port);
    }
    rd_kafka_metadata_destroy(metadata);
}
