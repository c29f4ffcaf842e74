/* The text of each reference topic. */
#include <stdio.h>

#include "config.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/reference/page.h"
#include "coordinator/diagnostics/rules.h"
#include "coordinator/query/table.h"

static void write_command(struct reference_page *page, const struct command *command)
{
    g_autofree char *usage = g_strjoin(" ", command->name, command->arguments, nullptr);
    page_write_heading(page, "`%s`", usage);
    page_write_paragraph(page, "%s.%s%s", command->summary,
                         command->admin_handler ? " An admin command." : "",
                         command->prints_json ? " Takes `--json`." : "");
    const char *const *columns = CELLS("option", "meaning");
    if (command->options)
        page_begin_table(page, columns);
    for (const GOptionEntry *option = command->options; option && option->long_name; option++) {
        g_autofree char *option_usage = g_strjoin(" ", option->long_name, option->arg_description, nullptr),
                        *literal_usage = g_strdup_printf("`--%s`", option_usage);
        page_write_row(page, CELLS(literal_usage, option->description));
    }
}

void reference_write_commands(struct reference_page *page)
{
    page_write_title(page, "Commands");
    page_write_paragraph(
        page, "Every command takes `-c FILE` (the settings), `--state DIR` (default `./tillring-state`) "
              "and `--help`. Admin commands are also served on `STATE/admin.sock`.");
    page_write_paragraph(
        page, "Exit status: 0 done; 1 failed; 2 bad usage or settings; 3 done, but this run rejected "
              "some events. SIGTERM and SIGINT commit and stop a run, and SIGHUP reloads.");
    for (const struct command *const *command = commands; *command; command++)
        write_command(page, *command);
}

static char *describe_value(const struct setting *setting)
{
    static const char *const types[] = {
        [VALUE_TEXT] = "text",         [VALUE_ZONE] = "time zone", [VALUE_PATH] = "path",
        [VALUE_LIST] = "list",         [VALUE_COUNT] = "number",   [VALUE_SIZE] = "size",
        [VALUE_DURATION] = "duration", [VALUE_TIME] = "time",      [VALUE_RANGE] = "number or range",
        [VALUE_CPUS] = "CPU list",     [VALUE_MAP] = "text"};
    if (setting->type != VALUE_CHOICE)
        return g_strconcat(types[setting->type], setting->flags & SETTING_OPTIONAL ? " or `off`" : "",
                           nullptr);
    g_autofree char *words = g_strjoinv("`, `", (char **)setting->choices);
    return g_strconcat("`", words, "`", nullptr);
}

static void write_setting(struct reference_page *page, const struct section_type *type,
                          const struct setting *setting)
{
    g_autoptr(GString) meaning = g_string_new(nullptr);
    const char *const *kinds = type->settings->choices;
    for (int kind = 0; setting->flags >= FOR_KIND(0) && kinds[kind]; kind++)
        if (setting->flags & FOR_KIND(kind))
            g_string_append_printf(meaning, "%s`%s`", meaning->len ? ", " : "For ", kinds[kind]);
    g_string_append_printf(meaning, "%s%s%s%s", meaning->len ? ". " : "", setting->description,
                           setting->flags & SETTING_FIXED ? " Fixed when the state is made." : "",
                           setting->flags & SETTING_SECRET ? " Never printed." : "");
    g_autofree char *key = g_strdup_printf("`%s%s`", setting->key, setting->type == VALUE_MAP ? ".NAME" : ""),
                    *value = describe_value(setting);
    g_autofree char *default_text = setting->default_value && *setting->default_value
                                        ? g_strdup_printf("`%s`", setting->default_value)
                                        : g_strdup(setting->flags & SETTING_REQUIRED   ? "required"
                                                   : setting->flags & SETTING_OPTIONAL ? "`off`"
                                                                                       : "");
    page_write_row(page, CELLS(key, value, default_text, meaning->str));
}

void reference_write_settings(struct reference_page *page)
{
    page_write_title(page, "Settings");
    page_write_paragraph(
        page,
        "Settings are an INI file, given with `-c`. An unknown key or a bad value is an error that "
        "names the file and line. Section names and keys must be UTF-8; comments, paths and passwords may be "
        "any bytes. `${NAME}` takes a value from the environment, and a relative path starts "
        "at the file's directory. Durations are written as `500ms`, `30s`, `10m`, `1h` or `31d`, sizes "
        "as `128M` or `1G`, and lists with commas. `tillring settings` shows what is in force.");
    const char *const *columns = CELLS("key", "value", "default", "meaning");
    for (const struct section_type *type = section_types; type->word; type++) {
        page_write_heading(page, "`[%s%s]`", type->word, type->is_named ? " NAME" : "");
        page_begin_table(page, columns);
        for (const struct setting *setting = type->settings; setting->key; setting++)
            write_setting(page, type, setting);
    }
}

static void write_table(struct reference_page *page, const struct table *table)
{
    static const char *const types[] = {[COLUMN_TIME] = "time",
                                        [COLUMN_TEXT] = "text",
                                        [COLUMN_DECIMAL] = "decimal",
                                        [COLUMN_COUNT] = "integer"};
    const char *const *columns = CELLS("column", "type", "meaning");
    page_write_heading(page, "`%s`", table->name);
    page_write_paragraph(page, "%s", table->description);
    page_begin_table(page, columns);
    for (const struct column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        g_autofree char *name = g_strdup_printf("`%s`%s", column->name, column->key ? " (key)" : "");
        page_write_row(page, CELLS(name, types[column->type], column->description));
    }
}

#define WRITE_TERM(name, meaning) page_write_row(page, CELLS("`" #name "`", meaning));
#define WRITE_REASON(NAME, value, name, meaning) WRITE_TERM(name, meaning)

void reference_write_tables(struct reference_page *page)
{
    page_write_title(page, "Tables");
    page_write_paragraph(
        page, "`tillring export TABLE` prints a table as of one commit, sorted by its key. Times are "
              "in UTC, as `2026-10-31T10:00:00Z`, and decimals are exact to four places.");
    for (const struct table *const *table = tables; *table; table++)
        write_table(page, *table);
    page_write_heading(page, "Reasons for a reject");
    page_begin_table(page, CELLS("reason", "meaning"));
    REASONS(WRITE_REASON)
    page_write_heading(page, "Counters");
    page_begin_table(page, CELLS("counter", "meaning"));
    EVENT_COUNTERS(WRITE_TERM)
}

void reference_write_conditions(struct reference_page *page)
{
    page_write_title(page, "Doctor");
    page_write_paragraph(
        page, "`tillring doctor` names the one thing most worth fixing, with its evidence and remedy, and "
              "lists the rest. With `--json` it gives `healthy` and all `findings`, each with `condition`, "
              "`summary`, `evidence` and `remedy`. It exits 0 whatever it finds.");
    page_write_paragraph(
        page,
        "Trends cover the last %d triggers, and need about six of them. Without a daemon it "
        "judges the disk, the stores' clocks and the backups. These are the conditions, worst first.",
        HEALTH_SAMPLES_MAX);
    page_begin_table(page, CELLS("condition", "meaning"));
    CONDITIONS(WRITE_TERM)
}

void reference_write_man(struct reference_page *page)
{
    page->is_man = true;
    puts(".\\\" Made from the source by contrib/write-reference.\n"
         ".TH TILLRING 1 \"\" \"" PACKAGE_STRING "\"\n.ad l\n.nh\n"
         ".SH NAME\ntillring \\- live, exact retail totals from Kafka and files\n"
         ".SH SYNOPSIS\n.B tillring\n.I COMMAND\n.RI [ OPTION ...]\n"
         ".SH DESCRIPTION\ntillring counts a chain's sales, inventory movements and footfall per store, "
         "category and\n"
         "window, and keeps the totals in a state directory and in any sinks.\n"
         ".B tillring demo\nshows it at work with nothing to set up.");
    reference_write_commands(page);
    reference_write_settings(page);
    reference_write_tables(page);
    reference_write_conditions(page);
}
