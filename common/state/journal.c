#include "common/state/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "common/base/log.h"
#include "common/state/durable.h"

char *journal_get_directory(const char *state_directory)
{
    return g_build_filename(state_directory, "journal", nullptr);
}

char *journal_get_path(const char *state_directory, int64_t epoch, int64_t worker_index)
{
    g_autofree char *directory = journal_get_directory(state_directory);
    return g_strdup_printf("%s/%" PRId64 "-%" PRId64, directory, epoch, worker_index);
}

/* copy_run() and map_run() return fewer bytes if the file is too short, and nullptr with errno set on
 * failure. */
static GBytes *copy_run(int fd, const struct shard_commit *run)
{
    g_autofree char *bytes = g_malloc(run->size);
    ssize_t size = pread(fd, bytes, run->size, run->offset);
    return size < 0 ? nullptr : g_bytes_new_take(g_steal_pointer(&bytes), size);
}

static GBytes *map_run(int fd, const struct shard_commit *run)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, nullptr);
    if (!file)
        return nullptr;
    g_autoptr(GBytes) whole = g_mapped_file_get_bytes(file);
    if ((size_t)(run->offset + run->size) > g_bytes_get_size(whole))
        return g_bytes_new(nullptr, 0);
    /* Touching a page that the disk cannot read would be a SIGBUS. */
    int64_t page_offset = run->offset % getpagesize();
    char *start = g_mapped_file_get_contents(file) + run->offset - page_offset;
    if (madvise(start, page_offset + run->size, MADV_POPULATE_READ) != 0 && errno == EFAULT) {
        errno = EIO;
        return nullptr;
    }
    return g_bytes_new_from_bytes(whole, run->offset, run->size);
}

GBytes *journal_read(const char *state_directory, const struct shard_commit *run, GError **error)
{
    g_autofree char *path = journal_get_path(state_directory, run->epoch, run->worker_index);
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_reusable = run->offset + run->size <= JOURNAL_REUSED_BYTES;
    g_autoptr(GBytes) bytes = fd < 0 ? nullptr : (is_reusable ? copy_run : map_run)(fd, run);
    struct text text = text_from_bytes(bytes);
    if (!bytes && errno == ENOENT)
        state_set_damaged_error(error, path, "is missing");
    else if (!bytes)
        error_set_errno(error, "could not read \"%s\"", path);
    else if ((int64_t)XXH3_64bits_withSeed(text.bytes, text.size, run->batch) != run->checksum)
        state_set_damaged_error(error, path, "does not hold the rows that a shard lacks");
    else
        return g_steal_pointer(&bytes);
    return nullptr;
}

void journal_prune(const char *state_directory, int64_t epoch)
{
    g_autofree char *directory = journal_get_directory(state_directory);
    g_autoptr(GDir) listing = g_dir_open(directory, 0, nullptr);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, nullptr);
        if (g_ascii_strtoll(name, nullptr, 10) < epoch)
            unlink(path);
    }
}
