/* Assigns each topic to one source, applies metadata polls, and summarises the source's partitions. */
#include "coordinator/daemon/catalog/kafka/kafka_driver.h"

#include "common/base/digest.h"
#include "common/base/log.h"
#include "coordinator/daemon/catalog/kafka/kafka_recount.h"
#include "coordinator/daemon/catalog/kafka/partitions.h"

constexpr int64_t BOUNDED_RUN_TIMEOUT_US = 4 * SECOND_US; /* for retries of failed polls */
constexpr int64_t CLOSE_TIMEOUT_US = 2 * SECOND_US;       /* for the last offsets to reach the group */

struct kafka_driver {
    struct catalog *catalog;
    GPtrArray *known_topics;
    struct topic_source *sources, *sources_end;
};

#define EACH_SOURCE(driver, source)                                                                          \
    for (struct topic_source *source = (driver)->sources; source < (driver)->sources_end; source++)

static struct known_partition *get_partition(const struct topic_source *source, guint index)
{
    return source->partitions->pdata[index];
}

static uint64_t get_brokers_digest(const struct topic_source *source)
{
    return digest_text(text_from_string(source->settings->brokers));
}

static struct catalog_source *get_catalog_source(const struct topic_source *source)
{
    return &source->catalog->sources[source->index];
}

static bool is_following(const struct topic_source *source)
{
    return source->catalog->mode == CATALOG_FOLLOW;
}

static bool has_partition_in(const struct topic_source *source, enum partition_state state)
{
    for (guint i = 0; i < source->partitions->len; i++)
        if (get_partition(source, i)->state == state)
            return true;
    return false;
}

static void *open_driver(struct catalog *catalog, struct unpacker *saved, GError **)
{
    struct kafka_driver *driver = g_new(struct kafka_driver, 1);
    struct topic_source *sources = g_new(struct topic_source, catalog->settings->sources->len + 1);
    *driver = (struct kafka_driver){catalog, offsets_load(saved, catalog->saved_format), sources, sources};
    return driver;
}

static bool start_driver(void *state, GError **error)
{
    struct kafka_driver *driver = state;
    struct catalog *catalog = driver->catalog;
    for (guint i = 0; i < catalog->settings->sources->len; i++) {
        const struct source_settings *settings = catalog->sources[i].settings;
        if (settings->kind != SOURCE_KAFKA || (catalog->plan && !recount_plan_reads_kafka(catalog->plan, i)))
            continue;
        struct metadata_poller *poller =
            metadata_poller_start(catalog->settings, settings, catalog->mode == CATALOG_PEEK || catalog->plan,
                                  catalog->wake, error);
        if (!poller) {
            g_prefix_error(error, "source %s: ", settings->section.name);
            return false;
        }
        *driver->sources_end++ =
            (struct topic_source){.catalog = catalog,
                                  .index = i,
                                  .settings = settings,
                                  .poller = poller,
                                  .mapping_digest = source_compute_mapping_digest(catalog->settings, i),
                                  .partitions = g_ptr_array_new()};
    }
    return true;
}

static void close_driver(void *state)
{
    struct kafka_driver *driver = state;
    int64_t deadline_us = g_get_monotonic_time() + CLOSE_TIMEOUT_US;
    EACH_SOURCE (driver, source) {
        metadata_poller_stop(source->poller, source->poll_problem ? 0 : deadline_us);
        g_ptr_array_unref(source->partitions);
        g_strfreev(source->compacted_topics);
        g_free(source->poll_problem);
    }
    g_ptr_array_unref(driver->known_topics);
    g_free(driver->sources);
    g_free(driver);
}

static bool belongs_to_another(const struct kafka_driver *driver, const struct topic_source *source,
                               const struct known_topic *topic)
{
    EACH_SOURCE (driver, other)
        if (other != source && (topic->source ? topic->source == other
                                              : topic->brokers_digest == get_brokers_digest(other) &&
                                                    topic->brokers_digest != get_brokers_digest(source)))
            return true;
    return false;
}

/* A topic is known by its name.  The cluster only tells apart two sources that read the same name in
 * different clusters; if a source's cluster changes, the partitions' histories show whether the log came with
 * it. */
static struct known_topic *find_topic(const struct kafka_driver *driver, const struct topic_source *source,
                                      const char *cluster, const char *name)
{
    struct known_topic *found = nullptr;
    int best_rank = 0;
    for (guint i = 0; i < driver->known_topics->len; i++) {
        struct known_topic *topic = driver->known_topics->pdata[i];
        int rank = strcmp(topic->name, name) != 0         ? 0
                   : topic->source == source              ? 3
                   : strcmp(topic->cluster, cluster) == 0 ? 2
                                                          : !belongs_to_another(driver, source, topic);
        if (rank > best_rank) {
            found = topic;
            best_rank = rank;
        }
    }
    return found;
}

static bool is_in_slice(const struct topic_source *source, guint partition_number)
{
    const struct settings *settings = source->catalog->settings;
    return partition_number % settings->slice_count == settings->slice_index;
}

/* Returns nullptr if another source reads the topic. */
static struct known_topic *claim_topic(struct kafka_driver *driver, struct topic_source *source,
                                       const char *cluster, const char *name, guint partition_count)
{
    struct known_topic *topic = find_topic(driver, source, cluster, name)
                                    ?: offsets_add_topic(driver->known_topics, name, partition_count);
    if (topic->source && topic->source != source) {
        if (!get_catalog_source(source)->is_listed)
            log_warning("source %s leaves topic \"%s\" to source %s, which names it too",
                        source->settings->section.name, topic->name, topic->source->settings->section.name);
        return nullptr;
    }
    guint claimed_count = topic->source ? topic->partitions->len : 0;
    while (topic->partitions->len < partition_count)
        known_topic_add_partition(topic);
    for (guint i = claimed_count; i < topic->partitions->len; i++)
        if (is_in_slice(source, i))
            g_ptr_array_add(source->partitions, topic->partitions->pdata[i]);
    topic->source = source;
    topic->brokers_digest = get_brokers_digest(source);
    string_take(&topic->cluster, g_strdup(cluster));
    return topic;
}

/* Gives the source one problem for its polls and all its partitions. */
static void publish_problem(const struct topic_source *source)
{
    const char *first = is_following(source) ? source->poll_problem : nullptr;
    int other_count = 0;
    for (guint i = 0; i < source->partitions->len; i++) {
        const char *problem = get_partition(source, i)->problem;
        other_count += problem && first;
        first = first ?: problem;
    }
    g_autofree char *summary =
        other_count ? g_strdup_printf("%s (partitions with other problems: %d)", first, other_count)
                    : nullptr;
    catalog_set_problem(source->catalog, source->index, summary ?: first);
}

/* The first cause is kept for as long as polls fail, since later messages only reword it. */
static void record_poll_problem(struct topic_source *source, const struct kafka_topic_metadata *failed)
{
    int64_t now_us = g_get_monotonic_time();
    if (!failed || !source->poll_problem) {
        string_take(&source->poll_problem, failed ? g_strdup(failed->problem) : nullptr);
        source->poll_problem_us = now_us;
    }
    if (failed && !is_following(source) &&
        (failed->is_permanent || now_us - source->poll_problem_us >= BOUNDED_RUN_TIMEOUT_US))
        catalog_set_stop_reason(source->catalog, source->index, failed->problem);
    get_catalog_source(source)->is_listed |= is_following(source) || !failed;
}

static void record_compacted_topics(struct topic_source *source, char **names)
{
    for (char **topic = names; *topic; topic++)
        if (!source->compacted_topics ||
            !g_strv_contains((const char *const *)source->compacted_topics, *topic))
            log_warning(
                "source %s: topic \"%s\" is compacted, so Kafka may remove an event before it is read, when "
                "a later one has the same key. Set the topic's cleanup.policy to delete",
                source->settings->section.name, *topic);
    g_strfreev(source->compacted_topics);
    source->compacted_topics = g_strdupv(names);
}

static bool has_read_to_end(const struct topic_source *source)
{
    return !is_following(source) && get_catalog_source(source)->is_listed &&
           !has_partition_in(source, PARTITION_UNCHECKED) && !has_partition_in(source, PARTITION_LISTED);
}

static void apply_topic_metadata(struct kafka_driver *driver, struct topic_source *source,
                                 const struct metadata_poll *poll, guint topic_index)
{
    const struct kafka_topic_metadata *metadata =
        &g_array_index(poll->topics, struct kafka_topic_metadata, topic_index);
    guint partition_count = metadata->partitions->len;
    struct known_topic *topic = partition_count
                                    ? claim_topic(driver, source, poll->cluster,
                                                  source->settings->topics[topic_index], partition_count)
                                    : nullptr;
    for (guint i = 0; topic && i < topic->partitions->len; i++)
        if (is_in_slice(source, i))
            partition_apply_poll(
                topic->partitions->pdata[i], poll,
                i < partition_count ? &g_array_index(metadata->partitions, struct kafka_partition_metadata, i)
                                    : nullptr);
    /* A request can queue behind other work, so the estimate falls at once and rises slowly. */
    if (metadata->round_trip_us)
        source->round_trip_us =
            MIN(metadata->round_trip_us, (source->round_trip_us ?: metadata->round_trip_us) * 9 / 8);
}

static void apply_poll(struct kafka_driver *driver, struct topic_source *source,
                       const struct metadata_poll *poll)
{
    for (guint i = 0; i < poll->topics->len; i++)
        apply_topic_metadata(driver, source, poll, i);
    /* With updates, a key's latest message is the only one that counts. */
    if (poll->compacted_topics && !source_has_updates(source->settings))
        record_compacted_topics(source, poll->compacted_topics);
    record_poll_problem(source, poll->failed_topic);
    publish_problem(source);
    if (!poll->is_full && has_partition_in(source, PARTITION_UNCHECKED))
        metadata_poller_request(source->poller, true);
    if (is_following(source) && !source->has_targets && !poll->failed_topic &&
        poll->serial >= source->target_serial) {
        source->has_targets = true;
        for (guint i = 0; i < source->partitions->len; i++)
            get_partition(source, i)->target_end = get_partition(source, i)->end;
    }
}

/* Of two sources that name a topic at the same brokers, the first always gets it. */
static bool waits_for_earlier_source(const struct kafka_driver *driver, const struct topic_source *source)
{
    for (const struct topic_source *earlier = driver->sources; earlier < source; earlier++)
        if (get_brokers_digest(earlier) == get_brokers_digest(source) &&
            !get_catalog_source(earlier)->is_listed)
            return true;
    return false;
}

static void collect_results(void *state)
{
    struct kafka_driver *driver = state;
    EACH_SOURCE (driver, source) {
        struct metadata_poll *poll =
            waits_for_earlier_source(driver, source) ? nullptr : metadata_poller_take(source->poller);
        if (poll && !get_catalog_source(source)->stop_reason && !has_read_to_end(source))
            apply_poll(driver, source, poll);
        g_clear_pointer(&poll, metadata_poll_free);
    }
}

static void advance_task(void *, struct task *task, const struct progress *progress)
{
    struct known_partition *partition = task->context;
    bool had_problem = partition->problem;
    partition_apply_progress(partition, progress);
    if (had_problem)
        publish_problem(partition->topic->source);
}

static void handle_error(void *state, struct task *task, const char *message)
{
    struct kafka_driver *driver = state;
    struct known_partition *partition = task->context;
    partition_set_problem(partition, message);
    publish_problem(partition->topic->source);
    /* Only a probe was reading the partition, and a probe reports no progress. */
    if (!task->listed.holder) {
        catalog_end_task(driver->catalog, task, PROGRESS_LOST);
        catalog_prune_tasks(driver->catalog);
    }
}

static void save_positions(void *state, struct buffer *out)
{
    struct kafka_driver *driver = state;
    offsets_save(driver->known_topics, out);
}

static void handle_commit(void *state)
{
    struct kafka_driver *driver = state;
    EACH_SOURCE (driver, source) {
        if (!source->has_moved || driver->catalog->plan)
            continue;
        rd_kafka_topic_partition_list_t *offsets =
            rd_kafka_topic_partition_list_new((int)source->partitions->len);
        for (guint i = 0; i < source->partitions->len; i++) {
            const struct known_partition *partition = get_partition(source, i);
            if (partition->position.next >= 0)
                rd_kafka_topic_partition_list_add(offsets, partition->topic->name, partition->number)
                    ->offset = partition->position.next;
        }
        metadata_poller_commit_group_offsets(source->poller, offsets);
        source->has_moved = false;
    }
}

static void capture_end_offsets(void *state)
{
    struct kafka_driver *driver = state;
    EACH_SOURCE (driver, source) {
        source->target_serial = metadata_poller_request(source->poller, false);
        source->has_targets = false;
    }
}

static bool has_reached_end_offsets(const void *state)
{
    const struct kafka_driver *driver = state;
    EACH_SOURCE (driver, source) {
        if ((is_following(source) && (!source->has_targets || source->poll_problem)) ||
            has_partition_in(source, PARTITION_UNCHECKED) || has_partition_in(source, PARTITION_STOPPED))
            return false;
        for (guint i = 0; i < source->partitions->len; i++)
            if (get_partition(source, i)->position.next < get_partition(source, i)->target_end)
                return false;
    }
    return true;
}

static bool is_settled(const void *state)
{
    const struct kafka_driver *driver = state;
    EACH_SOURCE (driver, source)
        if (!get_catalog_source(source)->stop_reason && !has_read_to_end(source))
            return false;
    return true;
}

static bool has_stopped(const void *state)
{
    const struct kafka_driver *driver = state;
    EACH_SOURCE (driver, source)
        if (has_partition_in(source, PARTITION_STOPPED))
            return true;
    return false;
}

bool kafka_driver_knows_topics(const void *state)
{
    return ((const struct kafka_driver *)state)->known_topics->len > 0;
}

bool kafka_driver_plan_recount(const void *state, struct recount_query *query, struct recount_plan *plan,
                               GError **error)
{
    return kafka_recount_plan(((const struct kafka_driver *)state)->known_topics, query, plan, error);
}

/* Adds the lag of a partition that has no task. */
static void add_unlisted_partition(const struct known_partition *partition, struct source_status *status)
{
    /* All of a recreated log is unread. */
    int64_t lag =
        partition->is_recreated ? partition->end - partition->bounds.beginning : partition_get_lag(partition);
    if (partition->task || (partition->state == PARTITION_DONE && !lag))
        return;
    g_autofree char *name = g_strdup_printf("%s/%d", partition->topic->name, partition->number);
    struct split_lag split = {source_status_copy_string(status, name), MAX(lag, 0)};
    g_array_append_val(status->splits, split);
}

static void add_gaps(const struct known_topic *topic, struct source_status *status)
{
    static const char *const causes[] = {
        [GAP_DELETED] = "deleted", [GAP_RECREATED] = "recreated", [GAP_TRUNCATED] = "truncated"};
    for (guint i = 0; i < topic->gaps->len; i++) {
        const struct gap *gap = &g_array_index(topic->gaps, struct gap, i);
        struct source_gap reported = {.topic = source_status_copy_string(status, topic->name),
                                      .cause = causes[gap->cause],
                                      .partition = gap->partition,
                                      .first_offset = gap->first,
                                      .last_offset = gap->cause == GAP_RECREATED ? -1 : gap->last,
                                      .noticed_us = gap->noticed_us};
        g_array_append_val(status->gaps, reported);
    }
}

static void fill_status(void *state, uint32_t source_index, struct source_status *status)
{
    struct kafka_driver *driver = state;
    EACH_SOURCE (driver, source) {
        if (source->index != source_index)
            continue;
        status->is_kafka = true;
        status->round_trip_us = source->round_trip_us;
        for (guint i = 0; i < source->partitions->len; i++)
            add_unlisted_partition(get_partition(source, i), status);
        for (guint i = 0; i < driver->known_topics->len; i++)
            if (((const struct known_topic *)driver->known_topics->pdata[i])->source == source)
                add_gaps(driver->known_topics->pdata[i], status);
        for (char **name = source->compacted_topics; name && *name; name++)
            g_ptr_array_add(status->compacted_topics, (char *)source_status_copy_string(status, *name));
    }
}

const struct catalog_driver catalog_kafka_driver = {
    .open = open_driver,
    .start = start_driver,
    .close = close_driver,
    .collect = collect_results,
    .advance = advance_task,
    .handle_error = handle_error,
    .save = save_positions,
    .handle_commit = handle_commit,
    .has_reached_end_offsets = has_reached_end_offsets,
    .is_settled = is_settled,
    .capture_end_offsets = capture_end_offsets,
    .has_stopped = has_stopped,
    .fill_status = fill_status,
};
