#include "t/disk/memory_fs.h"

#include <stdio.h>
#include <string.h>

constexpr size_t SECTOR_BYTES = 512;

struct change {
    size_t offset; /* with no `bytes`, a file's new size */
    GBytes *bytes;
    char *from, *to;
    struct node *node;
};

static void change_free(void *data)
{
    struct change *change = data;
    g_clear_pointer(&change->bytes, g_bytes_unref);
    g_free(change->from);
    g_free(change->to);
    g_free(change);
}

static GHashTable *entries_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
}

struct node *node_new(mode_t mode, const char *name)
{
    struct node *node = g_new(struct node, 1);
    *node = (struct node){mode,
                          g_strdup(name),
                          g_byte_array_new(),
                          g_byte_array_new(),
                          entries_new(),
                          entries_new(),
                          g_ptr_array_new_with_free_func(change_free)};
    return node;
}

struct node *node_load(const char *path)
{
    g_autofree char *name = g_path_get_basename(path), *bytes = nullptr;
    g_autoptr(GDir) listing = g_dir_open(path, 0, nullptr);
    struct node *node = node_new(listing ? S_IFDIR | 0755 : S_IFREG | 0644, name);
    size_t size;
    if (!listing && g_file_get_contents(path, &bytes, &size, nullptr))
        node_write(node, 0, bytes, size);
    for (const char *entry; listing && (entry = g_dir_read_name(listing));) {
        g_autofree char *child = g_build_filename(path, entry, nullptr);
        node_rename(node, nullptr, entry, node_load(child));
    }
    node_sync(node);
    return node;
}

static void resize_bytes(GByteArray *bytes, size_t size)
{
    size_t old_size = bytes->len;
    g_byte_array_set_size(bytes, size);
    if (size > old_size)
        memset(bytes->data + old_size, 0, size - old_size);
}

static size_t get_write_end(const struct change *change)
{
    return change->offset + g_bytes_get_size(change->bytes);
}

/* Extends `bytes` to the end of the write, then copies each sector with `probability`, or all if no `rng`. */
static void apply_sectors(const struct change *change, GByteArray *bytes, double probability, GRand *rng)
{
    const char *written = g_bytes_get_data(change->bytes, nullptr);
    resize_bytes(bytes, MAX(bytes->len, get_write_end(change)));
    for (size_t offset = change->offset, next; offset < get_write_end(change); offset = next) {
        next = MIN((offset / SECTOR_BYTES + 1) * SECTOR_BYTES, get_write_end(change));
        if (!rng || g_rand_double(rng) < probability)
            memcpy(bytes->data + offset, written + (offset - change->offset), next - offset);
    }
}

static void apply_change(const struct change *change, GByteArray *bytes, GHashTable *entries)
{
    if (change->bytes)
        apply_sectors(change, bytes, 1, nullptr);
    else if (!change->node)
        resize_bytes(bytes, change->offset);
    if (change->from && g_hash_table_lookup(entries, change->from) == change->node)
        g_hash_table_remove(entries, change->from);
    if (change->to)
        g_hash_table_insert(entries, g_strdup(change->to), change->node);
}

static void record_change(struct node *node, struct change change)
{
    apply_change(&change, node->bytes, node->entries);
    g_ptr_array_add(node->unsynced, g_memdup2(&change, sizeof change));
}

void node_write(struct node *file, size_t offset, const char *bytes, size_t size)
{
    record_change(file, (struct change){.offset = offset, .bytes = g_bytes_new(bytes, size)});
}

void node_resize(struct node *file, size_t size)
{
    record_change(file, (struct change){.offset = size});
}

void node_rename(struct node *directory, const char *from, const char *to, struct node *node)
{
    record_change(directory, (struct change){.from = g_strdup(from), .to = g_strdup(to), .node = node});
    if (to) {
        g_free(node->name);
        node->name = g_strdup(to);
    }
}

void node_sync(struct node *node)
{
    for (guint i = 0; i < node->unsynced->len; i++)
        apply_change(node->unsynced->pdata[i], node->disk_bytes, node->disk_entries);
    g_ptr_array_set_size(node->unsynced, 0);
}

void node_fail_sync(struct node *node)
{
    if (S_ISDIR(node->mode))
        return;
    g_ptr_array_set_size(node->unsynced, 0);
    node_resize(node, node->bytes->len);
}

static void copy_entry(void *name, void *node, void *entries)
{
    g_hash_table_insert(entries, g_strdup(name), node);
}

void node_save_after_cut(const struct node *node, const char *path, GRand *rng)
{
    g_autoptr(GByteArray) bytes =
        g_byte_array_append(g_byte_array_new(), node->disk_bytes->data, node->disk_bytes->len);
    g_autoptr(GHashTable) entries = entries_new();
    g_hash_table_foreach(node->disk_entries, copy_entry, entries);

    /* None, about half or all of the unsynced changes survive. */
    double probability = g_rand_int_range(rng, 0, 3) / 2.0;
    for (guint i = 0; i < node->unsynced->len; i++) {
        const struct change *change = node->unsynced->pdata[i];
        if (change->bytes && g_rand_boolean(rng))
            apply_sectors(change, bytes, probability, rng);
        else if (g_rand_double(rng) < probability)
            apply_change(change, bytes, entries);
    }

    bool saved = S_ISDIR(node->mode)
                     ? mkdir(path, 0755) == 0
                     : !S_ISREG(node->mode) || g_file_set_contents_full(path, (const char *)bytes->data,
                                                                        bytes->len, 0, 0644, nullptr);
    if (!saved)
        g_error("cannot save %s", path);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, entries);
    for (void *name, *child; g_hash_table_iter_next(&iterator, &name, &child);) {
        g_autofree char *child_path = g_build_filename(path, name, nullptr);
        node_save_after_cut(child, child_path, rng);
    }
}
