#include "coordinator/daemon/engine/service_supervisor.h"

#include <sys/resource.h>

#include "common/base/backoff.h"
#include "common/base/json.h"
#include "coordinator/daemon/cluster/cluster.h"
#include "coordinator/daemon/engine/catch_up.h"
#include "coordinator/host/admin_client.h"
#include "coordinator/host/child.h"
#include "coordinator/query/table_set.h"
#include "coordinator/sink/table_digest.h"

constexpr int64_t BACKOFF_MIN_US = 50'000;
constexpr int64_t BACKOFF_MAX_US = 10 * SECOND_US;
constexpr int64_t BACKOFF_RESET_UPTIME_US = 30 * SECOND_US;

/* A sink reports after every write, and its writes time out sooner than this. */
constexpr int64_t SINK_REPORT_TIMEOUT_US = 120 * SECOND_US;
constexpr int64_t FLUSH_ON_STOP_TIMEOUT_US = 5 * SECOND_US;
constexpr int64_t ELECTION_TIMEOUT_US = 30 * SECOND_US; /* for a run with an end */
constexpr int64_t RESYNC_FAILURE_US = 10 * SECOND_US;   /* after this, `resync` reports a failing sink */
constexpr int FLUSH_FAILURES_MAX = 5;
constexpr int SERVICE_NICENESS = 10;

struct service {
    struct engine_context *context;
    struct service_info info;
    struct child *child;
    int failure_count;
    int64_t started_us, backoff_us, next_start_us, reported_us;
    struct committed_message notified;
    int64_t term; /* with which the process was started */
    int64_t resync_serial, resync_started_us;
    json_t *resync_response; /* of a pending resync; borrowed from `resync_responses` */
};

struct service_supervisor {
    struct engine_context *context;
    struct service *services;
    size_t service_count;
    int64_t flush_started_us;
    int64_t opened_epoch, seen_epoch, tables_digest;
    struct catch_up catch_up;
    json_t *resync_responses; /* by sink name */
};

struct service_supervisor *service_supervisor_new(struct engine_context *context)
{
    return g_memdup2(&(struct service_supervisor){.context = context, .resync_responses = json_object()},
                     sizeof(struct service_supervisor));
}

/* `failure` is nullptr after a success. */
static void end_resync(struct service *service, const char *failure)
{
    json_t *response = g_steal_pointer(&service->resync_response);
    if (!response)
        return;
    g_autofree char *message =
        g_strdup_printf("[%s] is not reconciled: %s", service->info.title, failure ?: "");
    json_object_update_new(response, failure
                                         ? admin_build_error_response(message, false)
                                         : json_pack("{ss sI}", "sink", service->info.sink->section.name,
                                                     "batch", (json_int_t)service->context->durable_batch));
}

static void handle_sink_report(struct service *service)
{
    json_t *report = service->info.report;
    const json_t *control = json_object_get(report, "control");
    const char *problem = json_find_string(report, "problem");
    if (service->context->cluster)
        cluster_require_term(service->context->cluster,
                             json_integer_value(json_object_get(control, "required_term")));
    if (json_integer_value(json_object_get(control, "resync_serial")) == service->resync_serial)
        end_resync(service, json_find_string(report, "listing_error")
                                ?: json_get_number(report, "rows_refused") > 0 ? problem
                                                                               : nullptr);
    else if (json_is_true(json_object_get(control, "is_failing")) &&
             service->reported_us - service->resync_started_us > RESYNC_FAILURE_US)
        end_resync(service, problem);
    json_object_del(report, "control");
}

static void on_service_message(void *data, struct message *message)
{
    struct service *service = data;
    struct status_message status = status_message_decode(&message->body);
    service->reported_us = g_get_monotonic_time();
    service->info.delivered_batch = MIN(status.delivered_batch, service->context->durable_batch);
    json_decref(service->info.report);
    service->info.report = json_loadb(status.json.bytes, status.json.size, 0, nullptr);
    if (service->info.sink)
        handle_sink_report(service);
    string_set(&service->info.problem, nullptr);
    context_schedule_step(service->context, 0);
}

/* While the engine flushes, a service that has a definite error is not restarted. */
static void handle_failure(struct service *service, const char *reason, bool is_definite, int64_t now_us)
{
    struct engine_context *context = service->context;
    struct service_info *info = &service->info;
    g_clear_pointer(&service->child, child_terminate);
    info->pid = 0;
    if (now_us - service->started_us > BACKOFF_RESET_UPTIME_US)
        service->backoff_us = service->failure_count = 0;
    service->failure_count++;
    service->backoff_us = backoff_get_next_us(service->backoff_us, BACKOFF_MIN_US, BACKOFF_MAX_US);
    service->next_start_us = now_us + service->backoff_us;
    bool is_abandoned =
        context->phase == ENGINE_FLUSHING && (is_definite || service->failure_count > FLUSH_FAILURES_MAX);
    info->state = is_abandoned ? SERVICE_FINISHED : SERVICE_WAITING;
    if (is_abandoned)
        log_error("[%s] was not brought up to date: %s. The next run delivers the rest", info->title, reason);
    else if (g_strcmp0(reason, info->problem) != 0)
        log_error("[%s] %s; starting it again", info->title, reason);
    context->has_failed |= is_abandoned && context->mode != RUN_FOLLOW;
    end_resync(service, reason);
    string_set(&info->problem, reason);
}

static void on_service_exit(void *data, const struct child_exit *exit)
{
    struct service *service = data;
    bool was_flushing = service->info.state == SERVICE_FLUSHING;
    service->child = nullptr;
    service->info.pid = 0;
    if (exit->status == EXIT_DONE && was_flushing)
        service->info.state = SERVICE_FINISHED;
    else
        handle_failure(service, exit->reason, exit->has_message && was_flushing, g_get_monotonic_time());
    context_schedule_step(service->context, 0);
}

static void start_service(struct service *service, struct leadership leadership, int64_t now_us)
{
    static const struct child_hooks hooks = {on_service_message, on_service_exit};
    const char *name = service->info.sink ? service->info.sink->section.name : nullptr;
    service->started_us = service->reported_us = now_us;
    service->notified = (struct committed_message){.batch = -1};
    service->term = leadership.term;
    SCOPED_BUFFER(setup);
    service_setup_encode(
        &(struct service_setup){text_from_string(name), leadership.term, leadership.inherited_batch}, &setup);
    g_autoptr(GError) error = nullptr;
    service->child = child_start((const char *[]){name ? "tillring-sink" : "tillring-web", name, nullptr},
                                 &hooks, service, &error);
    if (service->child) {
        service->info.state = SERVICE_RUNNING;
        service->info.pid = service->child->pid;
        /* Workers have priority for the CPUs.  The child starts no thread before its setup, so all inherit
         * this. */
        setpriority(PRIO_PROCESS, service->info.pid, getpriority(PRIO_PROCESS, 0) + SERVICE_NICENESS);
    }
    if (!service->child || !child_connect(service->child, service->context->settings, &setup, -1, &error))
        handle_failure(service, error->message, true, now_us);
}

void service_supervisor_open(struct service_supervisor *supervisor)
{
    struct engine_context *context = supervisor->context;
    const GPtrArray *sinks = context->settings->sinks;
    supervisor->service_count = sinks->len + (context->settings->web && context->mode != RUN_WITHOUT_SOURCES);
    supervisor->opened_epoch = context->commit->head.epoch;
    supervisor->catch_up = (struct catch_up){};
    supervisor->services = g_new(struct service, supervisor->service_count);
    for (size_t i = 0; i < supervisor->service_count; i++) {
        const struct sink_settings *sink = i < sinks->len ? sinks->pdata[i] : nullptr;
        supervisor->services[i] =
            (struct service){context, .info = {sink, .title = sink ? sink->section.title : "web"}};
    }
}

void service_supervisor_close(struct service_supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->service_count; i++) {
        struct service *service = &supervisor->services[i];
        g_clear_pointer(&service->child, child_terminate);
        end_resync(service, "tillring stopped or reloaded first; run the command again");
        json_decref(service->info.report);
        g_free(service->info.problem);
    }
    g_clear_pointer(&supervisor->services, g_free);
    supervisor->service_count = 0;
}

/* The sink of a node that does not lead has no process, and counts what the leader delivered as its own. */
static void suspend_sink(struct service *service, struct leadership leadership)
{
    struct service_info *info = &service->info;
    g_clear_pointer(&service->child, child_terminate);
    g_clear_pointer(&info->problem, g_free);
    json_decref(g_steal_pointer(&info->report));
    end_resync(service, "its process was replaced; run the command again on the leader");
    info->pid = 0;
    info->state = SERVICE_WAITING;
    info->delivered_batch = MAX(info->delivered_batch, leadership.inherited_batch);
    service->next_start_us = service->term = 0;
}

static void notify_service(const struct service_supervisor *supervisor, struct service *service,
                           struct leadership leadership)
{
    const struct engine_context *context = supervisor->context;
    /* A daemon that is stopping must not wait for a reconciliation, which its next run resumes. */
    struct committed_message message = {
        .batch = context->durable_batch,
        .is_caught_up = supervisor->catch_up.state == CATCH_UP_DONE && !context->is_stopping,
        .resync_serial = service->resync_response ? service->resync_serial : 0,
        .lease_until_us = leadership.lease_until_us};
    if (!service->info.sink)
        message = (struct committed_message){.batch = message.batch};
    bool is_last_message = context->phase == ENGINE_FLUSHING && service->info.state == SERVICE_RUNNING;
    if (memcmp(&message, &service->notified, sizeof message) == 0 ||
        (service->child->channel.out.size && !is_last_message))
        return;
    service->notified = message;
    SCOPED_BUFFER(body);
    committed_message_encode(&message, &body);
    child_send(service->child, MESSAGE_COMMITTED, &body);
}

static void step_standby_sink(struct service *service, struct leadership leadership, int64_t flushing_for_us,
                              int64_t now_us)
{
    const struct engine_context *context = service->context;
    if (context->phase != ENGINE_FLUSHING)
        return;
    if (context->is_stopping || !leadership.is_undecided)
        service->info.state = SERVICE_FINISHED;
    else if (flushing_for_us > ELECTION_TIMEOUT_US)
        handle_failure(service, cluster_get_problem(context->cluster) ?: "the election timed out", true,
                       now_us);
}

static void step_service(const struct service_supervisor *supervisor, struct service *service, int64_t now_us)
{
    const struct engine_context *context = service->context;
    struct service_info *info = &service->info;
    struct leadership leadership = cluster_get_leadership(context->cluster);
    int64_t flushing_for_us = supervisor->flush_started_us ? now_us - supervisor->flush_started_us : 0;
    bool is_flushing = context->phase == ENGINE_FLUSHING;
    if (info->sink && (!leadership.may_deliver || (service->child && service->term != leadership.term)))
        suspend_sink(service, leadership);
    if (info->delivered_batch >= info->timed_batch) {
        info->timed_batch = context->durable_batch;
        info->timed_since_us = now_us;
    }
    /* A sink reads the tables' definitions from the commit, which has the new ones from the next epoch on. */
    bool can_start = !info->sink || context->commit->head.epoch > supervisor->opened_epoch;
    if (is_flushing && !info->sink)
        info->state = SERVICE_FINISHED;
    else if (info->sink && !leadership.may_deliver)
        step_standby_sink(service, leadership, flushing_for_us, now_us);
    else if (context->is_stopping && flushing_for_us > FLUSH_ON_STOP_TIMEOUT_US)
        handle_failure(service, "the flush timed out", true, now_us);
    else if (service->child && info->sink &&
             now_us - MAX(service->reported_us, context->resumed_us) > SINK_REPORT_TIMEOUT_US)
        handle_failure(service, "the process hung", true, now_us);
    else if (info->state == SERVICE_WAITING &&
             ((can_start && now_us >= service->next_start_us) || is_flushing))
        start_service(service, leadership, now_us);
    if (!service->child)
        return;

    notify_service(supervisor, service, leadership);
    if (is_flushing && info->state == SERVICE_RUNNING) {
        child_send(service->child, MESSAGE_FINISH, nullptr);
        info->state = SERVICE_FLUSHING;
    }
}

void service_supervisor_observe_sources(struct service_supervisor *supervisor)
{
    catch_up_observe(&supervisor->catch_up, supervisor->context);
}

/* A sink process reads the tables' definitions once, and those change only between epochs. */
static void restart_outdated_sinks(struct service_supervisor *supervisor)
{
    const struct commit *commit = supervisor->context->commit;
    if (commit->head.epoch == supervisor->seen_epoch || !supervisor->context->settings->sinks->len)
        return;
    supervisor->seen_epoch = commit->head.epoch;
    g_autoptr(TableSet) set = table_set_new(commit);
    int64_t digest = 0;
    for (size_t i = 0; i < set->count; i++)
        digest ^= table_get_digest(&set->tables[i]);
    for (size_t i = 0; digest != supervisor->tables_digest && i < supervisor->service_count; i++) {
        struct service *service = &supervisor->services[i];
        if (service->info.sink && service->info.state == SERVICE_RUNNING)
            suspend_sink(service, (struct leadership){});
    }
    supervisor->tables_digest = digest;
}

void service_supervisor_step(struct service_supervisor *supervisor, int64_t now_us)
{
    struct engine_context *context = supervisor->context;
    if (context->phase == ENGINE_FLUSHING && !supervisor->flush_started_us)
        supervisor->flush_started_us = now_us;
    restart_outdated_sinks(supervisor);
    if (supervisor->catch_up.state == CATCH_UP_IDLE && context->settings->sinks->len && context->catalog)
        catch_up_start(&supervisor->catch_up, context);
    for (size_t i = 0; i < supervisor->service_count; i++)
        if (supervisor->services[i].info.state != SERVICE_FINISHED)
            step_service(supervisor, &supervisor->services[i], now_us);
}

bool service_supervisor_request_resync(struct service_supervisor *supervisor, const char *name,
                                       GError **error)
{
    struct service *service = nullptr;
    for (size_t i = 0; i < supervisor->service_count; i++)
        if (supervisor->services[i].info.sink &&
            strcmp(supervisor->services[i].info.sink->section.name, name) == 0)
            service = &supervisor->services[i];
    if (!service)
        return error_set(error, "the settings have no [sink %s]", name) || error_mark_as_usage(error);
    if (!cluster_get_leadership(supervisor->context->cluster).may_deliver)
        return error_set(
            error, "only the cluster's leader writes to sinks; run resync on that node, while it is running");
    if (!service->resync_response)
        json_object_set_new(supervisor->resync_responses, name, service->resync_response = json_object());
    service->resync_serial++;
    service->resync_started_us = g_get_monotonic_time();
    return true;
}

json_t *service_supervisor_get_resync_response(const struct service_supervisor *supervisor, const char *name)
{
    return json_incref(json_object_get(supervisor->resync_responses, name));
}

const struct service_info *service_supervisor_get_service(const struct service_supervisor *supervisor,
                                                          size_t index)
{
    return index < supervisor->service_count ? &supervisor->services[index].info : nullptr;
}

bool service_supervisor_is_finished(const struct service_supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->service_count; i++)
        if (supervisor->services[i].info.state != SERVICE_FINISHED)
            return false;
    return true;
}

int64_t service_supervisor_get_delivered_batch(const struct service_supervisor *supervisor)
{
    int64_t batch = supervisor->context->durable_batch;
    for (size_t i = 0; i < supervisor->service_count; i++)
        if (supervisor->services[i].info.sink)
            batch = MIN(batch, supervisor->services[i].info.delivered_batch);
    return batch;
}
