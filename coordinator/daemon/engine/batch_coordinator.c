#include "coordinator/daemon/engine/batch_coordinator.h"

#include "common/base/fault_injection.h"
#include "common/schema/limits.h"
#include "common/state/journal.h"
#include "coordinator/daemon/engine/batch_policy.h"
#include "coordinator/daemon/engine/commit_builder.h"
#include "coordinator/daemon/engine/currency_election.h"

enum commit_request {
    REQUEST_NONE,
    REQUEST_PENDING,
    REQUEST_IN_BARRIER, /* the last barrier was sent after the request, so its commit satisfies it */
};

/* What the readers have reported since the last barrier. */
struct open_batch {
    bool has_events, is_full;
    bool is_memory_full; /* since the last spill */
    struct batch_shape shape;
    int spill_count;
};

/* One worker's replies to the last barrier.  A message is empty until it arrives. */
struct barrier_replies {
    struct buffer report, prepared;
    bool has_applied;
};

struct batch_coordinator {
    struct engine_context *context;
    struct batch_participants peers;
    enum batch_state state;
    int64_t state_entered_us, barrier_sent_us, spill_sent_us;
    enum commit_request request;
    struct open_batch open_batch;
    bool is_frozen;
    recount_merge_callback *merge_recount; /* nullptr unless a recount's batch is still to be merged */
    void *recount_data;
    int unapplied_spill_count; /* of the batch that is being prepared or applied */
    struct apply_cost last_apply;
    int64_t rejects_cleared_batch; /* for the next barrier */
    bool has_reached_names_limit;  /* DISTINCT_NAMES_MAX, or that of the memory plan */
    struct barrier barrier;        /* the last that was sent */
    struct barrier_replies replies[WORKERS_MAX];
    struct shard_usage shard_usage[SHARDS_MAX];
    struct batch_history history;
};

struct batch_coordinator *batch_coordinator_new(struct engine_context *context,
                                                struct batch_participants participants)
{
    struct batch_coordinator *coordinator = g_new0(struct batch_coordinator, 1);
    coordinator->context = context;
    coordinator->peers = participants;
    coordinator->barrier_sent_us = g_get_monotonic_time();
    coordinator->rejects_cleared_batch = context->commit->rules.rejects_cleared_batch;
    context->durable_batch = context->commit->head.batch;
    context->durable_counters = context->commit->counters;
    return coordinator;
}

enum batch_state batch_coordinator_get_state(const struct batch_coordinator *coordinator)
{
    return worker_pool_get_state(coordinator->peers.pool) == POOL_DOWN ? BATCH_SUSPENDED : coordinator->state;
}

static void enter_state(struct batch_coordinator *coordinator, enum batch_state state)
{
    coordinator->state = state;
    coordinator->state_entered_us = g_get_monotonic_time();
}

static int get_worker_count(const struct batch_coordinator *coordinator)
{
    return worker_pool_get_info(coordinator->peers.pool)->worker_count;
}

const struct batch_record *batch_coordinator_find_record(const struct batch_coordinator *coordinator,
                                                         int64_t batch)
{
    return batch_history_find(&coordinator->history, batch);
}

struct shard_usage batch_coordinator_get_shard_usage(const struct batch_coordinator *coordinator,
                                                     unsigned shard_index)
{
    return coordinator->shard_usage[shard_index];
}

int64_t batch_coordinator_get_last_barrier_us(const struct batch_coordinator *coordinator)
{
    return coordinator->barrier_sent_us;
}

static int get_open_spills_max(const struct batch_coordinator *coordinator)
{
    const struct worker_pool_info *info = worker_pool_get_info(coordinator->peers.pool);
    int64_t spill_bytes = info->worker_count * info->memory_plan.worker_bytes / BATCH_MEMORY_DIVISOR;
    return injection_get_spill_event_count()
               ? SPILLS_MAX
               : batch_policy_get_spills_max(coordinator->open_batch.shape, coordinator->last_apply,
                                             MAX(spill_bytes, 1));
}

int batch_coordinator_get_spills_max(const struct batch_coordinator *coordinator)
{
    return MAX(get_open_spills_max(coordinator), coordinator->unapplied_spill_count);
}

void batch_coordinator_request_commit(struct batch_coordinator *coordinator)
{
    coordinator->request = REQUEST_PENDING;
    context_schedule_step(coordinator->context, 0);
}

bool batch_coordinator_is_commit_requested(const struct batch_coordinator *coordinator)
{
    return coordinator->request != REQUEST_NONE;
}

void batch_coordinator_set_frozen(struct batch_coordinator *coordinator, bool is_frozen)
{
    coordinator->is_frozen = is_frozen;
}

bool batch_coordinator_is_frozen(const struct batch_coordinator *coordinator)
{
    return coordinator->is_frozen;
}

void batch_coordinator_commit_recount(struct batch_coordinator *coordinator, recount_merge_callback *merge,
                                      void *data)
{
    coordinator->merge_recount = merge;
    coordinator->recount_data = data;
    context_schedule_step(coordinator->context, 0);
}

void batch_coordinator_clear_rejects(struct batch_coordinator *coordinator)
{
    coordinator->rejects_cleared_batch = coordinator->context->commit->head.batch;
    batch_coordinator_request_commit(coordinator);
}

void batch_coordinator_handle_message(struct batch_coordinator *coordinator, int worker_index,
                                      struct message *message)
{
    struct barrier_replies *replies = &coordinator->replies[worker_index];
    struct open_batch *batch = &coordinator->open_batch;
    struct unpacker *in = &message->body;
    /* Until a reader reports, its messages are about the batch that the barrier has already ended. */
    bool is_current = coordinator->state != BATCH_PREPARING || replies->report.size;
    switch (message->type) {
    case MESSAGE_BATCH_PENDING:
        batch->has_events |= is_current;
        break;
    case MESSAGE_BATCH_LARGE:
        batch->shape.is_large |= is_current;
        break;
    case MESSAGE_BATCH_SCATTERED:
        batch->shape.is_scattered |= is_current;
        break;
    case MESSAGE_BATCH_FULL:
        batch->is_full |= is_current;
        break;
    case MESSAGE_MEMORY_FULL:
        batch->is_memory_full |= is_current && full_message_decode(in).spill_count == batch->spill_count;
        break;
    case MESSAGE_REPORT:
        buffer_append_text(&replies->report, unpacker_get_remaining(in));
        break;
    case MESSAGE_PREPARED:
        buffer_append_text(&replies->prepared, unpacker_get_remaining(in));
        break;
    default:
        INVARIANT(message->type == MESSAGE_APPLIED && coordinator->state == BATCH_APPLYING);
        replies->has_applied = true;
        struct applied_message applied = applied_message_decode(in);
        for (int i = 0; i < SHARDS_MAX; i++)
            if (applied.is_owned[i])
                coordinator->shard_usage[i] = applied.shards[i];
    }
}

static void open_next_batch(struct batch_coordinator *coordinator)
{
    coordinator->open_batch = (struct open_batch){};
    for (struct barrier_replies *replies = coordinator->replies; replies < coordinator->replies + WORKERS_MAX;
         replies++) {
        replies->report.size = replies->prepared.size = 0;
        replies->has_applied = false;
    }
}

static bool write_commit(struct engine_context *context, const char *injection_point_name, GError **error)
{
    if (!commit_write(context->commit, context->state_directory, error))
        return false;
    injection_point(injection_point_name);
    context->durable_batch = context->commit->head.batch;
    context->durable_counters = context->commit->counters;
    return true;
}

void batch_coordinator_start_epoch(struct batch_coordinator *coordinator, int64_t now_us)
{
    struct engine_context *context = coordinator->context;
    g_autoptr(GError) error = nullptr;
    /* This write fences off the old epoch, and syncs a record that may have been only in the page cache. */
    context->commit->head.epoch++;
    commit_apply_settings(context->commit, context->settings->pipeline);
    bool is_durable = write_commit(context, "epoch-raised", &error);
    if (is_durable)
        catalog_handle_commit(context->catalog);
    if (!is_durable || !worker_pool_start_epoch(coordinator->peers.pool, &error)) {
        worker_pool_report_failure(coordinator->peers.pool, error->message, true, g_get_monotonic_time());
        return;
    }
    open_next_batch(coordinator);
    split_assigner_reset(coordinator->peers.assigner, catalog_get_splits(context->catalog),
                         get_worker_count(coordinator), now_us);
    enter_state(coordinator, BATCH_APPLYING);
}

bool batch_coordinator_has_pending_moves(const struct batch_coordinator *coordinator)
{
    for (int i = 0; i < SHARDS_MAX; i++)
        if (coordinator->shard_usage[i].has_pending_moves)
            return true;
    return false;
}

static struct batch_cause find_cause(const struct batch_coordinator *coordinator)
{
    const struct engine_context *context = coordinator->context;
    const struct batch_participants *peers = &coordinator->peers;
    const struct open_batch *batch = &coordinator->open_batch;
    const struct rules *rules = &context->commit->rules;
    int64_t delivered_batch = service_supervisor_get_delivered_batch(peers->services);
    return batch_policy_find_cause((struct batch_demand){
        .is_full = batch->is_full || batch_policy_commits_early(batch->shape, coordinator->last_apply) ||
                   (batch->is_memory_full && batch->spill_count + 1 >= get_open_spills_max(coordinator)),
        .is_requested = coordinator->request != REQUEST_NONE,
        .has_new_dimensions = dimension_manager_get_info(peers->dimensions)->target_id != rules->dimensions ||
                              batch_coordinator_has_pending_moves(coordinator),
        .has_catalog_change = catalog_needs_commit(context->catalog),
        .has_events = batch->has_events,
        .closes_window = time_tracker_closes_window(peers->time),
        .is_present_stale = time_tracker_is_present_stale(peers->time),
        .can_delete_windows = batch_policy_can_delete_windows(rules, delivered_batch) ||
                              table_registry_can_delete_windows(&context->commit->tables, delivered_batch),
        .is_input_drained =
            context->mode != RUN_FOLLOW && !catalog_is_scanning(context->catalog) &&
            split_assigner_is_drained(peers->assigner, catalog_get_splits(context->catalog))});
}

bool batch_coordinator_needs_batch(const struct batch_coordinator *coordinator)
{
    return find_cause(coordinator).name != nullptr;
}

static void send_barrier(struct batch_coordinator *coordinator, const char *cause, int64_t now_us)
{
    const struct batch_participants *peers = &coordinator->peers;
    const struct commit *commit = coordinator->context->commit;
    struct barrier *barrier = &coordinator->barrier;
    *barrier = (struct barrier){commit->head.batch + 1, commit->counters.reject_bytes, commit->rules};
    barrier->rules.dimensions = dimension_manager_get_info(peers->dimensions)->target_id;
    barrier->rules.rejects_cleared_batch = coordinator->rejects_cleared_batch;
    /* The recount's runs were computed under the committed rules. */
    if (coordinator->merge_recount) {
        barrier->rules = commit->rules;
        worker_pool_announce_recount(peers->pool, barrier->batch);
    }
    if (barrier->rules.rejects_cleared_batch != commit->rules.rejects_cleared_batch)
        barrier->reject_bytes = 0;
    SCOPED_BUFFER(watermarks);
    int64_t newest_watermark_us = time_tracker_encode_watermarks(peers->time, &watermarks);
    if (watermarks.size)
        barrier->rules.watermark_batch = barrier->batch;
    batch_policy_apply_retention(coordinator->context->settings, newest_watermark_us,
                                 service_supervisor_get_delivered_batch(peers->services), barrier);

    SCOPED_BUFFER(body);
    barrier_encode(barrier, &body);
    buffer_append_text(&body, buffer_get_text(&watermarks));
    worker_pool_broadcast(peers->pool, MESSAGE_BARRIER, &body);
    *batch_history_get_slot(&coordinator->history, barrier->batch) =
        (struct batch_record){.cause = cause,
                              .spill_count = coordinator->open_batch.spill_count + 1,
                              .read_us = now_us - coordinator->barrier_sent_us};
    coordinator->barrier_sent_us = now_us;
    coordinator->unapplied_spill_count = coordinator->open_batch.spill_count + 1;
    open_next_batch(coordinator);
    if (coordinator->request == REQUEST_PENDING && !coordinator->merge_recount)
        coordinator->request = REQUEST_IN_BARRIER;
    enter_state(coordinator, BATCH_PREPARING);
    injection_point("barrier-called");
}

static void step_reading(struct batch_coordinator *coordinator, int64_t now_us)
{
    struct open_batch *batch = &coordinator->open_batch;
    /* With no input, no commit will show that a failure has ended. */
    if (!batch->has_events && now_us - coordinator->state_entered_us > FAILURE_EXPIRY_US)
        worker_pool_clear_failure(coordinator->peers.pool);
    if (coordinator->merge_recount)
        send_barrier(coordinator, "recount", now_us);
    if (coordinator->is_frozen)
        return;
    struct batch_cause cause = find_cause(coordinator);
    if (!cause.name || (coordinator->context->is_stopping && coordinator->request == REQUEST_NONE))
        return;
    if (batch->is_memory_full && !cause.is_urgent) {
        worker_pool_broadcast(coordinator->peers.pool, MESSAGE_SPILL, nullptr);
        batch->is_memory_full = false;
        batch->spill_count++;
        coordinator->spill_sent_us = now_us;
    }
    const struct engine_context *context = coordinator->context;
    int64_t trigger_us = batch_policy_get_trigger_us(batch->shape, context->settings->pipeline->trigger,
                                                     context->mode == RUN_FOLLOW);
    int64_t due_us =
        MAX(coordinator->barrier_sent_us, coordinator->spill_sent_us) +
        batch_history_get_interval_us(&coordinator->history, context->commit->head.batch, trigger_us);
    if (cause.is_urgent || now_us >= due_us)
        send_barrier(coordinator, cause.name, now_us);
    else
        context_schedule_step(coordinator->context, due_us);
}

static void check_names_limit(struct batch_coordinator *coordinator, const char *kind, size_t old_count,
                              size_t new_count)
{
    if (old_count >= DISTINCT_NAMES_MAX || new_count < DISTINCT_NAMES_MAX)
        return;
    log_warning("the limit of %d %s is reached, so events with a new one are rejected; is the field mapped "
                "to the right path?",
                DISTINCT_NAMES_MAX, kind);
    coordinator->has_reached_names_limit = true;
}

/* Turns commit N - 1 into commit N.  Returns false, with the commit partly changed, on a time zone conflict.
 */
static bool merge_batch(struct batch_coordinator *coordinator, const struct report_message *reports,
                        struct batch_record *record)
{
    const struct engine_context *context = coordinator->context;
    const struct batch_participants *peers = &coordinator->peers;
    const struct barrier *barrier = &coordinator->barrier;
    struct commit *commit = context->commit;
    struct clock_reading now = time_tracker_read_clocks(peers->time);
    size_t store_count = commit->stores->len, category_count = commit->categories.count;
    int worker_count = get_worker_count(coordinator);
    for (int i = 0; i < worker_count; i++) {
        struct unpacker in = unpacker_from_text(buffer_get_text(&coordinator->replies[i].prepared));
        struct prepared_message prepared = prepared_message_decode(&in);
        INVARIANT(!in.failed);
        if (!commit_builder_add_report(commit, &reports[i], now))
            return false;
        record->journal_bytes += commit_builder_add_journals(commit, &prepared);
        commit_builder_add_corrections(commit, &prepared);
        counters_add(&record->counters, &reports[i].counters, +1);
        record->counters.counted -= prepared.duplicate_count;
        record->counters.duplicate += prepared.duplicate_count;
    }
    if (barrier->rules.dimensions != commit->rules.dimensions &&
        !dimension_manager_adopt_snapshot(peers->dimensions, barrier->rules.dimensions))
        return false;

    /* From here on the catalog changes too, which cannot be undone. */
    load_tracker_add_batch(peers->loads, reports, worker_count, record->read_us);
    for (int i = 0; i < worker_count; i++)
        catalog_advance(context->catalog, reports[i].positions);
    if (coordinator->merge_recount) {
        g_steal_pointer (&coordinator->merge_recount)(coordinator->recount_data, now);
        coordinator->barrier.reject_bytes = MAX(commit->counters.reject_bytes, 0);
        coordinator->has_reached_names_limit = true; /* the readers lack the recount's names and zones */
    }
    check_names_limit(coordinator, "stores", store_count, commit->stores->len);
    check_names_limit(coordinator, "categories", category_count, commit->categories.count);
    coordinator->has_reached_names_limit |= worker_pool_measure_names(peers->pool);
    commit->catalog.size = 0;
    catalog_save(context->catalog, &commit->catalog);
    commit_builder_finish(commit, barrier, &record->counters);
    time_tracker_update_commit(peers->time, now, record->counters.counted > 0);
    table_registry_apply_retention(commit, context->settings->sinks->len > 0,
                                   service_supervisor_get_delivered_batch(peers->services));
    record->batch = barrier->batch;
    record->committed_wall_us = now.wall_us;
    return true;
}

/* Replaces a partly merged commit with the durable one.  The next epoch reads the batch again. */
static void roll_back_merge(struct batch_coordinator *coordinator)
{
    struct engine_context *context = coordinator->context;
    g_autoptr(GError) error = nullptr;
    struct commit *durable = commit_read(context->state_directory, &error);
    if (!durable) {
        context_abort(context, error->message);
        return;
    }
    commit_free(context->commit);
    context->commit = durable;
    worker_pool_end_epoch(coordinator->peers.pool);
}

static void commit_batch(struct batch_coordinator *coordinator, const struct report_message *reports,
                         const int64_t *event_counts, int64_t now_us)
{
    injection_point("all-prepared");
    struct batch_record *record = batch_history_get_slot(&coordinator->history, coordinator->barrier.batch);
    record->exchange_us = now_us - coordinator->state_entered_us;
    if (!merge_batch(coordinator, reports, record)) {
        roll_back_merge(coordinator);
        return;
    }
    source_validator_count_batch(coordinator->peers.validator, event_counts);
    if (coordinator->request == REQUEST_IN_BARRIER)
        coordinator->request = REQUEST_NONE;
    g_autoptr(GError) error = nullptr;
    if (!write_commit(coordinator->context, "committed", &error)) {
        /* The journals remain valid, so the next epoch's first write commits this batch.  The requested
         * commit after it shows that the failure has ended, even if no event arrives. */
        worker_pool_report_failure(coordinator->peers.pool, error->message, true, g_get_monotonic_time());
        batch_coordinator_request_commit(coordinator);
        return;
    }
    worker_pool_announce_commit(coordinator->peers.pool);
    enter_state(coordinator, BATCH_APPLYING);
    record->commit_us = coordinator->state_entered_us - now_us;
    catalog_handle_commit(coordinator->context->catalog);
}

static void step_preparing(struct batch_coordinator *coordinator, int64_t now_us)
{
    int worker_count = get_worker_count(coordinator);
    for (int i = 0; i < worker_count; i++)
        if (!coordinator->replies[i].report.size || !coordinator->replies[i].prepared.size)
            return;
    guint source_count = coordinator->context->settings->sources->len;
    g_autofree int64_t *event_counts = g_new0(int64_t, source_count);
    struct report_message reports[WORKERS_MAX];
    for (int i = 0; i < worker_count; i++) {
        struct unpacker in = unpacker_from_text(buffer_get_text(&coordinator->replies[i].report));
        reports[i] = report_message_decode(&in);
        INVARIANT(!in.failed && reports[i].sources->len == source_count);
        for (guint source = 0; source < source_count; source++)
            event_counts[source] +=
                g_array_index(reports[i].sources, struct source_report, source).read_count;
    }
    enum batch_verdict verdict = source_validator_check_batch(coordinator->peers.validator, event_counts,
                                                              now_us - coordinator->state_entered_us, now_us);
    /* The next epoch's first write makes the chosen currencies durable. */
    if (verdict == VERDICT_COMMIT &&
        !currency_election_run(coordinator->context->commit, coordinator->context->settings, reports,
                               worker_count))
        verdict = VERDICT_DISCARD;
    if (verdict == VERDICT_COMMIT)
        commit_batch(coordinator, reports, event_counts, now_us);
    else if (verdict == VERDICT_DISCARD)
        worker_pool_end_epoch(coordinator->peers.pool);
    for (int i = 0; i < worker_count; i++)
        report_message_clear(&reports[i]);
}

static void step_applying(struct batch_coordinator *coordinator, int64_t now_us)
{
    const struct commit_head *head = &coordinator->context->commit->head;
    struct worker_pool *pool = coordinator->peers.pool;
    const struct worker_pool_info *info = worker_pool_get_info(pool);
    for (int i = 0; i < info->worker_count; i++)
        if (!coordinator->replies[i].has_applied)
            return;
    if (worker_pool_get_state(pool) == POOL_RECOVERING) {
        journal_prune(coordinator->context->state_directory, head->epoch);
        worker_pool_finish_recovery(pool);
    } else {
        batch_history_get_slot(&coordinator->history, head->batch)->apply_us =
            now_us - coordinator->state_entered_us;
        if (info->failure)
            log_info("commits succeed again");
        worker_pool_clear_failure(pool);
    }
    coordinator->unapplied_spill_count = 0;
    coordinator->last_apply = (struct apply_cost){
        .journal_bytes = batch_history_get_slot(&coordinator->history, head->batch)->journal_bytes};
    for (int i = 0; i < head->shard_count; i++)
        coordinator->last_apply.rewritten_bytes += coordinator->shard_usage[i].rewritten_bytes;
    enter_state(coordinator, BATCH_READING);
    context_schedule_step(coordinator->context, 0);
    /* A new epoch gives every reader all of the names, so that all readers reject the same events. */
    if (coordinator->has_reached_names_limit)
        worker_pool_end_epoch(pool);
    coordinator->has_reached_names_limit = false;
}

void batch_coordinator_step(struct batch_coordinator *coordinator, int64_t now_us)
{
    if (batch_coordinator_get_state(coordinator) == BATCH_PREPARING)
        step_preparing(coordinator, now_us);
    /* The next barrier waits for the next step.  Otherwise a backlog that fills every batch would starve what
     * needs BATCH_READING: a reload, a change of worker count, and an admin response. */
    if (batch_coordinator_get_state(coordinator) == BATCH_APPLYING)
        step_applying(coordinator, now_us);
    else if (batch_coordinator_get_state(coordinator) == BATCH_READING)
        step_reading(coordinator, now_us);
}
