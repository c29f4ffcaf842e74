#include "coordinator/daemon/catalog/file/excerpt_search.h"

#include "common/base/digest.h"

/* A file of this fraction of another's events has 32 events that the other's sample could hold. */
constexpr int64_t EXCERPT_FRACTION_INVERSE = 16;

/* An excerpt is looked for at the times of this many of its events, of which a fifth are enough. */
constexpr size_t LOOKUP_EVENTS_MAX = 24;

/* Searches may decode this much at once, and then at this rate, so many small files cannot slow the scan. */
constexpr int64_t BURST_BYTES = INT64_C(2) << 30;
constexpr int64_t BYTES_PER_US = 32;

static bool take_budget(struct file_classifier *classifier, int64_t bytes)
{
    int64_t now_us = g_get_monotonic_time();
    int64_t repaid_us = MAX(classifier->search_repaid_us, now_us) + bytes / BYTES_PER_US;
    if (repaid_us - now_us > BURST_BYTES / BYTES_PER_US)
        return false;
    classifier->search_repaid_us = repaid_us;
    return true;
}

static GArray *find_candidate_ids(const struct classification *job)
{
    const struct event_sample *sample = &job->probe.sample;
    GArray *ids = g_array_new(false, false, sizeof(int64_t));
    int64_t times_us[LOOKUP_EVENTS_MAX];
    size_t count = MIN(event_sample_get_size(sample), LOOKUP_EVENTS_MAX);
    for (size_t i = 0; i < count; i++)
        times_us[i] = event_sample_get_events(sample)[i].time_us;
    LOCK_INDEX(job->index);
    file_index_find_sparse_files(job->index, times_us, count, ids);
    return ids;
}

static bool may_hold_excerpt(const struct classification *job, const struct known_file *file)
{
    const struct event_sample *sample = &job->probe.sample;
    LOCK_INDEX(job->index);
    return file != job->own && file->event_count > EXCERPT_FRACTION_INVERSE * sample->event_count &&
           file->times.min_us <= sample->time_max_us && sample->time_min_us <= file->times.max_us;
}

/* The source that read `file`, or else the job's own. */
static uint32_t find_source_index(const struct classification *job, const struct known_file *file)
{
    const GPtrArray *sources = job->classifier->settings->sources;
    for (uint32_t i = 0; i < sources->len; i++) {
        const struct source_settings *source = sources->pdata[i];
        if ((int64_t)digest_text(text_from_string(source->section.name)) == file->source_digest)
            return i;
    }
    return job->content.source_index;
}

/* Samples those events of `file` that have the rank of an event in the job's sample. */
static bool search_file(struct classification *job, const struct known_file *file, struct event_sample *found)
{
    uint32_t source_index = find_source_index(job, file);
    [[gnu::cleanup(content_close)]] struct content content = {
        .path = file->path,
        .source = job->classifier->settings->sources->pdata[source_index],
        .source_index = source_index,
        .size = file->size};
    struct stat status;
    return stat(file->path, &status) == 0 && file_compute_stamp(&status) == file->stamp &&
           take_budget(job->classifier, file->size) &&
           content_open(&content, (enum format)file->format, nullptr) &&
           file_probe_search(&job->classifier->sampler, &content, &job->probe.sample, found);
}

static void add_matches(const struct classification *job, const struct known_file *file,
                        const struct event_sample *found, struct event_entry *entries)
{
    const struct event_sample *sample = &job->probe.sample;
    LOCK_INDEX(job->index);
    for (size_t i = 0; i < event_sample_get_size(found); i++) {
        const struct sampled_event *event = &event_sample_get_events(found)[i];
        const struct sampled_event *match =
            bsearch(event, event_sample_get_events(sample), event_sample_get_size(sample), sizeof *event,
                    sampled_event_compare);
        if (!match || !known_file_covers_offset(file, event->offset))
            continue;
        struct event_entry *entry = &entries[match - event_sample_get_events(sample)];
        *entry = (struct event_entry){.file_id = file->id,
                                      .count = entry->count + event->count,
                                      .weight = WEIGHT_UNIT,
                                      .has_id = event->has_id};
    }
}

struct event_entry *excerpt_search_run(struct classification *job)
{
    struct event_entry *entries = nullptr;
    g_autoptr(GArray) ids = find_candidate_ids(job);
    for (guint i = 0; i < ids->len; i++) {
        const struct known_file *file = classification_acquire_file(job, g_array_index(ids, int64_t, i));
        g_auto(EventSample) found = {};
        if (!may_hold_excerpt(job, file) || !search_file(job, file, &found))
            continue;
        entries = entries ?: g_new0(struct event_entry, event_sample_get_size(&job->probe.sample));
        add_matches(job, file, &found, entries);
    }
    return entries;
}
