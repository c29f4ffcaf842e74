#include "coordinator/daemon/catalog/file/planned_files.h"

#include "common/base/log.h"
#include "coordinator/daemon/catalog/core/recount_query.h"
#include "coordinator/daemon/catalog/file/file_probe.h"

constexpr guint NAMED_FILES_MAX = 5;

static const atomic_bool is_never_cancelled;

static bool open_content(struct content *content, const struct settings *settings,
                         const struct planned_file *file)
{
    *content = (struct content){.path = file->path,
                                .source = settings->sources->pdata[file->source_index],
                                .source_index = (uint32_t)file->source_index,
                                .is_cancelled = &is_never_cancelled};
    return g_file_test(file->path, G_FILE_TEST_IS_REGULAR) && content_open(content, file->format, nullptr);
}

/* Whether the path of `holder` starts with all that was counted of `file`. */
static bool holds_file(const struct settings *settings, const struct planned_file *holder,
                       const struct planned_file *file)
{
    struct stat status;
    if (holder == file && stat(file->path, &status) == 0 && file_compute_stamp(&status) == file->stamp)
        return true;
    [[gnu::cleanup(content_close)]] struct content content;
    return open_content(&content, settings, holder) &&
           content_matches_span(&content, (struct span){0, file->end, (uint64_t)file->digest});
}

/* A path that is reused for each day's export has different content too, but for other times. */
static bool was_corrected(struct sampler_client *sampler, const struct planned_file *file)
{
    [[gnu::cleanup(content_close)]] struct content content = {};
    struct file_probe probe = {};
    if (!file->is_current || file->start || !open_content(&content, sampler->settings, file) ||
        !content_measure(&content, nullptr) ||
        !file_probe_sample(&probe, sampler, &content, (struct span_list){}, PROBE_LONG, nullptr))
        return false;
    g_auto(EventSample) sample = probe.sample;
    return sample.event_count &&
           event_times_may_correct((struct event_times){sample.time_min_us, sample.time_max_us, 0},
                                   file->times);
}

/* Other events of the same hours can also reuse a path, such as another store's.  Without `updates` or
 * `dedupe`, an edited file would usually have been refused, so it must at least begin with the same event. */
static bool is_later_version(const struct settings *settings, const struct planned_file *later,
                             const struct planned_file *earlier)
{
    bool reads_repeats =
        settings->pipeline->dedupe || source_has_updates(settings->sources->pdata[later->source_index]);
    return (reads_repeats || later->first_event == earlier->first_event) &&
           event_times_may_correct(later->times, earlier->times);
}

/* Finds a file that takes the place of one that is gone: a copy or continuation of it, which is then read
 * from its start, or a later version at the same path that was counted too. */
static bool find_substitute(struct recount_plan *plan, const struct settings *settings,
                            const struct planned_file *gone)
{
    for (guint i = 0; i < plan->files->len; i++) {
        struct planned_file *file = recount_plan_get_file(plan, i);
        if (!planned_file_is_read(file))
            continue;
        if (file->state == PLANNED_KNOWN && file->start == gone->end &&
            file->first_event == gone->first_event && holds_file(settings, file, gone)) {
            file->start = gone->start;
            return true;
        }
        if (!gone->is_current && !file->start && g_str_equal(file->path, gone->path) &&
            is_later_version(settings, file, gone))
            return true;
    }
    return false;
}

/* Sets the start of each migrated file that is a copy or a continuation of an earlier one. */
static void find_inherited_bytes(struct recount_plan *plan, const struct settings *settings)
{
    g_autoptr(GHashTable) by_first_event =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, nullptr, (GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < plan->files->len; i++) {
        struct planned_file *file = recount_plan_get_file(plan, i);
        if (!file->is_migrated || file->state != PLANNED_KNOWN ||
            ((const struct source_settings *)settings->sources->pdata[file->source_index])->file_identity ==
                FILE_IDENTITY_PATH)
            continue;
        GPtrArray *earlier_files = g_hash_table_lookup(by_first_event, &file->first_event);
        if (!earlier_files)
            g_hash_table_insert(by_first_event, &file->first_event, earlier_files = g_ptr_array_new());
        for (guint j = 0; j < earlier_files->len; j++) {
            const struct planned_file *earlier = earlier_files->pdata[j];
            if (earlier->end > file->start && earlier->end <= file->end &&
                (earlier->end == file->end ? earlier->digest == file->digest
                                           : holds_file(settings, file, earlier)))
                file->start = earlier->end;
        }
        g_ptr_array_add(earlier_files, file);
    }
}

static bool report_missing_files(const GPtrArray *missing, GError **error)
{
    g_autoptr(GString) names = g_string_new(nullptr);
    for (guint i = 0; i < MIN(missing->len, NAMED_FILES_MAX); i++)
        g_string_append_printf(names, "%s\"%s\"", i ? ", " : "", (const char *)missing->pdata[i]);
    if (missing->len > NAMED_FILES_MAX)
        g_string_append_printf(names, " and %u more files", missing->len - NAMED_FILES_MAX);
    return error_set(
        error,
        "events in the range were counted from %s, which %s missing or now %s other events. Put "
        "the files back, give the paths of all the range's events, or add --force to count without them",
        names->str, missing->len > 1 ? "are" : "is", missing->len > 1 ? "hold" : "holds");
}

bool planned_files_resolve(struct recount_plan *plan, const struct settings *settings, GError **error)
{
    struct sampler_client sampler = {.settings = settings, .is_cancelled = &is_never_cancelled};
    g_autoptr(GPtrArray) gone = g_ptr_array_new(), missing = g_ptr_array_new();
    find_inherited_bytes(plan, settings);
    for (guint i = 0; i < plan->files->len; i++) {
        struct planned_file *file = recount_plan_get_file(plan, i);
        if (file->state != PLANNED_KNOWN || (file->end && holds_file(settings, file, file)))
            continue;
        bool has_no_times = file->times.min_us > file->times.max_us;
        file->state = file->end && (file->is_required || has_no_times) && was_corrected(&sampler, file)
                          ? PLANNED_CORRECTED
                          : PLANNED_SKIPPED;
        if (file->state == PLANNED_SKIPPED && file->start < file->end)
            g_ptr_array_add(gone, file);
    }
    sampler_client_stop(&sampler);
    /* Newest first, so that one file can stand in for a chain of files that it continues. */
    for (guint i = gone->len; i-- > 0;) {
        struct planned_file *file = gone->pdata[i];
        if (find_substitute(plan, settings, file))
            file->state = PLANNED_REPLACED;
        else if (file->is_required)
            g_ptr_array_insert(missing, 0, (char *)file->path);
    }
    for (guint i = 0; i < plan->files->len; i++) {
        struct planned_file *file = recount_plan_get_file(plan, i);
        if (file->state == PLANNED_KNOWN && file->start >= file->end)
            file->state = PLANNED_SKIPPED;
    }
    return !missing->len || plan->is_forced || report_missing_files(missing, error);
}
