#include "coordinator/daemon/dimension/scratch_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/buffer.h"
#include "common/base/log.h"

constexpr size_t PREFETCH_DISTANCE = 16;

struct [[gnu::packed]] record_entry {
    uint32_t hash;
    uint64_t offset;
};

struct scratch_file {
    FILE *stream;
    char *directory;
    size_t size;
    int write_errno; /* the errno of the first failed write */
    struct buffer entries;
    char *mapped;
    int (*compare)(const void *, const void *);
};

struct scratch_file *scratch_file_new(const char *directory, GError **error)
{
    g_autofree char *path = g_build_filename(directory, "scratch-XXXXXX", nullptr);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0) {
        error_set_errno(error, "could not make a scratch file in \"%s\"", directory);
        return nullptr;
    }
    unlink(path);
    struct scratch_file *file = g_new(struct scratch_file, 1);
    *file = (struct scratch_file){.stream = fdopen(descriptor, "w+"), .directory = g_strdup(directory)};
    INVARIANT(file->stream);
    return file;
}

void scratch_file_free(struct scratch_file *file)
{
    if (!file)
        return;
    scratch_file_unmap(file);
    (void)fclose(file->stream);
    buffer_free(&file->entries);
    g_free(file->directory);
    g_free(file);
}

void scratch_file_write(struct scratch_file *file, const void *bytes, size_t size)
{
    if (size && !file->write_errno && fwrite_unlocked(bytes, size, 1, file->stream) != 1)
        file->write_errno = errno;
    file->size += size;
}

size_t scratch_file_get_size(const struct scratch_file *file)
{
    return file->size;
}

bool scratch_file_flush(struct scratch_file *file, GError **error)
{
    if (!file->write_errno && fflush(file->stream) != 0)
        file->write_errno = errno;
    errno = file->write_errno;
    return !errno || error_set_errno(error, "could not write a scratch file in \"%s\"", file->directory);
}

bool scratch_file_read(struct scratch_file *file, char *out, GError **error)
{
    return (fseek(file->stream, 0, SEEK_SET) == 0 && fread(out, 1, file->size, file->stream) == file->size) ||
           error_set_errno(error, "could not read a scratch file in \"%s\"", file->directory);
}

void scratch_file_begin_record(struct scratch_file *file, uint32_t hash)
{
    struct record_entry entry = {hash, file->size};
    buffer_append(&file->entries, &entry, sizeof entry);
}

size_t scratch_file_count_records(const struct scratch_file *file)
{
    return file->entries.size / sizeof(struct record_entry);
}

static int compare_entries(const void *left, const void *right, void *context)
{
    const struct record_entry *a = left, *b = right;
    const struct scratch_file *file = context;
    if (a->hash != b->hash)
        return (a->hash > b->hash) - (a->hash < b->hash);
    int order = file->compare(file->mapped + a->offset, file->mapped + b->offset);
    return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

bool scratch_file_map(struct scratch_file *file, GError **error)
{
    if (!file->size)
        return true;
    if (!scratch_file_flush(file, error))
        return false;
    char *mapped = mmap(nullptr, file->size, PROT_READ, MAP_SHARED, fileno(file->stream), 0);
    if (mapped == MAP_FAILED)
        return error_set_errno(error, "could not map a scratch file in \"%s\"", file->directory);
    file->mapped = mapped;
    return true;
}

void scratch_file_unmap(struct scratch_file *file)
{
    if (file->mapped)
        munmap(g_steal_pointer(&file->mapped), file->size);
}

bool scratch_file_sort(struct scratch_file *file, int (*compare)(const void *, const void *), GError **error)
{
    if (!scratch_file_map(file, error))
        return false;
    file->compare = compare;
    if (file->entries.size)
        qsort_r(file->entries.bytes, scratch_file_count_records(file), sizeof(struct record_entry),
                compare_entries, file);
    return true;
}

const void *scratch_file_get_record(const struct scratch_file *file, size_t index)
{
    const struct record_entry *entries = (const struct record_entry *)file->entries.bytes;
    if (index + PREFETCH_DISTANCE < scratch_file_count_records(file))
        __builtin_prefetch(file->mapped + entries[index + PREFETCH_DISTANCE].offset);
    return file->mapped + entries[index].offset;
}

uint32_t scratch_file_get_hash(const struct scratch_file *file, size_t index)
{
    return ((const struct record_entry *)file->entries.bytes)[index].hash;
}
