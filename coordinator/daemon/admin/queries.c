/* The handlers of the admin commands that only read. */
#include "common/base/json.h"
#include "coordinator/daemon/admin/handlers.h"
#include "coordinator/daemon/engine/engine.h"
#include "coordinator/diagnostics/settings_report.h"

static json_t *respond_to_status(struct engine *engine, char **, GError **)
{
    g_autoptr(Status) status = engine_get_status(engine);
    return status_to_json(status);
}

static json_t *respond_to_doctor(struct engine *engine, char **, GError **)
{
    return engine_diagnose(engine);
}

static json_t *respond_to_settings(struct engine *engine, char **, GError **)
{
    const struct engine_context *context = engine_get_components(engine)->context;
    return settings_report_build(context->settings, &context->resources, true);
}

static json_t *describe_batch(const struct batch_record *record)
{
    return json_pack("{sI so ss sI sI sI sI sI sf sf sf sf}", "batch", (json_int_t)record->batch,
                     "committed_at", json_time(record->committed_wall_us), "cause", record->cause, "events",
                     (json_int_t)record->counters.read, "rejected", (json_int_t)record->counters.rejected,
                     "bytes", (json_int_t)record->counters.bytes, "journal_bytes",
                     (json_int_t)record->journal_bytes, "rounds", (json_int_t)record->spill_count, "read_ms",
                     (double)record->read_us / 1000, "exchange_ms", (double)record->exchange_us / 1000,
                     "commit_ms", (double)record->commit_us / 1000, "fold_ms",
                     (double)record->apply_us / 1000);
}

static json_t *respond_to_batches(struct engine *engine, char **, GError **)
{
    const struct engine_components *components = engine_get_components(engine);
    const struct engine_context *context = components->context;
    json_t *batches = json_array();
    for (int64_t batch = context->durable_batch - BATCH_HISTORY_SIZE + 1; batch <= context->durable_batch;
         batch++) {
        const struct batch_record *record = batch_coordinator_find_record(components->batches, batch);
        if (record)
            json_array_append_new(batches, describe_batch(record));
    }
    return json_pack("{sI so}", "trigger_ms", (json_int_t)context->settings->pipeline->trigger / 1000,
                     "batches", batches);
}

constexpr int HOTTEST_STORE_COUNT = 3;

struct shard_load {
    double load;
    int store_count;
    struct store_load {
        double load;
        uint32_t index;
    } hottest[HOTTEST_STORE_COUNT]; /* in decreasing order */
};

static void add_store(struct shard_load *shard, struct store_load store)
{
    shard->load += store.load;
    shard->store_count++;
    for (struct store_load *entry = shard->hottest; entry < shard->hottest + HOTTEST_STORE_COUNT; entry++) {
        if (entry->load < store.load) {
            struct store_load displaced = *entry;
            *entry = store;
            store = displaced;
        }
    }
}

static json_t *respond_to_shards(struct engine *engine, char **, GError **)
{
    const struct engine_components *components = engine_get_components(engine);
    const struct commit *commit = components->context->commit;
    g_autofree struct shard_load *loads = g_new0(struct shard_load, commit->head.shard_count);
    double total_load = G_MINDOUBLE;
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        double load = load_tracker_get_store(components->loads, i);
        add_store(&loads[get_shard_index(commit->store_names.texts[i], commit->head.shard_count)],
                  (struct store_load){load, i});
        total_load += load;
    }

    json_t *shards = json_array();
    for (unsigned i = 0; i < commit->head.shard_count; i++) {
        json_t *hottest = json_array();
        for (const struct store_load *store = loads[i].hottest;
             store < loads[i].hottest + HOTTEST_STORE_COUNT && store->load > 0; store++)
            json_array_append_new(hottest,
                                  json_pack("{so sf}", "store",
                                            json_valid_string(commit->store_names.texts[store->index]),
                                            "share", store->load / total_load));
        int owner =
            (int)get_shard_worker_index(i, MAX(worker_pool_get_info(components->pool)->worker_count, 1));
        GPid pid = worker_pool_get_worker(components->pool, owner).pid;
        struct shard_usage usage = batch_coordinator_get_shard_usage(components->batches, i);
        json_array_append_new(shards,
                              json_pack("{si si so si sI sI sI sf so}", "shard", i, "owner", owner, "pid",
                                        pid ? json_integer(pid) : json_null(), "stores", loads[i].store_count,
                                        "rows", (json_int_t)usage.rows, "bytes", (json_int_t)usage.file_bytes,
                                        "batch", (json_int_t)commit->shards[i].batch, "share",
                                        loads[i].load / total_load, "hottest", hottest));
    }
    return json_pack("{so}", "shards", shards);
}

const struct admin_handler admin_status = {.respond = respond_to_status};
const struct admin_handler admin_doctor = {.respond = respond_to_doctor};
const struct admin_handler admin_batches = {.respond = respond_to_batches};
const struct admin_handler admin_shards = {.respond = respond_to_shards};
const struct admin_handler admin_settings = {.respond = respond_to_settings};
