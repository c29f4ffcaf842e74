/* faulty-disk IMAGE MOUNT NEXT_IMAGE SEED: a FUSE filesystem that injects faults.  Because the faults occur
 * below the system calls, they also reach io_uring and LMDB.
 *
 * The filesystem starts as a copy of the directory IMAGE.  A step is a write, a sync, or a change to a size
 * or a name.  Each command on standard input gets a one-line reply, which lists the faults triggered since
 * the previous reply.  Each fault is armed after N more steps:
 *
 *   write N   the next write fails with EIO
 *   sync N    the next sync fails with EIO
 *   kill N    the process that takes the next step is killed instead
 *   full N    the next write is short, and later steps that need space fail with ENOSPC
 *   cut N     the power fails: NEXT_IMAGE is saved, and every later step fails
 *   off       the power fails now
 *   repair    clears every fault, except a power failure that has already occurred
 *
 * Any other line only gets the reply. */
#define FUSE_USE_VERSION 35

#include <errno.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "t/disk/memory_fs.h"

/* Every change passes through the kernel, so what it has cached never goes stale. */
constexpr double CACHE_S = 3600;

enum fault { FAULT_WRITE, FAULT_SYNC, FAULT_KILL, FAULT_FULL, FAULT_CUT, FAULT_COUNT };
static const char *const fault_names[] = {"write", "sync", "kill", "full", "cut"};

enum step { STEP_WRITE, STEP_SYNC, STEP_MAKE, STEP_RENAME, STEP_REMOVE, STEP_RESIZE };
static const char *const step_names[] = {"write", "sync", "make", "rename", "remove", "resize"};

static struct {
    struct node *root;
    const char *next_image;
    GRand *rng;
    int64_t step_count;
    int64_t due_steps[FAULT_COUNT]; /* the step from which each fault may trigger, or 0 if it is not armed */
    bool is_full, is_powered_off;
    GString *triggered_faults;
} disk;

static void cut_power(void)
{
    if (!disk.is_powered_off)
        node_save_after_cut(disk.root, disk.next_image, disk.rng);
    disk.is_powered_off = true;
}

static bool try_trigger_fault(enum fault fault, enum step step, const char *name)
{
    if (!disk.due_steps[fault] || disk.step_count < disk.due_steps[fault])
        return false;
    disk.due_steps[fault] = 0;
    g_string_append_printf(disk.triggered_faults, "%s:%s:%s ", fault_names[fault], step_names[step], name);
    return true;
}

/* Returns 0, or the errno that the step fails with. */
static int begin_step(fuse_req_t request, enum step step, const char *name)
{
    disk.step_count++;
    if (!disk.is_powered_off && try_trigger_fault(FAULT_CUT, step, name))
        cut_power();
    if (disk.is_powered_off || (step == STEP_WRITE && try_trigger_fault(FAULT_WRITE, step, name)) ||
        (step == STEP_SYNC && try_trigger_fault(FAULT_SYNC, step, name)))
        return EIO;
    pid_t caller = fuse_req_ctx(request)->pid;
    if (caller > 0 && try_trigger_fault(FAULT_KILL, step, name)) {
        kill(caller, SIGKILL);
        return EINTR;
    }
    if (step == STEP_REMOVE || step == STEP_RESIZE || (step == STEP_SYNC && disk.is_full))
        return 0;
    /* ENOSPC can also fail a sync, as on a filesystem with delayed allocation. */
    disk.is_full |= try_trigger_fault(FAULT_FULL, step, name);
    return disk.is_full ? ENOSPC : 0;
}

static struct node *get_node(fuse_ino_t inode)
{
    return inode == FUSE_ROOT_ID ? disk.root : GSIZE_TO_POINTER(inode);
}

static struct fuse_entry_param make_entry(const struct node *node)
{
    return (struct fuse_entry_param){.ino = (uintptr_t)node,
                                     .attr = {.st_ino = (uintptr_t)node,
                                              .st_mode = node->mode,
                                              .st_nlink = 1,
                                              .st_uid = getuid(),
                                              .st_gid = getgid(),
                                              .st_size = node->bytes->len},
                                     .attr_timeout = CACHE_S,
                                     .entry_timeout = CACHE_S};
}

static void reply_entry(fuse_req_t request, const struct node *node)
{
    struct fuse_entry_param entry = make_entry(node);
    fuse_reply_entry(request, &entry);
}

/* Replies to the request, and returns true, unless error_number is 0. */
static bool reply_if_error(fuse_req_t request, int error_number)
{
    if (error_number)
        fuse_reply_err(request, error_number);
    return error_number != 0;
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct node *node = g_hash_table_lookup(get_node(parent)->entries, name);
    if (!reply_if_error(request, node ? 0 : ENOENT))
        reply_entry(request, node);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *)
{
    struct fuse_entry_param entry = make_entry(get_node(inode));
    fuse_reply_attr(request, &entry.attr, CACHE_S);
}

static void on_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *attributes, int changed_fields,
                       struct fuse_file_info *file)
{
    struct node *node = get_node(inode);
    if (changed_fields & FUSE_SET_ATTR_SIZE) {
        if (reply_if_error(request, begin_step(request, STEP_RESIZE, node->name)))
            return;
        node_resize(node, attributes->st_size);
    }
    on_getattr(request, inode, file);
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, dev_t)
{
    if (reply_if_error(request, begin_step(request, STEP_MAKE, name)))
        return;
    struct node *node = node_new(mode, name);
    node_rename(get_node(parent), nullptr, name, node);
    reply_entry(request, node);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    on_mknod(request, parent, name, S_IFDIR | mode, 0);
}

static void on_link(fuse_req_t request, fuse_ino_t inode, fuse_ino_t parent, const char *name)
{
    if (reply_if_error(request, begin_step(request, STEP_MAKE, name)))
        return;
    node_rename(get_node(parent), nullptr, name, get_node(inode));
    reply_entry(request, get_node(inode));
}

/* A symbolic link does not survive a power cut. */
static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    struct node *node = node_new(S_IFLNK | 0777, name);
    node_write(node, 0, target, strlen(target));
    on_link(request, (uintptr_t)node, parent, name);
}

static void on_readlink(fuse_req_t request, fuse_ino_t inode)
{
    const GByteArray *bytes = get_node(inode)->bytes;
    g_autofree char *target = g_strndup((const char *)bytes->data, bytes->len);
    fuse_reply_readlink(request, target);
}

static void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct node *node = g_hash_table_lookup(get_node(parent)->entries, name);
    int error_number = g_hash_table_size(node->entries) ? ENOTEMPTY : begin_step(request, STEP_REMOVE, name);
    if (!error_number)
        node_rename(get_node(parent), name, nullptr, node);
    fuse_reply_err(request, error_number);
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *from, fuse_ino_t new_parent,
                      const char *to, unsigned flags)
{
    struct node *directory = get_node(parent);
    int error_number = parent != new_parent ? EXDEV : flags ? EINVAL : begin_step(request, STEP_RENAME, to);
    if (!error_number)
        node_rename(directory, from, to, g_hash_table_lookup(directory->entries, from));
    fuse_reply_err(request, error_number);
}

static void on_open(fuse_req_t request, fuse_ino_t, struct fuse_file_info *file)
{
    file->keep_cache = true;
    fuse_reply_open(request, file);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, struct fuse_file_info *)
{
    const GByteArray *bytes = get_node(inode)->bytes;
    size_t start = MIN((size_t)offset, bytes->len);
    fuse_reply_buf(request, (const char *)bytes->data + start, MIN(size, bytes->len - start));
}

static void on_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    struct node *node = get_node(inode);
    bool was_full = disk.is_full;
    /* The kernel writes mapped pages back at any time, and would report an error to no caller. */
    int error_number = file->writepage ? 0 : begin_step(request, STEP_WRITE, node->name);
    bool is_short_write = error_number == ENOSPC && !was_full && size > 1;
    if (!is_short_write && reply_if_error(request, error_number))
        return;
    size = is_short_write ? size / 2 : size;
    node_write(node, offset, bytes, size);
    fuse_reply_write(request, size);
}

static void on_sync(fuse_req_t request, fuse_ino_t inode, int, struct fuse_file_info *)
{
    struct node *node = get_node(inode);
    int error_number = begin_step(request, STEP_SYNC, node->name);
    if (!error_number)
        node_sync(node);
    else if (error_number != EINTR)
        node_fail_sync(node);
    fuse_reply_err(request, error_number);
}

/* The whole listing is one reply, which is enough for a state directory. */
static void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                       struct fuse_file_info *)
{
    g_autofree char *listing = g_malloc(size);
    size_t filled = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, get_node(inode)->entries);
    for (void *name, *node; offset == 0 && g_hash_table_iter_next(&iterator, &name, &node);) {
        struct fuse_entry_param entry = make_entry(node);
        size_t needed = fuse_add_direntry(request, listing + filled, size - filled, name, &entry.attr, 1);
        filled += needed <= size - filled ? needed : 0;
    }
    fuse_reply_buf(request, listing, filled);
}

static void on_init(void *, struct fuse_conn_info *connection)
{
    /* So that O_TRUNC arrives as a step of its own, and mapped pages stay while a file grows. */
    connection->want &= ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_AUTO_INVAL_DATA);
}

static bool handle_command(void)
{
    char line[64];
    if (!fgets(line, sizeof line, stdin))
        return false;
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++)
        if (g_str_has_prefix(line, fault_names[fault]))
            disk.due_steps[fault] =
                disk.step_count + 1 + g_ascii_strtoll(line + strlen(fault_names[fault]), nullptr, 10);
    if (g_str_has_prefix(line, "off"))
        cut_power();
    if (g_str_has_prefix(line, "repair")) {
        memset(disk.due_steps, 0, sizeof disk.due_steps);
        disk.is_full = false;
    }
    puts(disk.triggered_faults->str);
    g_string_truncate(disk.triggered_faults, 0);
    return fflush(stdout) == 0;
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {.init = on_init,
                                                        .lookup = on_lookup,
                                                        .getattr = on_getattr,
                                                        .setattr = on_setattr,
                                                        .mknod = on_mknod,
                                                        .mkdir = on_mkdir,
                                                        .link = on_link,
                                                        .symlink = on_symlink,
                                                        .readlink = on_readlink,
                                                        .unlink = on_remove,
                                                        .rmdir = on_remove,
                                                        .rename = on_rename,
                                                        .open = on_open,
                                                        .read = on_read,
                                                        .write = on_write,
                                                        .fsync = on_sync,
                                                        .fsyncdir = on_sync,
                                                        .readdir = on_readdir};
    if (argc != 5) {
        fputs("usage: faulty-disk IMAGE MOUNT NEXT_IMAGE SEED\n", stderr);
        return 2;
    }
    disk.root = node_load(argv[1]);
    disk.next_image = argv[3];
    disk.rng = g_rand_new_with_seed(g_ascii_strtoull(argv[4], nullptr, 10));
    disk.triggered_faults = g_string_new(nullptr);

    struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);
    struct fuse_session *session = fuse_session_new(&arguments, &operations, sizeof operations, nullptr);
    if (!session || fuse_session_mount(session, argv[2]) != 0)
        return 1;
    /* Only the end of standard input stops the process, so that the filesystem is always unmounted. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    struct fuse_buf request = {};
    struct pollfd fds[] = {{STDIN_FILENO, POLLIN, 0}, {fuse_session_fd(session), POLLIN, 0}};
    /* A request is withdrawn if its caller is killed, and then a read would wait for the next. */
    fcntl(fds[1].fd, F_SETFL, O_NONBLOCK);
    while (poll(fds, G_N_ELEMENTS(fds), -1) > 0 && !(fds[1].revents & POLLERR) &&
           (!fds[0].revents || handle_command()))
        if (fds[1].revents && fuse_session_receive_buf(session, &request) > 0)
            fuse_session_process_buf(session, &request);
    fuse_session_unmount(session);
    _exit(0);
}
