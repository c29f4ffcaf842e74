#include "coordinator/daemon/catalog/kafka/partitions.h"

#include <inttypes.h>

#include "common/base/log.h"

constexpr int64_t PEEKED_MESSAGE_COUNT = 100;
constexpr int64_t RETRY_AFTER_US = SECOND_US;

/* Longer than a reader takes to report that errors persist. */
constexpr int64_t RECOVERED_AFTER_US = 10 * SECOND_US;

static bool is_following(const struct known_partition *partition)
{
    return partition->topic->source->catalog->mode == CATALOG_FOLLOW;
}

int64_t partition_get_lag(const struct known_partition *partition)
{
    int64_t end =
        is_following(partition) || partition->target_end < 0 ? partition->end : partition->target_end;
    return partition->position.next < 0 ? 0 : MAX(end - partition->position.next, 0);
}

void partition_set_problem(struct known_partition *partition, const char *problem)
{
    string_take(&partition->problem, g_strdup(problem));
    partition->problem_us = g_get_monotonic_time();
}

static void reset_position(struct known_partition *partition, int64_t next, bool must_save)
{
    struct topic_source *source = partition->topic->source;
    partition->position = (struct kafka_position){.next = next};
    source->has_moved = true;
    source->catalog->has_unsaved_changes |= must_save;
}

static void choose_start(struct known_partition *partition, const struct kafka_partition_metadata *log)
{
    const struct topic_source *source = partition->topic->source;
    int64_t start =
        partition->number < partition->topic->initial_partition_count ? log->start : log->beginning;
    /* With start = latest, `check` would have nothing to show. */
    if (source->catalog->mode == CATALOG_PEEK && start == log->end)
        start = MAX(log->beginning, start - PEEKED_MESSAGE_COUNT);
    partition->first_offset = start;
    reset_position(partition, start, strcmp(source->settings->start, "earliest") != 0);
}

/* Continues from `beginning` if on_gap allows it.  Otherwise it stops the partition, and returns false. */
static bool skip_gap(struct known_partition *partition, int64_t beginning, enum gap_cause cause)
{
    const struct source_settings *settings = partition->topic->source->settings;
    struct gap gap = {partition->number, partition->position.next, beginning - 1, g_get_real_time(), cause};
    g_autofree char *description =
        cause == GAP_RECREATED
            ? g_strdup_printf("%s/%d holds none of the messages that were read from it, up to offset %" PRId64
                              ": the topic was recreated",
                              partition->topic->name, partition->number, gap.first - 1)
            : g_strdup_printf("%s/%d has a gap: Kafka deleted offsets %" PRId64 "-%" PRId64
                              " before they were read",
                              partition->topic->name, partition->number, gap.first, gap.last);
    if (settings->on_gap == GAP_STOP) {
        g_autofree char *problem = g_strdup_printf("%s. To go on from offset %" PRId64 ", set on_gap = skip",
                                                   description, beginning);
        partition_set_problem(partition, problem);
        partition->state = PARTITION_STOPPED;
        if (cause == GAP_RECREATED)
            partition->bounds.beginning = beginning;
        return false;
    }
    log_warning("source %s: %s. Going on from offset %" PRId64, settings->section.name, description,
                beginning);
    known_topic_add_gap(partition->topic, gap);
    reset_position(partition, beginning, true);
    if (cause == GAP_RECREATED) {
        partition->generation++;
        partition->first_offset = beginning;
        date_index_mark_lost(partition->dates, 0);
    }
    partition->is_recreated = false;
    return true;
}

static void pack_cursor(struct known_partition *partition)
{
    partition->cursor.size = 0;
    pack_ints(&partition->cursor, &partition->bounds, sizeof partition->bounds);
    kafka_position_pack(&partition->position, &partition->cursor);
}

static void list_partition(struct known_partition *partition)
{
    const struct topic_source *source = partition->topic->source;
    int64_t end = is_following(partition) ? OFFSET_UNBOUNDED : partition->target_end;
    if (partition->position.next >= end && partition->position.next <= partition->bounds.beginning) {
        partition->state = PARTITION_DONE;
        return;
    }
    g_autofree char *name = g_strdup_printf("%s/%d", partition->topic->name, partition->number);
    pack_cursor(partition);
    struct extent extent = {.kind = EXTENT_PARTITION,
                            .format = source->settings->format == FORMAT_AUTO ? FORMAT_JSON
                                                                              : source->settings->format,
                            .name = text_from_string(name),
                            .object = text_from_string(partition->topic->name),
                            .number = partition->number,
                            .start = partition->position.next,
                            .end = end,
                            .identity = partition->generation,
                            .cursor = buffer_get_text(&partition->cursor)};
    partition->state = PARTITION_LISTED;
    partition->task = catalog_add_task(source->catalog, DRIVER_KAFKA, source->index, &extent, partition);
}

/* Limits a recount's scratch pipeline to its plan.  Returns false if the partition is not to be read. */
static bool follow_plan(struct known_partition *partition, const struct kafka_partition_metadata *log)
{
    const struct topic_source *source = partition->topic->source;
    const struct recount_plan *plan = source->catalog->plan;
    const struct planned_partition *planned =
        recount_plan_find_partition(plan, source->index, partition->topic->name, partition->number);
    partition->state = PARTITION_DONE;
    if (!planned)
        return false;
    int64_t required_offset = MAX(planned->required_offset, partition->position.next);
    bool is_deleted = planned->required_offset >= 0 && required_offset < MIN(log->beginning, planned->end);
    if (!plan->is_forced && (is_deleted || log->end < planned->end)) {
        g_autofree char *problem = g_strdup_printf(
            "Kafka no longer has offsets %" PRId64 "-%" PRId64
            " of %s/%d, from which events in the range were "
            "counted. Give the paths of all the range's events, or add --force to count without them",
            is_deleted ? required_offset : log->end,
            (is_deleted ? MIN(log->beginning, planned->end) : planned->end) - 1, partition->topic->name,
            partition->number);
        partition_set_problem(partition, problem);
        partition->state = PARTITION_STOPPED;
        return false;
    }
    if (partition->position.next < MAX(planned->start, log->beginning))
        reset_position(partition, MAX(planned->start, log->beginning), false);
    partition->generation = planned->generation;
    partition->target_end = planned->end;
    return true;
}

static void check_partition(struct known_partition *partition, const struct kafka_partition_metadata *log)
{
    if (partition->topic->source->catalog->plan && !follow_plan(partition, log))
        return;
    if (partition->position.next < 0)
        choose_start(partition, log);
    if (!is_following(partition) && partition->target_end < 0)
        partition->target_end = log->end;
    partition->target_end = MIN(partition->target_end, log->end);
    if (partition->is_recreated && !skip_gap(partition, log->beginning, GAP_RECREATED))
        return;
    if (partition->position.next < log->beginning && !skip_gap(partition, log->beginning, GAP_DELETED))
        return;
    /* If the log ends before the position, a reader determines whether it was truncated or recreated. */
    bool is_too_short = log->end < kafka_position_get_read_end(&partition->position);
    partition->bounds = (struct log_bounds){log->beginning, is_too_short ? log->end : OFFSET_UNBOUNDED};
    list_partition(partition);
}

void partition_apply_poll(struct known_partition *partition, const struct metadata_poll *poll,
                          const struct kafka_partition_metadata *metadata)
{
    int64_t problem_age_us = g_get_monotonic_time() - partition->problem_us;
    if (metadata && !metadata->is_known)
        return;
    partition->end = metadata ? metadata->end : 0;
    if (metadata && poll->is_full)
        date_index_compact(partition->dates, metadata->beginning);
    if (metadata && is_following(partition) && partition->state == PARTITION_DONE)
        partition->state = PARTITION_UNCHECKED;
    if (partition->state == PARTITION_LISTED && problem_age_us > RECOVERED_AFTER_US)
        g_clear_pointer(&partition->problem, g_free);

    if (partition->state == PARTITION_UNCHECKED && poll->is_full &&
        poll->serial >= partition->required_serial &&
        (!partition->problem || problem_age_us > RETRY_AFTER_US)) {
        /* Only a new topic has fewer partitions. */
        if (metadata)
            check_partition(partition, metadata);
        else if (partition->position.next <= 0 || skip_gap(partition, 0, GAP_RECREATED))
            partition->state = PARTITION_DONE;
    }
    if (partition->task)
        partition->task->listed.lag = partition_get_lag(partition);
}

static void record_truncation(struct known_partition *partition, const struct progress *progress,
                              int64_t old_next)
{
    struct gap gap = {partition->number, progress->to, MAX(old_next - 1, progress->to), g_get_real_time(),
                      GAP_TRUNCATED};
    log_warning(
        "source %s: %s/%d was truncated, as after an unclean leader election: Kafka no longer has offsets "
        "%" PRId64 "-%" PRId64 ". Their events stay counted, and reading goes on from offset %" PRId64,
        partition->topic->source->settings->section.name, partition->topic->name, partition->number,
        gap.first, gap.last, gap.first);
    known_topic_add_gap(partition->topic, gap);
    partition->generation++;
    date_index_mark_lost(partition->dates, progress->to);
}

static void record_dates(struct known_partition *partition, struct text dates)
{
    int64_t mapping_digest = partition->topic->source->mapping_digest;
    bool is_uniform = !partition->dates->len || partition->mapping_digest == mapping_digest;
    partition->mapping_digest = is_uniform ? mapping_digest : 0;
    struct unpacker in = unpacker_from_text(dates);
    date_index_unpack(partition->dates, &in);
    date_index_compact(partition->dates, 0);
}

void partition_apply_progress(struct known_partition *partition, const struct progress *progress)
{
    struct topic_source *source = partition->topic->source;
    int64_t old_next = partition->position.next;
    if (progress->cursor.size) {
        struct unpacker in = unpacker_from_text(progress->cursor);
        kafka_position_unpack(&partition->position, &in);
        INVARIANT(!in.failed);
    }
    if (progress->sample.size)
        record_dates(partition, progress->sample);
    source->has_moved |= partition->position.next != old_next;
    if (progress->state == PROGRESS_READING || progress->state == PROGRESS_FINISHED)
        g_clear_pointer(&partition->problem, g_free);
    if (progress->state == PROGRESS_READING) {
        partition->bounds.end = OFFSET_UNBOUNDED;
        pack_cursor(partition);
        partition->task->extent.cursor = buffer_get_text(&partition->cursor);
        partition->task->listed.lag = partition_get_lag(partition);
        return;
    }
    partition->task = nullptr;
    if (progress->state == PROGRESS_TRUNCATED)
        record_truncation(partition, progress, old_next);
    partition->is_recreated = progress->state == PROGRESS_REPLACED;
    /* A bounded run cannot wait for the errors to end. */
    bool must_stop = progress->state == PROGRESS_FAILED || (partition->problem && !is_following(partition));
    partition->state = must_stop                              ? PARTITION_STOPPED
                       : progress->state == PROGRESS_FINISHED ? PARTITION_DONE
                                                              : PARTITION_UNCHECKED;
    if (partition->state == PARTITION_UNCHECKED)
        partition->required_serial = metadata_poller_request(source->poller, true);
}
