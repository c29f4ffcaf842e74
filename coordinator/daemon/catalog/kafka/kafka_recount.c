#include "coordinator/daemon/catalog/kafka/kafka_recount.h"

#include "common/base/digest.h"
#include "common/base/log.h"
#include "coordinator/daemon/catalog/kafka/offsets.h"

/* Returns the first source that names the topic, preferring the brokers that it was read from; or -1. */
static int find_source(const struct settings *settings, const struct known_topic *topic)
{
    int found_index = -1;
    for (int i = 0; i < (int)settings->sources->len; i++) {
        const struct source_settings *source = settings->sources->pdata[i];
        if (source->kind != SOURCE_KAFKA ||
            !g_strv_contains((const char *const *)source->topics, topic->name))
            continue;
        if (digest_text(text_from_string(source->brokers)) == topic->brokers_digest)
            return i;
        found_index = found_index < 0 ? i : found_index;
    }
    return found_index;
}

static bool plan_partition(const struct known_partition *partition, int source_index,
                           struct recount_query *query, struct recount_plan *plan, GError **error)
{
    const char *topic = partition->topic->name;
    const struct planned_partition *replaced =
        query->replacement ? recount_plan_find_partition(query->replacement, -1, topic, partition->number)
                           : nullptr;
    int64_t first_offset =
        replaced && replaced->generation == partition->generation ? replaced->end : partition->first_offset;
    struct planned_partition planned = {
        topic, source_index, partition->number, partition->generation, first_offset, partition->position.next,
        -1};
    if (plan->has_paths) { /* the position is recorded, so that what arrives later adds to the given paths */
        recount_plan_add_partition(plan, planned);
        return true;
    }
    int64_t start = INT64_MAX, end = -1;
    bool is_lost = false;
    for (guint i = 0; i < partition->dates->len; i++) {
        const struct date_entry *entry = &g_array_index(partition->dates, struct date_entry, i);
        if (!recount_query_overlaps(query, entry->times) || (replaced && entry->end_offset <= first_offset))
            continue;
        start = MIN(start, MAX(entry->first_offset, first_offset));
        end = MAX(end, entry->end_offset);
        is_lost |= entry->is_lost;
    }
    if (end >= 0 && (is_lost || source_index < 0) && !query->is_forced)
        return error_set(error,
                         "events in the range were counted from %s/%d, which %s. Give the paths of all the "
                         "range's events, or add --force to count without them",
                         topic, partition->number,
                         source_index < 0 ? "no source in the settings reads"
                                          : "was since truncated or recreated");
    if (source_index < 0)
        return true;
    planned.required_offset = end >= 0 ? start : -1;
    if (partition->dates->len &&
        recount_query_can_use_index(query, (uint32_t)source_index, partition->mapping_digest)) {
        planned.start = start;
        planned.end = end;
    }
    query->is_incomplete |= partition->position.event_index > 0 && planned.end >= partition->position.next;
    if (planned.start < planned.end)
        recount_plan_add_partition(plan, planned);
    return true;
}

bool kafka_recount_plan(const GPtrArray *topics, struct recount_query *query, struct recount_plan *plan,
                        GError **error)
{
    for (guint i = 0; i < topics->len; i++) {
        const struct known_topic *topic = topics->pdata[i];
        int source_index = find_source(query->settings, topic);
        for (guint number = 0; number < topic->partitions->len; number++)
            if (!plan_partition(topic->partitions->pdata[number], source_index, query, plan, error))
                return false;
    }
    return true;
}
