/* Each batch is a file named N or N.compact: a version line, then one JSON object for each output file. Files
 * are matched by name, which holds a UUID, because the output directory may have been moved. */
#include "coordinator/daemon/catalog/file/spark_log.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>

#include "common/base/digest.h"
#include "common/base/log.h"

struct spark_log {
    GHashTable *name_hashes;
};

static void *hash_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return GSIZE_TO_POINTER(digest_text(text_from_string(slash ? slash + 1 : path)));
}

static bool read_batch(struct spark_log *log, const char *path, GError **error)
{
    FILE *file = fopen(path, "re");
    if (!file) /* Spark deletes a batch once it is compacted */
        return errno == ENOENT || error_set_errno(error, "could not read \"%s\"", path);
    g_autofree char *line = nullptr;
    for (size_t capacity = 0; getline(&line, &capacity, file) >= 0;) {
        json_auto_t *entry = json_loads(line, 0, nullptr);
        g_autofree char *output =
            g_uri_unescape_string(json_string_value(json_object_get(entry, "path")), nullptr);
        if (output && g_strcmp0(json_string_value(json_object_get(entry, "action")), "delete") != 0)
            g_hash_table_add(log->name_hashes, hash_name(output));
    }
    fclose(file);
    return true;
}

struct spark_log *spark_log_read(const char *log_directory, GError **error)
{
    g_autoptr(GDir) batches = g_dir_open(log_directory, 0, error);
    if (!batches)
        return nullptr;
    g_autoptr(SparkLog) log = g_new(struct spark_log, 1);
    log->name_hashes = g_hash_table_new(nullptr, nullptr);
    for (const char *name; (name = g_dir_read_name(batches));) {
        const char *suffix = name + strspn(name, "0123456789");
        g_autofree char *path = g_build_filename(log_directory, name, nullptr);
        if (suffix > name && (!*suffix || g_str_equal(suffix, ".compact")) && !read_batch(log, path, error))
            return nullptr;
    }
    return g_steal_pointer(&log);
}

void spark_log_free(struct spark_log *log)
{
    g_hash_table_unref(log->name_hashes);
    g_free(log);
}

bool spark_log_has_file(const struct spark_log *log, const char *path)
{
    return g_hash_table_contains(log->name_hashes, hash_name(path));
}
