/* Ranks exported rows, and lays them out as text. */
#include "coordinator/cli/generator/terminal_dashboard.h"

#include "common/base/json.h"
#include "common/state/commit.h"

constexpr int CATEGORY_ROWS = 8;
constexpr int STORE_ROWS = 5;
constexpr int BAR_WIDTH = 22;

struct ranked_entry {
    char *name, *group;
    double rank, detail;
};

static void clear_entry(void *entry)
{
    g_free(((struct ranked_entry *)entry)->name);
    g_free(((struct ranked_entry *)entry)->group);
}

static int compare_entries(const void *a, const void *b)
{
    double first = ((const struct ranked_entry *)a)->rank, second = ((const struct ranked_entry *)b)->rank;
    return (first < second) - (first > second);
}

/* The columns that form an entry.  Rows with the same name are summed. */
struct ranking_columns {
    const char *table, *name, *group, *rank, *detail;
};

static void add_row(GArray *entries, const struct ranking_columns *ranking, json_t *row)
{
    const char *name = json_find_string(row, ranking->name);
    const char *group = json_find_string(row, ranking->group);
    if (!name || !group || !json_is_number(json_object_get(row, ranking->rank)))
        return;
    guint i = 0;
    while (i < entries->len && strcmp(g_array_index(entries, struct ranked_entry, i).name, name) != 0)
        i++;
    if (i == entries->len)
        g_array_append_vals(entries, &(struct ranked_entry){.name = g_strdup(name), .group = g_strdup(group)},
                            1);
    g_array_index(entries, struct ranked_entry, i).rank += json_get_number(row, ranking->rank);
    g_array_index(entries, struct ranked_entry, i).detail += json_get_number(row, ranking->detail);
}

static GArray *load_ranking(const struct ranking_columns *ranking, const char *program,
                            const char *settings_path, const char *from, const char *to)
{
    GArray *entries = g_array_new(false, false, sizeof(struct ranked_entry));
    g_array_set_clear_func(entries, clear_entry);
    const char *command[] = {program,
                             "export",
                             ranking->table,
                             "-c",
                             settings_path,
                             "--format",
                             "jsonl",
                             from ? "--from" : nullptr,
                             from,
                             "--to",
                             to,
                             nullptr};
    g_autofree char *output = nullptr;
    if (!g_spawn_sync(nullptr, (char **)command, nullptr, G_SPAWN_STDERR_TO_DEV_NULL, nullptr, nullptr,
                      &output, nullptr, nullptr, nullptr))
        return entries;
    for (char *rest = output, *line; (line = strsep(&rest, "\n"));) {
        json_auto_t *row = json_loads(line, 0, nullptr);
        add_row(entries, ranking, row);
    }
    g_array_sort(entries, compare_entries);
    return entries;
}

/* printf() pads by bytes, and some names have accents. */
static void append_padded(GString *screen, const char *text, int width)
{
    g_string_append_printf(screen, "  %s%*s", text, MAX(0, width - (int)g_utf8_strlen(text, -1)), "");
}

bool terminal_dashboard_draw(GString *screen, const char *program, const char *settings_path,
                             const char *state_directory)
{
    static const struct ranking_columns categories = {"sales", "category", "department", "total_sales",
                                                      "units"};
    static const struct ranking_columns stores = {"velocity", "store_name", "region", "velocity",
                                                  "sales_today"};
    g_autoptr(Commit) commit = commit_read(state_directory, nullptr);
    if (!commit || commit->head.present_us == TIME_NONE)
        return false;
    /* In every time zone, exactly one window starts in this range: the one that contains the present. */
    char from[TIMESTAMP_STRING_SIZE], to[TIMESTAMP_STRING_SIZE];
    timestamp_format(commit->head.present_us + 1 - commit->head.window_us, from);
    timestamp_format(commit->head.present_us + 1, to);
    g_autoptr(GArray) top = load_ranking(&categories, program, settings_path, from, to);
    if (top->len == 0 || g_array_index(top, struct ranked_entry, 0).rank <= 0)
        return false;

    g_string_append_printf(screen, "%-37s %10s %7s\n", "Top sellers this hour", "sales", "units");
    const struct ranked_entry *entries = &g_array_index(top, struct ranked_entry, 0);
    for (const struct ranked_entry *entry = entries; entry < entries + MIN(top->len, CATEGORY_ROWS);
         entry++) {
        append_padded(screen, entry->name, 18);
        append_padded(screen, entry->group, 15);
        g_string_append_printf(screen, " %10.2f %7.0f ", entry->rank, entry->detail);
        for (int cell = 0; cell < BAR_WIDTH * entry->rank / entries->rank; cell++)
            g_string_append(screen, "▇");
        g_string_append_c(screen, '\n');
    }

    g_autoptr(GArray) hottest = load_ranking(&stores, program, settings_path, nullptr, nullptr);
    g_string_append_printf(screen, "\n%-45s %10s %14s\n", "Stores running hottest", "today", "against usual");
    for (guint i = 0; i < MIN(hottest->len, STORE_ROWS); i++) {
        const struct ranked_entry *entry = &g_array_index(hottest, struct ranked_entry, i);
        append_padded(screen, entry->name, 26);
        append_padded(screen, entry->group, 15);
        g_string_append_printf(screen, " %10.2f %13.2fx\n", entry->detail, entry->rank);
    }
    return true;
}
