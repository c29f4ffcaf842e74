#include "coordinator/daemon/catalog/file/overlap.h"

#include <math.h>

#include "common/state/commit.h"

constexpr int REPEAT_FRACTION_INVERSE = 5;
constexpr int64_t COINCIDENCE_COUNT_MAX = 3;
constexpr int64_t ZONE_OFFSET_MAX_US = 14 * HOUR_US;

struct overlap overlap_measure(struct file_index *index, const struct event_sample *sample,
                               struct overlap_scope scope)
{
    struct overlap overlap = {.oldest_us = INT64_MAX, .first_read_us = INT64_MAX};
    g_autoptr(GHashTable) repeated_by_file = g_hash_table_new(nullptr, nullptr); /* in WEIGHT_UNITs */
    int64_t sample_weight = file_index_compute_weight(sample);
    size_t repeated_max = 0;
    for (size_t i = 0; i < event_sample_get_size(sample); i++) {
        const struct sampled_event *event = &event_sample_get_events(sample)[i];
        struct event_entry entry = scope.searched && scope.searched[i].file_id
                                       ? scope.searched[i]
                                       : file_index_get_event(index, event, scope.path);
        if (!entry.file_id || entry.file_id == scope.own_id ||
            (scope.compared_number && entry.accepted_number <= scope.compared_number))
            continue;
        /* A shared event is in both samples with the probability of the sparser one, which is 1 / weight. */
        double weight = (double)MAX(sample_weight, entry.weight) / WEIGHT_UNIT;
        double count = (double)MIN(event->count, entry.count);
        overlap.repeated_count += count * weight;
        overlap.repeated_variance += count * count * weight * (weight - 1);
        overlap.distinct_count += weight;
        overlap.match_count++;
        overlap.oldest_us =
            MIN(overlap.oldest_us, event->time_us - (event->is_local_time ? ZONE_OFFSET_MAX_US : 0));
        overlap.lacks_ids |= !event->has_id || !entry.has_id;
        void *key = GSIZE_TO_POINTER(entry.file_id);
        size_t repeated = GPOINTER_TO_SIZE(g_hash_table_lookup(repeated_by_file, key)) +
                          (size_t)(count * weight * WEIGHT_UNIT);
        g_hash_table_insert(repeated_by_file, key, GSIZE_TO_POINTER(repeated));
        if (repeated > repeated_max) {
            repeated_max = repeated;
            overlap.file_id = entry.file_id;
        }
    }
    GHashTableIter matched_ids;
    g_hash_table_iter_init(&matched_ids, repeated_by_file);
    for (void *id; g_hash_table_iter_next(&matched_ids, &id, nullptr);) {
        struct known_file *file = file_index_acquire_file(index, (int64_t)GPOINTER_TO_SIZE(id));
        overlap.first_read_us = MIN(overlap.first_read_us, file->first_read_us);
        if (file->id == overlap.file_id && !file->unsampled_task_count)
            overlap.file_fraction = (double)repeated_max / WEIGHT_UNIT / (double)MAX(file->event_count, 1);
        file_index_release_file(index, file);
    }
    return overlap;
}

/* The estimate is raised by two standard errors, because a double count is silent and a refusal is not. */
bool overlap_reaches_threshold(const struct overlap *overlap, const struct event_sample *sample,
                               int64_t earlier_event_count)
{
    return overlap->match_count &&
           (overlap->repeated_count + 2 * sqrt(overlap->repeated_variance)) * REPEAT_FRACTION_INVERSE >=
               (double)(sample->event_count + earlier_event_count);
}

bool overlap_is_repeat(const struct overlap *overlap, const struct event_sample *sample, bool is_same_path)
{
    bool reaches_threshold = overlap_reaches_threshold(overlap, sample, 0);
    /* An export that is rewritten with its newest rows first may outgrow its earlier version many times. */
    if (overlap->match_count > COINCIDENCE_COUNT_MAX)
        return reaches_threshold || (is_same_path && overlap->file_fraction > 0.5);

    /* A few matches can be coincidences, such as the footfall of a minute that two files share.  They are a
     * repeat only if they are most of one of the two files.  A single match needs more evidence still. */
    if (overlap->match_count == 1 && overlap->lacks_ids)
        return overlap->repeated_variance == 0 &&
               (is_same_path ? 2 * overlap->repeated_count >= (double)sample->event_count
                             : overlap->file_fraction >= 1 && event_sample_get_size(sample) == 1);
    double distinct_count =
        (double)event_sample_get_size(sample) * (double)file_index_compute_weight(sample) / WEIGHT_UNIT;
    return reaches_threshold &&
           (is_same_path || overlap->file_fraction >= 1 || 2 * overlap->distinct_count > distinct_count);
}

/* The matches of earlier appends are added, or a repeat that is written a row at a time would never have
 * more than a coincidence. */
bool overlap_is_appended_repeat(const struct overlap *overlap, const struct event_sample *sample,
                                const struct known_file *file)
{
    struct overlap cumulative = *overlap;
    cumulative.repeated_count += (double)file->coincidence_count;
    return (overlap->match_count > COINCIDENCE_COUNT_MAX && overlap_reaches_threshold(overlap, sample, 0)) ||
           (overlap->match_count + file->coincidence_count > COINCIDENCE_COUNT_MAX &&
            overlap_reaches_threshold(&cumulative, sample, file->event_count));
}

bool overlap_is_deduplicated(const struct overlap *overlap, const struct pipeline_settings *pipeline)
{
    g_autoptr(Commit) commit =
        pipeline->dedupe && !overlap->lacks_ids ? commit_read(pipeline->state, nullptr) : nullptr;
    /* A fingerprint expires only when it is that old both by its reading and by its store's watermark. */
    bool was_read_recently = commit && overlap->first_read_us &&
                             (!commit_find_batch_older_than(commit, pipeline->dedupe) ||
                              g_get_real_time() - overlap->first_read_us < pipeline->dedupe);
    for (guint i = 0; commit && !was_read_recently && i < commit->stores->len; i++)
        if (commit_get_store(commit, i)->clock.watermark_us > overlap->oldest_us + pipeline->dedupe)
            return false;
    return commit != nullptr;
}
