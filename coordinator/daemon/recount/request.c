#include "coordinator/daemon/recount/request.h"

#include "common/base/log.h"
#include "common/base/timezone.h"
#include "coordinator/daemon/catalog/core/task.h"
#include "coordinator/daemon/catalog/file/listing.h"

bool recount_request_parse(char **arguments, struct recount_request *request, GError **error)
{
    const GOptionEntry options[] = {
        RECOUNT_OPTIONS(*request),
        {"source", 0, 0, G_OPTION_ARG_FILENAME, &request->source, nullptr, nullptr},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &request->paths, nullptr, nullptr},
        {},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(nullptr);
    g_option_context_set_help_enabled(context, false);
    g_option_context_add_main_entries(context, options, nullptr);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, "recount");
    g_strv_builder_addv(builder, (const char **)arguments);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    if (!g_option_context_parse_strv(context, &words, error))
        return error_mark_as_usage(error);
    if (request->store)
        g_strstrip(request->store);
    return (request->from && request->to && (!request->store || *request->store)) ||
           error_set(error, "usage: tillring recount --from TIME --to TIME [--store ID] [--table NAME] "
                            "[--dry-run] [--force] [PATH...]") ||
           error_mark_as_usage(error);
}

void recount_request_clear(struct recount_request *request)
{
    g_free(request->from);
    g_free(request->to);
    g_free(request->store);
    g_free(request->table);
    g_free(request->source);
    g_strfreev(request->paths);
    *request = (struct recount_request){};
}

char **recount_request_to_arguments(const struct recount_request *request)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    const char *const options[][2] = {{"--from", request->from},
                                      {"--to", request->to},
                                      {"--store", request->store},
                                      {"--table", request->table},
                                      {"--source", request->source}};
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (options[i][1])
            g_strv_builder_add_many(builder, options[i][0], options[i][1], nullptr);
    if (request->is_dry_run)
        g_strv_builder_add(builder, "--dry-run");
    if (request->is_forced)
        g_strv_builder_add(builder, "--force");
    if (request->paths)
        g_strv_builder_addv(builder, (const char **)request->paths);
    return g_strv_builder_end(builder);
}

static bool parse_time(const char *option, const char *text, struct zone *zone, int64_t *us, GError **error)
{
    struct timestamp time;
    if (!timestamp_parse(text_from_string(text), &time))
        return error_set(error, "%s must be a time such as 2026-10-31 or 2026-10-31T10:00:00Z, not \"%s\"",
                         option, text);
    *us = zone_to_instant(zone, time);
    return true;
}

struct table_windows {
    const char *title;
    int64_t size_us;
    bool is_per_chain;
};

/* Returns the window that a boundary at `us` would split, or an empty one. */
static struct window find_split_window(const struct commit *commit, const char *zone_name, int64_t size_us,
                                       int64_t us)
{
    struct zone *zone = zone_find(zone_name);
    struct window window = zone_get_window(zone, size_us, commit->head.day_start_us, us);
    if (window.start_us != us)
        return window;
    /* The two passes through a repeated hour share their sums by clock time, so they cannot be separated. */
    int64_t radius_us = HOUR_US - 1;
    bool is_repeated =
        zone_to_local(zone, us + radius_us) - zone_to_local(zone, us - radius_us) < 2 * radius_us;
    return is_repeated ? (struct window){us - 2 * HOUR_US, us + 2 * HOUR_US} : (struct window){};
}

static bool set_split_error(const char *option, const char *owner, struct window window, GError **error)
{
    char start[TIMESTAMP_STRING_SIZE], end[TIMESTAMP_STRING_SIZE];
    timestamp_format(window.start_us, start);
    timestamp_format(window.end_us, end);
    return error_set(error, "%s splits a window of %s; use %s or %s", option, owner, start, end);
}

/* Stores in different zones may have no boundary in common.  So a time that is a boundary in one zone is also
 * accepted for the stores that have no events around it. */
static bool check_boundary(const struct commit *commit, struct text only_store,
                           const struct table_windows *table, const char *option, int64_t us, GError **error)
{
    struct window chain_window = find_split_window(commit, commit->timezone, table->size_us, us), split = {};
    bool is_chain_boundary = chain_window.start_us == chain_window.end_us, is_store_boundary = false,
         has_events = false;
    int split_index = -1;
    for (int i = 0; i < (int)commit->stores->len && !table->is_per_chain && !has_events; i++) {
        const struct store *store = commit_get_store(commit, i);
        if (only_store.size && !text_equal(only_store, commit->store_names.texts[i]))
            continue;
        struct window window = find_split_window(commit, store->zone, table->size_us, us);
        if (window.start_us == window.end_us) {
            is_store_boundary = true;
            continue;
        }
        has_events = window.start_us <= store->clock.newest_us && window.end_us > store->clock.oldest_us;
        split = window;
        split_index = i;
    }
    if (split_index < 0)
        return is_store_boundary || is_chain_boundary ||
               set_split_error(option, table->title, chain_window, error);
    g_autofree char *owner = g_strdup_printf("%s for store \"%s\" (%s)", table->title,
                                             commit->store_names.texts[split_index].bytes,
                                             commit_get_store(commit, split_index)->zone);
    return (!has_events && !only_store.size && (is_store_boundary || is_chain_boundary)) ||
           set_split_error(option, owner, split, error);
}

static bool check_boundaries(const struct commit *commit, struct recount_scope scope,
                             struct table_windows table, GError **error)
{
    return check_boundary(commit, scope.store, &table, "--from", scope.from_us, error) &&
           check_boundary(commit, scope.store, &table, "--to", scope.to_us, error);
}

static bool check_retention(struct recount_scope scope, int64_t expired_before_us, GError **error)
{
    char time[TIMESTAMP_STRING_SIZE];
    if (scope.from_us >= expired_before_us)
        return true;
    timestamp_format(expired_before_us, time);
    return error_set(error, "--from is past retention: windows that start before %s are no longer kept",
                     time);
}

static bool check_declared_table(const struct commit *commit, struct recount_scope scope,
                                 const struct table_definition *table, GError **error)
{
    g_autofree char *title = g_strconcat("table ", table->name, nullptr);
    bool is_per_chain = table->per == TABLE_PER_CHAIN;
    if (is_per_chain && scope.store.size)
        return error_set(error, "--store cannot be used, because %s has per = chain", title);
    return check_boundaries(commit, scope, (struct table_windows){title, table->window_us, is_per_chain},
                            error);
}

/* A built-in name stands for everything, since those tables share their rows. */
static bool check_tables(const struct commit *commit, struct recount_scope scope, const char *table_name,
                         GError **error)
{
    static const char *const built_in_names[] = {"sales", "stores", "velocity", nullptr};
    int named_slot = table_name ? table_registry_find(&commit->tables, table_name) : -1;
    if (table_name && named_slot < 0 && !g_strv_contains(built_in_names, table_name))
        return error_set(error, "--table: there is no table \"%s\"", table_name);
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
        const struct stored_table *table = commit->tables.slots[slot];
        if (table && (named_slot < 0 || slot == named_slot) &&
            !check_declared_table(commit, scope, &table->definition, error))
            return false;
    }
    return check_boundaries(commit, scope, (struct table_windows){"sales", commit->head.window_us, false},
                            error) &&
           check_retention(scope,
                           named_slot < 0 ? commit->rules.expired_before_us
                                          : commit->tables.slots[named_slot]->expired_before_us,
                           error);
}

bool recount_request_resolve_scope(const struct recount_request *request, const struct commit *commit,
                                   struct recount_query *query, GError **error)
{
    struct recount_scope *scope = &query->scope;
    scope->store = text_from_string(request->store);
    const struct store *store = commit_find_store(commit, scope->store);
    struct zone *zone = zone_find(store ? store->zone : commit->timezone);
    if (!parse_time("--from", request->from, zone, &scope->from_us, error) ||
        !parse_time("--to", request->to, zone, &scope->to_us, error))
        return error_mark_as_usage(error);
    if (scope->from_us >= scope->to_us)
        return error_set(error, "--to must be later than --from") || error_mark_as_usage(error);
    recount_query_measure_zones(query, commit, *scope);
    return check_tables(commit, *scope, request->table, error) || error_mark_as_usage(error);
}

static void add_listed_path(void *files, const char *path)
{
    g_ptr_array_add(files, g_strdup(path));
}

GPtrArray *recount_request_list_files(const struct recount_request *request, const char *state_directory,
                                      GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    struct listing *listing = listing_new(state_directory, nullptr);
    bool ok = true;
    for (char **path = request->paths; ok && path && *path; path++)
        ok = path_is_pipe(*path) || !g_path_is_absolute(*path)
                 ? error_set(error,
                             "\"%s\" must be the absolute path of a file or directory, not a pipe: a later "
                             "recount reads it again",
                             *path)
                 : listing_find(listing, *path, add_listed_path, files, error);
    listing_free(listing);
    if (ok && request->paths && !files->len)
        ok = error_set(error, "the given paths hold no file");
    return ok ? g_steal_pointer(&files) : nullptr;
}
