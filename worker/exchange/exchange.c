#include "worker/exchange/exchange.h"

#include "common/base/fault_injection.h"
#include "common/base/planted_bug.h"

constexpr int NO_SHARD = SHARDS_MAX;

/* The header of each run on a ring. */
struct run_frame {
    int64_t epoch, batch;
    uint64_t size;
    uint32_t sequence; /* the number of earlier runs for this shard */
    uint16_t shard;
    uint8_t format, kind;
};

static void write_to_ring(struct worker *worker, unsigned writer, struct text bytes)
{
    struct ring *ring =
        shared_memory_get_ring(worker->shared_memory, worker->assignment.worker_index, writer);
    while (bytes.size > 0) {
        uint32_t sequence = event_count_read(&worker->slot->ring_drained);
        size_t written = ring_write(ring, bytes.bytes, bytes.size);
        bytes = (struct text){bytes.bytes + written, bytes.size - written};
        worker->slot->reader_heartbeat_us = g_get_monotonic_time();
        if (bytes.size > 0) {
            event_count_notify(&worker->shared_memory->slots[writer].work_ready);
            event_count_wait(&worker->slot->ring_drained, sequence);
        }
    }
}

static void send_frame(struct outbox *outbox, unsigned writer, unsigned shard, unsigned kind, struct text run)
{
    struct run_frame frame = {outbox->worker->assignment.epoch,
                              outbox->batch,
                              run.size,
                              outbox->run_count++,
                              shard,
                              STATE_FORMAT,
                              kind};
    write_to_ring(outbox->worker, writer, (struct text){(const char *)&frame, sizeof frame});
    write_to_ring(outbox->worker, writer, run);
}

void outbox_send(void *data, unsigned shard, enum row_kind kind, struct text run)
{
    struct outbox *outbox = data;
    /* The loss precedes the frame's sequence number, since the writer would detect a gap. */
    if (IS_BUG_PLANTED("drop-ring-message") && g_random_int_range(0, 25) == 0)
        return;
    if (run.size > 0)
        send_frame(outbox, get_shard_worker_index(shard, outbox->worker->assignment.worker_count), shard,
                   kind, run);
}

static void send_end_marker(struct outbox *outbox, unsigned writer, unsigned shard, enum end_marker marker)
{
    send_frame(outbox, writer, shard, marker, (struct text){});
    event_count_notify(&outbox->worker->shared_memory->slots[writer].work_ready);
    outbox->run_count = 0;
}

void outbox_close_shard(struct outbox *outbox, unsigned shard)
{
    send_end_marker(outbox, get_shard_worker_index(shard, outbox->worker->assignment.worker_count), shard,
                    END_OF_SHARD);
}

void outbox_send_end(struct outbox *outbox, enum end_marker marker)
{
    for (unsigned writer = 0; writer < outbox->worker->assignment.worker_count; writer++) {
        injection_point("rows-sent");
        send_end_marker(outbox, writer, NO_SHARD, marker);
    }
    outbox->batch += marker == END_OF_BATCH;
}

static void append_run(struct inbox *inbox, enum row_kind kind, struct buffer run)
{
    GArray **runs = &inbox->runs[kind];
    if (!*runs) {
        *runs = g_array_new(false, false, sizeof run);
        g_array_set_clear_func(*runs, (GDestroyNotify)buffer_free);
    }
    g_array_append_val(*runs, run);
}

void inbox_add(void *inbox, unsigned, enum row_kind kind, struct text run)
{
    if (run.size > 0)
        append_run(inbox, kind, (struct buffer){g_memdup2(run.bytes, run.size), run.size, run.size});
}

void inbox_adopt(struct inbox *inbox, enum row_kind kind, struct buffer *run)
{
    if (run->size > 0)
        append_run(inbox, kind, *run);
    else
        buffer_free(run);
    *run = (struct buffer){};
}

void outbox_forward(struct outbox *outbox, unsigned shard, struct inbox *inbox)
{
    for (enum row_kind kind = 0; kind < ROW_KIND_COUNT; kind++) {
        g_autoptr(GArray) runs = inbox_take(inbox, kind);
        for (guint i = 0; runs && i < runs->len; i++)
            outbox_send(outbox, shard, kind, buffer_get_text(&g_array_index(runs, struct buffer, i)));
    }
}

/* How far one reader's stream has been read. */
struct ring_receiver {
    struct run_frame frame;
    size_t frame_filled;
    struct buffer run;
    uint32_t run_count;
    bool has_ended;
};

/* Reads what the ring holds, up to the end marker; the next shard's bytes stay in the ring. */
static void receive_from(struct inbox *inbox, const struct worker *worker, int64_t batch, unsigned shard,
                         struct ring *ring, struct ring_receiver *receiver)
{
    const struct run_frame *frame = &receiver->frame;
    struct buffer *run = &receiver->run;
    while (!receiver->has_ended) {
        receiver->frame_filled += ring_read(ring, (char *)&receiver->frame + receiver->frame_filled,
                                            sizeof *frame - receiver->frame_filled);
        if (receiver->frame_filled < sizeof *frame)
            return;
        INVARIANT(frame->format == STATE_FORMAT && frame->epoch == worker->assignment.epoch &&
                  frame->batch == batch && frame->shard == shard);
        INVARIANT(frame->sequence == receiver->run_count && frame->kind <= END_OF_BATCH);
        receiver->has_ended = frame->kind >= END_OF_SHARD;
        if (receiver->has_ended)
            return;
        size_t missing_bytes = frame->size - run->size;
        char *destination =
            buffer_reserve(run, missing_bytes + NAME_INLINE_SIZE); /* see contribution_add_padded() */
        run->size += ring_read(ring, destination, missing_bytes);
        if (run->size < frame->size)
            return;
        append_run(inbox, frame->kind, *run);
        *receiver = (struct ring_receiver){.run_count = receiver->run_count + 1};
    }
}

/* Returns the enum end_marker, on which all readers must agree. */
static unsigned receive_until_marker(struct inbox *inbox, struct worker *worker, int64_t batch,
                                     unsigned shard)
{
    struct ring_receiver receivers[WORKERS_MAX] = {};
    for (;;) {
        uint32_t sequence = event_count_read(&worker->slot->work_ready);
        bool is_complete = true;
        for (unsigned reader = 0; reader < worker->assignment.worker_count; reader++) {
            struct ring *ring =
                shared_memory_get_ring(worker->shared_memory, reader, worker->assignment.worker_index);
            uint64_t consumed = ring->consumed;
            receive_from(inbox, worker, batch, shard, ring, &receivers[reader]);
            if (ring->consumed != consumed)
                event_count_notify(&worker->shared_memory->slots[reader].ring_drained);
            is_complete &= receivers[reader].has_ended;
            INVARIANT(!is_complete || receivers[reader].frame.kind == receivers[0].frame.kind);
        }
        worker->slot->writer_heartbeat_us = g_get_monotonic_time();
        if (is_complete)
            return receivers[0].frame.kind;
        event_count_wait(&worker->slot->work_ready, sequence);
    }
}

void inbox_receive(struct inbox *inbox, struct worker *worker, int64_t batch, unsigned shard)
{
    receive_until_marker(inbox, worker, batch, shard);
}

enum end_marker inbox_wait_for_end(struct worker *worker, int64_t batch)
{
    return receive_until_marker(&(struct inbox){}, worker, batch, NO_SHARD);
}
