#include "coordinator/daemon/catalog/file/recount_hint.h"

#include "common/base/timezone.h"
#include "common/state/commit.h"
#include "coordinator/daemon/catalog/core/recount_query.h"
#include "coordinator/daemon/catalog/file/file_classifier.h"

constexpr guint LISTED_PATHS_MAX = 50;

/* A larger index is searched at most once a second, or refusing many files would take quadratic time.  Only
 * the first refusal of a scan is shown. */
constexpr int64_t SMALL_INDEX_FILES_MAX = 1000;

#define UNLISTED_PATHS "OTHER_FILES_OF_THE_RANGE..."

static void append_option(GString *command, const char *option, const char *value)
{
    bool is_plain = g_regex_match_simple("^[A-Za-z0-9_./:=+,@%-]+$", value, G_REGEX_RAW, 0);
    g_autofree char *word = is_plain ? g_strdup(value) : g_shell_quote(value);
    g_string_append_printf(command, " %s%s%s", option, *option ? " " : "", word);
}

static void append_time(GString *command, const char *option, int64_t us)
{
    char text[TIMESTAMP_STRING_SIZE];
    timestamp_format(us, text);
    append_option(command, option, text);
}

/* Repeats the settings file and the options that this run was started with. */
static void append_settings(GString *command, const struct settings *settings)
{
    bool has_file = false;
    for (guint i = 0; i < settings->ini->len; i++) {
        const struct ini_entry *entry = settings->ini->pdata[i];
        const char *location = entry->source_location, *colon = strrchr(location, ':');
        if (colon && !has_file) {
            g_autofree char *name = g_strndup(location, colon - location);
            append_option(command, "-c", name);
            has_file = true;
        } else if (g_str_equal(location, "--field") || g_str_equal(location, "--set")) {
            const char *name = entry->key + (g_str_equal(location, "--field") ? strlen("field.") : 0);
            g_autofree char *pair = g_strconcat(name, "=", entry->raw_value, nullptr);
            append_option(command, location, pair);
        } else if (g_str_equal(location, "--format")) {
            append_option(command, location, entry->raw_value);
        }
    }
    const struct ini_entry *state = ini_find(settings->ini, "pipeline", "state");
    if (state && g_str_equal(state->source_location, "--state"))
        append_option(command, "--state", settings->pipeline->state);
}

/* Returns the whole windows that hold `times` in any store's zone. */
static struct recount_scope cover_times(const struct settings *settings, struct event_times times,
                                        struct recount_query *query)
{
    const struct pipeline_settings *pipeline = settings->pipeline;
    g_autoptr(Commit) commit = commit_read(pipeline->state, nullptr);
    if (commit)
        recount_query_measure_zones(query, commit, (struct recount_scope){times.min_us, times.max_us, {}});
    times = recount_query_convert_times(query, times);
    int64_t size_us = pipeline->window;
    for (guint i = 0; i < settings->tables->len; i++) {
        int64_t table_us = ((const struct table_settings *)settings->tables->pdata[i])->window;
        size_us = table_us && table_us != size_us ? DAY_US : size_us;
    }
    struct zone *zone =
        zone_find(commit && commit->stores->len ? commit_get_store(commit, 0)->zone : pipeline->timezone);
    return (struct recount_scope){
        zone_get_window(zone, size_us, pipeline->day_start_us, times.min_us).start_us,
        zone_get_window(zone, size_us, pipeline->day_start_us, times.max_us).end_us,
        {}};
}

/* Given paths replace every source, so the other files that have events in the range are given too. */
static void append_other_paths(GString *command, const struct classification *job,
                               const struct recount_query *query, int64_t counted_id)
{
    LOCK_INDEX(job->index);
    int64_t now_us = g_get_monotonic_time();
    if (job->index->last_id > SMALL_INDEX_FILES_MAX && now_us - job->classifier->hinted_us < SECOND_US) {
        append_option(command, "", UNLISTED_PATHS);
        return;
    }
    job->classifier->hinted_us = now_us;
    guint path_count = 0;
    for (int64_t id = 1; id <= job->index->last_id && path_count <= LISTED_PATHS_MAX; id++) {
        struct known_file *file = file_index_acquire_file(job->index, id);
        if (id != counted_id && !file->is_superseded &&
            known_file_get_read_end(file) > file->inherited_size &&
            file->times.min_us <= file->times.max_us && recount_query_overlaps(query, file->times) &&
            !g_str_equal(file->path, job->content.path))
            append_option(command, "", ++path_count > LISTED_PATHS_MAX ? UNLISTED_PATHS : file->path);
        file_index_release_file(job->index, file);
    }
}

char *recount_hint_format_command(const struct classification *job, const struct known_file *counted)
{
    const struct settings *settings = job->classifier->settings;
    const struct event_sample *sample = &job->probe.sample;
    struct event_times times = {sample->time_min_us, sample->time_max_us, 0};
    for (size_t i = 0; i < event_sample_get_size(sample); i++)
        times.kinds |= event_sample_get_events(sample)[i].is_local_time ? TIME_KIND_LOCAL : TIME_KIND_INSTANT;
    g_mutex_lock(&job->index->lock);
    if (counted->times.min_us <= counted->times.max_us)
        times = (struct event_times){MIN(times.min_us, counted->times.min_us),
                                     MAX(times.max_us, counted->times.max_us),
                                     times.kinds | counted->times.kinds};
    bool is_corrected_in_place =
        counted == job->own && !counted->inherited_size && !counted->is_replacement &&
        !counted->is_superseded && !job->is_appended &&
        event_times_may_correct((struct event_times){sample->time_min_us, sample->time_max_us, 0},
                                counted->times);
    g_mutex_unlock(&job->index->lock);

    g_autoptr(GPtrArray) no_replacements = g_ptr_array_new();
    struct recount_query query = {.replacements = no_replacements};
    query.scope = cover_times(settings, times, &query);
    GString *command = g_string_new("tillring recount");
    append_time(command, "--from", query.scope.from_us);
    append_time(command, "--to", query.scope.to_us);
    append_settings(command, settings);
    const char *source_name = job->content.source->section.name;
    if (settings->paths->len ? !is_corrected_in_place || !g_str_equal(source_name, PATHS_SOURCE)
                             : !is_corrected_in_place && settings->sources->len > 1)
        append_option(command, "--source", source_name);
    if (is_corrected_in_place)
        return g_string_free(command, false);
    append_option(command, "", job->content.path);
    append_other_paths(command, job, &query, counted->id);
    return g_string_free(command, false);
}
