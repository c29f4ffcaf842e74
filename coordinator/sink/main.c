/* tillring-sink: the process that the coordinator starts for each sink.  It schedules deliveries and retries,
 * decides when to give up, and reports its status. */
#include "config.h"

#include <signal.h>

#include "common/base/backoff.h"
#include "common/base/format_units.h"
#include "common/base/json.h"
#include "common/ipc/bootstrap.h"
#include "common/ipc/message.h"
#include "coordinator/sink/reconciler.h"

constexpr int64_t STATUS_INTERVAL_US = 10 * SECOND_US;
constexpr int64_t BACKOFF_FIRST_US = SECOND_US / 20;
constexpr int64_t BACKOFF_MAX_US = 5 * SECOND_US;
constexpr int64_t FINISH_TIMEOUT_US = 10 * SECOND_US; /* of consecutive failures */

constexpr int FINISH_FAILURES_MAX = 3; /* of a reconciliation */

constexpr int64_t REFUSED_RETRY_FIRST_US = SECOND_US;
constexpr int64_t REFUSED_RETRY_MAX_US = 10 * SECOND_US;

static const struct sink_kind_info {
    const char *name;
    const struct sink_driver *driver;
    const char *required_package;
} kinds[] = {
#ifdef HAVE_BIGQUERY
    [SINK_BIGQUERY] = {"bigquery", &sink_bigquery, nullptr},
#else
    [SINK_BIGQUERY] = {"bigquery", nullptr, "gRPC (libgrpc-dev)"},
#endif
#ifdef HAVE_POSTGRES
    [SINK_POSTGRES] = {"postgres", &sink_postgres, nullptr},
#else
    [SINK_POSTGRES] = {"postgres", nullptr, "libpq (libpq-dev)"},
#endif
    [SINK_KAFKA] = {"kafka", &sink_kafka, nullptr},
    [SINK_FILE] = {"file", &sink_file, nullptr},
};

/* Times are monotonic, except `delivered_at_us`. */
struct runner {
    struct child_context process;
    struct delivery delivery;
    struct reconciler *reconciler;
    int64_t committed_batch; /* the last batch that the coordinator announced, or -1 */
    bool is_finishing;

    bool is_flushing; /* until the flush succeeds, across retries */
    int64_t target_batch, flush_started_us, checkpoints_before;
    int64_t due_us;             /* of the next flush or retry */
    int64_t behind_since_us;    /* when the first undelivered batch was announced */
    int64_t target_exceeded_us; /* when the first batch after `target_batch` was announced */
    int64_t delivered_at_us;

    char *problem;
    int64_t failing_since_us, backoff_us;

    int64_t refused_retry_us; /* when refused rows are next sent again; 0 if there are none */
    int64_t refused_backoff_us;
};

/* Returns the number of rows that `table` has refused and the first reason, or nullptr if there are none. */
static char *describe_refused_rows(const struct table_cursor *table)
{
    json_auto_t *examples = json_array();
    int64_t row_count = failed_rows_describe(&table->failed_rows, table->target.table, examples);
    if (!row_count)
        return nullptr;
    const json_t *first = json_array_get(examples, 0);
    if (!first)
        return g_strdup_printf("%s refused %s of its rows", table->target.name,
                               format_integer(row_count).text);
    return g_strdup_printf("%s refused %s of its rows, such as %s: %s", table->target.name,
                           format_integer(row_count).text, json_get_string(first, "key"),
                           json_get_string(first, "reason"));
}

static void send_status(struct runner *runner)
{
    const struct delivery *delivery = &runner->delivery;
    json_t *refused = json_array();
    json_int_t rows_refused = 0;
    g_autofree char *problem = g_strdup(runner->problem);
    for (size_t i = 0; i < delivery->cursor.table_count; i++) {
        const struct table_cursor *table = &delivery->cursor.tables[i];
        rows_refused += failed_rows_describe(&table->failed_rows, table->target.table, refused);
        if (!problem)
            problem = describe_refused_rows(table);
    }
    const struct reconciler_info *reconciler = reconciler_get_info(runner->reconciler);
    if (!problem)
        problem = g_strdup(reconciler->problem);
    char delivered_at[TIMESTAMP_STRING_SIZE];
    timestamp_format(round_down(runner->delivered_at_us, SECOND_US), delivered_at);
    int64_t lag_us = runner->behind_since_us ? g_get_monotonic_time() - runner->behind_since_us : 0;
    json_t *status = json_pack("{ss ss? sf sf sI sI so ss?}", "kind", kinds[delivery->settings->kind].name,
                               "problem", problem, "write_ms", (double)delivery->write_us / 1000,
                               "lag_seconds", (double)lag_us / SECOND_US, "rows_written",
                               (json_int_t)delivery->rows_written, "rows_refused", rows_refused, "refused",
                               refused, "delivered_at", runner->delivered_at_us ? delivered_at : nullptr);
    json_object_update_new(status,
                           json_pack("{sb sI so so}", "reconciling", reconciler->is_required, "rows_repaired",
                                     (json_int_t)reconciler->repaired_row_count, "reconciled_at",
                                     json_time(reconciler->completed_wall_us), "listing_error",
                                     json_valid_string(text_from_string(reconciler->listing_error))));
    /* The supervisor removes this member before `status` shows the report. */
    json_object_set_new(status, "control",
                        json_pack("{sb sI sI}", "is_failing",
                                  runner->problem || reconciler->failure_count > 1, "resync_serial",
                                  (json_int_t)reconciler->completed_resync_serial, "required_term",
                                  (json_int_t)delivery->required_term));
    g_autofree char *text = json_dumps(status, JSON_COMPACT);
    json_decref(status);

    SCOPED_BUFFER(body);
    status_message_encode(&(struct status_message){delivery->batch, text_from_string(text)}, &body);
    channel_send(&runner->process.channel, MESSAGE_STATUS, &body);
}

static void handle_commit(struct runner *runner, int64_t batch)
{
    runner->committed_batch = MAX(runner->committed_batch, batch);
    if (!runner->behind_since_us && batch > runner->delivery.batch)
        runner->behind_since_us = g_get_monotonic_time();
    if (!runner->target_exceeded_us && batch > runner->target_batch)
        runner->target_exceeded_us = g_get_monotonic_time();
}

static void handle_committed_message(struct runner *runner, struct committed_message message)
{
    handle_commit(runner, message.batch);
    runner->delivery.lease_until_us = message.lease_until_us;
    reconciler_set_enabled(runner->reconciler, message.is_caught_up);
    if (message.resync_serial)
        reconciler_request_resync(runner->reconciler, message.resync_serial);
}

/* The coordinator delays MESSAGE_COMMITTED while the socket is full, so the last one may follow
 * MESSAGE_FINISH.  The commit record has the true last batch. */
static void handle_finish(struct runner *runner)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Commit) last = commit_read(runner->process.settings->pipeline->state, &error);
    if (!last)
        child_exit_with_error(error);
    handle_commit(runner, last->head.batch);
    runner->is_finishing = true;
    runner->due_us = 0;
    reconciler_prepare_exit(runner->reconciler);
}

/* Waits up to `timeout_us` for a message, then handles all queued messages. */
static void receive_messages(struct runner *runner, int64_t timeout_us)
{
    struct message message;
    for (int timeout_ms = (int)((timeout_us + 999) / 1000);; timeout_ms = 0) {
        enum channel_outcome outcome = channel_receive(&runner->process.channel, timeout_ms, &message);
        if (outcome == CHANNEL_CLOSED)
            exit(EXIT_FAILED);
        if (outcome == CHANNEL_NOTHING)
            return;
        if (message.type == MESSAGE_COMMITTED)
            handle_committed_message(runner, committed_message_decode(&message.body));
        else if (message.type == MESSAGE_FINISH)
            handle_finish(runner);
    }
}

static void handle_failure(struct runner *runner, const GError *error, int64_t attempt_started_us)
{
    int64_t now_us = g_get_monotonic_time();
    if (!runner->backoff_us)
        runner->failing_since_us = attempt_started_us;
    if (runner->is_finishing && (error_get_exit_status(error) == EXIT_USAGE ||
                                 now_us - runner->failing_since_us >= FINISH_TIMEOUT_US))
        child_exit_with_error(error);
    if (g_strcmp0(runner->problem, error->message) != 0)
        log_warning("%s; trying again", error->message);
    g_free(runner->problem);
    runner->problem = g_utf8_make_valid(error->message, -1);
    runner->backoff_us = backoff_get_next_us(runner->backoff_us, BACKOFF_FIRST_US,
                                             runner->is_finishing ? SECOND_US : BACKOFF_MAX_US);
    runner->due_us = now_us + runner->backoff_us;
}

static void clear_failure(struct runner *runner)
{
    if (runner->problem)
        log_info("rows are being delivered again");
    g_clear_pointer(&runner->problem, g_free);
    runner->backoff_us = 0;
}

static void schedule_refused_retry(struct runner *runner)
{
    if (!delivery_has_refused_rows(&runner->delivery)) {
        runner->refused_retry_us = runner->refused_backoff_us = 0;
    } else if (!runner->refused_retry_us) {
        runner->refused_backoff_us =
            backoff_get_next_us(runner->refused_backoff_us, REFUSED_RETRY_FIRST_US, REFUSED_RETRY_MAX_US);
        runner->refused_retry_us = g_get_monotonic_time() + runner->refused_backoff_us;
    }
}

static void end_flush(struct runner *runner)
{
    schedule_refused_retry(runner);
    const struct delivery *delivery = &runner->delivery;
    runner->is_flushing = false;
    runner->behind_since_us = delivery->batch < runner->committed_batch ? runner->target_exceeded_us : 0;
    runner->delivered_at_us = g_get_real_time();
    /* A flush that sent no rows does not delay the next flush. */
    if (delivery->checkpoint_count > runner->checkpoints_before && !runner->is_finishing)
        runner->due_us = runner->flush_started_us + delivery->settings->every;
}

static void run_step(struct runner *runner)
{
    struct delivery *delivery = &runner->delivery;
    int64_t checkpoint_count = delivery->checkpoint_count, started_us = g_get_monotonic_time();
    if (!runner->is_flushing || !delivery->sink) {
        runner->is_flushing = true;
        runner->target_batch = runner->committed_batch;
        runner->flush_started_us = started_us;
        runner->target_exceeded_us = 0;
        runner->checkpoints_before = checkpoint_count;
        if (runner->refused_retry_us && started_us >= runner->refused_retry_us) {
            runner->refused_retry_us = 0;
            delivery_retry_refused_rows(delivery);
        }
    }
    g_autoptr(GError) error = nullptr;
    enum delivery_outcome outcome = delivery_step(delivery, runner->target_batch, &error);
    if (outcome == DELIVERY_FAILED) {
        reconciler_handle_disconnect(runner->reconciler);
        handle_failure(runner, error, started_us);
    }
    if (outcome == DELIVERY_DONE || delivery->checkpoint_count > checkpoint_count)
        clear_failure(runner);
    if (outcome == DELIVERY_DONE)
        end_flush(runner);
}

/* Fails if any row remains refused, so that a run with an end does not report success. */
static bool check_complete(const struct delivery *delivery, GError **error)
{
    for (size_t i = 0; i < delivery->cursor.table_count; i++) {
        g_autofree char *description = describe_refused_rows(&delivery->cursor.tables[i]);
        if (description)
            return error_set(error, "the sink is incomplete: %s", description);
    }
    return true;
}

static void run_reconciler_step(struct runner *runner)
{
    g_autoptr(GError) error = nullptr;
    if (reconciler_step(runner->reconciler, &error)) {
        schedule_refused_retry(runner);
        return;
    }
    if (runner->is_finishing && reconciler_get_info(runner->reconciler)->failure_count >= FINISH_FAILURES_MAX)
        child_exit_with_error(error);
    /* The next flush connects again, and reports an outage. */
    delivery_disconnect(&runner->delivery);
    runner->is_flushing = true;
    runner->due_us = 0;
}

/* The reconciler shares the connection and the page, so it runs only between flushes. */
static int64_t get_reconciler_due_us(const struct runner *runner)
{
    return runner->is_flushing || !runner->delivered_at_us ? TIME_NEVER
                                                           : reconciler_get_due_us(runner->reconciler);
}

static void run_until_finished(struct runner *runner)
{
    for (bool has_retried_at_finish = false;;) {
        send_status(runner);
        bool has_work = runner->committed_batch >= 0 && (runner->is_flushing || !runner->delivered_at_us ||
                                                         runner->delivery.batch < runner->committed_batch);
        if (!has_work && runner->is_finishing && get_reconciler_due_us(runner) == TIME_NEVER) {
            if (!runner->refused_retry_us || has_retried_at_finish)
                return;
            /* The cause may be gone: a foreign key, for example, can refer to a table that was sent later. */
            has_retried_at_finish = true;
            runner->refused_retry_us = g_get_monotonic_time();
        }
        int64_t earliest_us = has_work ? 0 : runner->refused_retry_us ?: TIME_NEVER;
        int64_t wake_us = MIN(MAX(earliest_us, runner->due_us), get_reconciler_due_us(runner));
        receive_messages(runner, CLAMP(wake_us - g_get_monotonic_time(), 0, STATUS_INTERVAL_US));
        if (g_get_monotonic_time() >= MAX(earliest_us, runner->due_us))
            run_step(runner);
        if (g_get_monotonic_time() >= get_reconciler_due_us(runner))
            run_reconciler_step(runner);
    }
}

static struct sink_fence create_fence(const struct settings *all, const struct sink_settings *settings,
                                      int64_t term)
{
    if (!term)
        return (struct sink_fence){};
    return (struct sink_fence){g_strdup_printf("tillring.%s.%u-of-%u.%s", all->cluster->name,
                                               all->slice_index + 1, all->slice_count,
                                               settings->section.name),
                               term};
}

static bool run_sink(struct runner *runner, const struct sink_settings *settings, struct service_setup setup,
                     bool is_check, GError **error)
{
    const struct sink_kind_info *kind = &kinds[settings->kind];
    const char *state_directory = runner->process.settings->pipeline->state;
    if (!kind->driver)
        return error_set(error, "this tillring was built without the %s sink; install %s and build it again",
                         kind->name, kind->required_package);
    if (is_check)
        return delivery_check(kind->driver, runner->process.settings, settings, error);
    if (!delivery_init(&runner->delivery, kind->driver, state_directory, settings,
                       create_fence(runner->process.settings, settings, setup.term), setup.inherited_batch,
                       error))
        return false;
    runner->reconciler = reconciler_new(&runner->delivery, runner->process.settings);
    run_until_finished(runner);
    g_clear_pointer(&runner->delivery.sink, kind->driver->close);
    return check_complete(&runner->delivery, error);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    static struct runner runner = {.committed_batch = -1};
    bootstrap_child(&runner.process, g_strconcat("sink ", argv[argc - 1], nullptr));
    struct service_setup setup = service_setup_decode(&runner.process.role);
    g_autofree char *name = g_strndup(setup.sink_name.bytes, setup.sink_name.size);
    const struct sink_settings *settings = settings_find(runner.process.settings->sinks, name);
    INVARIANT(settings);

    g_autoptr(GError) error = nullptr;
    if (!run_sink(&runner, settings, setup, argc == 3 && strcmp(argv[1], "--check") == 0, &error))
        child_exit_with_error(error);
    return EXIT_DONE;
}
