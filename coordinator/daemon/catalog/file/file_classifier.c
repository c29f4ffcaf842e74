/* Three rules, in order.  A file that holds every byte read of a known file continues it.  A file that is a
 * prefix of a known file is skipped.  What remains unread is refused if it repeats counted events.
 *
 * No file is compared with a candidate that is being read, so two copies can never both get tasks. */
#include "coordinator/daemon/catalog/file/file_classifier.h"

#include "common/base/log.h"
#include "coordinator/daemon/catalog/core/recount_query.h"
#include "coordinator/daemon/catalog/file/registration.h"
#include "coordinator/daemon/catalog/file/repeat_check.h"
#include "coordinator/daemon/catalog/file/tail.h"
#include "coordinator/host/filesystem.h"

/* A whole copy gets an entry of its own, so that it can grow apart from its original. */
static int64_t fork_copied_file(const struct classification *job, const struct known_file *original)
{
    struct known_file *copy = file_index_create_file(job->index, job->content.path);
    g_ptr_array_add(job->acquired, copy);
    g_array_append_vals(copy->spans, original->spans->data, original->spans->len);
    copy->unterminated_offset = original->unterminated_offset;
    copy->first_event = original->first_event;
    copy->format = original->format;
    copy->size = copy->inherited_size = job->content.size;
    copy->stamp = job->stamp;
    copy->source_digest = original->source_digest;
    copy->mapping_digest = original->mapping_digest;
    copy->times = original->times;
    file_index_put_file(job->index, copy);
    return copy->id;
}

static enum verdict skip_copy(struct classification *job, const struct known_file *original)
{
    const struct content *content = &job->content;
    LOCK_INDEX(job->index);
    struct path_entry previous = file_index_get_path(job->index, content->path);
    if (!g_str_equal(original->path, content->path) &&
        !(previous.is_copy && previous.file_id == original->id))
        job->classifier->report_copy(job->classifier->context, content->source_index, content->path,
                                     original->path);
    bool is_whole = known_file_get_read_bytes(original) == content->size && original->size == content->size;
    file_index_put_path(job->index, content->path,
                        (struct path_entry){is_whole ? fork_copied_file(job, original) : original->id,
                                            job->stamp, job->index->session, .is_copy = true});
    job->classifier->needs_commit = true;
    return VERDICT_KNOWN;
}

/* Samples the content outside `read`, and returns VERDICT_READ if that part may be read. */
static enum verdict check_unread_part(struct classification *job, struct span_list read, GError **error)
{
    const struct content *content = &job->content;
    struct overlap overlap;
    job->was_fresh = classification_is_fresh(job);
    if (!content_check_written(content, read.count && read.spans->start == 0 ? read.spans->end : 0,
                               job->was_fresh || is_open_for_writing(content->path), error) ||
        !repeat_check_measure(job, read, &overlap, error))
        return VERDICT_REFUSED;
    if (job->classifier->is_cancelled)
        return VERDICT_UNSETTLED;

    struct known_file *matched =
        overlap.file_id ? classification_acquire_file(job, overlap.file_id) : nullptr;
    struct known_file *original = classification_find_longer_original(job, matched);
    if (original && classification_await_file(job, original))
        return VERDICT_WAITING;
    /* Nothing was counted from an original whose source was stopped. */
    if (original && original->spans->len)
        return skip_copy(job, original);
    return repeat_check_decide(job, &overlap, matched, error);
}

static enum verdict classify_appended(struct classification *job, GError **error)
{
    struct span_list assigned = {&(struct span){.end = job->own->boundary.end}, 1};
    job->continues_own = true;
    job->content.size = stream_get_seekable_size(job->content.stream);
    enum verdict verdict = check_unread_part(job, assigned, error);
    if (verdict != VERDICT_READ)
        return verdict;
    registration_add_content(job, job->own);
    return registration_add_unread_ranges(job, assigned, error);
}

/* Gives a migrated file its sample and anchor, from a content that holds all that was read of it. */
static void sample_counted_part(struct classification *job, struct known_file *file)
{
    struct content counted = job->content;
    counted.size = known_file_get_read_end(file);
    struct file_probe probe = {};
    if (counted.head.size == 0 || !file_probe_sample(&probe, &job->classifier->sampler, &counted,
                                                     (struct span_list){}, PROBE_WHOLE, nullptr))
        return;
    g_autoptr(GArray) anchors = content_compute_anchors(&counted);
    LOCK_INDEX(job->index);
    file->lacks_sample = probe.sample.event_count == 0;
    file_index_add_sample(job->index, file, &probe.sample,
                          counted.source->file_identity == FILE_IDENTITY_PATH);
    file_index_add_id(job->index, INDEX_KEY_ANCHOR, g_array_index(anchors, uint64_t, anchors->len - 1),
                      file->id);
    file_index_put_file(job->index, file);
    event_sample_clear(&probe.sample);
}

static bool was_renamed(const struct classification *job, const struct known_file *file)
{
    struct stat status;
    return file->inode == job->inode &&
           (stat(file->path, &status) != 0 || (int64_t)status.st_ino != job->inode);
}

/* A recount reads exactly the bytes that were counted, which need neither a comparison nor a sample. */
static enum verdict classify_planned_range(struct classification *job, GError **error)
{
    struct content *content = &job->content;
    const struct planned_file *planned = job->planned;
    if (job->own && job->own->size == planned->end && known_file_is_fully_read(job->own))
        return VERDICT_KNOWN;
    if (job->own && classification_has_tasks(job, job->own))
        return VERDICT_KNOWN;
    if (!content_open(content, (enum format)planned->format, error))
        return VERDICT_REFUSED;
    content->size = planned->end;
    registration_add_content(job, job->own);
    if (!registration_reopen_last_record(job, error))
        return VERDICT_REFUSED;
    g_mutex_lock(&job->index->lock);
    if (!job->own->spans->len)
        known_file_add_span(job->own, (struct span){.end = planned->start});
    int64_t start = known_file_get_read_end(job->own);
    file_index_put_file(job->index, job->own);
    g_mutex_unlock(&job->index->lock);
    return registration_add_ranges(job, start, planned->end, error) ? VERDICT_READ : VERDICT_REFUSED;
}

static enum verdict classify_content(struct classification *job, GError **error)
{
    struct content *content = &job->content;
    if (!classification_open_content(job, error))
        return VERDICT_REFUSED;
    if (content->head.size == 0)
        return VERDICT_READ;
    job->stamp = file_compute_stamp(stream_get_stat(content->stream));
    job->inode = (int64_t)stream_get_stat(content->stream)->st_ino;
    classification_find_candidates(job);
    bool is_intact = classification_is_intact(job);
    if (is_intact && stream_get_seekable_size(content->stream) > job->own->size)
        return classify_appended(job, error);
    /* A write changes the stamp before the size.  To await the file would keep out all that is appended. */
    if (is_intact && classification_has_tasks(job, job->own))
        return VERDICT_UNSETTLED;
    bool must_wait = false;
    for (guint i = 0; i < job->candidates->len; i++)
        must_wait |= classification_await_file(job, job->candidates->pdata[i]);
    if (must_wait)
        return VERDICT_WAITING;
    if (!content_measure(content, error))
        return VERDICT_REFUSED;

    struct known_file *continued = classification_find_continued_file(job);
    if (job->planned && job->own && job->own->spans->len && continued != job->own) {
        error_set(error, "\"%s\" changed during the recount", content->path);
        return VERDICT_REFUSED;
    }
    if (continued && continued->lacks_sample)
        sample_counted_part(job, continued);
    if (continued && was_renamed(job, continued))
        job->own = continued;
    bool is_covered = continued && known_file_get_read_bytes(continued) == content->size;
    if (is_covered && continued != job->own)
        return skip_copy(job, continued);
    job->continues_own = continued && continued == job->own;
    job->is_resumed = job->own && job->own->stamp == job->stamp && job->own->size == content->size &&
                      (job->continues_own || !continued);
    struct span_list read = continued ? known_file_get_spans(continued) : (struct span_list){};
    enum verdict verdict = is_covered ? VERDICT_READ : check_unread_part(job, read, error);
    if (verdict != VERDICT_READ)
        return verdict;
    registration_add_content(job, continued);
    if (!registration_reopen_last_record(job, error))
        return VERDICT_REFUSED;
    g_autoptr(GArray) spans = g_array_copy(job->own->spans);
    verdict = registration_add_unread_ranges(
        job, (struct span_list){(const struct span *)spans->data, spans->len}, error);
    return is_covered ? VERDICT_KNOWN : verdict;
}

static struct classification begin_job(struct file_classifier *classifier, uint32_t source_index,
                                       const char *path)
{
    const struct source_settings *source = classifier->settings->sources->pdata[source_index];
    return (struct classification){.classifier = classifier,
                                   .index = classifier->index,
                                   .content = {.path = path,
                                               .source = source,
                                               .source_index = source_index,
                                               .is_cancelled = &classifier->is_cancelled},
                                   .scope_path = source->file_identity == FILE_IDENTITY_PATH ? path : nullptr,
                                   .planned =
                                       path ? g_hash_table_lookup(classifier->planned_files, path) : nullptr,
                                   .acquired = g_ptr_array_new(),
                                   .candidates = g_ptr_array_new()};
}

static void end_job(struct classification *job)
{
    content_close(&job->content);
    event_sample_clear(&job->probe.sample);
    LOCK_INDEX(job->index);
    for (guint i = 0; i < job->acquired->len; i++)
        file_index_release_file(job->index, job->acquired->pdata[i]);
    g_ptr_array_unref(job->acquired);
    g_ptr_array_unref(job->candidates);
}

/* Sets `own`, and returns whether the file at the path needs no classification. */
static bool is_unchanged(struct classification *job, const struct stat *status)
{
    g_mutex_lock(&job->index->lock);
    struct path_entry entry = file_index_get_path(job->index, job->content.path);
    g_mutex_unlock(&job->index->lock);
    bool has_same_stamp = entry.file_id && entry.stamp == file_compute_stamp(status);
    if (has_same_stamp && (entry.session == job->index->session || (entry.is_copy && !job->scope_path)))
        return true;
    struct known_file *file = entry.file_id && !(entry.is_copy && job->scope_path)
                                  ? classification_acquire_file(job, entry.file_id)
                                  : nullptr;
    job->own = file && g_str_equal(file->path, job->content.path) ? file : nullptr;
    return has_same_stamp && file && !classification_has_tasks(job, file) && known_file_is_fully_read(file);
}

void file_classifier_init(struct file_classifier *classifier, const struct recount_plan *plan)
{
    classifier->mapping_digests = g_new(int64_t, classifier->settings->sources->len);
    for (guint i = 0; i < classifier->settings->sources->len; i++)
        classifier->mapping_digests[i] = source_compute_mapping_digest(classifier->settings, i);
    classifier->planned_files = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; plan && i < plan->files->len; i++) {
        struct planned_file *file = recount_plan_get_file(plan, i);
        if (planned_file_is_read(file))
            g_hash_table_insert(classifier->planned_files, (char *)file->path, file);
    }
}

void file_classifier_clear(struct file_classifier *classifier)
{
    g_free(classifier->mapping_digests);
    g_hash_table_unref(classifier->planned_files);
}

enum verdict file_classifier_classify(struct file_classifier *classifier, uint32_t source, const char *path,
                                      struct stat *status, GError **error)
{
    [[gnu::cleanup(end_job)]] struct classification job = begin_job(classifier, source, path);
    if (is_unchanged(&job, status))
        return VERDICT_KNOWN;
    /* The stamp stays 0, because a later pass may read further although the file has not changed. */
    if (job.planned && job.planned->state == PLANNED_KNOWN)
        return classify_planned_range(&job, error);
    enum verdict verdict = classify_content(&job, error);
    if (job.content.stream)
        *status = *stream_get_stat(job.content.stream);
    if (verdict == VERDICT_REFUSED && classifier->is_following &&
        get_file_age_us(status->st_ctim) < SETTLING_US) {
        g_clear_error(error);
        return VERDICT_UNSETTLED;
    }
    return verdict;
}

/* Format 1 did not record a file's source, so the first source that decodes the file is used. */
static void sample_migrated_file(struct file_classifier *classifier, uint32_t source, int64_t id)
{
    [[gnu::cleanup(end_job)]] struct classification job = begin_job(classifier, source, nullptr);
    struct known_file *file = classification_acquire_file(&job, id);
    struct content *content = &job.content;
    content->path = file->path;
    if (content->source->kind == SOURCE_FILE && file->lacks_sample &&
        g_file_test(file->path, G_FILE_TEST_IS_REGULAR) &&
        content_open(content, (enum format)file->format, nullptr) &&
        (file_compute_stamp(stream_get_stat(content->stream)) == file->stamp ||
         content_matches_spans(content, file)))
        sample_counted_part(&job, file);
}

void file_classifier_sample_migrated_files(struct file_classifier *classifier)
{
    struct file_index *index = classifier->index;
    for (int64_t id = 1; id <= index->migrated_count && !classifier->is_cancelled; id++)
        for (uint32_t source = 0; source < classifier->settings->sources->len; source++)
            sample_migrated_file(classifier, source, id);
    LOCK_INDEX(index);
    if (index->migrated_count && !classifier->is_cancelled) {
        file_index_set_migrated_count(index, 0);
        classifier->needs_commit = true;
    }
}
