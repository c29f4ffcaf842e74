#include "coordinator/daemon/cluster/control_link.h"

#include <stdatomic.h>

#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "common/kafka/client.h"
#include "common/kafka/topic_writer.h"

constexpr int REQUEST_TIMEOUT_MS = 5000;
constexpr int POLL_TIMEOUT_MS = 50;
constexpr int FLUSH_TIMEOUT_MS = 1000;
constexpr int64_t STOP_TIMEOUT_US = 3 * SECOND_US;
constexpr int QUEUED_EVENTS_MAX = 1000;

/* Kafka compacts only closed segments, and a starting node reads the whole topic. */
#define SEGMENT_MS "600000"

struct control_link {
    char *topic_name;
    rd_kafka_t *producer, *reader, *member;
    rd_kafka_topic_t *produced_topic;
    GSource *wake;
    GAsyncQueue *events, *exits;
    atomic_bool is_stopping;
};

/* For the rebalance callback, since a handle's opaque belongs to kafka_open().  A process has one link. */
static struct control_link the_link;

static void queue_event(struct control_link *link, struct control_event event)
{
    event.received_us = g_get_monotonic_time();
    g_async_queue_push(link->events, g_memdup2(&event, sizeof event));
    g_source_set_ready_time(link->wake, 0);
}

static void queue_error(struct control_link *link, const char *action, rd_kafka_t *kafka,
                        rd_kafka_resp_err_t code)
{
    g_autofree char *cause = kafka_explain(kafka, code);
    queue_event(link,
                (struct control_event){CONTROL_ERROR, .error = g_strdup_printf("could not %s %s: %s", action,
                                                                               link->topic_name, cause)});
}

static void on_rebalance(rd_kafka_t *member, rd_kafka_resp_err_t code,
                         rd_kafka_topic_partition_list_t *partitions, void *)
{
    rd_kafka_error_t *failure = code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS
                                    ? rd_kafka_incremental_assign(member, partitions)
                                    : rd_kafka_incremental_unassign(member, partitions);
    g_clear_pointer(&failure, rd_kafka_error_destroy);
    g_autoptr(rd_kafka_topic_partition_list_t) assignment = nullptr;
    bool is_assigned = !rd_kafka_assignment(member, &assignment) &&
                       rd_kafka_topic_partition_list_find(assignment, the_link.topic_name, 0);
    queue_event(&the_link,
                (struct control_event){.type = is_assigned ? CONTROL_ASSIGNED : CONTROL_UNASSIGNED});
}

static void on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *)
{
    if (message->err)
        queue_error(&the_link, "write to the topic", producer, message->err);
}

/* A node may lack the Create permission, so only a topic that stays missing is an error. */
static bool ensure_topic(struct control_link *link)
{
    rd_kafka_resp_err_t creation_code =
        topic_create_compacted(link->producer, link->topic_name, 1, SEGMENT_MS, REQUEST_TIMEOUT_MS);
    struct topic_writer *writer;
    rd_kafka_resp_err_t code =
        topic_writer_open(link->producer, link->topic_name, REQUEST_TIMEOUT_MS, &writer);
    g_clear_pointer(&writer, topic_writer_close);
    if (code)
        queue_error(link, creation_code ? "create the topic" : "use the topic", link->producer,
                    creation_code ?: code);
    return !code;
}

static void poll_log(struct control_link *link, rd_kafka_topic_t *topic)
{
    if (g_async_queue_length(link->events) > QUEUED_EVENTS_MAX) {
        g_usleep(1000);
        return;
    }
    rd_kafka_message_t *message = rd_kafka_consume(topic, 0, POLL_TIMEOUT_MS);
    if (!message)
        return;
    if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
        queue_event(link, (struct control_event){CONTROL_LOG_END, .offset = message->offset});
    else if (message->err)
        queue_error(link, "read the topic", link->reader, message->err);
    else
        queue_event(link, (struct control_event){
                              CONTROL_RECORD, .offset = message->offset,
                              .record = json_loadb(message->payload, message->len, JSON_ALLOW_NUL, nullptr)});
    rd_kafka_message_destroy(message);
}

/* The member's messages are discarded: only its assignment matters. */
static void poll_group(struct control_link *link)
{
    for (rd_kafka_message_t *message; (message = rd_kafka_consumer_poll(link->member, 0));) {
        if (message->err)
            queue_error(link, "join the consumer group on", link->member, message->err);
        rd_kafka_message_destroy(message);
    }
}

static void follow_topic(struct control_link *link)
{
    g_autoptr(rd_kafka_topic_t) topic = rd_kafka_topic_new(link->reader, link->topic_name, nullptr);
    rd_kafka_consume_start(topic, 0, RD_KAFKA_OFFSET_BEGINNING);
    g_autoptr(rd_kafka_topic_partition_list_t) subscription = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(subscription, link->topic_name, RD_KAFKA_PARTITION_UA);
    rd_kafka_subscribe(link->member, subscription);
    while (!link->is_stopping) {
        poll_log(link, topic);
        poll_group(link);
        rd_kafka_poll(link->producer, 0);
        rd_kafka_poll(link->reader, 0);
    }
    /* The last heartbeat gives up the lease, so it goes before the group elects a successor. */
    rd_kafka_flush(link->producer, FLUSH_TIMEOUT_MS);
    rd_kafka_consumer_close(link->member);
    rd_kafka_consume_stop(topic, 0);
}

static void *run_thread(void *data)
{
    struct control_link *link = data;
    while (!link->is_stopping && !ensure_topic(link))
        g_usleep(SECOND_US);
    if (!link->is_stopping)
        follow_topic(link);
    g_async_queue_push(link->exits, link);
    return nullptr;
}

static rd_kafka_t *open_member(const struct settings *settings, GError **error)
{
    g_autofree char *group = g_strdup_printf("tillring.%s.%u-of-%u", settings->cluster->name,
                                             settings->slice_index + 1, settings->slice_count);
    /* 6 s is the shortest session that a broker allows by default. */
    static const struct pair defaults[] = {
        {"session.timeout.ms", "6000"}, {"heartbeat.interval.ms", "500"}, {}};
    /* This strategy leaves the partition with its owner when another node joins. */
    const struct pair overrides[] = {{"group.id", group},
                                     {"partition.assignment.strategy", "cooperative-sticky"},
                                     {"enable.auto.commit", "false"},
                                     {"auto.offset.reset", "latest"},
                                     {}};
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    rd_kafka_t *member =
        kafka_open(&KAFKA_CONNECTION_OF(settings->cluster),
                   (struct kafka_options){
                       .type = RD_KAFKA_CONSUMER, .conf = conf, .defaults = defaults, .overrides = overrides},
                   error);
    if (member)
        rd_kafka_poll_set_consumer(member);
    return member;
}

struct control_link *control_link_start(const struct settings *settings, GSource *wake, GError **error)
{
    static const struct pair producer_defaults[] = {{"enable.idempotence", "false"},
                                                    {"message.timeout.ms", "5000"},
                                                    {"linger.ms", "0"},
                                                    {"allow.auto.create.topics", "false"},
                                                    {}};
    static const struct pair reader_defaults[] = {{"enable.partition.eof", "true"},
                                                  {"auto.commit.enable", "false"},
                                                  {"auto.offset.reset", "earliest"},
                                                  {"queued.max.messages.kbytes", "4096"},
                                                  {}};
    struct control_link *link = &the_link;
    const struct kafka_connection *connection = &KAFKA_CONNECTION_OF(settings->cluster);
    link->topic_name = g_strdup_printf("tillring.%s.control", settings->cluster->name);
    link->wake = wake;
    link->events = g_async_queue_new();
    link->exits = g_async_queue_new();
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    if (!(link->producer = kafka_open(
              connection,
              (struct kafka_options){.type = RD_KAFKA_PRODUCER, .conf = conf, .defaults = producer_defaults},
              error)) ||
        !(link->reader = kafka_open(
              connection, (struct kafka_options){.type = RD_KAFKA_CONSUMER, .defaults = reader_defaults},
              error)) ||
        !(link->member = open_member(settings, error)))
        return nullptr;
    g_thread_unref(g_thread_new("cluster", run_thread, link));
    return link;
}

struct control_event *control_link_take_event(struct control_link *link)
{
    return g_async_queue_try_pop(link->events);
}

void control_event_free(struct control_event *event)
{
    json_decref(event->record);
    g_free(event->error);
    g_free(event);
}

void control_link_send(struct control_link *link, const char *key, const json_t *record)
{
    if (!link->produced_topic)
        link->produced_topic = rd_kafka_topic_new(link->producer, link->topic_name, nullptr);
    g_autofree char *value = json_dumps(record, JSON_COMPACT);
    if (rd_kafka_produce(link->produced_topic, 0, RD_KAFKA_MSG_F_COPY, value, strlen(value), key, strlen(key),
                         nullptr) != 0)
        queue_error(link, "write to the topic", link->producer, rd_kafka_last_error());
}

/* The handles are never destroyed, since that can block.  librdkafka 2.0 also aborts if it destroys a member
 * that has joined its group but has no assignment yet. */
void control_link_stop(struct control_link *link)
{
    link->is_stopping = true;
    g_async_queue_timeout_pop(link->exits, STOP_TIMEOUT_US);
}
