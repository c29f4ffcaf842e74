/* Opens a shard's file, and begins and ends its transactions.  shard_rows.c reads and writes the rows. */
#include "common/state/shard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/state/durable.h"
#include "common/state/lmdb_fault_handler.h"

constexpr int MAP_SIZE_MIN = 64 << 20;
constexpr int LOCK_FILE_BYTES = 8192; /* the size for LMDB's default of 126 readers */
constexpr int UNWRITTEN_BYTES_MAX =
    1 << 30; /* pages that were freed as soon as taken can lie past the file's end */
constexpr int META_PAGES = 2;
constexpr int PAGE_HEAD_BYTES = sizeof(size_t) + 8;
constexpr int FREE_LIST_DBI = 0;

static bool set_corrupt_error(const struct shard *shard, GError **error)
{
    return state_set_damaged_error(error, shard->path, "is not a valid LMDB file");
}

bool shard_check(const struct shard *shard, int code, GError **error)
{
    if (code == MDB_SUCCESS)
        return true;
    /* LMDB's own codes are negative, and all but these three indicate corruption.  So does MDB_MAP_FULL: the
     * map has space to rewrite every row, so some row's size must be wrong. */
    if (code < 0 && code != MDB_READERS_FULL && code != MDB_PANIC && code != MDB_TXN_FULL)
        return set_corrupt_error(shard, error);
    if (code == EAGAIN)
        return error_set(error,
                         "could not use \"%s\": a process with the same pid in another container reads it; "
                         "run this in the daemon's container",
                         shard->path);
    /* LMDB reports a short write as EIO, which a full disk causes, and also a page with a corrupt size. */
    return error_set(
        error, "could not use \"%s\": %s%s", shard->path, mdb_strerror(code),
        code == EIO
            ? ", or the disk is full (if the disk is healthy and has free space, see \"tillring restore\")"
            : "");
}

static char *get_shard_path(const char *state_directory, unsigned index)
{
    g_autofree char *directory = state_get_shards_directory(state_directory);
    return g_strdup_printf("%s/%03u.mdb", directory, index);
}

static size_t get_meta_bytes(void)
{
    return META_PAGES * MIN(sysconf(_SC_PAGESIZE), 32768);
}

bool shard_is_unused(const char *state_directory, unsigned index, GError **error)
{
    g_autofree char *path = get_shard_path(state_directory, index);
    struct stat file;
    return stat(path, &file) != 0 || (size_t)file.st_size <= get_meta_bytes() ||
           state_set_damaged_error(error, path, "has rows that the commit record does not know of");
}

static size_t get_used_bytes(const struct shard *shard, size_t *map_bytes)
{
    MDB_envinfo info;
    MDB_stat tree;
    mdb_env_info(shard->env, &info);
    mdb_env_stat(shard->env, &tree);
    *map_bytes = info.me_mapsize;
    size_t bytes;
    return ckd_mul(&bytes, info.me_last_pgno + 1, tree.ms_psize) ? SIZE_MAX : bytes;
}

static bool can_map(size_t bytes)
{
    void *map = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return map != MAP_FAILED && munmap(map, bytes) == 0;
}

/* RLIMIT_DATA limits only writable mappings, so can_map() does not detect it. */
static bool can_allocate(void)
{
    constexpr size_t PROBE_BYTES = 8 << 20;
    void *map = mmap(nullptr, PROBE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return map != MAP_FAILED && munmap(map, PROBE_BYTES) == 0;
}

/* LMDB sizes its map from the meta pages, so check the size that they claim against the file's. */
static bool open_env(struct shard *shard, int fd, unsigned flags, GError **error)
{
    if (!shard_check(shard, mdb_env_create(&shard->env), error) ||
        !shard_check(shard, mdb_env_set_mapsize(shard->env, MAP_SIZE_MIN), error))
        return false;
    int code = mdb_env_open(shard->env, shard->path, MDB_NOSUBDIR | MDB_NOTLS | flags, 0666);
    size_t map_bytes, claimed_bytes = code == MDB_SUCCESS ? get_used_bytes(shard, &map_bytes) : 0;
    struct stat file = {};
    fstat(fd, &file);
    size_t likely_bytes_max = (size_t)file.st_size + UNWRITTEN_BYTES_MAX;
    /* The flags are valid, so EINVAL comes from a page size in the meta page that cannot be mapped. */
    if (claimed_bytes > likely_bytes_max || code == EINVAL ||
        (code == ENOMEM && (flags & MDB_RDONLY) && can_map(likely_bytes_max) && can_allocate()))
        return set_corrupt_error(shard, error);
    return shard_check(shard, code, error);
}

/* LMDB writes its lock file through a mapping, where a full disk would be a SIGBUS. */
bool shard_reserve_lock_file(const char *path, GError **error)
{
    SCOPED_FD fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    errno = fd < 0 ? 0 : posix_fallocate(fd, 0, LOCK_FILE_BYTES);
    return errno == 0 || error_set_errno(error, "could not write \"%s\"", path);
}

static int open_file(const struct shard *shard, int flags, GError **error)
{
    int fd = open(shard->path, flags | O_CLOEXEC, 0666);
    if (fd < 0 && errno != ENOENT)
        error_set_errno(error, "could not open \"%s\"", shard->path);
    else if (fd < 0 || (!(flags & O_CREAT) && lseek(fd, 0, SEEK_END) < (off_t)get_meta_bytes()))
        state_set_damaged_error(error, shard->path, "is missing or cut short");
    else
        return fd;
    fd_close(&fd);
    return -1;
}

bool shard_open(struct shard *shard, const char *state_directory, unsigned index, enum shard_access access,
                GError **error)
{
    lmdb_fault_handler_install(state_directory);
    lmdb_scope_enter();
    *shard = (struct shard){
        .path = get_shard_path(state_directory, index), .index = index, .is_writable = access >= SHARD_WRITE};
    g_autofree char *lock_path = g_strconcat(shard->path, "-lock", nullptr);
    if (access == SHARD_CREATE) {
        unlink(shard->path);
        unlink(lock_path);
    }
    SCOPED_FD fd = open_file(shard, access == SHARD_CREATE ? O_RDONLY | O_CREAT : O_RDONLY, error);
    if (fd < 0)
        return false;
    /* Closing a second descriptor of the lock file would release the owner's locks. */
    if (access == SHARD_READ_AS_OWNER)
        return open_env(shard, fd, MDB_RDONLY | MDB_NOLOCK, error);
    /* The first process to open a file initializes its lock file.  If it were killed halfway, LMDB would let
     * a waiting process continue with a half-initialized lock file. */
    TEMP_FAILURE_RETRY(flock(fd, LOCK_EX));

    /* MDB_NOSYNC with a later sync would be faster, and could corrupt the file in a power cut. */
    int dead_readers;
    return shard_reserve_lock_file(lock_path, error) &&
           open_env(shard, fd, shard->is_writable ? MDB_NOMETASYNC : MDB_RDONLY, error) &&
           shard_check(shard, mdb_reader_check(shard->env, &dead_readers), error);
}

void shard_close(struct shard *shard)
{
    lmdb_scope_enter();
    shard_abort(shard);
    g_clear_pointer(&shard->env, mdb_env_close);
    g_clear_pointer(&shard->path, g_free);
    buffer_free(&shard->copy);
}

int shard_get_fd(const struct shard *shard)
{
    int fd = -1;
    mdb_env_get_fd(shard->env, &fd);
    return fd;
}

/* A free-list record is a count followed by that many page numbers, in descending order. */
static bool is_valid_page_list(MDB_val record, size_t last_page)
{
    size_t count, page, above = last_page + 1;
    if (record.mv_size < sizeof count)
        return false;
    memcpy(&count, record.mv_data, sizeof count);
    if (count >= record.mv_size / sizeof count)
        return false;
    for (size_t i = 1; i <= count; above = page, i++) {
        memcpy(&page, (char *)record.mv_data + i * sizeof page, sizeof page);
        if (page < META_PAGES || page >= above)
            return false;
    }
    return true;
}

/* LMDB deletes a record by shifting its neighbors by its size, in a heap copy of the page.  Only an overflow
 * record, which starts right after a page header, may extend past the page. */
static bool is_within_page(MDB_val record)
{
    size_t page_bytes = get_meta_bytes() / META_PAGES, offset = (uintptr_t)record.mv_data % page_bytes;
    return offset == PAGE_HEAD_BYTES || record.mv_size <= page_bytes - offset;
}

/* LMDB reuses free-list page numbers without validation, so check them before the first write transaction. */
static bool check_free_list(struct shard *shard, GError **error)
{
    MDB_envinfo info;
    mdb_env_info(shard->env, &info);
    if (!shard_check(shard, mdb_txn_begin(shard->env, nullptr, MDB_RDONLY, &shard->txn), error) ||
        !shard_check(shard, mdb_cursor_open(shard->txn, FREE_LIST_DBI, &shard->cursor), error))
        return false;
    MDB_val key, record;
    int code;
    while ((code = mdb_cursor_get(shard->cursor, &key, &record, MDB_NEXT)) == MDB_SUCCESS)
        if (key.mv_size != sizeof(size_t) || !is_within_page(record) ||
            !is_valid_page_list(record, info.me_last_pgno))
            return set_corrupt_error(shard, error);
    return code == MDB_NOTFOUND || shard_check(shard, code, error);
}

static bool rewrite_meta_pages(int fd, const char *path, GError **error)
{
    g_autofree char *pages = g_malloc(get_meta_bytes());
    return (pread(fd, pages, get_meta_bytes(), 0) == (ssize_t)get_meta_bytes() &&
            lseek(fd, 0, SEEK_SET) == 0 && write_all(fd, (struct text){pages, get_meta_bytes()})) ||
           error_set_errno(error, "could not write \"%s\"", path);
}

bool shard_prepare_for_writing(const char *state_directory, unsigned index, GError **error)
{
    lmdb_fault_handler_install(state_directory);
    lmdb_scope_enter();
    struct shard shard = {.path = get_shard_path(state_directory, index), .index = index};
    SCOPED_FD fd = open_file(&shard, O_RDWR, error);
    bool ok = fd >= 0 && open_env(&shard, fd, MDB_RDONLY | MDB_NOLOCK, error) &&
              check_free_list(&shard, error) && rewrite_meta_pages(fd, shard.path, error);
    shard_close(&shard);
    return ok;
}

static bool begin_transaction(struct shard *shard, size_t free_map_bytes, GError **error)
{
    int code, dead_readers;
    /* A killed reader would pin its snapshot, and the file would grow for ever. */
    if (free_map_bytes)
        mdb_reader_check(shard->env, &dead_readers);
    do {
        size_t map_bytes,
            target = (free_map_bytes ? 2 : 1) * get_used_bytes(shard, &map_bytes) + free_map_bytes;
        if (target > map_bytes &&
            !shard_check(shard,
                         mdb_env_set_mapsize(shard->env, ((target + target / 2) | (MAP_SIZE_MIN - 1)) + 1),
                         error))
            return false;
        /* An owner uses a write transaction even to read.  A reader slot would survive its exec under a pid
         * that is still alive, so mdb_reader_check() would never clear the slot. */
        code = mdb_txn_begin(shard->env, nullptr, shard->is_writable ? 0 : MDB_RDONLY, &shard->txn);
    } while (code == MDB_MAP_RESIZED);
    return shard_check(shard, code, error);
}

bool shard_begin(struct shard *shard, size_t free_map_bytes, GError **error)
{
    lmdb_scope_enter();
    unsigned flags = 0;
    return begin_transaction(shard, free_map_bytes, error) &&
           shard_check(shard, mdb_dbi_open(shard->txn, nullptr, 0, &shard->dbi), error) &&
           shard_check(shard, mdb_dbi_flags(shard->txn, shard->dbi, &flags), error) &&
           (flags == 0 || set_corrupt_error(shard, error)) &&
           shard_check(shard, mdb_cursor_open(shard->txn, shard->dbi, &shard->cursor), error) &&
           shard_read_head(shard, error) && (free_map_bytes == 0 || shard_write_head(shard, error));
}

void shard_abort(struct shard *shard)
{
    lmdb_scope_enter();
    g_clear_pointer(&shard->cursor, mdb_cursor_close);
    g_clear_pointer(&shard->txn, mdb_txn_abort);
}

bool shard_check_consistency(const struct shard *shard, const struct commit *commit, GError **error)
{
    const struct shard_commit *expected = &commit->shards[shard->index];
    const struct shard_head *head = &shard->head;
    /* Batch numbers are reused after a restore, so compare the checksum too. */
    bool is_up_to_date =
        head->applied_batch == expected->batch && head->applied_checksum == expected->checksum;
    if (head->written_batch <= commit->head.batch &&
        (is_up_to_date || head->applied_batch == expected->previous_batch))
        return true;
    g_autofree char *problem = g_strdup_printf(
        "does not match the commit record: it has applied batch %" PRId64 " under commit %" PRId64
        ", but commit %" PRId64 " expects batch %" PRId64 " or %" PRId64,
        head->applied_batch, head->written_batch, commit->head.batch, expected->batch,
        expected->previous_batch);
    return state_set_damaged_error(error, shard->path, problem);
}

void shard_mark_applied(struct shard *shard, const struct commit *commit)
{
    shard->head.applied_batch = commit->shards[shard->index].batch;
    shard->head.applied_checksum = commit->shards[shard->index].checksum;
}

bool shard_commit(struct shard *shard, GError **error)
{
    lmdb_scope_enter();
    if (!shard_write_head(shard, error))
        return false;
    g_clear_pointer(&shard->cursor, mdb_cursor_close);
    return shard_check(shard, mdb_txn_commit(g_steal_pointer(&shard->txn)), error);
}
