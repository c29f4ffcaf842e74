#include "coordinator/daemon/catalog/file/known_file.h"

#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/state/fields.h"

#define FILE_FIELDS(it)                                                                                      \
    &(it)->reject_identity, &(it)->stamp, &(it)->inode, &(it)->first_event, &(it)->format, &(it)->size,      \
        &(it)->unterminated_offset, &(it)->amended_offset, &(it)->amended_size, &(it)->times.min_us,         \
        &(it)->times.max_us, &(it)->lacks_sample, &(it)->boundary_session, &(it)->event_count,               \
        &(it)->coincidence_count, &(it)->times.kinds, &(it)->source_digest, &(it)->mapping_digest,           \
        &(it)->inherited_size, &(it)->first_read_us, &(it)->revision, &(it)->is_replacement,                 \
        &(it)->is_superseded, &(it)->accepted_number, &(it)->compared_number

int64_t file_compute_stamp(const struct stat *status)
{
    const int64_t fields[] = {(int64_t)status->st_ino, status->st_size,        status->st_mtim.tv_sec,
                              status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return (int64_t)digest_text((struct text){(const char *)fields, sizeof fields});
}

static void join_with_next(struct known_file *file, guint index)
{
    if (index + 1 >= file->spans->len)
        return;
    struct span *span = known_file_get_span(file, index), *next = span + 1;
    INVARIANT(span->end <= next->start);
    if (span->end == next->start) {
        *span = (struct span){span->start, next->end, span->digest + next->digest};
        g_array_remove_index(file->spans, index + 1);
    }
}

void known_file_add_span(struct known_file *file, struct span span)
{
    if (span.start == span.end)
        return;
    guint index = file->spans->len;
    while (index > 0 && known_file_get_span(file, index - 1)->start > span.start)
        index--;
    g_array_insert_val(file->spans, index, span);
    join_with_next(file, index);
    if (index > 0)
        join_with_next(file, index - 1);
}

int64_t span_list_get_bytes(struct span_list list)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < list.count; i++)
        bytes += list.spans[i].end - list.spans[i].start;
    return bytes;
}

struct span span_list_get_gap(struct span_list list, size_t index, int64_t size)
{
    return (struct span){.start = index ? list.spans[index - 1].end : 0,
                         .end = index < list.count ? list.spans[index].start : size};
}

int64_t known_file_get_read_end(const struct known_file *file)
{
    return file->spans->len ? known_file_get_span(file, file->spans->len - 1)->end : 0;
}

bool known_file_covers_offset(const struct known_file *file, int64_t offset)
{
    for (guint i = 0; i < file->spans->len; i++)
        if (offset >= known_file_get_span(file, i)->start && offset < known_file_get_span(file, i)->end)
            return true;
    return file->task_count > 0;
}

static void pack_span(struct span span, struct buffer *out)
{
    pack_int(out, span.start);
    pack_int(out, span.end);
    pack_int(out, (int64_t)span.digest);
}

struct span span_unpack(struct unpacker *in)
{
    struct span span;
    span.start = unpack_int(in);
    span.end = unpack_int(in);
    span.digest = unpack_int(in);
    return span;
}

void known_file_unpack_spans(struct unpacker *in, struct known_file *file)
{
    g_array_set_size(file->spans, unpack_array(in));
    for (guint i = 0; i < file->spans->len; i++)
        *known_file_get_span(file, i) = span_unpack(in);
}

void known_file_pack(const struct known_file *file, struct buffer *out)
{
    pack_fields(out, FILE_FIELDS(file));
    pack_text(out, text_from_string(file->path));
    pack_span(file->boundary, out);
    pack_array(out, file->spans->len);
    for (guint i = 0; i < file->spans->len; i++)
        pack_span(*known_file_get_span(file, i), out);
}

void known_file_unpack(struct unpacker *in, struct known_file *file)
{
    unpack_fields(in, FILE_FIELDS(file));
    file->path = unpack_string(in);
    file->boundary = span_unpack(in);
    known_file_unpack_spans(in, file);
}

void known_file_assign(struct known_file *file, const struct known_file *other)
{
    SCOPED_BUFFER(fields);
    pack_fields(&fields, FILE_FIELDS(other));
    struct unpacker in = unpacker_from_text(buffer_get_text(&fields));
    unpack_fields(&in, FILE_FIELDS(file));
    g_array_set_size(file->spans, 0);
    g_array_append_vals(file->spans, other->spans->data, other->spans->len);
}
