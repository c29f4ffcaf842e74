#include "coordinator/daemon/catalog/file/format1_files.h"

/* Format 1 listed every file, each path as a suffix to a prefix of the path before. */
void format1_migrate_files(struct file_index *index, struct unpacker *saved)
{
    g_autoptr(GString) path = g_string_new("");
    for (size_t remaining = unpack_array(saved); remaining && !saved->failed; remaining--) {
        g_string_truncate(path, unpack_int(saved));
        struct text suffix = unpack_text(saved);
        g_string_append_len(path, suffix.bytes, (gssize)suffix.size);
        struct known_file *file = file_index_create_file(index, path->str);
        file->reject_identity = file->first_event = unpack_int(saved);
        file->stamp = unpack_int(saved);
        file->format = unpack_int(saved);
        file->size = unpack_int(saved);
        file->unterminated_offset = unpack_int(saved);
        file->lacks_sample = true;
        file->first_read_us = 0;
        known_file_unpack_spans(saved, file);
        for (size_t version_count = unpack_array(saved); version_count; version_count--)
            file_index_add_id(index, INDEX_KEY_VERSION, span_unpack(saved).digest, file->id);
        if (file->spans->len)
            file_index_add_id(index, INDEX_KEY_VERSION, known_file_get_span(file, 0)->digest, file->id);
        file_index_add_id(index, INDEX_KEY_ANCHOR, (uint64_t)file->first_event, file->id);
        file_index_add_id(index, INDEX_KEY_FIRST_EVENT, (uint64_t)file->first_event, file->id);
        if (path->len)
            file_index_put_path(index, path->str,
                                (struct path_entry){.file_id = file->id, .stamp = file->stamp});
        file_index_put_file(index, file);
        file_index_release_file(index, file);
    }
    file_index_set_migrated_count(index, index->last_id);
}
