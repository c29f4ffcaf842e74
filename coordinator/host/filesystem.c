#include "coordinator/host/filesystem.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "common/state/durable.h"

static const struct {
    uint32_t magic;
    const char *name;
} remote_types[] = {
    {NFS_SUPER_MAGIC, "NFS"}, {SMB_SUPER_MAGIC, "SMB"}, {0xff534d42, "CIFS"},
    {0xfe534d42, "SMB"},      {V9FS_MAGIC, "9P"},       {0x00c36400, "CephFS"},
    {0x0bd00bd0, "Lustre"},   {AFS_FS_MAGIC, "AFS"},    {0x65735546, "FUSE"},
};

struct filesystem_info filesystem_get_info(const char *path)
{
    struct statfs system;
    if (statfs(path, &system) != 0)
        return (struct filesystem_info){};
    struct filesystem_info info = {.size_bytes = (int64_t)(system.f_blocks * system.f_frsize),
                                   .free_bytes = (int64_t)(system.f_bavail * system.f_frsize)};
    for (size_t i = 0; i < G_N_ELEMENTS(remote_types); i++)
        if ((uint32_t)system.f_type == remote_types[i].magic)
            info.network_type = remote_types[i].name;
    return info;
}

/* The kernel refuses a read lease on a file that is open for writing.  Network file systems refuse it for
 * other reasons too. */
bool is_open_for_writing(const char *path)
{
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    /* A writer that arrives during the lease raises this signal, which is ignored; the default, SIGIO, would
     * kill the process. */
    bool is_refused =
        fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return is_refused && !filesystem_get_info(path).network_type;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    remove(path);
    return 0;
}

void remove_tree(const char *path)
{
    constexpr int OPEN_DIRECTORIES_MAX = 8;
    nftw(path, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS);
}
