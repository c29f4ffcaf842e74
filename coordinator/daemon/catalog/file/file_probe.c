#include "coordinator/daemon/catalog/file/file_probe.h"

#include "common/input/binary_framing.h"
#include "common/input/record_framer.h"
#include "common/input/split.h"
#include "common/ipc/message.h"

constexpr int64_t LONG_PROBE_BYTES = 4 << 20;
constexpr int64_t LONG_CHUNK_COUNT = 32;

/* Old events that lie only before the second chunk and after the second last are under a fifth of a file. */
constexpr int64_t SHORT_CHUNK_COUNT = 12;
constexpr int64_t SHORT_CHUNK_BYTES_MIN = 4 << 10;
constexpr int64_t SHORT_CHUNK_RECORDS_MIN = 5;

/* If a fifth of a file's events are old, this many are all new once in a thousand times. */
constexpr size_t NEWER_EVENTS_MIN = 32;

/* Workers sample about this many events of a file, but no fewer than one in WORKER_SAMPLE_WEIGHT_MAX.  A
 * fingerprint's cost grows with the event's size, so of large events they take only a full SAMPLE_EVENTS_MAX.
 */
constexpr double WORKER_SAMPLE_BYTES = 2 << 20;
constexpr double WORKER_SAMPLE_EVENTS = 4096;
constexpr double WORKER_SAMPLE_WEIGHT_MAX = 1024;

struct chunk_plan {
    int64_t chunk_bytes, stride;
};

static void pack_split(const struct content *content, int64_t start, int64_t end, struct buffer *out)
{
    static uint64_t last_id; /* decoders cache a CSV layout by split id */
    struct extent extent = content_make_extent(content, start, end);
    g_autoptr(GBytes) extent_bytes = extent_pack(&extent);
    split_pack(&(struct split){++last_id, content->source_index, extent_bytes}, out);
}

/* The start of the first line after `offset`, or `end`.  If that is inside a quoted CSV field, one probed
 * record is malformed, which only leaves it out of the sample. */
static int64_t find_line_start(const struct content *content, int64_t offset, int64_t end)
{
    SCOPED_BUFFER(bytes);
    for (; offset < end && framer_copy_range(content->stream, offset, 4096, &bytes, nullptr) && bytes.size;
         offset += (int64_t)bytes.size) {
        const char *newline = memchr(bytes.bytes, '\n', bytes.size);
        if (newline)
            return MIN(end, offset + (newline + 1 - bytes.bytes));
    }
    return end;
}

/* Returns the bytes that the splits cover. */
static int64_t pack_chunks(const struct content *content, int64_t start, int64_t end, struct chunk_plan plan,
                           struct buffer *out)
{
    int64_t covered_bytes = 0;
    for (int64_t target = start; start < end;) {
        int64_t chunk_end = find_line_start(content, start + plan.chunk_bytes, end);
        pack_split(content, start, chunk_end, out);
        covered_bytes += chunk_end - start;
        target += plan.stride;
        start = find_line_start(content, MAX(target, chunk_end - 1), end);
    }
    return covered_bytes;
}

static int64_t estimate_record_bytes(const struct content *content)
{
    struct text head = buffer_get_text(&content->head);
    return MAX(1, format_is_binary(content->format) ? (int64_t)binary_measure_record(content->format, head)
                                                    : (int64_t)head.size / MAX(framer_count_lines(head), 1));
}

/* The first and the last chunk lie at the ends, which hold the time range of a sorted file. */
static struct chunk_plan plan_chunks(const struct content *content, int64_t unread_bytes,
                                     enum probe_depth depth)
{
    int64_t record_bytes = estimate_record_bytes(content);
    /* A probed file can hold up the scan until it is read, so it must be able to complete a validation. */
    if (depth == PROBE_WHOLE || stream_get_seekable_size(content->stream) < 0 ||
        unread_bytes <= MAX(LONG_PROBE_BYTES, 2 * VALIDATION_EVENT_COUNT * record_bytes))
        return (struct chunk_plan){};
    int64_t chunk_count = depth == PROBE_SHORT ? SHORT_CHUNK_COUNT : LONG_CHUNK_COUNT;
    int64_t chunk_bytes = depth == PROBE_SHORT
                              ? MAX(SHORT_CHUNK_BYTES_MIN, SHORT_CHUNK_RECORDS_MIN * record_bytes)
                              : LONG_PROBE_BYTES / LONG_CHUNK_COUNT;
    if (format_is_binary(content->format)) /* it can be framed only from its start */
        return (struct chunk_plan){.chunk_bytes = chunk_count * chunk_bytes};
    return (struct chunk_plan){chunk_bytes, (unread_bytes - chunk_bytes) / (chunk_count - 1)};
}

bool file_probe_sample(struct file_probe *probe, struct sampler_client *sampler,
                       const struct content *content, struct span_list excluded, enum probe_depth depth,
                       GError **error)
{
    int64_t unread_bytes = content->size - span_list_get_bytes(excluded), scanned_bytes = 0;
    struct chunk_plan plan = plan_chunks(content, unread_bytes, depth);
    SCOPED_BUFFER(splits);
    for (size_t i = 0; i <= excluded.count; i++) {
        struct span gap = span_list_get_gap(excluded, i, content->size);
        if (plan.stride) {
            scanned_bytes += pack_chunks(content, gap.start, gap.end, plan, &splits);
        } else if (gap.start < gap.end) {
            int64_t end = plan.chunk_bytes ? MIN(gap.end, gap.start + plan.chunk_bytes) : gap.end;
            pack_split(content, gap.start, end, &splits);
            scanned_bytes += end - gap.start;
        }
    }
    event_sample_clear(&probe->sample);
    *probe = (struct file_probe){.scanned_bytes = scanned_bytes,
                                 .skipped_bytes = plan.chunk_bytes ? unread_bytes - scanned_bytes : 0};
    if (splits.size == 0 || sampler_client_request(sampler, (struct text){}, &splits, &probe->sample, error))
        return true;
    g_prefix_error(error, "could not sample \"%s\": ", content->path);
    return false;
}

bool file_probe_search(struct sampler_client *sampler, const struct content *content,
                       const struct event_sample *sought, struct event_sample *found)
{
    SCOPED_BUFFER(splits);
    pack_split(content, 0, content->size, &splits);
    return sampler_client_request(sampler, buffer_get_text(&sought->events), &splits, found, nullptr);
}

bool file_probe_is_newer(const struct file_probe *probe, const struct content *content, int64_t newest_us)
{
    int64_t margin = format_is_binary(content->format) ? 0 : content->size / SHORT_CHUNK_COUNT;
    size_t newer_count = 0;
    for (size_t i = 0; i < event_sample_get_size(&probe->sample); i++) {
        const struct sampled_event *event = &event_sample_get_events(&probe->sample)[i];
        if (event->offset < margin || event->offset > content->size - margin)
            continue;
        if (event->time_us <= newest_us)
            return false;
        newer_count++;
    }
    return newer_count >= NEWER_EVENTS_MIN;
}

static bool has_equal_ranks(const struct event_sample *sample)
{
    const struct sampled_event *events = event_sample_get_events(sample);
    for (size_t i = 0; i < event_sample_get_size(sample); i++)
        if (events[i].count > 1 || (i && events[i].rank == events[i - 1].rank))
            return true;
    return false;
}

uint64_t file_probe_choose_rank_max(const struct file_probe *probe)
{
    const struct event_sample *sample = &probe->sample;
    if (!probe->skipped_bytes)
        return 0;
    size_t size = event_sample_get_size(sample);
    if (size == 0)
        return UINT64_MAX;
    double events_per_byte = (double)sample->event_count / (double)probe->scanned_bytes;
    double target_count =
        CLAMP(WORKER_SAMPLE_BYTES * events_per_byte, SAMPLE_EVENTS_MAX, WORKER_SAMPLE_EVENTS);
    double file_count = events_per_byte * (double)(probe->scanned_bytes + probe->skipped_bytes);
    double fraction = CLAMP(target_count / file_count, 1 / WORKER_SAMPLE_WEIGHT_MAX, 0.5);
    /* With few distinct mapped values the ranks are not uniform, and all of them may lie above `fraction`. */
    size_t quantile_index = MIN((size_t)(fraction * (double)sample->event_count), size - 1);
    return MAX((uint64_t)(fraction * 0x1p64),
               has_equal_ranks(sample) ? event_sample_get_events(sample)[quantile_index].rank : 0);
}
