#include "coordinator/daemon/validation/state_directory.h"

#include <errno.h>

#include "common/base/log.h"
#include "common/base/timezone.h"
#include "common/state/dimensions.h"
#include "common/state/durable.h"
#include "common/state/journal.h"
#include "common/state/lock.h"
#include "coordinator/backup/backup.h"
#include "coordinator/host/filesystem.h"

bool state_check_settings(const struct commit *commit, const struct settings *settings, GError **error)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    g_autofree char *shards = g_strdup_printf("%d", (int)commit->head.shard_count),
                    *window = duration_to_string(commit->head.window_us),
                    *day_start = g_strdup_printf("%02d:%02d", (int)(commit->head.day_start_us / HOUR_US),
                                                 (int)(commit->head.day_start_us % HOUR_US / MINUTE_US));
    const struct {
        const char *key, *stored_value;
        bool is_unchanged;
    } fixed[] = {
        {"shards", shards, pipeline->shards == commit->head.shard_count},
        {"window", window, pipeline->window == commit->head.window_us},
        {"day_start", day_start, pipeline->day_start_us == commit->head.day_start_us},
        {"timezone", commit->timezone, strcmp(pipeline->timezone, commit->timezone) == 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++) {
        if (fixed[i].is_unchanged)
            continue;
        settings_set_error(settings, &pipeline->section, fixed[i].key, error,
                           "cannot change: the state in \"%s\" was made with %s = %s. Set that, or use a new "
                           "state directory",
                           pipeline->state, fixed[i].key, fixed[i].stored_value);
        return error_mark_as_usage(error);
    }
    if (settings->slice_index != commit->head.slice_index ||
        settings->slice_count != commit->head.slice_count)
        return error_set(error,
                         "slice in [cluster] cannot change: the state in \"%s\" was made with slice = %d/%d. "
                         "Set that, or use a new state directory",
                         pipeline->state, (int)commit->head.slice_index + 1, (int)commit->head.slice_count) ||
               error_mark_as_usage(error);
    for (uint32_t i = 0; i < commit->stores->len; i++)
        if (!zone_find(commit_get_store(commit, i)->zone))
            return error_set(error, "the state uses the time zone %s, which this host lacks; install tzdata",
                             commit_get_store(commit, i)->zone);
    return table_registry_check_settings(&commit->tables, settings, error) || error_mark_as_usage(error);
}

static struct commit *create_state(const struct settings *settings, GError **error)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    if (restore_is_unfinished(pipeline->state)) {
        error_set(error, "a restore into \"%s\" did not finish; run \"tillring restore\" again",
                  pipeline->state);
        return nullptr;
    }
    g_autoptr(Commit) commit = commit_new(pipeline);
    commit->head.slice_index = settings->slice_index;
    commit->head.slice_count = settings->slice_count;
    return commit_write(commit, pipeline->state, error) ? g_steal_pointer(&commit) : nullptr;
}

/* Workers start with the committed snapshot, so they would fail forever if it were unreadable. */
static bool check_dimension_snapshot(const struct commit *commit, const char *directory, GError **error)
{
    if (!commit->rules.dimensions)
        return true;
    struct dimensions *dimensions = dimensions_open(directory, commit->rules.dimensions, error);
    dimensions_close(dimensions);
    return dimensions != nullptr;
}

struct commit *state_open(const struct settings *settings, GError **error)
{
    const char *directory = settings->pipeline->state;
    if (!durable_mkdir(directory, error) || !lock_state(directory, error))
        return nullptr;
    const char *network = filesystem_get_info(directory).network_type;
    if (network)
        log_warning(
            "\"%s\" is on %s, where LMDB's locks and maps are not safe; move the state to a local disk",
            directory, network);
    g_autoptr(GError) read_error = nullptr;
    g_autoptr(Commit) commit = commit_read_durable(directory, &read_error);
    if (!commit && read_error->code != ENOENT) {
        g_propagate_error(error, g_steal_pointer(&read_error));
        return nullptr;
    }
    if (!commit)
        commit = create_state(settings, error);
    g_autofree char *shards = state_get_shards_directory(directory),
                    *journals = journal_get_directory(directory);
    if (!commit || !state_check_settings(commit, settings, error) ||
        !check_dimension_snapshot(commit, directory, error) || !durable_mkdir(shards, error) ||
        !durable_mkdir(journals, error))
        return nullptr;
    return g_steal_pointer(&commit);
}
