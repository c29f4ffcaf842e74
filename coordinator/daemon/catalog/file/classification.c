#include "coordinator/daemon/catalog/file/classification.h"

#include "common/input/record_framer.h"
#include "coordinator/daemon/catalog/file/tail.h"

struct known_file *classification_acquire_file(struct classification *job, int64_t id)
{
    LOCK_INDEX(job->index);
    struct known_file *file = file_index_acquire_file(job->index, id);
    g_ptr_array_add(job->acquired, file);
    return file;
}

/* Appends the files that are listed under any of `hashes` and are in scope, but for `own`. */
static void find_files(struct classification *job, enum index_key_kind kind, const uint64_t *hashes,
                       size_t hash_count, GPtrArray *files)
{
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(int64_t));
    g_mutex_lock(&job->index->lock);
    for (size_t i = 0; i < hash_count; i++)
        file_index_find_ids(job->index, kind, hashes[i], ids);
    g_mutex_unlock(&job->index->lock);
    for (guint i = 0; i < ids->len; i++) {
        struct known_file *file = classification_acquire_file(job, g_array_index(ids, int64_t, i));
        if (file != job->own && (!job->scope_path || g_str_equal(file->path, job->scope_path)))
            g_ptr_array_add(files, file);
    }
}

bool classification_open_content(struct classification *job, GError **error)
{
    struct content *content = &job->content;
    enum format format = framer_choose_format(content->source, content->path);
    bool is_ambiguous = content->source->format == FORMAT_AUTO && format == FORMAT_JSON &&
                        !strcasestr(strrchr(content->path, '/'), "json");
    for (enum format other = FORMAT_MSGPACK; is_ambiguous && other <= FORMAT_CSV; other++) {
        g_autoptr(GPtrArray) files = g_ptr_array_new();
        if (!content_open(content, other, nullptr))
            continue;
        if (job->own && job->own->first_event == (int64_t)content->first_event)
            g_ptr_array_add(files, job->own);
        find_files(job, INDEX_KEY_FIRST_EVENT, &content->first_event, 1, files);
        for (guint i = 0; i < files->len; i++)
            format = ((const struct known_file *)files->pdata[i])->format == other ? other : format;
    }
    return content_open(content, format, error);
}

void classification_find_candidates(struct classification *job)
{
    g_autoptr(GArray) anchors = content_compute_anchors(&job->content);
    g_array_append_val(anchors, job->content.first_event); /* the anchor of migrated files */
    if (job->own)
        g_ptr_array_add(job->candidates, job->own);
    find_files(job, INDEX_KEY_ANCHOR, (const uint64_t *)anchors->data, anchors->len, job->candidates);
}

bool classification_has_tasks(const struct classification *job, const struct known_file *file)
{
    LOCK_INDEX(job->index);
    return file->task_count > 0;
}

bool classification_is_fresh(const struct classification *job)
{
    return job->classifier->is_following &&
           get_file_age_us(stream_get_stat(job->content.stream)->st_ctim) < SETTLING_US;
}

bool classification_await_file(const struct classification *job, struct known_file *file)
{
    LOCK_INDEX(job->index);
    return file->is_awaited |= file->task_count > 0;
}

bool classification_is_intact(const struct classification *job)
{
    const struct known_file *own = job->own;
    const struct content *content = &job->content;
    if (!own || own->inode != job->inode || own->first_event != (int64_t)content->first_event ||
        stream_get_seekable_size(content->stream) < own->size)
        return false;
    for (guint i = 1; i < job->candidates->len; i++)
        if (((const struct known_file *)job->candidates->pdata[i])->size > own->boundary.end)
            return false;
    g_mutex_lock(&job->index->lock);
    bool is_valid =
        own->boundary_session == job->index->session && !own->is_awaited && own->unterminated_offset < 0;
    g_mutex_unlock(&job->index->lock);
    return is_valid && own->boundary.end > 0 && content_matches_span(content, own->boundary);
}

bool content_matches_spans(const struct content *content, const struct known_file *file)
{
    for (guint i = 0; i < file->spans->len; i++)
        if (!content_matches_span(content, *known_file_get_span(file, i)))
            return false;
    return true;
}

/* Digests the first `size` bytes of a known file, if it is still at another path. */
static bool digest_original(const struct classification *job, const struct known_file *file, int64_t size,
                            uint64_t *digest)
{
    if (g_str_equal(file->path, job->content.path) || !g_file_test(file->path, G_FILE_TEST_IS_REGULAR))
        return false;
    struct content original = {.path = file->path, .source = job->content.source};
    bool found = content_open(&original, job->content.format, nullptr) &&
                 (file_compute_stamp(stream_get_stat(original.stream)) == file->stamp ||
                  (classification_has_tasks(job, file)
                       ? (int64_t)stream_get_stat(original.stream)->st_ino == file->inode
                       : file->spans->len && content_matches_spans(&original, file))) &&
                 framer_digest_range(original.stream, 0, size, digest, nullptr);
    content_close(&original);
    return found;
}

static bool continues_file(const struct classification *job, const struct known_file *file)
{
    const struct content *content = &job->content;
    if (file == job->own && file->stamp == job->stamp && file->size == content->size)
        return true;
    if (known_file_get_read_end(file) > content->size || !content_matches_spans(content, file))
        return false;
    /* The little that was read before a crash may be all that two files share. */
    struct span shared = {.end = MIN(content->size, file->size)};
    return known_file_is_fully_read(file) || !digest_original(job, file, shared.end, &shared.digest) ||
           content_matches_span(content, shared);
}

struct known_file *classification_find_continued_file(const struct classification *job)
{
    struct known_file *continued = nullptr;
    int64_t read_bytes_max = 0;
    for (guint i = 0; i < job->candidates->len && read_bytes_max < job->content.size; i++) {
        struct known_file *file = job->candidates->pdata[i];
        if (known_file_get_read_bytes(file) > read_bytes_max && continues_file(job, file)) {
            continued = file;
            read_bytes_max = known_file_get_read_bytes(file);
        }
    }
    return continued;
}

struct known_file *classification_find_longer_original(struct classification *job, struct known_file *matched)
{
    const struct content *content = &job->content;
    g_autoptr(GPtrArray) files = g_ptr_array_copy(job->candidates, nullptr, nullptr);
    find_files(job, INDEX_KEY_FIRST_EVENT, &content->first_event, 1, files);
    if (matched)
        g_ptr_array_add(files, matched);
    bool has_longer = false;
    struct span whole = {.end = content->size};
    for (guint i = 0; i < files->len; i++) {
        struct known_file *file = files->pdata[i];
        if (file->size <= content->size || file->first_event != (int64_t)content->first_event)
            continue;
        has_longer = true;
        if (digest_original(job, file, whole.end, &whole.digest) && content_matches_span(content, whole))
            return file;
    }
    g_ptr_array_set_size(files, 0);
    if (has_longer && framer_digest_range(content->stream, 0, whole.end, &whole.digest, nullptr))
        find_files(job, INDEX_KEY_VERSION, &whole.digest, 1, files);
    return files->len ? files->pdata[0] : nullptr;
}
