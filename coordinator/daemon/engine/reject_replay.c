#include "coordinator/daemon/engine/reject_replay.h"

#include "common/state/run.h"
#include "coordinator/query/snapshot.h"

constexpr size_t PAGE_BYTES = 1 << 20;

struct reject_replay {
    struct engine_context *context;
    struct worker_pool *pool;
    struct batch_coordinator *batches;
    enum { REPLAY_IDLE, REPLAY_READY, REPLAY_PAGE_SENT } state;
    int64_t last_batch; /* rejects of later batches are not replayed */
    int64_t initial_rejected_count;
    struct buffer last_key, page;
};

struct reject_replay *reject_replay_new(struct engine_context *context, struct worker_pool *pool,
                                        struct batch_coordinator *batches)
{
    struct reject_replay replay = {.context = context, .pool = pool, .batches = batches};
    return g_memdup2(&replay, sizeof replay);
}

void reject_replay_start(struct reject_replay *replay)
{
    if (replay->state != REPLAY_IDLE)
        return;
    replay->state = REPLAY_READY;
    replay->last_batch = replay->context->commit->head.batch;
    replay->initial_rejected_count = replay->context->commit->counters.rejected;
    replay->last_key.size = 0;
}

void reject_replay_discard(struct reject_replay *replay)
{
    if (replay->state == REPLAY_IDLE)
        replay->initial_rejected_count = replay->context->commit->counters.rejected;
    batch_coordinator_clear_rejects(replay->batches);
}

bool reject_replay_is_active(const struct reject_replay *replay)
{
    return replay->state != REPLAY_IDLE;
}

int64_t reject_replay_get_recovered_count(const struct reject_replay *replay)
{
    return MAX(replay->initial_rejected_count - replay->context->commit->counters.rejected, 0);
}

void reject_replay_rewind(struct reject_replay *replay)
{
    replay->last_key.size = 0;
    if (replay->state == REPLAY_PAGE_SENT)
        replay->state = REPLAY_READY;
}

void reject_replay_finish_page(struct reject_replay *replay)
{
    replay->state = REPLAY_READY;
    batch_coordinator_request_commit(replay->batches);
}

static bool add_to_page(void *data, struct row row)
{
    struct reject_replay *replay = data;
    /* A row that summarises rejects beyond rejects_max has no payload, and so no format. */
    if (row_get_batch(row.body) <= replay->last_batch && reject_unpack(row.body).format != FORMAT_AUTO)
        run_append(&replay->page, row);
    replay->last_key.size = 0;
    buffer_append_text(&replay->last_key, row.key);
    return replay->page.size < PAGE_BYTES;
}

static bool read_page(struct reject_replay *replay, GError **error)
{
    g_autoptr(Snapshot) snapshot = snapshot_new(replay->context->state_directory);
    g_autofree char *last_key = g_memdup2(replay->last_key.bytes, replay->last_key.size);
    struct snapshot_filter filter = SNAPSHOT_FILTER_ALL;
    filter.after = (struct text){last_key, replay->last_key.size};
    replay->page.size = 0;
    return snapshot_begin(snapshot, error) &&
           snapshot_scan(snapshot, ROW_REJECT, &filter, add_to_page, replay, error);
}

void reject_replay_step(struct reject_replay *replay)
{
    if (replay->state != REPLAY_READY || batch_coordinator_is_commit_requested(replay->batches) ||
        batch_coordinator_get_state(replay->batches) != BATCH_READING)
        return;
    g_autoptr(GError) error = nullptr;
    if (!read_page(replay, &error)) {
        context_abort(replay->context, error->message);
    } else if (replay->page.size) {
        worker_pool_send(replay->pool, 0, MESSAGE_RETRY, &replay->page);
        replay->state = REPLAY_PAGE_SENT;
    } else {
        buffer_free(&replay->page);
        replay->state = REPLAY_IDLE;
    }
}
