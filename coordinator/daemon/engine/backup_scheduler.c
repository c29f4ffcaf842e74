#include "coordinator/daemon/engine/backup_scheduler.h"

#include <sys/resource.h>

#include "common/base/json.h"
#include "coordinator/backup/backup.h"
#include "coordinator/daemon/cluster/cluster.h"
#include "coordinator/host/admin_client.h"
#include "coordinator/host/child.h"

constexpr int64_t RETRY_DELAY_MAX_US = MINUTE_US;
constexpr int64_t BACKUP_TIMEOUT_US = 2 * HOUR_US;
constexpr guint REQUESTS_MAX = 8;
constexpr int BACKUP_NICENESS = 10;

struct backup_job {
    char *destination;
    json_t *response; /* nullptr for a scheduled backup */
    json_t *result;   /* the backup record, from the child */
    struct child *child;
};

struct backup_scheduler {
    struct engine_context *context;
    struct backup_info info;
    GQueue requests; /* of struct backup_job */
    struct backup_job *running;
    struct backup_record last_scheduled;
    bool is_last_scheduled_read;
    int64_t retry_at_us;
    int64_t last_success_started_us; /* of a scheduled backup in this run, or 0 */
};

void backup_scheduler_run_child(void)
{
    struct child_context child;
    bootstrap_child(&child, "backup");
    setpriority(PRIO_PROCESS, 0, BACKUP_NICENESS);
    struct backup_setup setup = backup_setup_decode(&child.role);
    struct repository repository = {.location = g_strndup(setup.destination.bytes, setup.destination.size),
                                    .pipeline = child.settings->pipeline};
    struct backup_record record = {};
    GError *error = nullptr;
    if (!backup_create(&repository, setup.is_scheduled, &record, &error))
        child_exit_with_error(error);
    struct buffer body = {};
    json_message_encode(
        &(struct json_message){text_from_string(json_dumps(backup_record_to_json(&record), JSON_COMPACT))},
        &body);
    channel_send(&child.channel, MESSAGE_STATUS, &body);
    _exit(EXIT_DONE);
}

struct backup_scheduler *backup_scheduler_new(struct engine_context *context)
{
    return g_memdup2(&(struct backup_scheduler){.context = context}, sizeof(struct backup_scheduler));
}

const struct backup_info *backup_scheduler_get_info(const struct backup_scheduler *scheduler)
{
    return &scheduler->info;
}

/* `failure` is nullptr if the running backup succeeded. */
static void finish_job(struct backup_scheduler *scheduler, const char *failure)
{
    struct backup_job *job = g_steal_pointer(&scheduler->running);
    struct backup_info *info = &scheduler->info;
    if (!failure)
        log_info("backed up to %s", json_get_string(job->result, "path"));
    else if (job->response || g_strcmp0(failure, info->failure) != 0)
        log_error("backup failed: %s", failure);

    if (job->response) {
        json_object_update_new(job->response, failure ? admin_build_error_response(failure, false)
                                                      : json_incref(job->result));
    } else {
        int64_t retry_delay_us =
            MIN(scheduler->context->settings->pipeline->backup_every, RETRY_DELAY_MAX_US);
        string_set(&info->failure, failure);
        info->failed_wall_us = g_get_real_time();
        scheduler->retry_at_us = failure ? g_get_monotonic_time() + retry_delay_us : 0;
        scheduler->is_last_scheduled_read = false;
        scheduler->last_success_started_us = failure ? 0 : info->started_us;
    }
    info->pid = 0;
    g_clear_pointer(&job->child, child_terminate);
    json_decref(job->response);
    json_decref(job->result);
    g_free(job->destination);
    g_free(job);
}

static void on_backup_message(void *data, struct message *message)
{
    struct backup_scheduler *scheduler = data;
    struct text json = json_message_decode(&message->body).json;
    scheduler->running->result = json_loadb(json.bytes, json.size, 0, nullptr);
}

static void on_backup_exit(void *data, const struct child_exit *exit)
{
    struct backup_scheduler *scheduler = data;
    scheduler->running->child = nullptr;
    g_autofree char *reason = g_strconcat(exit->has_message ? "" : "its process ", exit->reason, nullptr);
    finish_job(scheduler, scheduler->running->result ? nullptr : reason);
}

static void start_job(struct backup_scheduler *scheduler, struct backup_job *job, int64_t now_us)
{
    static const struct child_hooks hooks = {on_backup_message, on_backup_exit};
    scheduler->running = job;
    scheduler->info.started_us = now_us;
    SCOPED_BUFFER(setup);
    backup_setup_encode(&(struct backup_setup){text_from_string(job->destination), !job->response}, &setup);
    g_autoptr(GError) error = nullptr;
    job->child = child_start((const char *[]){"tillring", "backer", nullptr}, &hooks, scheduler, &error);
    if (job->child && child_connect(job->child, scheduler->context->settings, &setup, -1, &error))
        scheduler->info.pid = job->child->pid;
    else
        finish_job(scheduler, error->message);
}

static struct backup_job *create_job(const char *destination, json_t *response)
{
    struct backup_job job = {.destination = g_strdup(destination), .response = response};
    return g_memdup2(&job, sizeof job);
}

static bool is_backup_due(struct backup_scheduler *scheduler)
{
    const struct engine_context *context = scheduler->context;
    struct backup_record *last = &scheduler->last_scheduled;
    if (!cluster_get_leadership(context->cluster).may_deliver)
        return false;
    if (!scheduler->is_last_scheduled_read) {
        backup_record_clear(last);
        *last = backup_record_read(context->state_directory, true);
        scheduler->is_last_scheduled_read = true;
    }
    const struct pipeline_settings *pipeline = context->settings->pipeline;
    int64_t due_us = backup_get_due_us(pipeline, last, backup_get_content_digest(context->commit));
    /* The wall clock is needed only for the age of a backup from an earlier run. */
    if (due_us != TIME_NEVER && scheduler->last_success_started_us &&
        g_strcmp0(last->repository, pipeline->backup_to) == 0)
        return g_get_monotonic_time() - scheduler->last_success_started_us >= pipeline->backup_every;
    return g_get_real_time() >= due_us;
}

void backup_scheduler_tick(struct backup_scheduler *scheduler, int64_t now_us)
{
    const struct engine_context *context = scheduler->context;
    const char *destination = context->settings->pipeline->backup_to;
    if (!destination || !cluster_get_leadership(context->cluster).may_deliver)
        string_set(&scheduler->info.failure, nullptr);
    if (scheduler->running && now_us - scheduler->info.started_us > BACKUP_TIMEOUT_US)
        finish_job(scheduler, "timed out after two hours");
    if (scheduler->running)
        return;
    if (scheduler->requests.length)
        start_job(scheduler, g_queue_pop_head(&scheduler->requests), now_us);
    else if (context->mode == RUN_FOLLOW && !context->is_stopping && now_us >= scheduler->retry_at_us &&
             is_backup_due(scheduler))
        start_job(scheduler, create_job(destination, nullptr), now_us);
}

json_t *backup_scheduler_request(struct backup_scheduler *scheduler, const char *destination, GError **error)
{
    if (scheduler->requests.length >= REQUESTS_MAX) {
        error_set(error, "%u backups are waiting already", REQUESTS_MAX);
        return nullptr;
    }
    json_t *response = json_object();
    g_queue_push_tail(&scheduler->requests, create_job(destination, json_incref(response)));
    backup_scheduler_tick(scheduler, g_get_monotonic_time());
    return response;
}

bool backup_scheduler_finish(struct backup_scheduler *scheduler)
{
    const struct engine_context *context = scheduler->context;
    while (scheduler->running || (scheduler->running = g_queue_pop_head(&scheduler->requests)))
        finish_job(scheduler, "tillring stopped before the backup was complete");
    if (context->mode == RUN_FOLLOW || context->is_stopping || context->has_failed ||
        !is_backup_due(scheduler))
        return true;
    g_auto(BackupRecord) record = {};
    g_autoptr(GError) error = nullptr;
    const struct pipeline_settings *pipeline = context->settings->pipeline;
    if (!backup_create(&(struct repository){.location = pipeline->backup_to, .pipeline = pipeline}, true,
                       &record, &error))
        log_error("backup failed: %s", error->message);
    return !error;
}
