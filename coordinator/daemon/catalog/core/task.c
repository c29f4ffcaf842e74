#include "coordinator/daemon/catalog/core/task.h"

#include <sys/stat.h>

#include "common/base/log.h"

void catalog_free_task(void *data)
{
    struct task *task = data;
    g_bytes_unref(task->listed.split.extent);
    g_free(task->name);
    g_free(task->object);
    g_free(task);
}

void catalog_update_split(struct task *task)
{
    g_clear_pointer(&task->listed.split.extent, g_bytes_unref);
    task->listed.split.extent = extent_pack(&task->extent);
    if (!task->listed.partition)
        task->listed.lag = task->extent.end - task->extent.start;
}

void catalog_advance_task(struct catalog *catalog, struct task *task, const struct progress *progress)
{
    INVARIANT(task && !task->is_finished && progress->from == task->extent.start);
    task->is_finished = progress->state != PROGRESS_READING;
    catalog->drivers[task->driver_index]->advance(catalog->driver_states[task->driver_index], task, progress);
    task->extent.start = progress->to;
    catalog_update_split(task);
}

void catalog_end_task(struct catalog *catalog, struct task *task, enum progress_state state)
{
    int64_t start = task->extent.start;
    catalog_advance_task(
        catalog, task,
        &(struct progress){.state = state, .from = start, .to = start, .unterminated_start = -1});
}

void catalog_prune_tasks(struct catalog *catalog)
{
    guint kept_count = 0;
    for (guint i = 0; i < catalog->splits->len; i++) {
        struct task *task = catalog->splits->pdata[i];
        struct catalog_source *source = &catalog->sources[task->listed.split.source];
        bool is_stopped = source->stop_reason;
        if (is_stopped && !task->is_finished && !task->listed.holder) {
            /* The Kafka driver reports the lag of a partition that has no task. */
            source->stopped_lag += task->listed.partition ? 0 : task->listed.lag;
            catalog_end_task(catalog, task, PROGRESS_FAILED);
        }
        if (task->is_finished)
            g_hash_table_remove(catalog->tasks, &task->listed.split.id);
        else if (!is_stopped)
            catalog->splits->pdata[kept_count++] = task;
    }
    g_ptr_array_set_size(catalog->splits, (int)kept_count);
}

struct task *catalog_add_task(struct catalog *catalog, enum catalog_driver_index driver_index,
                              uint32_t source_index, const struct extent *extent, void *context)
{
    struct task *task = g_new(struct task, 1);
    *task = (struct task){.extent = *extent,
                          .name = g_strndup(extent->name.bytes, extent->name.size),
                          .object = g_strndup(extent->object.bytes, extent->object.size),
                          .driver_index = driver_index,
                          .context = context};
    task->extent.name = text_from_string(task->name);
    task->extent.object = text_from_string(task->object);
    task->listed = (struct listed_split){.split = {.id = ++catalog->last_id, .source = source_index},
                                         .name = task->name,
                                         .partition = extent->kind == EXTENT_PARTITION};
    catalog_update_split(task);
    g_hash_table_insert(catalog->tasks, &task->listed.split.id, task);
    g_ptr_array_add(catalog->splits, task);
    return task;
}

void catalog_set_problem(struct catalog *catalog, uint32_t source_index, const char *message)
{
    struct catalog_source *source = &catalog->sources[source_index];
    if (source->stop_reason || g_strcmp0(source->problem, message) == 0)
        return;
    if (message)
        log_error("source %s: %s", source->settings->section.name, message);
    else
        log_info("source %s is in order again", source->settings->section.name);
    g_free(source->problem);
    source->problem = g_strdup(message);
}

GPtrArray *source_get_paths(const struct settings *settings, uint32_t source_index)
{
    const struct source_settings *source = settings->sources->pdata[source_index];
    if (settings->paths->len)
        return g_ptr_array_ref(settings->paths);
    GPtrArray *paths = g_ptr_array_new();
    if (source->kind == SOURCE_FILE)
        g_ptr_array_add(paths, (char *)source->path);
    return paths;
}

void catalog_set_stop_reason(struct catalog *catalog, uint32_t source_index, const char *message)
{
    struct catalog_source *source = &catalog->sources[source_index];
    if (source->stop_reason)
        return;
    log_error("source %s: %s", source->settings->section.name, message);
    source->stop_reason = g_strdup(message);
    source->is_listed = true;
    catalog_prune_tasks(catalog);
    catalog_wake(catalog->wake);
}

bool path_is_descriptor(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0 || g_str_has_prefix(path, "/dev/fd/") ||
           g_str_has_prefix(path, "/proc/self/");
}

bool path_is_pipe(const char *path)
{
    struct stat status;
    return path_is_descriptor(path) ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}
