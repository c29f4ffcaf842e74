/* The Kafka source driver: turns the messages of one source into blocks of records. */
#include "common/base/log.h"
#include "common/base/simd128.h"
#include "common/input/extent.h"
#include "common/recount/date_index.h"
#include "common/schema/limits.h"
#include "worker/decode/decoder.h"
#include "worker/source/driver.h"
#include "worker/source/message_resolver.h"
#include "worker/source/message_splitter.h"

constexpr size_t BLOCK_BYTES = 128 << 10;

struct partition_split {
    uint64_t id, identity;
    uint32_t source;
    struct kafka_partition *partition; /* the reader's, or `paused_partition` */
    int64_t reported_offset, reported_event_index;
    bool has_reported_history;
    GArray *dates; /* a date index of what has been read since the last report */

    /* While a schema is being fetched, the partition is taken out of the reader, so that the others go on. */
    struct kafka_partition paused_partition;
    struct buffer missing_prefix;
};

struct kafka_source {
    struct kafka_reader *reader;
    enum format format;
    bool has_seen_newline; /* in a JSON message */
    struct message_resolver resolver;
    GPtrArray *splits, *paused_splits;
    struct buffer final_progress; /* of splits that have ended since the last report */

    /* The block that the caller has borrowed.  The position passes it at the next call, unless it is
     * abandoned. */
    struct partition_split *borrowed;
    size_t whole_message_count;
    int64_t partial_event_count; /* of the message after those */
    struct buffer payloads;
    size_t record_count;
    struct record records[BLOCK_RECORDS_MAX];
    int64_t event_indexes[BLOCK_RECORDS_MAX];              /* by record; -1 if its message is one event */
    const rd_kafka_message_t *messages[BLOCK_RECORDS_MAX]; /* by record */

    /* The events of the last message that was split, which may take several blocks. */
    GArray *events;
    const rd_kafka_message_t *events_message;
};

static void free_split(void *data)
{
    struct partition_split *split = data;
    g_free(split->paused_partition.topic);
    buffer_free(&split->missing_prefix);
    g_array_unref(split->dates);
    g_free(split);
}

static void *create_source(const struct source_environment *environment,
                           const struct source_settings *settings)
{
    struct kafka_source *source = g_new0(struct kafka_source, 1);
    source->reader = kafka_reader_new(KAFKA_CONNECTION_OF(settings), environment->consumer_bytes,
                                      environment->wake_fd, environment->guard);
    source->format = message_choose_format(settings->format, settings->schema);
    resolver_init(&source->resolver, environment->settings, settings, environment->wake_fd);
    source->splits = g_ptr_array_new_with_free_func(free_split);
    source->paused_splits = g_ptr_array_new();
    source->events = g_array_new(false, false, sizeof(struct text));
    return source;
}

static void add_split(void *instance, const struct split *added)
{
    struct kafka_source *source = instance;
    struct extent extent = extent_unpack(added->extent);
    struct unpacker in = unpacker_from_text(extent.cursor);
    struct log_bounds bounds;
    struct kafka_position position;
    unpack_ints(&in, &bounds, sizeof bounds);
    kafka_position_unpack(&position, &in);
    INVARIANT(!in.failed);

    g_autofree char *topic = g_strndup(extent.object.bytes, extent.object.size);
    struct partition_split *split = g_new(struct partition_split, 1);
    *split =
        (struct partition_split){.id = added->id,
                                 .identity = extent.identity,
                                 .source = added->source,
                                 .partition = kafka_reader_add(source->reader, topic, (int32_t)extent.number,
                                                               &position, bounds, extent.end),
                                 .reported_offset = position.next,
                                 .reported_event_index = position.event_index,
                                 .has_reported_history = position.history.checkpoint_count > 0};
    split->dates = date_index_new();
    split->partition->context = split;
    g_ptr_array_add(source->splits, split);
}

/* A first checkpoint counts as a move: unless it is committed, a later run cannot detect a recreated topic.
 */
static bool has_moved(const struct partition_split *split)
{
    const struct kafka_position *position = &split->partition->cursor.position;
    return position->next != split->reported_offset || position->event_index != split->reported_event_index ||
           (position->history.checkpoint_count > 0 && !split->has_reported_history);
}

static void report_split(struct partition_split *split, enum progress_state state, struct buffer *out)
{
    const struct kafka_position *position = &split->partition->cursor.position;
    SCOPED_BUFFER(cursor);
    kafka_position_pack(position, &cursor);
    SCOPED_BUFFER(dates);
    if (split->dates->len)
        date_index_pack(split->dates, &dates);
    g_array_set_size(split->dates, 0);
    progress_pack(&(struct progress){.split = split->id,
                                     .state = state,
                                     .from = split->reported_offset,
                                     .to = position->next,
                                     .cursor = buffer_get_text(&cursor),
                                     .sample = buffer_get_text(&dates)},
                  out);
    split->reported_offset = position->next;
    split->reported_event_index = position->event_index;
    split->has_reported_history = position->history.checkpoint_count > 0;
}

static void end_split(struct kafka_source *source, struct partition_split *split, enum progress_state state)
{
    report_split(split, state, &source->final_progress);
    g_ptr_array_remove_fast(source->splits, split);
}

static void consume_borrowed(struct kafka_source *source)
{
    if (!g_steal_pointer(&source->borrowed))
        return;
    kafka_reader_consume(source->reader, source->whole_message_count);
    if (source->partial_event_count)
        kafka_reader_consume_events(source->reader, source->partial_event_count);
}

/* Events are copied because a scanner needs a terminating byte and padding after each. */
ALWAYS_INLINE void append_record(struct kafka_source *source, const rd_kafka_message_t *message,
                                 struct text event, int64_t event_index)
{
    size_t size = MIN(event.size, EVENT_SIZE_MAX);
    *(char *)mempcpy(buffer_reserve(&source->payloads, size + 1), event.bytes ?: "", size) = '\0';
    source->payloads.size += size + 1;
    int64_t timestamp_ms = rd_kafka_message_timestamp(message, nullptr);
    source->event_indexes[source->record_count] = event_index;
    source->messages[source->record_count] = message;
    source->records[source->record_count++] = (struct record){
        .bytes = nullptr, /* set once the buffer has stopped growing */
        .size = size,
        .error = !message->payload             ? RECORD_TOMBSTONE
                 : event.size > EVENT_SIZE_MAX ? RECORD_OVERSIZE
                                               : RECORD_OK,
        .position = message->offset,
        .timestamp_us = timestamp_ms > 0 && timestamp_ms < TIME_NEVER / 1000 ? timestamp_ms * 1000 : 0,
    };
}

static bool has_capacity(const struct kafka_source *source, size_t records_max)
{
    return source->record_count < records_max && source->payloads.size < BLOCK_BYTES;
}

/* Appends the message's events from `first_index` on.  Returns how many were read, or 0 if all were. */
static int64_t append_message(struct kafka_source *source, const rd_kafka_message_t *message,
                              struct text payload, int64_t first_index, size_t records_max)
{
    bool is_json = source->format == FORMAT_JSON;
    if (is_json && G_UNLIKELY(registry_get_prefix_size(payload))) {
        payload = source->resolver.reader.registry ? payload : message_strip_json_prefix(payload);
        is_json = !registry_get_prefix_size(payload);
    }
    if (is_json || source->format == FORMAT_CSV)
        payload = text_strip_bom(payload);
    bool is_split = first_index && source->events_message == message;
    source->events_message = nullptr;
    if (!is_split &&
        !(is_json && message_may_hold_several(payload) && message_split(payload, source->events))) {
        append_record(source, message, payload, -1);
        return 0;
    }
    int64_t index = first_index;
    for (; index < source->events->len && has_capacity(source, records_max); index++)
        append_record(source, message, g_array_index(source->events, struct text, index), index);
    if (index >= source->events->len)
        return 0;
    source->events_message = message;
    return index;
}

static void pause_split(struct kafka_source *source, struct partition_split *split, struct text message)
{
    split->missing_prefix.size = 0;
    buffer_append(&split->missing_prefix, message.bytes, registry_get_prefix_size(message));
    g_free(split->paused_partition.topic);
    split->paused_partition = (struct kafka_partition){.topic = g_strdup(split->partition->topic),
                                                       .number = split->partition->number,
                                                       .end = split->partition->end,
                                                       .cursor = split->partition->cursor};
    kafka_reader_remove(source->reader, split->partition);
    split->partition = &split->paused_partition;
    source->borrowed = nullptr;
    source->events_message = nullptr;
    g_ptr_array_add(source->paused_splits, split);
}

/* Resumes the splits whose schema has arrived.  Returns a split whose schema could not be fetched, or
 * nullptr. */
static struct partition_split *resume_splits(struct kafka_source *source, GError **error)
{
    for (guint i = source->paused_splits->len; i--;) {
        struct partition_split *split = source->paused_splits->pdata[i];
        const struct schema *schema;
        g_autoptr(GError) cause = nullptr;
        enum schema_status status =
            registry_find_schema(source->resolver.reader.registry, buffer_get_text(&split->missing_prefix),
                                 source->resolver.policy, &schema, &cause);
        if (status == SCHEMA_PENDING)
            continue;
        g_ptr_array_remove_index_fast(source->paused_splits, i);
        const struct kafka_partition *paused = split->partition;
        if (status == SCHEMA_UNAVAILABLE) {
            error_set(error, "%s/%d is paused at offset %" G_GINT64_FORMAT ": %s", paused->topic,
                      paused->number, paused->cursor.position.next, cause->message);
            return split;
        }
        split->partition = kafka_reader_add(
            source->reader, paused->topic, paused->number, &paused->cursor.position,
            (struct log_bounds){paused->cursor.bounds.beginning, OFFSET_UNBOUNDED}, paused->end);
        split->partition->context = split;
    }
    return nullptr;
}

/* Appends the leading messages that are each one JSON object, and returns their number.  One search of the
 * block for a newline costs much less than a search of each message. */
static size_t append_plain_objects(struct kafka_source *source, const struct kafka_event *event,
                                   size_t records_max)
{
    for (size_t i = 0; i < event->message_count && has_capacity(source, records_max); i++) {
        const rd_kafka_message_t *message = event->messages[i];
        struct text payload = {message->payload, message->len};
        if (!message_looks_like_object(payload) || payload.size > EVENT_SIZE_MAX)
            break;
        append_record(source, message, payload, -1);
    }
    source->has_seen_newline =
        source->record_count && memchr(source->payloads.bytes, '\n', source->payloads.size);
    if (source->has_seen_newline)
        source->payloads.size = source->record_count = 0;
    return source->record_count;
}

static size_t fill_block(struct kafka_source *source, const struct kafka_event *event, size_t records_max)
{
    struct partition_split *split = source->borrowed = event->partition->context;
    const struct kafka_position *position = &event->partition->cursor.position;
    source->payloads.size = source->record_count = source->whole_message_count = 0;
    source->partial_event_count = 0;
    if (source->format == FORMAT_JSON && !source->resolver.reader.registry && !source->has_seen_newline)
        source->whole_message_count = append_plain_objects(source, event, records_max);
    while (source->whole_message_count < event->message_count && has_capacity(source, records_max)) {
        const rd_kafka_message_t *message = event->messages[source->whole_message_count];
        int64_t first_index = message->offset == position->next ? position->event_index : 0;
        struct text payload = {message->payload, message->len};
        if (source->resolver.reader.registry &&
            schema_is_missing(resolver_resolve(&source->resolver, message, &payload))) {
            if (!source->whole_message_count)
                pause_split(source, split, payload);
            break;
        }
        if ((source->partial_event_count =
                 append_message(source, message, payload, first_index, records_max)))
            break;
        source->whole_message_count++;
    }
    memset(buffer_reserve(&source->payloads, RECORD_PADDING), 0, RECORD_PADDING);
    const char *bytes = source->payloads.bytes;
    for (size_t i = 0; i < source->record_count; bytes += source->records[i++].size + 1)
        source->records[i].bytes = bytes;
    return source->record_count;
}

static void get_metadata(void *instance, size_t index, struct record_metadata *out)
{
    struct kafka_source *source = instance;
    out->topic = text_from_string(source->borrowed->partition->topic);
    resolver_get_metadata(&source->resolver, source->messages[index], out);
}

static struct block make_empty_block(struct kafka_source *source, const struct partition_split *split)
{
    return (struct block){.split = split->id,
                          .source = split->source,
                          .format = source->format,
                          .records = source->records,
                          .get_metadata = get_metadata,
                          .metadata_context = source};
}

static enum source_outcome read_next_block(void *instance, size_t records_max, struct block *block,
                                           GError **error)
{
    struct kafka_source *source = instance;
    static const enum progress_state final_states[] = {
        [KAFKA_FINISHED] = PROGRESS_FINISHED,  [KAFKA_TRUNCATED] = PROGRESS_TRUNCATED,
        [KAFKA_RECREATED] = PROGRESS_REPLACED, [KAFKA_LOST] = PROGRESS_LOST,
        [KAFKA_UNAVAILABLE] = PROGRESS_LOST,   [KAFKA_CORRUPT] = PROGRESS_FAILED};
    consume_borrowed(source);
    if (source->resolver.reader.registry)
        resolver_update_policy(&source->resolver, g_get_monotonic_time());
    /* The catalog shows the error, and lists the partition again. */
    struct partition_split *failed = resume_splits(source, error);
    if (failed) {
        *block = make_empty_block(source, failed);
        end_split(source, failed, PROGRESS_LOST);
        return SOURCE_FAULT;
    }
    for (struct kafka_event event; (event = kafka_reader_poll(source->reader)).type != KAFKA_IDLE;) {
        struct partition_split *split = event.partition->context;
        *block = make_empty_block(source, split);
        if (event.type == KAFKA_MESSAGES)
            return (block->count = fill_block(source, &event, records_max)) ? SOURCE_BLOCK : SOURCE_MOVED;
        if (event.type == KAFKA_AT_END && has_moved(split))
            return SOURCE_MOVED;
        if (event.type == KAFKA_AT_END)
            continue;
        bool has_failed = event.type == KAFKA_UNAVAILABLE || event.type == KAFKA_CORRUPT;
        if (has_failed)
            error_set(error, "%s", event.error);
        end_split(source, split, final_states[event.type]);
        return has_failed ? SOURCE_FAULT : SOURCE_FINISHED;
    }
    return SOURCE_IDLE;
}

static void abandon_split(void *instance)
{
    struct kafka_source *source = instance;
    struct partition_split *split = g_steal_pointer(&source->borrowed);
    source->events_message = nullptr; /* another message may be allocated at the same address */
    kafka_reader_remove(source->reader, split->partition);
    end_split(source, split, PROGRESS_FAILED);
}

static void report_progress(void *instance, struct buffer *out)
{
    struct kafka_source *source = instance;
    consume_borrowed(source);
    buffer_append_text(out, buffer_get_text(&source->final_progress));
    source->final_progress.size = 0;
    for (guint i = 0; i < source->splits->len; i++)
        if (has_moved(source->splits->pdata[i]))
            report_split(source->splits->pdata[i], PROGRESS_READING, out);
}

static struct record_location locate_record(void *instance, const struct record *record)
{
    struct kafka_source *source = instance;
    struct record_location location = {.name = source->borrowed->partition->name,
                                       .identity = source->borrowed->identity};
    if (record) {
        location.number = record->position;
        location.event_number = source->event_indexes[record - source->records] + 1;
    }
    return location;
}

static void index_dates(void *instance, const struct block *block, const struct decoded *decoded)
{
    GArray *dates = ((struct kafka_source *)instance)->borrowed->dates;
    struct date_entry *last = nullptr;
    for (size_t i = 0; i < block->count; i++)
        if (decoded->events[i].outcome == EVENT_READ)
            last = date_index_add_event(dates, last, decoded->events[i].time, block->records[i].position);
}

static bool is_fetch_bound(const void *instance)
{
    const struct kafka_source *source = instance;
    return kafka_reader_is_fetch_bound(source->reader);
}

const struct source_driver kafka_source_driver = {
    .create = create_source,
    .add = add_split,
    .next = read_next_block,
    .abandon = abandon_split,
    .report = report_progress,
    .locate = locate_record,
    .sample = index_dates,
    .is_fetch_bound = is_fetch_bound,
};
