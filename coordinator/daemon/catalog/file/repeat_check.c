#include "coordinator/daemon/catalog/file/repeat_check.h"

#include "common/base/log.h"
#include "coordinator/daemon/catalog/file/excerpt_search.h"
#include "coordinator/daemon/catalog/file/recount_hint.h"

static bool refuses_repeats(const struct classification *job)
{
    const struct source_settings *source = job->content.source;
    return source->overlap == OVERLAP_REFUSE && !source_has_updates(source) &&
           !(job->planned && job->planned->state == PLANNED_CORRECTED);
}

/* Most new files are later than every known one, which a short probe shows. */
static bool probe_unread_part(struct classification *job, struct span_list read, GError **error)
{
    struct sampler_client *sampler = &job->classifier->sampler;
    g_mutex_lock(&job->index->lock);
    bool is_unrelated = !job->own && !read.count && !job->planned && !job->index->migrated_count;
    int64_t newest_us = job->index->newest_us;
    g_mutex_unlock(&job->index->lock);
    if (is_unrelated) {
        if (!file_probe_sample(&job->probe, sampler, &job->content, read, PROBE_SHORT, error))
            return false;
        if (!job->probe.skipped_bytes ||
            (job->probe.is_newer = file_probe_is_newer(&job->probe, &job->content, newest_us)))
            return true;
    }
    return file_probe_sample(&job->probe, sampler, &job->content, read, PROBE_LONG, error);
}

/* Whether workers are still to sample a file that may share events with the probed one.  Needs the lock. */
static bool has_unsampled_candidate(const struct classification *job)
{
    const struct event_sample *sample = &job->probe.sample;
    GHashTableIter files;
    g_hash_table_iter_init(&files, job->index->loaded);
    for (void *value; g_hash_table_iter_next(&files, nullptr, &value);) {
        const struct known_file *file = value;
        if (file->unsampled_task_count && sample->event_count &&
            file->probed_times.min_us <= sample->time_max_us &&
            sample->time_min_us <= file->probed_times.max_us)
            return true;
    }
    return false;
}

static void wait_for_candidates(struct classification *job)
{
    struct file_classifier *classifier = job->classifier;
    LOCK_INDEX(job->index);
    for (bool may_wait = true; may_wait && has_unsampled_candidate(job);) {
        job->shares_period = true;
        may_wait = classifier->wait_for_samples(classifier->context);
    }
}

static struct overlap compare_with_known_files(struct classification *job)
{
    bool is_thorough = refuses_repeats(job) && !job->scope_path && !job->probe.is_newer;
    bool has_own_events = job->continues_own || job->is_resumed;
    if (is_thorough && (job->is_resumed || !job->continues_own))
        wait_for_candidates(job);
    g_autofree struct event_entry *searched =
        is_thorough && !has_own_events && !job->sample_rank_max ? excerpt_search_run(job) : nullptr;
    LOCK_INDEX(job->index);
    return overlap_measure(
        job->index, &job->probe.sample,
        (struct overlap_scope){.path = job->scope_path,
                               .own_id = has_own_events ? job->own->id : 0,
                               .compared_number = job->is_resumed ? job->own->compared_number : 0,
                               .searched = searched});
}

static bool is_repeat(const struct classification *job, const struct overlap *overlap, bool is_same_path)
{
    return job->continues_own ? overlap_is_appended_repeat(overlap, &job->probe.sample, job->own)
                              : overlap_is_repeat(overlap, &job->probe.sample, is_same_path);
}

bool repeat_check_measure(struct classification *job, struct span_list read, struct overlap *overlap,
                          GError **error)
{
    job->is_appended = read.count > 0;
    if (!probe_unread_part(job, read, error))
        return false;
    job->sample_rank_max = file_probe_choose_rank_max(&job->probe);
    *overlap = compare_with_known_files(job);
    /* Chunks hold few of the events that another large file's sample has, so their estimate is too rough to
     * clear a file that has a match. */
    if (!refuses_repeats(job) || !job->probe.skipped_bytes || job->probe.is_newer || !overlap->match_count ||
        is_repeat(job, overlap, false))
        return true;
    if (!file_probe_sample(&job->probe, &job->classifier->sampler, &job->content, read, PROBE_WHOLE, error))
        return false;
    *overlap = compare_with_known_files(job);
    return true;
}

static enum verdict refuse_repeat(const struct classification *job, const struct known_file *counted,
                                  GError **error)
{
    if (job->planned) {
        error_set(error, "\"%s\" repeats events of \"%s\"; give only one of them, or set overlap = count",
                  job->content.path, counted->path);
        return VERDICT_REFUSED;
    }
    if (classification_is_fresh(job))
        return VERDICT_UNSETTLED;
    g_autofree char *command = recount_hint_format_command(job, counted);
    error_set(
        error,
        "\"%s\" repeats events that were counted from %s\"%s\", so it is refused and changes no total. To "
        "replace the counted events with the corrected ones, run \"%s\"; to count both, set overlap = count",
        job->content.path, g_str_equal(counted->path, job->content.path) ? "an earlier version of " : "",
        counted->path, command);
    return VERDICT_REFUSED;
}

enum verdict repeat_check_decide(struct classification *job, const struct overlap *overlap,
                                 struct known_file *matched, GError **error)
{
    const struct known_file *own = job->own;
    if (!refuses_repeats(job))
        return VERDICT_READ;
    /* Without a sample, an edit is recognised by the path and the first event. */
    if (!job->is_appended && own && own->lacks_sample && own->spans->len &&
        own->first_event == (int64_t)job->content.first_event)
        return refuse_repeat(job, own, error);
    if (!matched)
        return VERDICT_READ;
    if (!is_repeat(job, overlap, !job->is_appended && g_str_equal(matched->path, job->content.path))) {
        job->coincidence_count = overlap->match_count;
        /* The first rows of a repeat that is still being written are too few to be refused. */
        bool may_become_repeat =
            job->was_fresh && overlap_reaches_threshold(overlap, &job->probe.sample,
                                                        own && job->continues_own ? own->event_count : 0);
        return may_become_repeat ? VERDICT_UNSETTLED : VERDICT_READ;
    }
    if (classification_await_file(job, matched))
        return VERDICT_WAITING;
    return overlap_is_deduplicated(overlap, job->classifier->settings->pipeline)
               ? VERDICT_READ
               : refuse_repeat(job, matched, error);
}
