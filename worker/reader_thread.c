/* A worker's reader thread: decodes blocks from its splits and adds their events to the batch.  At each
 * barrier it sends the batch's rows to the writers, and its positions to the coordinator. */
#include <poll.h>

#include "common/base/fault_injection.h"
#include "common/state/run.h"
#include "worker/aggregate/currency_converter.h"
#include "worker/aggregate/event_filter.h"
#include "worker/aggregate/reject_buffer.h"
#include "worker/aggregate/row_encoder.h"
#include "worker/aggregate/time_spread.h"
#include "worker/correction/handoff.h"
#include "worker/memory_guard.h"
#include "worker/source/amendment.h"
#include "worker/source/source.h"

/* How many copies of a buffered reject, dedupe event or provisional entry are in memory on the way to the
 * journal. */
constexpr int REJECT_COPIES = 4;
constexpr int DEDUPE_COPIES = 5;
constexpr int PROVISIONAL_COPIES = 5;

/* Even a full batch spends this fraction of its budget on moves, so that a backlog cannot starve them. */
constexpr double MOVE_RATIO_MIN = 0.2;

/* A batch with this many partial sums is large: the fixed costs of a commit no longer matter, and each
 * shard's sums still fit the processor's cache. */
constexpr size_t LARGE_BATCH_SUM_COUNT = 1 << 19;

constexpr int IDLE_WAIT_MS = 250;
constexpr int BLOCKS_BETWEEN_MESSAGES = 16;

struct source_context {
    struct decoder *decoder;
    struct source_report report; /* in this batch */
};

struct reader {
    struct worker *worker;
    const struct settings *settings;
    struct sources *sources;
    struct source_context *source_contexts; /* by source */
    GHashTable *split_bytes;                /* in this batch, by id */
    struct event_filter filter;
    struct currency_converter *converter;
    struct reject_buffer rejects;
    struct outbox outbox;
    int64_t spill_count;       /* of this batch */
    int64_t spill_event_count; /* for tests */
    struct time_spread spread; /* of this batch */
    bool has_announced_pending, has_announced_large, has_announced_full;

    /* Valid while a block is being filtered. */
    const struct block *block;
    struct decoded decoded;
    const struct reject *retried;
};

static void send_message(struct reader *reader, enum message_type type, const struct buffer *body)
{
    channel_send(&reader->worker->context.channel, type, body);
}

static void announce_pending(struct reader *reader)
{
    if (!reader->has_announced_pending)
        send_message(reader, MESSAGE_BATCH_PENDING, nullptr);
    reader->has_announced_pending = true;
}

/* Returns a record of the current block as a reject that has no reason yet. */
static struct reject describe_record(void *data, const struct record *record)
{
    struct reader *reader = data;
    const struct source_settings *source = reader->settings->sources->pdata[reader->block->source];
    struct decoder *decoder = reader->source_contexts[reader->block->source].decoder;
    struct reject reject;
    if (reader->retried) {
        reject = *reader->retried;
    } else {
        struct record_location location = sources_locate(reader->sources, record);
        reject = (struct reject){.split = text_from_string(location.name),
                                 .identity = location.identity,
                                 .first = location.number,
                                 .last = location.number,
                                 .event_number = location.event_number,
                                 .count = 1,
                                 .record_error = record->error,
                                 .timestamp_us = record->timestamp_us,
                                 .position = record->position,
                                 .header = decoder_get_reject_header(decoder, reader->block, record)};
    }
    enum format format = reader->block->format;
    reject.payload = decoder_show_record(decoder, record, &format);
    reject.format = format;
    reject.source = text_from_string(source->section.name);
    return reject;
}

static void on_reject(void *data, const struct record *record, enum reason reason, const char *detail)
{
    struct reader *reader = data;
    struct reject reject = describe_record(reader, record);
    reject.reason = reason;
    reject.detail = text_from_string(detail);
    reject_buffer_count(&reader->rejects, &reject, reader->outbox.batch, reader->retried,
                        &reader->filter.counters);
}

static bool decode_block(struct reader *reader, const struct block *block, GError **error)
{
    struct source_context *context = &reader->source_contexts[block->source];
    if (!context->decoder) {
        context->decoder =
            decoder_new(reader->settings, reader->settings->sources->pdata[block->source], error);
        if (!context->decoder)
            return false;
        decoder_share_decimal_mark(context->decoder, reader->settings);
    }
    reader->block = block;
    return decoder_decode(context->decoder, block, &reader->decoded, error);
}

static struct update_origin get_update_origin(struct reader *reader, const struct source_settings *source)
{
    struct update_origin origin = {
        .source_hash = transaction_hash_source(source->section.name),
        .is_across_stores = source->envelope == ENVELOPE_DEBEZIUM,
        .flags = reader->retried               ? UPDATE_IS_RETRY
                 : reader->block->amended_size ? UPDATE_IS_AMENDMENT
                                               : 0,
        .describe_record = reader->settings->pipeline->late == LATE_DROP ? describe_record : nullptr,
        .context = reader};
    const struct reject *retried = reader->retried;
    if (retried) {
        origin.position = (struct record_position){
            .split = retried->split, .identity = retried->identity, .offset = retried->position};
    } else {
        struct record_location location = sources_locate(reader->sources, nullptr);
        origin.position =
            (struct record_position){.split = text_from_string(location.name), .identity = location.identity};
    }
    return origin;
}

static void filter_decoded_block(struct reader *reader)
{
    const struct block *block = reader->block;
    const struct source_settings *source = reader->settings->sources->pdata[block->source];
    if (reader->decoded.has_currency)
        currency_converter_convert_block(reader->converter, &reader->decoded, block->count);
    if (source_has_updates(source) && block->count)
        reader->filter.updates.origin = get_update_origin(reader, source);
    event_filter_add_block(&reader->filter, source, block, &reader->decoded, g_get_real_time(), on_reject,
                           reader);
    announce_pending(reader);
}

/* Reverses the truncated row, and decodes the complete one again. */
static bool amend_row(struct reader *reader, const struct block *block, GError **error)
{
    bool is_reversed = amendment_reverse_row(&reader->filter, reader->converter,
                                             reader->source_contexts[block->source].decoder,
                                             reader->settings->sources->pdata[block->source], block);
    if (!decode_block(reader, block, error))
        return false;
    /* Dedupe remembers the truncated row, whose mapped values may equal those of the complete one. */
    if (is_reversed && !source_has_updates(reader->settings->sources->pdata[block->source]))
        reader->decoded.events->id.size = 0;
    return true;
}

static void announce_if_large(struct reader *reader)
{
    const struct event *event = reader->decoded.events;
    if (reader->has_announced_large || reader->block->count == 0 || event->outcome != EVENT_READ)
        return;
    time_spread_add(&reader->spread, event->time.us, reader->settings->pipeline->window);
    if (reader->filter.combiner.list_count < LARGE_BATCH_SUM_COUNT)
        return;
    send_message(reader,
                 time_spread_is_scattered(&reader->spread) ? MESSAGE_BATCH_SCATTERED : MESSAGE_BATCH_LARGE,
                 nullptr);
    reader->has_announced_large = true;
}

static bool count_block(struct reader *reader, const struct block *block, GError **error)
{
    if (!decode_block(reader, block, error))
        return false;
    sources_sample(reader->sources, block, &reader->decoded);
    const struct counters *counters = &reader->filter.counters, before = *counters;
    if (G_UNLIKELY(block->amended_size) && !amend_row(reader, block, error))
        return false;
    filter_decoded_block(reader);
    announce_if_large(reader);

    int64_t events = counters->read - before.read, bytes = counters->bytes - before.bytes;
    reader->source_contexts[block->source].report.read_count += events;
    reader->source_contexts[block->source].report.rejected_count += counters->rejected - before.rejected;
    reader->worker->slot->events += events;
    reader->worker->slot->bytes += bytes;
    void *split = GSIZE_TO_POINTER(block->split);
    g_hash_table_insert(
        reader->split_bytes, split,
        GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(reader->split_bytes, split)) + bytes));
    return true;
}

/* Rejects arrive sorted by source, so this warns once for each source. */
static void warn_of_missing_source(const char *name)
{
    static const char *last;
    if (g_strcmp0(last, name) != 0)
        log_warning("the rejects of source %s are not retried, as the settings have no [source %s]", name,
                    name);
    last = g_intern_string(name);
}

/* Removes a reject from the table and the counters, and decodes its payload again, within one batch. */
static void retry_reject(struct reader *reader, struct row row)
{
    struct reject reject = reject_unpack(row.body);
    g_autofree char *source_name = g_strndup(reject.source.bytes, reject.source.size);
    g_autofree char *padded =
        memcpy(g_malloc0(reject.payload.size + RECORD_PADDING), reject.payload.bytes, reject.payload.size);
    struct record record = {padded, reject.payload.size, reject.record_error, (int64_t)reject.header.size,
                            reject.timestamp_us};
    /* Each reject has its own CSV header, so each gets a split id of its own, above all real ids. */
    static uint64_t split = UINT64_MAX;
    struct block block = {
        .split = split--, .format = reject.format, .head = reject.header, .records = &record, .count = 1};
    if (!g_ptr_array_find(reader->settings->sources, settings_find(reader->settings->sources, source_name),
                          &block.source)) {
        warn_of_missing_source(source_name);
        return;
    }
    if (!decode_block(reader, &block, nullptr) || reader->decoded.events[0].outcome == EVENT_NONE)
        return;

    struct counters *counters = &reader->filter.counters;
    counters_undo_reject(counters, reject.reason, record.size);
    counters->reject_bytes -= reject_get_stored_bytes(&reject);
    reject_buffer_remove(&reader->rejects, row.key);

    reader->retried = &reject;
    filter_decoded_block(reader);
    reader->retried = nullptr;
}

static void set_reject_budget(struct reader *reader, int64_t kept_bytes)
{
    reader->rejects.free_bytes =
        (reader->settings->pipeline->rejects_max - kept_bytes) / reader->worker->assignment.worker_count;
}

static void send_samples(struct reader *reader)
{
    SCOPED_BUFFER(body);
    sources_flush_samples(reader->sources, &body);
    if (body.size)
        send_message(reader, MESSAGE_RANGE_SAMPLES, &body);
}

static void send_report(struct reader *reader)
{
    send_samples(reader);
    [[gnu::cleanup(report_message_clear)]] struct report_message report = report_message_new();
    for (guint i = 0; i < reader->settings->sources->len; i++) {
        struct source_context *context = &reader->source_contexts[i];
        if (context->decoder)
            context->report.absent_event_count =
                decoder_get_longest_absence(context->decoder, &context->report.absent_field);
        g_array_append_val(report.sources, context->report);
        context->report = (struct source_report){};
    }
    event_filter_report(&reader->filter, &report);
    currency_converter_report(reader->converter, &report);
    GHashTableIter splits;
    g_hash_table_iter_init(&splits, reader->split_bytes);
    for (void *id, *bytes; g_hash_table_iter_next(&splits, &id, &bytes); g_hash_table_iter_remove(&splits)) {
        struct split_report split = {GPOINTER_TO_SIZE(id), (int64_t)GPOINTER_TO_SIZE(bytes)};
        g_array_append_val(report.splits, split);
    }
    SCOPED_BUFFER(positions);
    sources_report(reader->sources, &positions);
    report.positions = buffer_get_text(&positions);
    SCOPED_BUFFER(body);
    report_message_encode(&report, &body);
    send_message(reader, MESSAGE_REPORT, &body);
}

/* Returns the fraction of its memory budget that the open batch needs. */
static double get_fill_ratio(const struct reader *reader)
{
    const struct event_filter *filter = &reader->filter;
    unsigned shard_count = filter->pipeline->shards;
    size_t bytes = REJECT_COPIES * reader->rejects.rows.size + filter->updates.charged_bytes +
                   table_aggregator_get_bytes(filter->target.tables);
    if (filter->pipeline->dedupe)
        bytes += DEDUPE_COPIES * dedupe_get_buffered_bytes(&filter->dedupe, shard_count);
    for (unsigned shard = 0; reader->worker->handoff && shard < shard_count; shard++)
        bytes += PROVISIONAL_COPIES * filter->provisional[shard].size;
    return combiner_get_fill_ratio(&filter->combiner) + (double)bytes / (double)reader->worker->batch_bytes;
}

static void send_buffer(struct outbox *outbox, unsigned shard, enum row_kind kind, struct buffer *buffer)
{
    outbox_send(outbox, shard, kind, buffer_get_text(buffer));
    buffer_free(buffer);
}

/* Sends the updates, and lends the batch to this worker's writer until it has added its corrections. */
static void run_correction_phase(struct reader *reader, enum end_marker next_marker)
{
    struct worker *worker = reader->worker;
    struct batch_handoff *handoff = worker->handoff;
    if (!handoff)
        return;
    int64_t return_count = handoff->return_count;
    handoff->filter = &reader->filter;
    handoff->rejects = &reader->rejects;
    /* A deletion is not visible until the batch is applied, so only the last spill moves entries. */
    double free_ratio = MAX(1 - get_fill_ratio(reader), MOVE_RATIO_MIN);
    handoff->move_budget_bytes =
        next_marker == END_OF_BATCH ? (int64_t)(free_ratio * (double)worker->batch_bytes) / PROVISIONAL_COPIES
                                    : 0;
    struct update_outbox *updates = &reader->filter.updates;
    updates->charged_bytes = 0;
    for (unsigned shard = 0; shard < updates->shard_count; shard++) {
        send_buffer(&reader->outbox, shard, ROW_TRANSACTION, &updates->updates[shard]);
        outbox_close_shard(&reader->outbox, shard);
    }
    outbox_send_end(&reader->outbox, END_OF_UPDATES);
    for (uint32_t sequence;
         sequence = event_count_read(&worker->slot->ring_drained), handoff->return_count == return_count;) {
        event_count_wait(&worker->slot->ring_drained, sequence);
        worker->slot->reader_heartbeat_us = g_get_monotonic_time();
    }
}

static void send_rows(struct reader *reader, enum end_marker marker)
{
    reader->worker->is_spilling = marker == END_OF_SPILL;
    struct outbox *outbox = &reader->outbox;
    unsigned shard_count = reader->settings->pipeline->shards;
    struct buffer rejects[SHARDS_MAX] = {}, *events = reader->filter.dedupe.events;
    reject_buffer_flush(&reader->rejects, outbox->batch, shard_count, rejects);
    struct row_encoder *encoder = row_encoder_begin(&reader->filter.combiner, outbox->batch);
    for (unsigned shard = 0; shard < shard_count; shard++) {
        send_buffer(outbox, shard, ROW_REJECT, &rejects[shard]);
        send_buffer(outbox, shard, ROW_PROVISIONAL, &reader->filter.provisional[shard]);
        if (reader->worker->handoff)
            outbox_forward(outbox, shard, &reader->worker->handoff->overflow[shard]);
        outbox_send(outbox, shard, ROW_FINGERPRINTS, buffer_get_text(&events[shard]));
        /* Keep a well-used buffer: under a backlog, the next batch would only grow it again. */
        if (events[shard].size < events[shard].capacity / 4)
            buffer_free(&events[shard]);
        events[shard].size = 0;
        row_encoder_encode_shard(encoder, shard, outbox_send, outbox);
        table_aggregator_encode_shard(reader->filter.target.tables, outbox->batch, shard, outbox_send,
                                      outbox);
        outbox_close_shard(outbox, shard);
    }
    outbox_send_end(outbox, marker);
    row_encoder_end(encoder);
    reader->spill_count = marker == END_OF_BATCH ? 0 : reader->spill_count + 1;
    reader->has_announced_full = false;
}

static void handle_barrier(struct reader *reader, struct unpacker *in)
{
    struct barrier barrier = barrier_decode(in);
    INVARIANT(barrier.batch == reader->outbox.batch);
    injection_point("barrier-received");
    run_correction_phase(reader, END_OF_BATCH);
    set_reject_budget(reader, barrier.reject_bytes + reader->filter.counters.reject_bytes *
                                                         reader->worker->assignment.worker_count);
    send_report(reader);
    send_rows(reader, END_OF_BATCH);
    reader->has_announced_pending = reader->has_announced_large = false;
    reader->spread = (struct time_spread){};

    GError *error = nullptr;
    if (!event_filter_apply_barrier(&reader->filter, &barrier.rules, in, &error))
        child_exit_with_error(error);
}

static void handle_message(struct reader *reader, struct message *message)
{
    if (message->type == MESSAGE_BARRIER) {
        handle_barrier(reader, &message->body);
    } else if (message->type == MESSAGE_SPILL) {
        run_correction_phase(reader, END_OF_SPILL);
        event_filter_invalidate_windows(&reader->filter);
        send_rows(reader, END_OF_SPILL);
    } else if (message->type == MESSAGE_SPLIT) {
        struct split split = split_unpack(&message->body);
        sources_add(reader->sources, &split);
        g_bytes_unref(split.extent);
    } else {
        INVARIANT(message->type == MESSAGE_RETRY);
        for (struct row row; run_next(&message->body, &row);)
            retry_reject(reader, row);
        send_message(reader, MESSAGE_RETRIED, nullptr);
    }
    INVARIANT(!message->body.failed);
}

static bool memory_is_full(const struct reader *reader)
{
    return (reader->spill_event_count &&
            reader->filter.counters.read / reader->spill_event_count > reader->spill_count) ||
           get_fill_ratio(reader) >= 1;
}

/* Returns how many records the next block may have before the batch reaches a limit that no spill lifts. */
static size_t get_batch_capacity(const struct reader *reader)
{
    int64_t event_count_max = reader->settings->pipeline->batch_events_max;
    /* A store's events in a batch are counted in 32 bits. */
    int64_t share = event_count_max
                        ? CLAMP(event_count_max / reader->worker->assignment.worker_count, 1, INT32_MAX)
                        : INT32_MAX;
    return event_filter_can_add_names(&reader->filter)
               ? CLAMP(share - reader->filter.counters.read, 0, BLOCK_RECORDS_MAX)
               : 0;
}

static void announce_full(struct reader *reader, enum message_type type)
{
    if (reader->has_announced_full)
        return;
    SCOPED_BUFFER(body);
    full_message_encode(&(struct full_message){reader->spill_count}, &body);
    send_message(reader, type, &body);
    reader->has_announced_full = true;
}

enum read_status { READ_ACTIVE, READ_IDLE, READ_BLOCKED };

static enum read_status read_block(struct reader *reader)
{
    size_t capacity = get_batch_capacity(reader);
    if (capacity == 0 || memory_is_full(reader)) {
        announce_full(reader, capacity ? MESSAGE_MEMORY_FULL : MESSAGE_BATCH_FULL);
        return READ_BLOCKED;
    }
    struct block block;
    g_autoptr(GError) error = nullptr;
    enum source_outcome outcome = sources_next(reader->sources, capacity, &block, &error);
    block.heartbeat_us = &reader->worker->slot->reader_heartbeat_us;
    if (outcome == SOURCE_IDLE)
        return READ_IDLE;
    if (outcome == SOURCE_BLOCK && !count_block(reader, &block, &error))
        sources_abandon(reader->sources);
    announce_pending(reader);
    if (outcome == SOURCE_FINISHED || error) {
        SCOPED_BUFFER(body);
        split_end_message_encode(
            &(struct split_end_message){block.split, text_from_string(error ? error->message : nullptr)},
            &body);
        send_message(reader, error ? MESSAGE_SPLIT_FAILED : MESSAGE_SPLIT_FINISHED, &body);
        send_samples(reader);
    }
    return READ_ACTIVE;
}

static void wait_for_input(struct reader *reader, enum read_status status, bool is_channel_open)
{
    struct pollfd fds[] = {{is_channel_open ? reader->worker->context.channel.fd : -1, POLLIN, 0},
                           {status == READ_IDLE ? sources_get_fd(reader->sources) : -1, POLLIN, 0}};
    int64_t since_us = g_get_monotonic_time();
    poll(fds, G_N_ELEMENTS(fds), IDLE_WAIT_MS);
    if (status != READ_IDLE)
        return;
    struct worker_slot *slot = reader->worker->slot;
    *(sources_are_fetch_bound(reader->sources) ? &slot->fetch_waited_us : &slot->waited_us) +=
        g_get_monotonic_time() - since_us;
}

void *reader_thread_run(void *data)
{
    static struct reader reader;
    struct worker *worker = reader.worker = data;
    reader.settings = worker->context.settings;
    reader.source_contexts = g_new0(struct source_context, reader.settings->sources->len);
    reader.split_bytes = g_hash_table_new(nullptr, nullptr);
    reader.spill_event_count = injection_get_spill_event_count();
    reader.outbox = (struct outbox){.worker = worker, .batch = worker->first_batch};
    GError *error = nullptr;
    if (!event_filter_init(&reader.filter, reader.settings, worker->initial_commit, &worker->assignment,
                           worker->batch_bytes, &error))
        child_exit_with_error(error);
    reader.converter = currency_converter_new(&reader.filter, worker->initial_commit);
    set_reject_budget(&reader, worker->initial_commit->counters.reject_bytes);
    g_clear_pointer(&worker->initial_commit, commit_free);
    reader.sources = sources_new(reader.settings, worker->source_bytes, memory_guard_init(worker));

    for (enum read_status status = READ_ACTIVE;;) {
        worker->slot->reader_heartbeat_us = g_get_monotonic_time();
        struct message message;
        enum channel_outcome outcome;
        while ((outcome = channel_receive(&worker->context.channel, 0, &message)) == CHANNEL_MESSAGE)
            handle_message(&reader, &message);
        /* A closed channel means that the epoch has ended, and the main thread is about to exec. */
        status = outcome == CHANNEL_CLOSED || worker->shared_memory->is_paused ? READ_BLOCKED : READ_ACTIVE;
        for (int i = 0; i < BLOCKS_BETWEEN_MESSAGES && status == READ_ACTIVE; i++)
            status = read_block(&reader);
        if (status != READ_ACTIVE)
            wait_for_input(&reader, status, outcome != CHANNEL_CLOSED);
    }
}
