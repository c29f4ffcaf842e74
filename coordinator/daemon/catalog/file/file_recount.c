#include "coordinator/daemon/catalog/file/file_recount.h"

#include <fnmatch.h>

#include "common/base/digest.h"
#include "common/base/log.h"

/* Returns the source that read the file or, failing that, the only plausible one; or -1. */
static int choose_source(const struct settings *settings, const char *path, int64_t source_digest)
{
    int containing_index = -1, other_index = -1, other_count = 0, default_index = -1;
    for (int i = 0; i < (int)settings->sources->len; i++) {
        const struct source_settings *source = settings->sources->pdata[i];
        if ((int64_t)digest_text(text_from_string(source->section.name)) == source_digest)
            return i;
        if (g_str_equal(source->section.name, PATHS_SOURCE)) {
            default_index = i;
            continue;
        }
        if (containing_index < 0 && source->path && fnmatch(source->path, path, FNM_LEADING_DIR) == 0)
            containing_index = i;
        other_index = i;
        other_count++;
    }
    return containing_index >= 0 ? containing_index
           : other_count == 1    ? other_index
           : other_count == 0    ? default_index
                                 : -1;
}

static bool has_times(struct event_times times)
{
    return times.min_us <= times.max_us;
}

static struct planned_file describe_file(struct file_index *index, const struct recount_query *query,
                                         const struct known_file *file)
{
    struct span span = file->spans->len ? *known_file_get_span(file, 0) : (struct span){};
    struct event_times instants = recount_query_convert_times(query, file->times);
    return (struct planned_file){
        .is_within = has_times(file->times) && !query->scope.store.size &&
                     instants.min_us >= query->scope.from_us && instants.max_us < query->scope.to_us,
        .path = file->path,
        .source_index = choose_source(query->settings, file->path, file->source_digest),
        .id = file->id,
        .start = file->inherited_size,
        .end = span.start ? 0 : span.end,
        .digest = (int64_t)span.digest,
        .stamp = file->stamp,
        .first_event = file->first_event,
        .format = file->format,
        .reject_identity = file->reject_identity,
        .revision = file->revision,
        .is_migrated = !file->first_read_us,
        .times = file->times,
        .is_required =
            has_times(file->times) ? recount_query_overlaps(query, file->times) : file->lacks_sample,
        .is_current = file_index_get_path(index, file->path).file_id == file->id};
}

static bool add_file(struct recount_plan *plan, struct planned_file file, GError **error)
{
    if (file.source_index < 0 && planned_file_is_read(&file))
        return error_set(error, "cannot tell which source's settings are for \"%s\"; %s", file.path,
                         file.state == PLANNED_GIVEN ? "add --source NAME"
                                                     : "give the paths, and --source NAME") ||
               error_mark_as_usage(error);
    recount_plan_add_file(plan, file);
    return true;
}

/* Applies what the recount that this part repeats has recorded.  Returns false if the file has no share in
 * it. */
static bool apply_replacement(const struct planned_file *recorded, const struct known_file *file,
                              struct planned_file *planned)
{
    if (!recorded)
        return !file->is_replacement;
    if (recorded->state == PLANNED_GIVEN) {
        planned->start = recorded->revision == file->revision ? recorded->start : planned->start;
        return true;
    }
    planned->start = recorded->end;
    return recorded->revision == file->revision && planned->start < planned->end;
}

static bool plan_known_file(struct file_index *index, struct recount_query *query,
                            const struct known_file *file, const struct planned_file *recorded,
                            struct recount_plan *plan, GError **error)
{
    struct planned_file planned = describe_file(index, query, file);
    if (!file->spans->len || !apply_replacement(recorded, file, &planned))
        return true;
    /* The times of a file that is partly read are not final. */
    bool may_have_events =
        planned.is_required || !has_times(file->times) || !known_file_is_fully_read(file) ||
        (planned.source_index >= 0 &&
         !recount_query_can_use_index(query, (uint32_t)planned.source_index, file->mapping_digest));
    if (!may_have_events)
        return true;
    if (plan->has_paths)
        planned.state = PLANNED_REPLACED;
    query->is_incomplete |= planned.end != known_file_get_read_end(file) && !plan->has_paths;
    return add_file(plan, planned, error);
}

static bool plan_given_file(struct file_index *index, const struct recount_query *query, const char *path,
                            struct recount_plan *plan, GError **error)
{
    struct planned_file planned = {.path = path, .source_index = choose_source(query->settings, path, 0)};
    int64_t id = file_index_get_path(index, path).file_id;
    struct known_file *file = id ? file_index_acquire_file(index, id) : nullptr;
    if (file && g_str_equal(file->path, path))
        planned = describe_file(index, query, file);
    planned.state = PLANNED_GIVEN;
    planned.source_index = query->paths_source_index >= 0 ? query->paths_source_index : planned.source_index;
    bool ok = add_file(plan, planned, error);
    if (file)
        file_index_release_file(index, file);
    return ok;
}

bool file_recount_plan(struct file_index *index, struct recount_query *query, struct recount_plan *plan,
                       GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&index->lock);
    struct event_times piped = {TIME_NONE, index->pipe_read_us + query->settings->pipeline->max_ahead, 0};
    if (index->pipe_read_us && !plan->has_paths && !query->replacement && !query->is_forced &&
        recount_query_overlaps(query, piped))
        return error_set(error,
                         "the range may have events that came through a pipe, which cannot be read again; "
                         "give the paths of all its events, or add --force to count without them");
    for (guint i = 0; i < query->paths->len; i++)
        if (!plan_given_file(index, query, query->paths->pdata[i], plan, error))
            return false;

    g_autoptr(GHashTable) recorded = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = query->replacement ? query->replacement->files->len : 0; i-- > 0;) {
        struct planned_file *file = recount_plan_get_file(query->replacement, i);
        g_hash_table_insert(recorded, &file->id, file); /* given files are first, and so win */
    }
    bool ok = true;
    for (int64_t id = 1; id <= index->last_id && ok; id++) {
        struct known_file *file = file_index_acquire_file(index, id);
        ok = plan_known_file(index, query, file, g_hash_table_lookup(recorded, &id), plan, error);
        file_index_release_file(index, file);
    }
    return ok;
}

static bool has_same_content(const struct planned_file *planned, const struct known_file *file)
{
    return file->spans->len == 1 && known_file_get_span(file, 0)->end == planned->end &&
           (int64_t)known_file_get_span(file, 0)->digest == planned->digest;
}

/* Stores the content that the scratch pipeline read, and updates `planned` to match. */
static void adopt_file(struct file_index *index, struct planned_file *planned,
                       const struct known_file *counted, struct path_entry entry)
{
    bool is_correction =
        planned->id && (!planned->end || event_times_may_correct(counted->times, planned->times));
    struct known_file *file = is_correction ? file_index_acquire_file(index, planned->id)
                                            : file_index_create_file(index, planned->path);
    bool is_replacement = is_correction && planned->end ? file->is_replacement : true;
    int64_t revision = file->revision + 1;
    known_file_assign(file, counted);
    file_index_note_acceptance(index, file);
    file->is_replacement = is_replacement;
    planned->revision = file->revision = revision;
    planned->id = file->id;
    file_index_put_file(index, file);
    file_index_put_path(index, planned->path, (struct path_entry){.file_id = file->id, .stamp = entry.stamp});
    file_index_release_file(index, file);
}

static void mark_superseded_files(struct file_index *index, const struct recount_plan *plan)
{
    /* The given files come first, and each may be listed again as the file that was at its path. */
    for (guint i = plan->files->len; i-- > 0;) {
        const struct planned_file *planned = recount_plan_get_file(plan, i);
        if (!planned->id || (planned->state == PLANNED_REPLACED && !planned->is_within))
            continue;
        struct known_file *file = file_index_acquire_file(index, planned->id);
        file->is_superseded = planned->state == PLANNED_REPLACED;
        file_index_put_file(index, file);
        file_index_release_file(index, file);
    }
}

void file_recount_adopt(struct file_index *index, struct recount_plan *plan, const char *scratch_directory,
                        struct text scratch_catalog)
{
    struct unpacker in = unpacker_from_text(scratch_catalog);
    int format = (int)unpack_int(&in);
    struct file_index scratch = {};
    GError *error = nullptr;
    if (!file_index_open(&scratch, scratch_directory, format, &in, &error))
        log_fatal("%s", error->message);
    g_autofree int64_t *ids = g_new0(int64_t, scratch.last_id + 1);
    for (guint i = 0; i < plan->files->len; i++) {
        struct planned_file *planned = recount_plan_get_file(plan, i);
        struct path_entry entry = file_index_get_path(&scratch, planned->path);
        if ((planned->state != PLANNED_GIVEN && planned->state != PLANNED_CORRECTED) || !entry.file_id)
            continue;
        struct known_file *counted = file_index_acquire_file(&scratch, entry.file_id);
        if (!g_str_equal(counted->path, planned->path)) {
            planned->state = PLANNED_REPLACED; /* the start of another given file */
        } else if (!has_same_content(planned, counted)) {
            adopt_file(index, planned, counted, entry);
            ids[counted->id] = planned->id;
            planned->adopted_times = counted->times;
        }
        planned->start = counted->inherited_size;
        file_index_release_file(&scratch, counted);
    }
    file_index_copy_samples(index, &scratch, ids);
    file_index_close(&scratch);
    if (!plan->has_paths)
        return;
    mark_superseded_files(index, plan);
    file_index_add_replacement(index, plan);
}
