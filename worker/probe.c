/* The probe process decodes the start of one source and counts nothing.  It validates a new source's field
 * mapping, and supplies the sample events that `tillring check` prints. */
#include <poll.h>

#include "common/base/decimal.h"
#include "common/base/json.h"
#include "common/input/csv.h"
#include "worker/decode/decoder.h"
#include "worker/decode/mapping_validator.h"
#include "worker/runtime/worker.h"
#include "worker/source/source.h"
#include "worker/tables/preview.h"

constexpr int PROBE_MEMORY_BYTES = 8 << 20;
constexpr int SAMPLE_BYTES_MAX = 200;
constexpr int TITLE_ROWS_MAX = 10;
constexpr guint HEADER_NAMES_MIN = 3; /* a time, a store and an amount */
constexpr int IDLE_WAIT_MS = 100;
constexpr int64_t CHECK_EVENT_COUNT_MAX = 100'000;
constexpr int64_t TOPIC_SEARCH_TIMEOUT_US = 3 * SECOND_US;

struct probe {
    struct child_context context;
    struct sources *sources;
    struct decoder *decoder;
    struct dimensions *dimensions;       /* for the samples' table rows, or nullptr */
    struct mapping_validator *validator; /* the decoder's */
    struct topic_check topics;
    int64_t sample_count_max, remaining_reject_count;
    int64_t event_count, split_count, ended_split_count;
    int64_t limit_reached_us; /* when `event_count` reached its limit, or 0 */
    int64_t last_heartbeat_us;
    GHashTable *splits_with_events; /* a set of split ids */
};

static json_t *json_text(struct text text)
{
    return text.size ? json_valid_string(text) : json_null();
}

static json_t *json_decimal(int64_t value)
{
    char digits[DECIMAL_STRING_SIZE];
    return json_stringn(digits, decimal_format(value, digits));
}

static json_t *describe_event(const struct event *event, const struct event_line *lines)
{
    static const char *const kinds[] = {[EVENT_KIND_SALE] = "sale",
                                        [EVENT_KIND_INVENTORY] = "inventory",
                                        [EVENT_KIND_FOOTFALL] = "footfall",
                                        [EVENT_KIND_RETURN] = "sale",
                                        [EVENT_KIND_VOID] = "void"};
    if (event->outcome == EVENT_IGNORED)
        return json_pack("{ss}", "outcome", "ignored");
    if (event->outcome == EVENT_REMOVAL)
        return json_pack("{ss}", "outcome", "removal");
    if (event->outcome == EVENT_REJECTED)
        return json_pack("{ss ss so}", "outcome", "rejected", "reason", reason_get_name(event->reason),
                         "detail", json_text(text_from_string(event->detail)));

    json_t *line_array = json_array();
    for (uint32_t i = 0; event->type != EVENT_FOOTFALL && i < event->line_count; i++) {
        const struct event_line *line = &lines[event->first_line + i];
        json_array_append_new(
            line_array, json_pack("{so so so so*}", "category", json_text(line->category), "sku",
                                  json_text(line->sku), "quantity", json_decimal(line->quantity), "amount",
                                  event->type == EVENT_SALE ? json_decimal(line->amount) : nullptr));
    }
    return json_pack("{ss ss sI sb so so so* so}", "outcome", "read", "type", kinds[event->kind], "time_us",
                     (json_int_t)event->time.us, "local", event->time.is_local, "store",
                     json_text(event->store), "id", json_text(event->id), "count",
                     event->type == EVENT_FOOTFALL ? json_integer(event->count) : nullptr, "lines",
                     line_array);
}

static void send_json(struct probe *probe, const json_t *object)
{
    g_autofree char *json = json_dumps(object, JSON_COMPACT);
    SCOPED_BUFFER(body);
    json_message_encode(&(struct json_message){text_from_string(json)}, &body);
    channel_send(&probe->context.channel, MESSAGE_SAMPLE, &body);
}

static void send_sample(struct probe *probe, const struct record *record, const struct event *event,
                        const struct decoded *decoded)
{
    struct record_location location = sources_locate(probe->sources, record);
    g_autofree char *position = g_strdup_printf("%s:%" G_GINT64_FORMAT, location.name, location.number);
    if (location.event_number)
        string_take(&position, g_strdup_printf("%s#%" G_GINT64_FORMAT, position, location.event_number - 1));
    json_auto_t *sample = describe_event(event, decoded->lines);
    if (event->outcome == EVENT_READ)
        json_object_set_new(
            sample, "table_rows",
            table_preview_describe_event(probe->context.settings, probe->dimensions, decoded, event));
    json_object_set_new(sample, "position", json_text(text_from_string(position)));
    struct text payload = decoder_show_record(probe->decoder, record, nullptr);
    payload.size = MIN(payload.size, SAMPLE_BYTES_MAX);
    json_object_set_new(sample, "payload", json_text(payload));
    send_json(probe, sample);
}

/* The decoder refuses a CSV file that lacks a mapped column, and `check` needs its columns for a suggestion.
 */
static void add_refused_columns(struct probe *probe, const struct block *block)
{
    const struct source_settings *source = probe->context.settings->sources->pdata[block->source];
    bool is_header = false;
    for (int title_count = 0; !is_header && title_count <= TITLE_ROWS_MAX; title_count++) {
        struct csv_layout layout;
        if (!csv_layout_find(block->head, (const char *[]){nullptr}, source->columns,
                             source->skip_rows + title_count, source->escape, &layout, nullptr))
            return;
        guint name_count = 0;
        for (guint i = 0; i < layout.columns->len; i++)
            name_count += *(const char *)layout.columns->pdata[i] != '\0';
        if ((is_header = name_count >= HEADER_NAMES_MIN))
            validator_add_columns(probe->validator, layout.columns);
        csv_layout_clear(&layout);
    }
}

static bool validate_block(struct probe *probe, const struct block *block, GError **error)
{
    struct decoded decoded;
    if (!decoder_decode(probe->decoder, block, &decoded, error)) {
        if (block->format == FORMAT_CSV)
            add_refused_columns(probe, block);
        sources_abandon(probe->sources);
        return false;
    }
    for (size_t i = 0; i < block->count; i++) {
        const struct event *event = &decoded.events[i];
        if (event->outcome == EVENT_NONE)
            continue;
        g_hash_table_add(probe->splits_with_events, GSIZE_TO_POINTER(block->split));
        validator_add_identity(probe->validator, event, decoded.lines);
        /* The first few events are shown, and the first few rejects after them. */
        if (probe->event_count++ < probe->sample_count_max ||
            (event->outcome == EVENT_REJECTED && probe->remaining_reject_count-- > 0))
            send_sample(probe, &block->records[i], event, &decoded);
    }
    return true;
}

static void end_split(struct probe *probe, uint64_t split)
{
    probe->ended_split_count++;
    if (g_hash_table_contains(probe->splits_with_events, GSIZE_TO_POINTER(split)))
        return;
    SCOPED_BUFFER(body);
    split_end_message_encode(&(struct split_end_message){.split_id = split}, &body);
    channel_send(&probe->context.channel, MESSAGE_EMPTY_SPLIT, &body);
}

static void send_heartbeat(struct probe *probe)
{
    int64_t now_us = g_get_monotonic_time();
    if (now_us - probe->last_heartbeat_us < SECOND_US)
        return;
    probe->last_heartbeat_us = now_us;
    channel_send(&probe->context.channel, MESSAGE_HEARTBEAT, nullptr);
}

/* While a filter drops every event for lack of a path, a run reads on: the path may only be rare, and holding
 * the source back until it appears loses nothing. */
static int64_t get_event_count_max(const struct probe *probe)
{
    if (!validator_awaits_filter_path(probe->validator))
        return VALIDATION_EVENT_COUNT;
    return probe->sample_count_max ? CHECK_EVENT_COUNT_MAX : INT64_MAX;
}

/* A busy topic can supply every event before another's first fetch returns.  So the probe then drops the
 * other partitions, and waits a little for each topic that the topic check has not sampled. */
static bool is_searching_topics(const struct probe *probe)
{
    return probe->limit_reached_us && topic_check_has_unsampled_topic(&probe->topics) &&
           probe->ended_split_count < probe->split_count &&
           g_get_monotonic_time() - probe->limit_reached_us < TOPIC_SEARCH_TIMEOUT_US;
}

static bool is_reading(const struct probe *probe)
{
    return !probe->limit_reached_us || is_searching_topics(probe);
}

static void handle_block(struct probe *probe, const struct block *block, GError **error)
{
    struct checked_topic *topic = probe->topics.current =
        probe->topics.topic_count && block->count
            ? topic_check_find(&probe->topics, sources_locate(probe->sources, block->records).name)
            : nullptr;
    bool is_past_limit = probe->limit_reached_us;
    if (is_past_limit && (!topic || topic->is_sampled)) {
        sources_abandon(probe->sources);
        probe->ended_split_count++;
        return;
    }
    if (topic)
        topic->is_sampled = true;
    validate_block(probe, block, error);
    if (!is_past_limit && probe->event_count >= get_event_count_max(probe))
        probe->limit_reached_us = g_get_monotonic_time();
}

/* Returns false if no input was available, or if enough events have been decoded. */
static bool validate_next_block(struct probe *probe)
{
    send_heartbeat(probe);
    if (!is_reading(probe))
        return false;
    struct block block;
    g_autoptr(GError) error = nullptr;
    int64_t remaining_count = VALIDATION_EVENT_COUNT - probe->event_count;
    enum source_outcome outcome = sources_next(
        probe->sources, remaining_count > 0 ? remaining_count : BLOCK_RECORDS_MAX, &block, &error);
    if (outcome == SOURCE_BLOCK)
        handle_block(probe, &block, &error);
    if (error) {
        SCOPED_BUFFER(body);
        split_end_message_encode(&(struct split_end_message){block.split, text_from_string(error->message)},
                                 &body);
        channel_send(&probe->context.channel, MESSAGE_SPLIT_FAILED, &body);
    }
    if (outcome == SOURCE_FINISHED || error)
        end_split(probe, block.split);
    return outcome != SOURCE_IDLE;
}

static void send_result(struct probe *probe)
{
    if (probe->sample_count_max) {
        json_auto_t *description = json_pack("{so}", "feed", validator_describe_feed(probe->validator));
        send_json(probe, description);
    }
    g_autofree char *error = probe->event_count ? decoder_get_validation_error(probe->decoder) : nullptr;
    g_autofree char *warning = probe->event_count ? decoder_get_validation_warning(probe->decoder) : nullptr;
    SCOPED_BUFFER(body);
    struct validation_message result = {.event_count = probe->event_count,
                                        .ended_split_count = probe->ended_split_count,
                                        .is_validated = decoder_is_validated(probe->decoder) &&
                                                        !topic_check_has_unsampled_topic(&probe->topics),
                                        .has_reached_limit = probe->limit_reached_us,
                                        .error = text_from_string(error),
                                        .warning = text_from_string(warning)};
    validation_message_encode(&result, &body);
    channel_send(&probe->context.channel, MESSAGE_VALIDATION_RESULT, &body);
}

void probe_main(void)
{
    static struct probe probe;
    bootstrap_child(&probe.context, "probe");
    const struct settings *settings = probe.context.settings;
    struct probe_setup setup = probe_setup_decode(&probe.context.role);
    INVARIANT(!probe.context.role.failed && (uint64_t)setup.source_index < settings->sources->len);
    const struct source_settings *source = settings->sources->pdata[setup.source_index];
    probe.sample_count_max = probe.remaining_reject_count = setup.sample_count;
    GError *error = nullptr;
    g_autofree char *dimensions_directory =
        g_strndup(setup.dimensions_directory.bytes, setup.dimensions_directory.size);
    if (!(probe.decoder = decoder_new(settings, source, &error)) ||
        (setup.dimensions_id &&
         !(probe.dimensions = dimensions_open(dimensions_directory, setup.dimensions_id, &error))))
        child_exit_with_error(error);
    probe.validator = decoder_start_validation(probe.decoder);
    if (!setup.sample_count) /* `check` writes nothing to the state directory */
        decoder_share_decimal_mark(probe.decoder, settings);
    if (!settings->paths || settings->paths->len == 0) /* otherwise they replace the topics */
        topic_check_init(&probe.topics, source);
    validator_set_topic_check(probe.validator, &probe.topics);
    probe.splits_with_events = g_hash_table_new(nullptr, nullptr);
    probe.sources = sources_new(settings, PROBE_MEMORY_BYTES, (struct fetch_guard){});

    for (bool has_unsent_result = false;;) {
        struct message message;
        enum channel_outcome outcome;
        while ((outcome = channel_receive(&probe.context.channel, 0, &message)) == CHANNEL_MESSAGE) {
            struct split split = split_unpack(&message.body);
            sources_add(probe.sources, &split);
            probe.split_count++;
            g_bytes_unref(split.extent);
        }
        if (outcome == CHANNEL_CLOSED)
            _exit(EXIT_DONE);
        while (validate_next_block(&probe))
            has_unsent_result = true;
        if (has_unsent_result && !is_searching_topics(&probe)) {
            send_result(&probe);
            has_unsent_result = false;
        }
        struct pollfd fds[] = {{probe.context.channel.fd, POLLIN, 0},
                               {is_reading(&probe) ? sources_get_fd(probe.sources) : -1, POLLIN, 0}};
        poll(fds, G_N_ELEMENTS(fds), IDLE_WAIT_MS);
    }
}
