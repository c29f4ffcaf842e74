/* Compares the rejects.  A reject has no window, so it is decoded again to find whether it is in the scope.
 * One that the recount has counted must go, or `rejects retry` would count it twice; one that is valid now
 * but outside the scope must stay, or it would be lost. */
#include "common/base/timezone.h"
#include "worker/aggregate/reject_buffer.h"
#include "worker/recount/diff_context.h"

/* Returns the decoded event, or nullptr.  It is valid until the next call. */
static const struct event *decode_reject(struct diff_context *context, const struct reject *reject)
{
    static uint64_t last_split; /* decoders cache a CSV layout by split id */
    static struct buffer padded;
    const GPtrArray *sources = context->settings->sources;
    g_autofree char *source_name = g_strndup(reject->source.bytes, reject->source.size);
    padded.size = 0;
    buffer_append_text(&padded, reject->payload);
    memset(buffer_reserve(&padded, RECORD_PADDING), 0, RECORD_PADDING);
    struct record record = {padded.bytes, reject->payload.size, reject->record_error,
                            (int64_t)reject->header.size, reject->timestamp_us};
    struct block block = {.split = ++last_split,
                          .format = reject->format,
                          .head = reject->header,
                          .records = &record,
                          .count = 1};
    if (reject->format == FORMAT_AUTO ||
        !g_ptr_array_find((GPtrArray *)sources, settings_find(sources, source_name), &block.source))
        return nullptr;
    struct decoder **decoder = &context->decoders[block.source];
    struct decoded decoded;
    bool is_decoded =
        (*decoder || (*decoder = decoder_new(context->settings, sources->pdata[block.source], nullptr))) &&
        decoder_decode(*decoder, &block, &decoded, nullptr);
    return is_decoded && decoded.events->outcome == EVENT_READ ? decoded.events : nullptr;
}

static int find_event_part(const struct diff_context *context, const struct event *event)
{
    return diff_find_part(context, event->store,
                          zone_to_instant(diff_find_zone(context, event->store), event->time));
}

bool diff_part_replaces_input(const struct diff_part *part, struct text split, uint64_t identity,
                              int64_t first, int64_t last)
{
    g_autofree char *name = g_strndup(split.size ? split.bytes : "", split.size);
    if (g_hash_table_contains(part->replaced_paths, name))
        return true;
    char *slash = strrchr(name, '/');
    if (!slash || name[0] == '/' || part->plan->has_paths)
        return false;
    *slash = '\0';
    const struct planned_partition *partition =
        recount_plan_find_partition(part->plan, -1, name, g_ascii_strtoll(slash + 1, nullptr, 10));
    return partition && (uint64_t)partition->generation == identity && first >= partition->start &&
           last < partition->end;
}

static bool replaces_input(const struct diff_part *part, const struct reject *reject)
{
    return diff_part_replaces_input(part, reject->split, reject->identity, reject->first, reject->last);
}

static bool is_live_reject_replaced(struct diff_context *context, const struct reject *reject)
{
    const struct event *event = decode_reject(context, reject);
    int part_index = event ? find_event_part(context, event) : -1;
    if (event)
        return part_index >= 0 && (context->parts[part_index].plan->has_paths ||
                                   replaces_input(&context->parts[part_index], reject));
    for (int i = 0; i < context->part_count; i++)
        if (replaces_input(&context->parts[i], reject))
            return true;
    return false;
}

static int64_t get_stored_bytes(const struct reject *reject)
{
    return reject->format == FORMAT_AUTO ? 0 : reject_get_stored_bytes(reject);
}

void diff_reject(struct diff_context *context, struct text key, struct text live,
                 const struct text *recounted)
{
    struct text added = {};
    bool is_still_rejected = false;
    for (int i = 0; i < context->part_count; i++) {
        if (!recounted[i].size)
            continue;
        struct reject reject = reject_unpack(recounted[i]);
        const struct event *event = decode_reject(context, &reject);
        is_still_rejected = true;
        added = !event || find_event_part(context, event) == i ? recounted[i] : added;
    }
    struct reject before = live.size ? reject_unpack(live) : (struct reject){};
    if (!added.size && (!live.size || is_still_rejected || !is_live_reject_replaced(context, &before)))
        return;
    struct reject after = added.size ? reject_unpack(added) : (struct reject){};
    context->reject_counts[SIDE_BEFORE] += before.count;
    context->reject_counts[SIDE_AFTER] += after.count;
    if (diff_replace_row(context, key, live, added))
        context->added_reject_bytes += get_stored_bytes(&after) - get_stored_bytes(&before);
}
