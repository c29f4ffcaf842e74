/* Drives Kafka for tests and benchmarks, without the cost of starting a JVM tool.  Its argument is the
 * brokers' address, or "mock" and a number of brokers to host librdkafka's mock cluster.  It prints the
 * address, then answers each line of JSON on standard input with one line, until that ends.  Test::Kafka is
 * the documentation of the requests. */
#include <glib.h>
#include <jansson.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int TIMEOUT_MS = 60'000;
constexpr size_t ERROR_SIZE = 512;

static const char *brokers;
static rd_kafka_mock_cluster_t *mock;
static int mock_broker_count;
static rd_kafka_t *open_transaction;
static char *first_error; /* of the current request */

static bool record_error(const char *error_text)
{
    if (!first_error)
        first_error = g_strdup(error_text);
    return false;
}

static bool check_code(rd_kafka_resp_err_t code)
{
    return !code || record_error(rd_kafka_err2str(code));
}

static bool check_error(rd_kafka_error_t *error)
{
    if (!error)
        return true;
    record_error(rd_kafka_error_string(error));
    rd_kafka_error_destroy(error);
    return false;
}

static const char *get_string(json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int64_t get_integer(json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void on_delivery(rd_kafka_t *, const rd_kafka_message_t *message, void *)
{
    check_code(message->err);
}

/* Each request has a handle of its own, so that no cached metadata is stale. */
static rd_kafka_t *create_client(rd_kafka_type_t type, json_t *properties)
{
    char error_text[ERROR_SIZE];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "bootstrap.servers", brokers, nullptr, 0);
    rd_kafka_conf_set(conf, "log_level", "2", nullptr, 0);
    rd_kafka_conf_set(conf, "allow.auto.create.topics", "false", nullptr, 0);
    const char *key;
    json_t *value;
    json_object_foreach (properties, key, value)
        if (rd_kafka_conf_set(conf, key, json_string_value(value), error_text, sizeof error_text) !=
            RD_KAFKA_CONF_OK)
            g_error("%s", error_text);
    if (type == RD_KAFKA_PRODUCER)
        rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_t *kafka = rd_kafka_new(type, conf, error_text, sizeof error_text);
    if (!kafka)
        g_error("%s", error_text);
    return kafka;
}

/* The context of one request. */
struct call {
    json_t *request, *reply;
    const char *topic;
    rd_kafka_t *kafka;
    rd_kafka_queue_t *results;
    rd_kafka_AdminOptions_t *options;
};

static rd_kafka_event_t *await_result(struct call *call)
{
    rd_kafka_event_t *event = rd_kafka_queue_poll(call->results, -1);
    if (rd_kafka_event_error(event))
        record_error(rd_kafka_event_error_string(event));
    return event;
}

typedef const rd_kafka_topic_result_t **topic_results_fn(const rd_kafka_event_t *event, size_t *count);

static void await_topic_result(struct call *call, topic_results_fn *topic_results)
{
    rd_kafka_event_t *event = await_result(call);
    size_t count;
    if (!first_error)
        check_code(rd_kafka_topic_result_error(topic_results(event, &count)[0]));
    rd_kafka_event_destroy(event);
}

static void create_topic(struct call *call)
{
    int partitions = (int)get_integer(call->request, "partitions");
    if (mock) {
        check_code(rd_kafka_mock_topic_create(mock, call->topic, partitions, 1));
        for (int id = 0; id < partitions; id++)
            check_code(rd_kafka_mock_partition_set_leader(mock, call->topic, id, id % mock_broker_count + 1));
        return;
    }
    char error_text[ERROR_SIZE];
    json_t *assignment = json_object_get(call->request, "replicas"), *replicas;
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(call->topic, partitions, -1, error_text, sizeof error_text);
    size_t partition;
    json_array_foreach (assignment, partition, replicas) {
        size_t replica_count = json_array_size(replicas);
        g_autofree int32_t *broker_ids = g_new(int32_t, replica_count);
        for (size_t index = 0; index < replica_count; index++)
            broker_ids[index] = (int32_t)json_integer_value(json_array_get(replicas, index));
        check_code(rd_kafka_NewTopic_set_replica_assignment(topic, (int32_t)partition, broker_ids,
                                                            replica_count, error_text, sizeof error_text));
    }
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(call->request, "settings"), key, value)
        rd_kafka_NewTopic_set_config(topic, key, json_string_value(value));
    rd_kafka_CreateTopics(call->kafka, &topic, 1, call->options, call->results);
    rd_kafka_NewTopic_destroy(topic);
    await_topic_result(call, rd_kafka_CreateTopics_result_topics);
}

static void delete_topic(struct call *call)
{
    rd_kafka_DeleteTopic_t *topic = rd_kafka_DeleteTopic_new(call->topic);
    rd_kafka_DeleteTopics(call->kafka, &topic, 1, call->options, call->results);
    rd_kafka_DeleteTopic_destroy(topic);
    await_topic_result(call, rd_kafka_DeleteTopics_result_topics);
}

static void grow_topic(struct call *call)
{
    char error_text[ERROR_SIZE];
    rd_kafka_NewPartitions_t *growth = rd_kafka_NewPartitions_new(
        call->topic, get_integer(call->request, "partitions"), error_text, sizeof error_text);
    rd_kafka_CreatePartitions(call->kafka, &growth, 1, call->options, call->results);
    rd_kafka_NewPartitions_destroy(growth);
    await_topic_result(call, rd_kafka_CreatePartitions_result_topics);
}

static void delete_records(struct call *call)
{
    rd_kafka_topic_partition_list_t *before = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(before, call->topic, (int)get_integer(call->request, "partition"))
        ->offset = get_integer(call->request, "before");
    rd_kafka_DeleteRecords_t *records = rd_kafka_DeleteRecords_new(before);
    rd_kafka_DeleteRecords(call->kafka, &records, 1, call->options, call->results);
    rd_kafka_DeleteRecords_destroy(records);
    rd_kafka_topic_partition_list_destroy(before);
    rd_kafka_event_t *event = await_result(call);
    if (!first_error)
        check_code(rd_kafka_DeleteRecords_result_offsets(event)->elems[0].err);
    rd_kafka_event_destroy(event);
}

/* Adds an ACL that allows everyone, or denies everyone, to describe the group.  Once a group has an ACL,
 * Kafka denies each operation that no ACL allows, so commits are refused in both cases. */
static void restrict_group(struct call *call)
{
    char error_text[ERROR_SIZE];
    bool can_describe = json_is_true(json_object_get(call->request, "can_describe"));
    rd_kafka_AclBinding_t *acl = rd_kafka_AclBinding_new(
        RD_KAFKA_RESOURCE_GROUP, get_string(call->request, "group"), RD_KAFKA_RESOURCE_PATTERN_LITERAL,
        "User:*", "*", RD_KAFKA_ACL_OPERATION_DESCRIBE,
        can_describe ? RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW : RD_KAFKA_ACL_PERMISSION_TYPE_DENY, error_text,
        sizeof error_text);
    rd_kafka_CreateAcls(call->kafka, &acl, 1, call->options, call->results);
    rd_kafka_AclBinding_destroy(acl);
    rd_kafka_event_t *event = await_result(call);
    size_t count;
    if (!first_error) {
        const rd_kafka_error_t *error =
            rd_kafka_acl_result_error(rd_kafka_CreateAcls_result_acls(event, &count)[0]);
        check_code(rd_kafka_error_code(error));
    }
    rd_kafka_event_destroy(event);
}

static void describe_partitions(struct call *call)
{
    const struct rd_kafka_metadata *metadata;
    if (!check_code(rd_kafka_metadata(call->kafka, true, nullptr, &metadata, TIMEOUT_MS)))
        return;
    for (int index = 0; index < metadata->topic_cnt; index++) {
        const struct rd_kafka_metadata_topic *topic = &metadata->topics[index];
        for (int id = 0; id < topic->partition_cnt && strcmp(topic->topic, call->topic) == 0; id++) {
            const struct rd_kafka_metadata_partition *partition = &topic->partitions[id];
            json_array_append_new(call->reply,
                                  json_pack("{si si si si}", "leader", partition->leader, "preferred_leader",
                                            partition->replicas[0], "replica_count", partition->replica_cnt,
                                            "in_sync_count", partition->isr_cnt));
        }
    }
    rd_kafka_metadata_destroy(metadata);
}

/* Lists the partitions that have a leader, at their first offsets.  The list is empty for an unknown topic.
 */
static rd_kafka_topic_partition_list_t *list_partitions(struct call *call)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    const struct rd_kafka_metadata *metadata;
    if (!check_code(rd_kafka_metadata(call->kafka, true, nullptr, &metadata, TIMEOUT_MS)))
        return list;
    for (int i = 0; i < metadata->topic_cnt; i++) {
        const struct rd_kafka_metadata_topic *topic = &metadata->topics[i];
        for (int id = 0; id < topic->partition_cnt && strcmp(topic->topic, call->topic) == 0; id++)
            if (topic->partitions[id].leader >= 0)
                rd_kafka_topic_partition_list_add(list, call->topic, id)->offset = RD_KAFKA_OFFSET_BEGINNING;
    }
    rd_kafka_metadata_destroy(metadata);
    return list;
}

static void end_offsets(struct call *call)
{
    rd_kafka_topic_partition_list_t *list = list_partitions(call);
    int64_t low, high;
    for (int id = 0; id < list->cnt; id++)
        if (check_code(
                rd_kafka_query_watermark_offsets(call->kafka, call->topic, id, &low, &high, TIMEOUT_MS)))
            json_array_append_new(call->reply, json_integer(high));
    rd_kafka_topic_partition_list_destroy(list);
}

static void group_offsets(struct call *call)
{
    rd_kafka_topic_partition_list_t *list = list_partitions(call);
    if (check_code(rd_kafka_committed(call->kafka, list, TIMEOUT_MS)))
        for (int id = 0; id < list->cnt; id++) {
            int64_t offset = list->elems[id].offset;
            json_array_append_new(call->reply, offset < 0 ? json_null() : json_integer(offset));
        }
    rd_kafka_topic_partition_list_destroy(list);
}

static json_t *encode_base64(const void *bytes, size_t size)
{
    g_autofree char *base64 = bytes ? g_base64_encode(bytes, size) : nullptr;
    return base64 ? json_string(base64) : json_null();
}

static void consume(struct call *call)
{
    rd_kafka_topic_partition_list_t *list = list_partitions(call);
    check_code(rd_kafka_assign(call->kafka, list));
    for (int unfinished_count = list->cnt; unfinished_count > 0 && !first_error;) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(call->kafka, TIMEOUT_MS);
        if (!message) {
            record_error("timed out");
            break;
        }
        if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
            unfinished_count--;
        else if (check_code(message->err))
            json_array_append_new(call->reply,
                                  json_pack("{sisIsoso}", "partition", message->partition, "offset",
                                            (json_int_t)message->offset, "key",
                                            encode_base64(message->key, message->key_len), "value",
                                            encode_base64(message->payload, message->len)));
        rd_kafka_message_destroy(message);
    }
    rd_kafka_topic_partition_list_destroy(list);
}

static void *decode_base64_member(json_t *message, const char *key, gsize *size)
{
    const char *base64 = get_string(message, key);
    *size = 0;
    return base64 ? g_base64_decode(base64, size) : nullptr;
}

static void send_message(struct call *call, json_t *message)
{
    gsize key_size, value_size;
    g_autofree void *key = decode_base64_member(message, "key", &key_size);
    g_autofree void *value = decode_base64_member(message, "value", &value_size);
    rd_kafka_headers_t *headers = rd_kafka_headers_new(0);
    const char *name;
    json_t *text;
    json_object_foreach (json_object_get(message, "headers"), name, text)
        rd_kafka_header_add(headers, name, -1, json_string_value(text), -1);
    check_code(rd_kafka_producev(call->kafka, RD_KAFKA_V_TOPIC(call->topic), RD_KAFKA_V_KEY(key, key_size),
                                 RD_KAFKA_V_VALUE(value, value_size), RD_KAFKA_V_HEADERS(headers),
                                 RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                                 RD_KAFKA_V_PARTITION((int)get_integer(message, "partition")),
                                 RD_KAFKA_V_TIMESTAMP(get_integer(message, "timestamp_ms")), RD_KAFKA_V_END));
}

static void produce(struct call *call)
{
    bool transactional = get_string(json_object_get(call->request, "properties"), "transactional.id");
    if (transactional && !(check_error(rd_kafka_init_transactions(call->kafka, TIMEOUT_MS)) &&
                           check_error(rd_kafka_begin_transaction(call->kafka))))
        return;
    size_t i;
    json_t *message;
    for (int64_t remaining_count = get_integer(call->request, "times"); remaining_count > 0;
         remaining_count--)
        json_array_foreach (json_object_get(call->request, "messages"), i, message)
            send_message(call, message);

    /* Fetch metadata now; otherwise a new handle waits up to a second for its next topic scan. */
    rd_kafka_topic_partition_list_destroy(list_partitions(call));
    if (check_code(rd_kafka_flush(call->kafka, TIMEOUT_MS)) && transactional)
        open_transaction = g_steal_pointer(&call->kafka);
}

static void end_transaction(struct call *call)
{
    if (!open_transaction) {
        record_error("no transaction is open");
        return;
    }
    bool commit = json_is_true(json_object_get(call->request, "commit"));
    check_error((commit ? rd_kafka_commit_transaction : rd_kafka_abort_transaction)(open_transaction, -1));
    g_clear_pointer(&open_transaction, rd_kafka_destroy);
}

static void mock_stop(struct call *call)
{
    check_code(rd_kafka_mock_broker_set_down(mock, (int)get_integer(call->request, "broker")));
}

static void mock_start(struct call *call)
{
    check_code(rd_kafka_mock_broker_set_up(mock, (int)get_integer(call->request, "broker")));
}

static void mock_set_leader(struct call *call)
{
    check_code(rd_kafka_mock_partition_set_leader(mock, call->topic,
                                                  (int)get_integer(call->request, "partition"),
                                                  (int)get_integer(call->request, "broker")));
}

static void mock_refuse(struct call *call)
{
    for (int64_t remaining_count = get_integer(call->request, "times"); remaining_count > 0;
         remaining_count--)
        rd_kafka_mock_push_request_errors(mock, (int16_t)get_integer(call->request, "api_key"), 1,
                                          (rd_kafka_resp_err_t)get_integer(call->request, "code"));
}

#define ACTION(name, type) {#name, name, RD_KAFKA_##type}
static const struct action {
    const char *name;
    void (*handle_request)(struct call *call);
    rd_kafka_type_t type;
} actions[] = {
    ACTION(create_topic, PRODUCER),
    ACTION(delete_topic, PRODUCER),
    ACTION(grow_topic, PRODUCER),
    ACTION(delete_records, PRODUCER),
    ACTION(end_offsets, PRODUCER),
    ACTION(group_offsets, CONSUMER),
    ACTION(consume, CONSUMER),
    ACTION(produce, PRODUCER),
    ACTION(end_transaction, PRODUCER),
    ACTION(mock_stop, PRODUCER),
    ACTION(mock_start, PRODUCER),
    ACTION(mock_refuse, PRODUCER),
    ACTION(mock_set_leader, PRODUCER),
    ACTION(restrict_group, PRODUCER),
    ACTION(describe_partitions, PRODUCER),
};

static json_t *handle_request(json_t *request)
{
    const struct action *action = actions;
    while (g_strcmp0(action->name, get_string(request, "action")) != 0)
        if (++action == actions + G_N_ELEMENTS(actions))
            return json_pack("{ss}", "error", "unknown action");

    struct call call = {.request = request, .reply = json_array(), .topic = get_string(request, "topic")};
    call.kafka = create_client(action->type, json_object_get(request, "properties"));
    call.results = rd_kafka_queue_new(call.kafka);
    call.options = rd_kafka_AdminOptions_new(call.kafka, RD_KAFKA_ADMIN_OP_ANY);
    action->handle_request(&call);
    rd_kafka_AdminOptions_destroy(call.options);
    rd_kafka_queue_destroy(call.results);
    if (call.kafka)
        rd_kafka_destroy(call.kafka);

    g_autofree char *error_text = g_steal_pointer(&first_error);
    return json_pack("{soss*}", "result", call.reply, "error", error_text);
}

int main(int argc, char **argv)
{
    brokers = argc > 1 ? argv[1] : "";
    if (argc == 3) {
        brokers = "";
        mock_broker_count = atoi(argv[2]);
        mock = rd_kafka_mock_cluster_new(create_client(RD_KAFKA_PRODUCER, nullptr), mock_broker_count);
        brokers = rd_kafka_mock_cluster_bootstraps(mock);
    }
    puts(brokers);
    for (json_t *request;
         fflush(stdout) == 0 && (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, nullptr));) {
        json_t *reply = handle_request(request);
        json_dumpf(reply, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(reply);
        json_decref(request);
    }
    return 0;
}
