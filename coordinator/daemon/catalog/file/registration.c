#include "coordinator/daemon/catalog/file/registration.h"

#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/input/record_framer.h"
#include "common/schema/limits.h"
#include "coordinator/daemon/catalog/file/tail.h"

void registration_add_content(struct classification *job, const struct known_file *continued)
{
    const struct content *content = &job->content;
    g_autoptr(GArray) anchors = content_compute_anchors(content);
    LOCK_INDEX(job->index);
    struct known_file *file = job->own;
    if (!file || (file != continued && (file->spans->len || file->task_count))) {
        file = job->own = file_index_create_file(job->index, content->path);
        g_ptr_array_add(job->acquired, file);
    }
    if (continued && continued != file) {
        g_array_append_vals(file->spans, continued->spans->data, continued->spans->len);
        file->unterminated_offset = continued->unterminated_offset;
        file->amended_offset = continued->amended_offset;
        file->amended_size = continued->amended_size;
        file->event_count = continued->event_count;
        file->times = continued->times;
        file->inherited_size = known_file_get_read_end(continued);
        file->mapping_digest = continued->mapping_digest;
    } else if (continued && !job->classifier->is_following && file->size < content->size &&
               known_file_is_fully_read(file)) {
        file_index_add_id(job->index, INDEX_KEY_VERSION, known_file_get_span(file, 0)->digest, file->id);
    }
    int64_t mapping_digest = job->classifier->mapping_digests[content->source_index];
    file->mapping_digest = !file->spans->len || file->mapping_digest == mapping_digest ? mapping_digest : 0;
    file->source_digest = (int64_t)digest_text(text_from_string(content->source->section.name));
    file->is_replacement &= content->size == file->size; /* what is appended belongs to no replaced range */
    if (job->planned)
        file->reject_identity = job->planned->reject_identity;
    g_free(file->path);
    file->path = g_strdup(content->path);
    file->first_event = (int64_t)content->first_event;
    file->format = content->format;
    file->size = content->size;
    file->stamp = job->stamp;
    file->inode = job->inode;
    file->boundary_session = job->index->session;
    file->coincidence_count += job->coincidence_count;
    if (!job->is_resumed)
        file_index_note_acceptance(job->index, file);
    file->compared_number = job->index->acceptance_count;
    file_index_put_file(job->index, file);
    const struct event_sample *sample = &job->probe.sample;
    if (job->sample_rank_max) {
        file->probed_times = (struct event_times){sample->time_min_us, sample->time_max_us, 0};
        file_index_note_time(job->index, sample->time_max_us);
    } else {
        file_index_add_sample(job->index, file, sample, job->scope_path);
    }
    file_index_add_id(job->index, INDEX_KEY_ANCHOR, g_array_index(anchors, uint64_t, anchors->len - 1),
                      file->id);
    file_index_add_id(job->index, INDEX_KEY_FIRST_EVENT, content->first_event, file->id);
    file_index_put_path(
        job->index, content->path,
        (struct path_entry){.file_id = file->id, .stamp = job->stamp, .session = job->index->session});
    job->classifier->needs_commit |= !file->task_count && known_file_is_fully_read(file);
}

static void add_range(void *data, int64_t start, int64_t end)
{
    const struct classification *job = data;
    struct known_file *file = job->own;
    struct extent extent = content_make_extent(&job->content, start, end);
    extent.identity = (uint64_t)file->reject_identity;
    extent.sample_rank_max = job->sample_rank_max;
    LOCK_INDEX(job->index);
    extent.amended_size = start == file->amended_offset ? file->amended_size : 0;
    file->task_count++;
    file->unsampled_task_count += extent.sample_rank_max != 0;
    file->reference_count++;
    job->classifier->add_range(job->classifier->context, job->content.source_index, file, &extent);
}

static struct range_options make_range_options(struct classification *job)
{
    return (struct range_options){.splits_all_formats = job->classifier->has_few_files || job->shares_period,
                                  .add_range = add_range,
                                  .context = job};
}

bool registration_reopen_last_record(const struct classification *job, GError **error)
{
    struct known_file *file = job->own;
    int64_t start = file->unterminated_offset, end = known_file_get_read_end(file);
    if (start < 0 || end == file->size)
        return true;
    SCOPED_BUFFER(grown);
    uint64_t digest;
    if (!framer_digest_range(job->content.stream, start, end, &digest, error) ||
        !framer_copy_range(job->content.stream, start, MIN(end - start, EVENT_SIZE_MAX) + 1, &grown, error))
        return false;
    bool is_read_again = grown.size && tail_was_truncated(&job->content, buffer_get_text(&grown));
    LOCK_INDEX(job->index);
    if (is_read_again && file->format == FORMAT_CSV) {
        file->amended_offset = start;
        file->amended_size = end - start;
    }
    struct span *last = known_file_get_span(file, file->spans->len - 1);
    if (is_read_again)
        *last = (struct span){last->start, start, last->digest - digest};
    if (last->start == last->end)
        g_array_set_size(file->spans, file->spans->len - 1);
    file->unterminated_offset = -1;
    file_index_put_file(job->index, file);
    return true;
}

enum verdict registration_add_unread_ranges(struct classification *job, struct span_list read, GError **error)
{
    const struct content *content = &job->content;
    bool is_following = job->classifier->is_following;
    struct range_options options = make_range_options(job);
    int64_t reached = 0;
    for (size_t i = 0; i <= read.count && reached >= 0; i++) {
        struct span gap = span_list_get_gap(read, i, content->size);
        /* A compressed file that ends properly is not half way through a line. */
        options.defers_tail = i == read.count && gap.start < gap.end &&
                              !stream_is_compressed(content->stream) &&
                              (is_following || tail_may_be_cut_off(content));
        reached = content_split_ranges(content, gap.start, gap.end, &options, error);
    }
    if (!is_following && reached >= 0 && reached < content->size) {
        if (tail_is_final(content, reached))
            add_range(job, reached, content->size);
        else
            log_warning(
                "\"%s\" is still being written, so its unfinished last event is left for the next run",
                content->path);
    }
    struct span boundary = {MAX(reached - DIGEST_PAGE_SIZE, 0), reached, 0};
    if (!is_following || reached < 0 || stream_get_seekable_size(content->stream) < 0 ||
        !framer_digest_range(content->stream, boundary.start, boundary.end, &boundary.digest, nullptr))
        boundary = (struct span){};
    LOCK_INDEX(job->index);
    job->own->boundary = boundary;
    file_index_put_file(job->index, job->own);
    if (reached < 0) /* so that it is classified again */
        file_index_put_path(job->index, content->path, (struct path_entry){.file_id = job->own->id});
    return reached < 0 ? VERDICT_REFUSED : VERDICT_READ;
}

bool registration_add_ranges(struct classification *job, int64_t start, int64_t end, GError **error)
{
    struct range_options options = make_range_options(job);
    return content_split_ranges(&job->content, start, end, &options, error) >= 0;
}
