/* The thread holds a reference to the poller, and copies of its settings, since a broker may keep it waiting
 * until after the catalog is closed. */
#include "coordinator/daemon/catalog/kafka/metadata_poller.h"

#include "common/base/log.h"
#include "common/base/timezone.h"
#include "coordinator/daemon/catalog/core/task.h"

constexpr int LAST_REPLY_TIMEOUT_MS = 1500;
constexpr int64_t POLL_INTERVAL_US = SECOND_US;
constexpr int64_t RETRY_INTERVAL_US = SECOND_US / 4;
constexpr int64_t SETTINGS_INTERVAL_US = MINUTE_US;

struct metadata_poller {
    /* The thread only. */
    rd_kafka_t *kafka;
    rd_kafka_t
        *committed_kafka; /* so that a start is never inside an open transaction; nullptr for "earliest" */
    rd_kafka_queue_t *replies;
    char *name, *brokers, **topics;
    int64_t start; /* for kafka_query_topic() */
    bool is_read_only, is_reachable, has_warned_of_group, is_group_forbidden;
    int64_t settings_due_us;
    char **compacted_topics; /* as last described */
    GSource *wake;

    GMutex lock;
    GCond changed;
    uint64_t requested_serial;
    bool needs_full_poll, is_stopping, has_ended;
    struct metadata_poll *poll;
    rd_kafka_topic_partition_list_t *offsets;
    bool are_offsets_sent;
};

void metadata_poll_free(struct metadata_poll *poll)
{
    g_array_unref(poll->topics);
    g_strfreev(poll->compacted_topics);
    g_free(poll->cluster);
    g_free(poll);
}

static void warn_of_group(struct metadata_poller *poller, rd_kafka_resp_err_t code)
{
    bool is_transient = code < RD_KAFKA_RESP_ERR__END || code == RD_KAFKA_RESP_ERR_NOT_COORDINATOR ||
                        code == RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE ||
                        code == RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS;
    poller->is_group_forbidden |= code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    if (!code || is_transient || poller->has_warned_of_group)
        return;
    poller->has_warned_of_group = true;
    log_warning(
        "source %s: could not copy the positions to the consumer group: %s. Counting is not affected, but "
        "lag tools will be out of date. Allow READ on the group, or set kafka.group.id to one of its own",
        poller->name, rd_kafka_err2str(code));
}

/* Handles the replies that have come, after waiting for one of `awaited_type`. */
static void handle_replies(struct metadata_poller *poller, rd_kafka_event_type_t awaited_type)
{
    for (;;) {
        g_autoptr(rd_kafka_event_t) reply =
            rd_kafka_queue_poll(poller->replies, awaited_type ? LAST_REPLY_TIMEOUT_MS : 0);
        if (!reply)
            return;
        rd_kafka_resp_err_t code = rd_kafka_event_error(reply);
        if (rd_kafka_event_type(reply) == RD_KAFKA_EVENT_DESCRIBECONFIGS_RESULT) {
            g_strfreev(poller->compacted_topics);
            poller->compacted_topics = kafka_list_compacted_topics(reply);
        } else {
            warn_of_group(poller, code);
        }
        if (rd_kafka_event_type(reply) == awaited_type ||
            code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
            awaited_type = RD_KAFKA_EVENT_NONE;
    }
}

static struct kafka_topic_metadata query_topic(const struct metadata_poller *poller, const char *name,
                                               bool is_full)
{
    struct kafka_topic_metadata topic = kafka_query_topic(
        poller->kafka, poller->brokers, name, is_full ? RD_KAFKA_OFFSET_BEGINNING : RD_KAFKA_OFFSET_INVALID);
    if (!is_full || !poller->committed_kafka || !topic.partitions->len)
        return topic;
    struct kafka_topic_metadata committed =
        kafka_query_topic(poller->committed_kafka, poller->brokers, name, poller->start);
    g_array_set_size(committed.partitions, topic.partitions->len);
    for (guint i = 0; i < topic.partitions->len; i++) {
        auto partition = &g_array_index(topic.partitions, struct kafka_partition_metadata, i);
        auto committed_partition = &g_array_index(committed.partitions, struct kafka_partition_metadata, i);
        partition->is_known &= committed_partition->is_known;
        partition->start = CLAMP(committed_partition->start, partition->beginning, partition->end);
    }
    if (!topic.problem)
        topic.problem = g_steal_pointer(&committed.problem);
    kafka_topic_metadata_clear(&committed);
    return topic;
}

static void fill_poll(struct metadata_poller *poller, struct metadata_poll *poll)
{
    poll->topics = g_array_new(false, false, sizeof(struct kafka_topic_metadata));
    g_array_set_clear_func(poll->topics, (GDestroyNotify)kafka_topic_metadata_clear);
    poller->is_reachable = true;
    for (char **name = poller->topics; *name && poller->is_reachable; name++) {
        struct kafka_topic_metadata topic = query_topic(poller, *name, poll->is_full);
        poller->is_reachable = topic.is_reachable;
        g_array_append_val(poll->topics, topic);
    }
    for (guint i = poll->topics->len; i-- > 0;)
        if (g_array_index(poll->topics, struct kafka_topic_metadata, i).problem)
            poll->failed_topic = &g_array_index(poll->topics, struct kafka_topic_metadata, i);
    char *cluster = rd_kafka_clusterid(poller->kafka, 0);
    poll->cluster = g_strdup(cluster ?: "");
    rd_kafka_mem_free(poller->kafka, cluster);

    bool needs_settings = !poll->failed_topic && g_get_monotonic_time() >= poller->settings_due_us;
    if (needs_settings) {
        kafka_request_topic_settings(poller->kafka, poller->topics, poller->replies);
        poller->settings_due_us = g_get_monotonic_time() + SETTINGS_INTERVAL_US;
    }
    handle_replies(poller, needs_settings && poller->is_read_only ? RD_KAFKA_EVENT_DESCRIBECONFIGS_RESULT
                                                                  : RD_KAFKA_EVENT_NONE);
    poll->compacted_topics = g_strdupv(poller->compacted_topics);
    rd_kafka_poll(poller->kafka, 0);
    if (poller->committed_kafka)
        rd_kafka_poll(poller->committed_kafka, 0);
}

static bool send_offsets(struct metadata_poller *poller)
{
    return poller->offsets && poller->is_reachable && !poller->is_group_forbidden &&
           !rd_kafka_commit_queue(poller->kafka, poller->offsets, poller->replies, nullptr, nullptr);
}

/* The lock is held on entry and on return. */
static void poll_and_wait(struct metadata_poller *poller)
{
    uint64_t serial = poller->requested_serial;
    struct metadata_poll *poll = g_new(struct metadata_poll, 1);
    *poll = (struct metadata_poll){.serial = serial, .is_full = poller->needs_full_poll};
    poller->are_offsets_sent = poller->are_offsets_sent || send_offsets(poller);
    g_mutex_unlock(&poller->lock);
    fill_poll(poller, poll);
    g_mutex_lock(&poller->lock);

    bool has_failed = poll->failed_topic;
    if (!has_failed && poller->requested_serial == serial)
        poller->needs_full_poll = false;
    g_clear_pointer(&poller->poll, metadata_poll_free);
    poller->poll = poll;
    if (!poller->is_stopping)
        catalog_wake(poller->wake);
    int64_t deadline_us = g_get_monotonic_time() + (has_failed ? RETRY_INTERVAL_US : POLL_INTERVAL_US);
    while (!poller->is_stopping && (has_failed || poller->requested_serial == serial) &&
           g_cond_wait_until(&poller->changed, &poller->lock, deadline_us))
        continue;
}

static void poller_clear(void *data)
{
    struct metadata_poller *poller = data;
    g_clear_pointer(&poller->poll, metadata_poll_free);
    g_clear_pointer(&poller->offsets, rd_kafka_topic_partition_list_destroy);
    g_source_unref(poller->wake);
    g_mutex_clear(&poller->lock);
    g_cond_clear(&poller->changed);
    g_strfreev(poller->compacted_topics);
    g_strfreev(poller->topics);
    g_free(poller->brokers);
    g_free(poller->name);
}

static void *run_poller(void *data)
{
    struct metadata_poller *poller = data;
    g_mutex_lock(&poller->lock);
    while (!poller->is_stopping)
        poll_and_wait(poller);
    g_mutex_unlock(&poller->lock);
    if (send_offsets(poller))
        handle_replies(poller, RD_KAFKA_EVENT_OFFSET_COMMIT);
    g_mutex_lock(&poller->lock);
    poller->has_ended = true;
    g_cond_broadcast(&poller->changed);
    g_mutex_unlock(&poller->lock);
    rd_kafka_queue_destroy(poller->replies);
    kafka_close(poller->kafka);
    kafka_close(poller->committed_kafka);
    g_atomic_rc_box_release_full(poller, poller_clear);
    return nullptr;
}

static int64_t parse_start(const struct settings *settings, const struct source_settings *source)
{
    struct timestamp time;
    if (timestamp_parse(text_from_string(source->start), &time))
        return MAX(zone_to_instant(zone_find(settings->pipeline->timezone), time) / 1000, 0);
    return strcmp(source->start, "latest") == 0 ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_BEGINNING;
}

struct metadata_poller *metadata_poller_start(const struct settings *settings,
                                              const struct source_settings *source, bool is_read_only,
                                              GSource *wake, GError **error)
{
    struct kafka_connection connection = KAFKA_CONNECTION_OF(source);
    int64_t start = parse_start(settings, source);
    rd_kafka_t *committed_kafka = nullptr,
               *kafka = kafka_open_for_metadata(&connection, ISOLATION_UNCOMMITTED,
                                                is_read_only ? nullptr : "tillring", error);
    if (!kafka ||
        (start != RD_KAFKA_OFFSET_BEGINNING &&
         !(committed_kafka = kafka_open_for_metadata(&connection, ISOLATION_COMMITTED, nullptr, error)))) {
        kafka_close(kafka);
        return nullptr;
    }
    struct metadata_poller *poller = g_atomic_rc_box_new0(struct metadata_poller);
    *poller = (struct metadata_poller){
        .kafka = kafka,
        .committed_kafka = committed_kafka,
        /* A refusal to name the group's coordinator comes on the consumer's queue. */
        .replies = rd_kafka_queue_get_consumer(kafka) ?: rd_kafka_queue_new(kafka),
        .name = g_strdup(source->section.name),
        .brokers = g_strdup(source->brokers),
        .topics = g_strdupv(source->topics),
        .start = start,
        .is_read_only = is_read_only,
        .wake = g_source_ref(wake),
        .needs_full_poll = true};
    g_mutex_init(&poller->lock);
    g_cond_init(&poller->changed);
    g_thread_unref(g_thread_new("kafka-metadata", run_poller, g_atomic_rc_box_acquire(poller)));
    return poller;
}

uint64_t metadata_poller_request(struct metadata_poller *poller, bool is_full)
{
    g_mutex_lock(&poller->lock);
    uint64_t serial = ++poller->requested_serial;
    poller->needs_full_poll |= is_full;
    g_cond_broadcast(&poller->changed);
    g_mutex_unlock(&poller->lock);
    return serial;
}

struct metadata_poll *metadata_poller_take(struct metadata_poller *poller)
{
    g_mutex_lock(&poller->lock);
    struct metadata_poll *poll = g_steal_pointer(&poller->poll);
    g_mutex_unlock(&poller->lock);
    return poll;
}

void metadata_poller_commit_group_offsets(struct metadata_poller *poller,
                                          rd_kafka_topic_partition_list_t *offsets)
{
    g_mutex_lock(&poller->lock);
    g_clear_pointer(&poller->offsets, rd_kafka_topic_partition_list_destroy);
    poller->offsets = offsets;
    poller->are_offsets_sent = false;
    g_mutex_unlock(&poller->lock);
}

void metadata_poller_stop(struct metadata_poller *poller, int64_t deadline_us)
{
    g_mutex_lock(&poller->lock);
    poller->is_stopping = true;
    g_cond_broadcast(&poller->changed);
    while (!poller->has_ended && g_cond_wait_until(&poller->changed, &poller->lock, deadline_us))
        continue;
    g_mutex_unlock(&poller->lock);
    g_atomic_rc_box_release_full(poller, poller_clear);
}
