#include "coordinator/daemon/engine/recount_manager.h"

#include "common/base/fault_injection.h"
#include "common/base/json.h"
#include "coordinator/daemon/engine/components.h"
#include "coordinator/daemon/engine/recount_commit.h"
#include "coordinator/daemon/engine/scratch_pipeline.h"
#include "coordinator/daemon/recount/request.h"
#include "coordinator/host/filesystem.h"

/* The readers are held once a pass is this short, or has stopped getting shorter. */
constexpr int64_t SHORT_PASS_US = 500'000;

/* A pass holds the readers for this long at most, which leaves over a second of the 2 s between commits for
 * the comparison.  After one that overran, the readers alternate between holds and short releases, so that
 * the scratch pipeline catches up with any rate of input. */
constexpr int64_t HOLD_US = 700'000;
constexpr int64_t RELEASE_US = 100'000;
constexpr int OVERRUNS_AT_HOLD_US =
    3; /* each further overrun doubles the hold, so that a slow host finishes */

constexpr int64_t INCOMPLETE_RETRY_US = SECOND_US;
constexpr int RESTARTS_MAX = 5;

enum recount_state {
    RECOUNT_IDLE,
    RECOUNT_WAITING,    /* for the dimensions, the survey or `due_us`, before it plans a pass */
    RECOUNT_READING,    /* a scratch pipeline is counting part `part_index` */
    RECOUNT_HOLDING,    /* the readers are held, and their last events are being committed */
    RECOUNT_COMPARING,  /* the comparison process is writing the runs */
    RECOUNT_COMMITTING, /* the batch with the runs has been requested */
};

struct recount_manager {
    const struct engine_components *components;
    struct engine_context *context;
    enum recount_state state;
    json_t *response;

    /* The rest is zeroed between recounts. */
    struct recount_job {
        struct recount_request request;
        struct recount_query query;
        const struct settings *live_settings;
        struct settings *settings; /* as the scratch pipelines have them, but for `state` */
        GPtrArray *files, *plans;
        guint part_index;
        struct child *child;
        json_t *report;        /* the child's last message */
        json_t *part_progress; /* an array with the last report of each part */
        json_t *notes;         /* an array of strings */
        int64_t started_wall_us, due_us, pass_started_us, last_pass_us;
        int64_t held_us;         /* when the present hold, or the last pass, began */
        struct memory_loan loan; /* zeroed until the first pass */
        int restart_count, overrun_count;
        bool has_survey, is_frozen, is_merged, must_reopen_catalog;
    } job;
};

static void remove_scratch_states(const struct recount_manager *manager)
{
    g_autofree char *directory = recount_get_directory(manager->context->state_directory);
    remove_tree(directory);
}

struct recount_manager *recount_manager_new(const struct engine_components *components)
{
    struct recount_manager *manager = g_new0(struct recount_manager, 1);
    manager->components = components;
    manager->context = components->context;
    remove_scratch_states(manager);
    return manager;
}

bool recount_manager_is_active(const struct recount_manager *manager)
{
    return manager->state != RECOUNT_IDLE;
}

json_t *recount_manager_get_response(const struct recount_manager *manager)
{
    return json_incref(manager->response);
}

static void set_held(struct recount_manager *manager, bool is_held)
{
    manager->context->is_held = is_held;
    manager->job.is_frozen = false;
    batch_coordinator_set_frozen(manager->components->batches, false);
    worker_pool_update_pause(manager->components->pool);
    if (is_held)
        batch_coordinator_request_commit(manager->components->batches);
}

static void end_job(struct recount_manager *manager)
{
    struct recount_job *job = &manager->job;
    set_held(manager, false);
    /* The workers get their memory back in the next epoch, which a recount's commit starts anyway. */
    if (manager->context->resources.recount_bytes && !job->is_merged && !manager->context->is_stopping)
        worker_pool_end_epoch(manager->components->pool);
    manager->context->resources.recount_bytes = 0;
    g_clear_pointer(&job->child, child_terminate);
    recount_request_clear(&job->request);
    g_clear_pointer(&job->settings, settings_free);
    g_clear_pointer(&job->files, g_ptr_array_unref);
    g_clear_pointer(&job->plans, g_ptr_array_unref);
    json_decref(job->report);
    json_decref(job->part_progress);
    json_decref(job->notes);
    *job = (struct recount_job){};
    remove_scratch_states(manager);
    manager->state = RECOUNT_IDLE;
    context_schedule_step(manager->context, 0);
}

static void fail_job(struct recount_manager *manager, const char *reason, bool is_usage_error)
{
    g_autofree char *message = g_strdup_printf("nothing was recounted: %s", reason);
    if (manager->context->mode == RUN_FOLLOW)
        log_warning("%s", message);
    json_object_set_new(manager->response, "error", json_valid_string(text_from_string(message)));
    json_object_set_new(manager->response, "usage", json_boolean(is_usage_error));
    end_job(manager);
}

void recount_manager_cancel(struct recount_manager *manager, const char *reason)
{
    if (manager->state != RECOUNT_IDLE)
        fail_job(manager, reason, false);
}

static bool prepare_job(struct recount_manager *manager, char **arguments, GError **error)
{
    struct recount_job *job = &manager->job;
    const struct engine_context *context = manager->context;
    if (!recount_request_parse(arguments, &job->request, error) ||
        !(job->files = recount_request_list_files(&job->request, context->state_directory, error)) ||
        !(job->settings =
              scratch_pipeline_make_settings(context->settings, context->state_directory, 1, error)))
        return false;
    if (job->files->len && context->settings->slice_count > 1)
        return error_set(error,
                         "paths cannot be given in a cluster of several slices, because each slice would "
                         "count all of their events") ||
               error_mark_as_usage(error);
    job->live_settings = context->settings;
    job->query = (struct recount_query){.settings = job->settings,
                                        .is_forced = job->request.is_forced,
                                        .paths = job->files,
                                        .paths_source_index = -1};
    GPtrArray *sources = job->settings->sources;
    if (job->request.source && !g_ptr_array_find(sources, settings_find(sources, job->request.source),
                                                 (guint *)&job->query.paths_source_index))
        return error_set(error, "--source: the settings have no [source %s]", job->request.source) ||
               error_mark_as_usage(error);
    return true;
}

bool recount_manager_start(struct recount_manager *manager, char **arguments, GError **error)
{
    if (manager->state != RECOUNT_IDLE)
        return error_set(error, "another recount is running; see \"tillring status\"");
    if (manager->context->is_stopping || manager->context->phase != ENGINE_ACTIVE)
        return error_set(error, "tillring is stopping");
    if (!prepare_job(manager, arguments, error)) {
        end_job(manager);
        return false;
    }
    remove_scratch_states(manager);
    json_decref(manager->response);
    manager->response = json_object();
    manager->job.part_progress = json_array();
    manager->job.notes = json_array();
    manager->job.started_wall_us = g_get_real_time();
    manager->job.last_pass_us = TIME_NEVER;
    manager->state = RECOUNT_WAITING;
    return true;
}

static void on_child_message(void *data, struct message *message)
{
    struct recount_manager *manager = data;
    struct recount_job *job = &manager->job;
    struct text json = json_message_decode(&message->body).json;
    json_decref(job->report);
    job->report = json_loadb(json.bytes, json.size, JSON_ALLOW_NUL, nullptr);
    if (manager->state == RECOUNT_READING &&
        json_array_set(job->part_progress, job->part_index, job->report) != 0)
        json_array_append(job->part_progress, job->report);
}

static void on_child_exit(void *data, const struct child_exit *exit)
{
    struct recount_manager *manager = data;
    manager->job.child = nullptr;
    context_schedule_step(manager->context, 0);
    if (exit->status == EXIT_DONE)
        return;
    g_autofree char *reason = g_strconcat(exit->has_message ? "" : "its process ", exit->reason, nullptr);
    fail_job(manager, reason, false);
}

static bool start_child(struct recount_manager *manager, const char *role, const struct settings *settings,
                        const struct buffer *setup, GError **error)
{
    static const struct child_hooks hooks = {on_child_message, on_child_exit};
    manager->job.child = child_start((const char *[]){"tillring", role, nullptr}, &hooks, manager, error);
    return manager->job.child && child_connect(manager->job.child, settings, setup, -1, error);
}

static bool start_part(struct recount_manager *manager, guint part_index, GError **error)
{
    const struct engine_context *context = manager->context;
    struct recount_job *job = &manager->job;
    g_autofree char *directory = recount_get_scratch_directory(context->state_directory, part_index);
    g_autoptr(Settings) settings =
        scratch_pipeline_make_settings(context->settings, directory, job->loan.worker_count, error);
    SCOPED_BUFFER(setup);
    pack_int(&setup, job->loan.bytes);
    job->part_index = part_index;
    manager->state = RECOUNT_READING;
    return settings &&
           scratch_pipeline_prepare(directory, job->plans->pdata[part_index], context->commit,
                                    context->state_directory, error) &&
           start_child(manager, "recounter", settings, &setup, error);
}

static bool start_comparer(struct recount_manager *manager, guint part_count, GError **error)
{
    const struct recount_job *job = &manager->job;
    SCOPED_BUFFER(setup);
    recount_diff_setup_encode(
        &(struct recount_diff_setup){text_from_string(manager->context->state_directory), job->query.scope,
                                     part_count, job->loan.bytes, text_from_string(job->request.table)},
        &setup);
    return start_child(manager, "comparer", job->settings, &setup, error);
}

static bool start_comparison(struct recount_manager *manager, GError **error)
{
    injection_point("recount-read");
    manager->state = RECOUNT_COMPARING;
    return start_comparer(manager, manager->job.plans->len, error);
}

static bool start_survey(struct recount_manager *manager, GError **error)
{
    set_held(manager, false);
    manager->job.has_survey = true;
    manager->state = RECOUNT_WAITING;
    return start_comparer(manager, 0, error);
}

static bool may_have_forgotten_transactions(const struct engine_context *context)
{
    for (guint i = 0; i < context->settings->sources->len; i++)
        if (((const struct source_settings *)context->settings->sources->pdata[i])->updates_ttl)
            return true;
    for (guint i = 0; i < context->commit->stores->len; i++)
        if (commit_get_store(context->commit, i)->clock.oldest_us < context->commit->rules.expired_before_us)
            return true;
    return false;
}

enum plan_change { PLAN_UNCHANGED, PLAN_EXTENDED, PLAN_REPLACED };

static enum plan_change compare_plans(const GPtrArray *later, const GPtrArray *earlier)
{
    if (later->len != earlier->len)
        return PLAN_REPLACED;
    SCOPED_BUFFER(later_bytes);
    SCOPED_BUFFER(earlier_bytes);
    for (guint i = 0; i < later->len; i++) {
        if (!recount_plan_continues(later->pdata[i], earlier->pdata[i]))
            return PLAN_REPLACED;
        recount_plan_pack(later->pdata[i], &later_bytes);
        recount_plan_pack(earlier->pdata[i], &earlier_bytes);
    }
    return text_equal(buffer_get_text(&later_bytes), buffer_get_text(&earlier_bytes)) ? PLAN_UNCHANGED
                                                                                      : PLAN_EXTENDED;
}

static GPtrArray *make_plans(struct recount_manager *manager, GError **error)
{
    const struct engine_context *context = manager->context;
    struct recount_job *job = &manager->job;
    job->query.may_have_forgotten_transactions = may_have_forgotten_transactions(context);
    job->query.has_unindexed_events = context->commit->counters.retried > 0;
    GPtrArray *plans = recount_request_resolve_scope(&job->request, context->commit, &job->query, error)
                           ? catalog_plan_recount(context->catalog, &job->query, error)
                           : nullptr;
    for (guint i = 0; plans && i < plans->len; i++)
        ((struct recount_plan *)plans->pdata[i])->dimensions_id = context->commit->rules.dimensions;
    return plans;
}

/* Plans up to the committed positions, and takes the step that follows from what has changed. */
static bool start_pass(struct recount_manager *manager, int64_t now_us, GError **error)
{
    const struct engine_context *context = manager->context;
    struct recount_job *job = &manager->job;
    g_autoptr(GPtrArray) plans = make_plans(manager, error);
    if (!plans)
        return false;
    if (job->query.is_incomplete && (context->mode == RUN_WITHOUT_SOURCES || context->is_paused))
        return error_set(error,
                         "reading stopped in the middle of the range's input; let tillring read on first");
    if (job->query.is_incomplete && job->is_frozen) {
        set_held(manager, false);
        job->due_us = now_us + INCOMPLETE_RETRY_US;
        manager->state = RECOUNT_WAITING;
        return true;
    }
    if (!job->has_survey && recount_has_updates(job->settings))
        return start_survey(manager, error);
    enum plan_change change = job->plans ? compare_plans(plans, job->plans) : PLAN_EXTENDED;
    if (change == PLAN_UNCHANGED && job->is_frozen)
        return start_comparison(manager, error);
    if (change == PLAN_REPLACED) {
        if (++job->restart_count > RESTARTS_MAX)
            return error_set(error, "the range's files keep being renamed, or its partitions truncated");
        set_held(manager, false);
        remove_scratch_states(manager);
        job->last_pass_us = TIME_NEVER;
        job->has_survey = false;
    }
    g_clear_pointer(&job->plans, g_ptr_array_unref);
    job->plans = g_steal_pointer(&plans);
    job->pass_started_us = job->held_us = now_us;
    if (!job->loan.worker_count)
        job->loan = worker_pool_lend_memory(manager->components->pool);
    return start_part(manager, 0, error);
}

static bool end_part(struct recount_manager *manager, int64_t now_us, GError **error)
{
    struct recount_job *job = &manager->job;
    if (job->part_index + 1 < job->plans->len)
        return start_part(manager, job->part_index + 1, error);
    if (job->is_frozen)
        return start_comparison(manager, error);
    int64_t pass_us = now_us - job->pass_started_us;
    bool is_converging = pass_us > SHORT_PASS_US && pass_us < job->last_pass_us / 4 * 3;
    job->last_pass_us = pass_us;
    if (is_converging && manager->context->mode != RUN_WITHOUT_SOURCES)
        return start_pass(manager, now_us, error);
    set_held(manager, true);
    manager->state = RECOUNT_HOLDING;
    return true;
}

static void release_readers(struct recount_manager *manager, int64_t now_us)
{
    manager->job.overrun_count += manager->job.is_frozen;
    manager->job.due_us = now_us + RELEASE_US;
    set_held(manager, false);
}

/* Holds and releases the readers during a pass; see HOLD_US. */
static void pace_readers(struct recount_manager *manager, int64_t now_us)
{
    struct recount_job *job = &manager->job;
    const struct engine_context *context = manager->context;
    int doubling_count = job->is_frozen ? MAX(job->overrun_count + 1 - OVERRUNS_AT_HOLD_US, 0) : 0;
    int64_t hold_us = HOLD_US << doubling_count;
    if (context->is_held && now_us >= job->held_us + hold_us) {
        release_readers(manager, now_us);
    } else if (!context->is_held && job->overrun_count && now_us >= job->due_us) {
        set_held(manager, true);
        job->held_us = now_us;
    }
    if (context->is_held || job->overrun_count)
        context_schedule_step(context, context->is_held ? job->held_us + hold_us : job->due_us);
}

static bool step_reading(struct recount_manager *manager, int64_t now_us, GError **error)
{
    struct recount_job *job = &manager->job;
    if (job->child) {
        if (manager->context->mode != RUN_WITHOUT_SOURCES)
            pace_readers(manager, now_us);
        return true;
    }
    /* Otherwise the next hold would add to this one. */
    if (manager->context->is_held && !job->is_frozen)
        release_readers(manager, now_us);
    if (now_us >= job->due_us)
        return end_part(manager, now_us, error);
    context_schedule_step(manager->context, job->due_us);
    return true;
}

/* Events outside the range were not counted, and no later run will read them. */
static void add_notes(struct recount_job *job, const struct recount_plan *plan)
{
    for (guint i = 0; i < plan->files->len; i++) {
        const struct planned_file *file = recount_plan_get_file(plan, i);
        struct event_times times = recount_query_convert_times(&job->query, file->adopted_times);
        if (!file->adopted_times.kinds ||
            (times.min_us >= job->query.scope.from_us && times.max_us < job->query.scope.to_us &&
             !job->query.scope.store.size))
            continue;
        char first[TIMESTAMP_STRING_SIZE], last[TIMESTAMP_STRING_SIZE];
        timestamp_format(times.min_us, first);
        timestamp_format(times.max_us, last);
        g_autofree char *note = g_strdup_printf(
            "\"%s\" is now known, and has events from %s to %s. Those outside this recount change no total "
            "until a recount covers them.",
            file->path, first, last);
        json_array_append_new(job->notes, json_valid_string(text_from_string(note)));
    }
}

/* Called while the recount's batch is merged into the commit, where nothing can be undone. */
static void merge_into_commit(void *data, struct clock_reading now)
{
    struct recount_manager *manager = data;
    struct recount_job *job = &manager->job;
    struct commit *commit = manager->context->commit;
    bool is_one_table = json_is_true(json_object_get(job->report, "one_table"));
    recount_backdate_tables(commit, job->query.scope, is_one_table ? job->request.table : nullptr);
    for (guint i = 0; i < job->plans->len && !is_one_table; i++) {
        g_autofree char *directory = recount_get_scratch_directory(manager->context->state_directory, i);
        GError *error = nullptr;
        g_autoptr(Commit) scratch = commit_read(directory, &error);
        g_autoptr(RecountPlan) plan = scratch ? recount_plan_read(directory, &error) : nullptr;
        if (!plan)
            log_fatal("%s", error->message);
        recount_merge_names(commit, scratch, job->query.scope, json_object_get(job->report, "changed_stores"),
                            now);
        job->must_reopen_catalog |= catalog_adopt_recount(manager->context->catalog, plan, directory,
                                                          buffer_get_text(&scratch->catalog));
        add_notes(job, plan);
    }
    if (!is_one_table)
        recount_clear_stale_ranges(commit, job->query.scope);
    commit->counters.reject_bytes += json_integer_value(json_object_get(job->report, "added_reject_bytes"));
    job->is_merged = true;
    injection_point("recount-merged");
}

static int64_t sum_progress(const struct recount_job *job, const char *key)
{
    int64_t sum = 0;
    for (size_t i = 0; i < json_array_size(job->part_progress); i++)
        sum += json_integer_value(json_object_get(json_array_get(job->part_progress, i), key));
    return sum;
}

static void finish_job(struct recount_manager *manager)
{
    const struct recount_job *job = &manager->job;
    if (job->request.table &&
        table_registry_find(&manager->context->commit->tables, job->request.table) >= 0 &&
        !json_is_true(json_object_get(job->report, "one_table")))
        json_array_append_new(job->notes,
                              json_string("The range has transactions or provisional events, which "
                                          "span every table, so --table did not limit the recount."));
    json_object_del(job->report, "added_reject_bytes");
    json_object_set_new(
        job->report, "changed_stores",
        json_integer((json_int_t)json_array_size(json_object_get(job->report, "changed_stores"))));
    json_object_update_new(
        manager->response,
        json_pack("{so so so sb sI sI sI sO}", "from", json_time(job->query.scope.from_us), "to",
                  json_time(job->query.scope.to_us), "store", json_valid_string(job->query.scope.store),
                  "dry_run", job->request.is_dry_run, "batch", (json_int_t)manager->context->durable_batch,
                  "events", (json_int_t)sum_progress(job, "events"), "bytes",
                  (json_int_t)sum_progress(job, "bytes"), "notes", job->notes));
    json_object_update(manager->response, job->report);
    if (manager->context->mode == RUN_FOLLOW && !job->request.is_dry_run)
        log_info("recounted from %s to %s in batch %" G_GINT64_FORMAT, job->request.from, job->request.to,
                 manager->context->durable_batch);
    end_job(manager);
}

/* Whether the workers have applied every commit, no provisional event is still to move, and the dimensions in
 * it are the newest. */
static bool is_pipeline_at_rest(const struct recount_manager *manager)
{
    const struct engine_components *components = manager->components;
    const struct dimension_info *dimensions = dimension_manager_get_info(components->dimensions);
    return batch_coordinator_get_state(components->batches) == BATCH_READING &&
           !batch_coordinator_has_pending_moves(components->batches) &&
           dimensions->state == DIMENSIONS_APPLIED &&
           dimensions->target_id == manager->context->commit->rules.dimensions;
}

static bool advance_job(struct recount_manager *manager, int64_t now_us, GError **error)
{
    struct batch_coordinator *batches = manager->components->batches;
    struct recount_job *job = &manager->job;
    switch (manager->state) {
    case RECOUNT_WAITING:
        return job->child || now_us < job->due_us || !is_pipeline_at_rest(manager) ||
               start_pass(manager, now_us, error);
    case RECOUNT_READING:
        return step_reading(manager, now_us, error);
    case RECOUNT_HOLDING:
        if (!is_pipeline_at_rest(manager) || batch_coordinator_is_commit_requested(batches) ||
            reject_replay_is_active(manager->components->replay))
            return true;
        batch_coordinator_set_frozen(batches, job->is_frozen = true);
        return start_pass(manager, now_us, error);
    case RECOUNT_COMPARING:
        if (job->child)
            return true;
        injection_point("recount-compared");
        if (job->request.is_dry_run) {
            finish_job(manager);
            return true;
        }
        batch_coordinator_commit_recount(batches, merge_into_commit, manager);
        manager->state = RECOUNT_COMMITTING;
        return true;
    default:
        if (!job->is_merged || manager->context->durable_batch != manager->context->commit->head.batch)
            return true;
        injection_point("recount-committed");
        finish_job(manager);
        return true;
    }
}

bool recount_manager_step(struct recount_manager *manager, int64_t now_us)
{
    const struct engine_context *context = manager->context;
    if (manager->state == RECOUNT_IDLE)
        return false;
    bool must_reopen_catalog = manager->job.must_reopen_catalog;
    manager->job.must_reopen_catalog = false;
    g_autoptr(GError) error = nullptr;
    if (manager->state != RECOUNT_COMMITTING && context->is_stopping)
        fail_job(manager, "tillring was stopped first", false);
    else if (manager->state != RECOUNT_COMMITTING && context->settings != manager->job.live_settings)
        fail_job(manager, "the settings were reloaded meanwhile; run it again", false);
    else if (!advance_job(manager, now_us, &error))
        fail_job(manager, error->message, error_get_exit_status(error) == EXIT_USAGE);
    return must_reopen_catalog;
}

void recount_manager_fill_status(const struct recount_manager *manager, struct status *status)
{
    static const char *const phases[] = {[RECOUNT_WAITING] = "waiting",
                                         [RECOUNT_READING] = "reading",
                                         [RECOUNT_HOLDING] = "comparing",
                                         [RECOUNT_COMPARING] = "comparing",
                                         [RECOUNT_COMMITTING] = "committing"};
    const struct recount_job *job = &manager->job;
    if (manager->state == RECOUNT_IDLE)
        return;
    bool is_first_pass = job->last_pass_us == TIME_NEVER;
    double part_fraction = json_get_number(json_array_get(job->part_progress, job->part_index), "progress");
    status->recount = status_allocate(status, 1, sizeof *status->recount);
    *status->recount = (struct status_recount){
        .from = job->request.from,
        .to = job->request.to,
        .store = job->request.store,
        .table = job->request.table,
        .dry_run = job->request.is_dry_run,
        .phase = phases[manager->state],
        .started_at = job->started_wall_us,
        .events = sum_progress(job, "events"),
        .bytes = sum_progress(job, "bytes"),
        .progress = !job->plans     ? 0
                    : is_first_pass ? (job->part_index + part_fraction) / job->plans->len
                                    : 1};
}
