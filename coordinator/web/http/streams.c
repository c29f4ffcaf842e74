#include "coordinator/web/http/streams.h"

#include "common/base/timer_source.h"
#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/slices.h"
#include "coordinator/web/api/token.h"
#include "coordinator/web/http/subscriber.h"

/* CPU budgets, each as the divisor of a fraction. */
constexpr int HOST_CPU_DIVISOR = 16;      /* of the usable CPUs, for all streams together */
constexpr int THREAD_CPU_DIVISOR = 2;     /* of this thread, as an upper limit on that */
constexpr int TOPIC_CPU_DIVISOR = 16;     /* of this thread, for one document */
constexpr int SLOW_TOPIC_CPU_DIVISOR = 4; /* instead, if the delay would exceed TOPIC_DELAY_US */
constexpr int64_t TOPIC_DELAY_US = 400'000;

/* The limits of the token bucket of CPU time. */
constexpr int64_t CREDIT_MAX_US = 60'000;
constexpr int64_t DEBT_MAX_US = 50'000;

constexpr int64_t TIME_SLICE_US = 8000; /* after this, rendering yields to requests */
constexpr int PULSE_INTERVAL_MS = 2000;
constexpr int64_t RESPONSE_REFRESH_AGE_US = 700'000;
constexpr int64_t RESPONSE_AGE_MAX_US = 3 * PULSE_INTERVAL_MS * 1000;

struct event_stream {
    struct subscriber subscriber;
    bool started, is_recipient;
    uint64_t version;   /* of the last document sent; valid if `started` */
    int64_t expires_us; /* of its token */
};

/* One document, and its streams whose tokens have the same scope. */
struct stream_topic {
    GList link;
    char *name;
    struct query_parameters query; /* it borrows no text */
    GArray *streams;
    bool is_dirty; /* the document may have changed */
    int64_t not_before_us;
    int64_t waiting_since_us; /* when it began to wait for the cache warmer; or 0 */
    int64_t newest_event_us;  /* as of its last time slice, so a delayed document does not look fresh */

    /* Valid between rendering and sending. */
    struct buffer document;
    bool has_error;
    int64_t cost_us;
};

struct streams {
    struct site *site;
    GHashTable *topics; /* by name */
    GQueue queue;       /* of topics, least recently served first */
    size_t count, count_max;
    GSource *timer;
    int64_t newest_event_us; /* as of the last time slice */
    int64_t cpu_divisor;     /* elapsed microseconds for each microsecond of CPU credit */
    int64_t credit_us, credited_at_us;
};

#define EACH_TOPIC(streams, topic)                                                                           \
    for (struct stream_topic *topic = (void *)(streams)->queue.head, *next;                                  \
         topic && (next = (void *)topic->link.next, 1); topic = next)

#define EACH_STREAM(topic, stream)                                                                           \
    for (struct event_stream *stream = (void *)(topic)->streams->data,                                       \
                             *end = stream + (topic)->streams->len;                                          \
         stream < end; stream++)

static void charge_cpu_time(struct streams *streams, int64_t cost_us)
{
    int64_t now_us = g_get_monotonic_time();
    int64_t accrued_us =
        MIN(streams->credit_us + (now_us - streams->credited_at_us) / streams->cpu_divisor, CREDIT_MAX_US);
    streams->credit_us = MAX(accrued_us - cost_us, -DEBT_MAX_US);
    streams->credited_at_us = now_us;
}

static void schedule_time_slice(struct streams *streams)
{
    int64_t at_us = TIME_NEVER;
    EACH_TOPIC (streams, topic)
        if (topic->is_dirty && (at_us = MIN(at_us, topic->not_before_us)) <= streams->credited_at_us)
            break;
    /* Beginning a snapshot costs as much as several documents, so wait until the credit covers a whole time
     * slice. */
    int64_t credit_ready_us =
        streams->credited_at_us + MAX(TIME_SLICE_US - streams->credit_us, 0) * streams->cpu_divisor;
    g_source_set_ready_time(streams->timer, at_us == TIME_NEVER ? -1 : MAX(at_us, credit_ready_us));
}

/* A sink's problem does not affect the figures, so it is not shown on every store's screen. */
static const char *find_first_problem(const struct status *status)
{
    STATUS_FOREACH (problem, status->problems)
        if (!g_str_has_prefix(*problem, "sink "))
            return *problem;
    return nullptr;
}

/* Writes the heartbeat event, from which a page determines whether its figures are fresh. */
static void put_pulse(struct site *site, const struct stream_topic *topic, struct buffer *out)
{
    struct admin_response response = response_cache_get(site->responses, ADMIN_STATUS);
    bool is_fresh =
        response.received_us && g_get_monotonic_time() - response.received_us < RESPONSE_AGE_MAX_US;
    const char *state =
        response.json ? json_string_value(json_object_get(response.json, "state")) : "unreachable";
    put_object(out, nullptr);
    put_time(out, "now", g_get_real_time());
    put_time(out, "newest_event_at", topic->newest_event_us);
    put_text(out, "state", text_from_string(is_fresh ? state : nullptr));
    bool shows_problem =
        is_fresh && response.status && access_check(ACCESS_CHAIN, &topic->query, nullptr, nullptr);
    put_text(out, "problem", text_from_string(shows_problem ? find_first_problem(response.status) : nullptr));
    end_object(out);
}

/* Every event goes through this function, so none is sent after the stream's token has expired. */
static void send_event(struct event_stream *stream, const char *event, const struct buffer *json)
{
    if (g_get_real_time() < stream->expires_us) {
        subscriber_send(&stream->subscriber, event, buffer_get_text(json));
    } else if (!stream->subscriber.broken) {
        subscriber_send(&stream->subscriber, "refusal",
                        text_from_string("{\"error\":\"" TOKEN_EXPIRED_MESSAGE "\",\"status\":401}"));
        stream->subscriber.broken = true;
    }
}

static bool select_recipients(struct stream_topic *topic, uint64_t version)
{
    bool has_recipient = false;
    EACH_STREAM (topic, stream) {
        stream->is_recipient =
            (!stream->started || stream->version != version) && subscriber_poll_drained(&stream->subscriber);
        stream->version = stream->is_recipient ? version : stream->version;
        has_recipient |= stream->is_recipient;
    }
    return has_recipient;
}

/* Returns false if there is nothing to send.  `failure` is the error from snapshot_begin(), or nullptr. */
static bool render_topic(struct site *site, struct stream_topic *topic, const GError *failure, int64_t now_us)
{
    const struct query_parameters *query = &topic->query;
    const struct api_resource *resource = query->resource;
    g_autoptr(GError) error = failure ? g_error_copy(failure) : nullptr;
    uint64_t version = UINT64_MAX - !failure;
    if (!failure && access_check(resource->access, query, site->snapshot, &error)) {
        response_cache_poll(site->responses, resource->commands, now_us - RESPONSE_REFRESH_AGE_US);
        slices_poll(site, query, false, now_us - RESPONSE_REFRESH_AGE_US);
        if (!response_cache_poll(site->responses, resource->commands, now_us - RESPONSE_AGE_MAX_US) ||
            !slices_poll(site, query, false, now_us - RESPONSE_AGE_MAX_US))
            return false;
        version = resource->get_version(site, query) ^ slices_hash_parts(site, query);
    }
    if (!select_recipients(topic, version))
        return false;
    topic->has_error = error || !resource->render(site, query, &topic->document, &error);
    if (topic->has_error) {
        topic->document.size = 0;
        site_put_error(error, &query->caller, &topic->document);
    }
    return true;
}

static void send_document(struct site *site, struct stream_topic *topic)
{
    SCOPED_BUFFER(pulse);
    put_pulse(site, topic, &pulse);
    EACH_STREAM (topic, stream) {
        if (!stream->is_recipient)
            continue;
        if (!stream->started)
            send_event(stream, "pulse", &pulse);
        stream->started = true;
        send_event(stream, topic->has_error ? "refusal" : "update", &topic->document);
    }
    buffer_free(&topic->document);
    topic->not_before_us =
        g_get_monotonic_time() +
        MAX(MIN(topic->cost_us * TOPIC_CPU_DIVISOR, TOPIC_DELAY_US), topic->cost_us * SLOW_TOPIC_CPU_DIVISOR);
}

static bool waits_for_warmer(struct site *site, struct stream_topic *topic, int64_t now_us)
{
    if (!topic->query.resource->uses_totals_cache)
        return false;
    int64_t requested_us = topic->waiting_since_us ? topic->waiting_since_us : now_us;
    topic->waiting_since_us = cache_warmer_poll(site->warmer, requested_us) ? 0 : requested_us;
    return topic->waiting_since_us != 0;
}

static gboolean run_time_slice(void *context)
{
    struct streams *streams = context;
    struct site *site = streams->site;
    int64_t started_us = get_thread_cpu_time_us();
    g_autoptr(GError) failure = nullptr;
    g_autoptr(GPtrArray) rendered = g_ptr_array_new();
    if (site_begin_snapshot(site, &failure))
        streams->newest_event_us = commit_find_newest_event_us(site->snapshot->commit);
    int64_t now_us = g_get_monotonic_time();
    EACH_TOPIC (streams, topic) {
        if (!topic->is_dirty || topic->not_before_us > now_us)
            continue;
        topic->is_dirty = false;
        int64_t topic_started_us = get_thread_cpu_time_us();
        if (!failure && waits_for_warmer(site, topic, now_us))
            continue;
        topic->newest_event_us = streams->newest_event_us;
        if (render_topic(site, topic, failure, now_us))
            g_ptr_array_add(rendered, topic);
        topic->cost_us = get_thread_cpu_time_us() - topic_started_us;
        if (g_get_monotonic_time() - now_us > TIME_SLICE_US)
            break;
    }
    snapshot_end(site->snapshot);

    for (guint i = 0; i < rendered->len; i++) {
        struct stream_topic *topic = rendered->pdata[i];
        send_document(site, topic);
        g_queue_unlink(&streams->queue, &topic->link);
        g_queue_push_tail_link(&streams->queue, &topic->link);
    }
    charge_cpu_time(streams, get_thread_cpu_time_us() - started_us);
    schedule_time_slice(streams);
    return G_SOURCE_CONTINUE;
}

static void remove_broken_streams(struct streams *streams, struct stream_topic *topic)
{
    for (guint i = topic->streams->len; i-- > 0;) {
        struct subscriber *subscriber = &g_array_index(topic->streams, struct event_stream, i).subscriber;
        if (!subscriber->broken)
            continue;
        subscriber_close(subscriber);
        g_array_remove_index_fast(topic->streams, i);
        streams->count--;
    }
    if (topic->streams->len)
        return;
    g_queue_unlink(&streams->queue, &topic->link);
    g_hash_table_remove(streams->topics, topic->name);
    g_array_unref(topic->streams);
    g_free(topic->name);
    g_free(topic);
}

/* Sends the heartbeat, and detects the clients that have disconnected or caught up. */
static gboolean send_pulses(void *context)
{
    struct streams *streams = context;
    if (!streams->count)
        return G_SOURCE_CONTINUE;
    int64_t started_us = get_thread_cpu_time_us();
    response_cache_poll(streams->site->responses, ADMIN_BIT(STATUS), g_get_monotonic_time());
    EACH_TOPIC (streams, topic) {
        SCOPED_BUFFER(pulse);
        put_pulse(streams->site, topic, &pulse);
        EACH_STREAM (topic, stream)
            if (subscriber_poll_drained(&stream->subscriber))
                send_event(stream, "pulse", &pulse);
        remove_broken_streams(streams, topic);
    }
    charge_cpu_time(streams, get_thread_cpu_time_us() - started_us);
    streams_notify_commit(streams);
    return G_SOURCE_CONTINUE;
}

struct streams *streams_new(struct site *site, size_t count_max, double cpu_count)
{
    struct streams *streams = g_new(struct streams, 1);
    *streams =
        (struct streams){site,
                         g_hash_table_new(g_str_hash, g_str_equal),
                         .count_max = count_max,
                         .newest_event_us = TIME_NONE,
                         .timer = timer_source_new(run_time_slice, streams),
                         .cpu_divisor = MAX((int64_t)(HOST_CPU_DIVISOR / cpu_count), THREAD_CPU_DIVISOR),
                         .credit_us = CREDIT_MAX_US};
    g_timeout_add(PULSE_INTERVAL_MS, send_pulses, streams);
    return streams;
}

bool streams_are_full(const struct streams *streams)
{
    return streams->count >= streams->count_max;
}

static struct stream_topic *find_or_add_topic(struct streams *streams, const struct query_parameters *request)
{
    struct query_parameters query = {request->resource,           request->caller,      request->selection,
                                     .date_us = request->date_us, .from_us = TIME_NONE, .to_us = TIME_NONE};
    g_autofree char *parameters = query_parameters_encode(&query);
    g_autofree char *caller = g_base64_encode((const guchar *)query.caller.name, query.caller.name_size);
    g_autofree char *name =
        g_strdup_printf("%d %s %s?%s", query.caller.kind, caller, query.resource->path, parameters);
    struct stream_topic *topic = g_hash_table_lookup(streams->topics, name);
    if (topic) {
        g_queue_unlink(&streams->queue, &topic->link);
    } else {
        topic = g_new(struct stream_topic, 1);
        *topic = (struct stream_topic){
            .name = g_steal_pointer(&name),
            .newest_event_us = streams->newest_event_us,
            .query = query,
            .streams = g_array_new(false, false, sizeof(struct event_stream)),
        };
        g_hash_table_insert(streams->topics, topic->name, topic);
    }
    /* The new client has no document yet, so its topic goes first. */
    g_queue_push_head_link(&streams->queue, &topic->link);
    return topic;
}

void streams_add(struct streams *streams, int fd, const struct query_parameters *query, int64_t expires_us)
{
    struct stream_topic *topic = find_or_add_topic(streams, query);
    struct event_stream stream = {.subscriber = subscriber_open(fd), .expires_us = expires_us};
    g_array_append_val(topic->streams, stream);
    streams->count++;
    topic->is_dirty = true;
    response_cache_poll(streams->site->responses, ADMIN_BIT(STATUS),
                        g_get_monotonic_time() - RESPONSE_REFRESH_AGE_US);
    schedule_time_slice(streams);
}

void streams_notify_commit(struct streams *streams)
{
    EACH_TOPIC (streams, topic)
        topic->is_dirty = true;
    schedule_time_slice(streams);
}

void streams_notify_data_ready(struct streams *streams)
{
    EACH_TOPIC (streams, topic)
        topic->is_dirty |=
            topic->query.resource->commands || topic->waiting_since_us || streams->site->slice_client;
    schedule_time_slice(streams);
}
