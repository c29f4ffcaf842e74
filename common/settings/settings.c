/* Parses INI entries into typed sections, following the declarations in the .def files. */
#include "common/settings/settings.h"

#include <xxhash.h>

#include "common/base/log.h"
#include "common/base/timezone.h"

/* ONE_OF() stands first among the flags, so that it can fill in the field before them. */
#define ONE_OF(...) 0, .choices = (const char *const[]){__VA_ARGS__, nullptr}, .flags = 0
#define SETTING(name, value_type, default_text, flag_set, help)                                              \
    {.key = #name,                                                                                           \
     .default_value = (default_text),                                                                        \
     .description = (help),                                                                                  \
     .type = VALUE_##value_type,                                                                             \
     .offset = offsetof(struct SECTION, name),                                                               \
     .flags = flag_set}, /* NOLINT(bugprone-macro-parentheses) */
#pragma GCC diagnostic ignored "-Woverride-init"

#define SECTION pipeline_settings
static const struct setting pipeline_keys[] = {
#include "common/settings/pipeline.def"
    {}};
#undef SECTION
#define SECTION source_settings
static const struct setting source_keys[] = {
#include "common/settings/source.def"
    {}};
#undef SECTION
#define SECTION dimension_settings
static const struct setting dimension_keys[] = {
#include "common/settings/dimension.def"
    {}};
#undef SECTION
#define SECTION sink_settings
static const struct setting sink_keys[] = {
#include "common/settings/sink.def"
    {}};
#undef SECTION
#define SECTION web_settings
static const struct setting web_keys[] = {
#include "common/settings/web.def"
    {}};

#undef SECTION
#define SECTION table_settings
static const struct setting table_keys[] = {
#include "common/settings/table.def"
    {}};
#undef SECTION
#define SECTION cluster_settings
static const struct setting cluster_keys[] = {
#include "common/settings/cluster.def"
    {}};

enum { PIPELINE, SOURCE, DIMENSION, TABLE, SINK, WEB, CLUSTER, SECTION_TYPES };

const struct section_type section_types[SECTION_TYPES + 1] = {
    [PIPELINE] = {"pipeline", false, sizeof(struct pipeline_settings), pipeline_keys},
    [SOURCE] = {"source", true, sizeof(struct source_settings), source_keys},
    [DIMENSION] = {"dimension", true, sizeof(struct dimension_settings), dimension_keys},
    [TABLE] = {"table", true, sizeof(struct table_settings), table_keys},
    [SINK] = {"sink", true, sizeof(struct sink_settings), sink_keys},
    [WEB] = {"web", false, sizeof(struct web_settings), web_keys},
    [CLUSTER] = {"cluster", false, sizeof(struct cluster_settings), cluster_keys},
};

static bool starts_with_word(const char *text, const char *word, char separator)
{
    return g_str_has_prefix(text, word) && (text[strlen(word)] == '\0' || text[strlen(word)] == separator);
}

const struct section_type *section_type_find(const char *title)
{
    for (const struct section_type *type = section_types; type->word; type++)
        if (starts_with_word(title, type->word, ' '))
            return type;
    return nullptr;
}

const struct setting *setting_find(const struct ini_entry *entry)
{
    const struct section_type *type = section_type_find(entry->section);
    for (const struct setting *setting = type && entry->key ? type->settings : nullptr;
         setting && setting->key; setting++)
        if (starts_with_word(entry->key, setting->key, setting->type == VALUE_MAP ? '.' : '\0'))
            return setting;
    return nullptr;
}

bool setting_applies(const struct setting *setting, const struct section *section)
{
    /* A section that has kinds declares `kind` first. */
    const struct setting *kind = section_type_find(section->title)->settings;
    return setting->flags < FOR_KIND(0) ||
           (setting->flags & FOR_KIND(*(const value_CHOICE *)((const char *)section + kind->offset)));
}

const char *setting_get_display_value(const struct ini_entry *entry)
{
    const struct setting *setting = setting_find(entry);
    bool is_secret =
        !setting || (setting->flags & SETTING_SECRET) ||
        g_regex_match_simple("^kafka\\..*(password|secret|passphrase|key\\.pem|ssl_key|oauthbearer\\.config|"
                             "jaas|assertion\\.private)",
                             entry->key, G_REGEX_CASELESS, 0);
    return is_secret ? "(hidden)" : entry->raw_value;
}

bool settings_set_error(const struct settings *settings, const struct section *section, const char *key,
                        GError **error, const char *format, ...)
{
    const struct ini_entry *entry = ini_find(settings->ini, section->title, key);
    if (!entry)
        entry = ini_find(settings->ini, section->title, nullptr);
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return error_set(error, "%s%s\"%s\" in [%s] %s", entry ? entry->source_location : "", entry ? ": " : "",
                     key, section->title, problem);
}

static void *take_ownership(struct settings *settings, void *memory)
{
    g_ptr_array_add(settings->owned, memory);
    return memory;
}

static char **list_parse(struct settings *settings, const char *text)
{
    char **items = take_ownership(settings, g_strsplit(text, ",", -1));
    size_t kept_count = 0;
    for (char **item = items; *item; item++)
        if (*g_strstrip((char *)take_ownership(settings, *item)))
            items[kept_count++] = *item;
    items[kept_count] = nullptr;
    return items;
}

static const char *path_parse(struct settings *settings, const char *text, const char *directory)
{
    if (strstr(text, "://") || strcmp(text, "metadata") == 0)
        return text;
    bool is_in_home = g_str_has_prefix(text, "~/");
    return take_ownership(settings, g_canonicalize_filename(is_in_home ? text + 2 : text,
                                                            is_in_home ? g_get_home_dir() : directory));
}

static const char *choice_parse(struct settings *settings, const char *text, const char *const *choices,
                                int *out)
{
    for (*out = 0; choices[*out]; ++*out)
        if (g_ascii_strcasecmp(text, choices[*out]) == 0)
            return nullptr;
    g_autofree char *words = g_strjoinv("\", \"", (char **)choices);
    return take_ownership(settings, g_strconcat("one of \"", words, "\"", nullptr));
}

/* Returns nullptr on success, or else a description of the expected syntax. */
static const char *value_parse(struct settings *settings, const struct setting *setting, const char *text,
                               const char *directory, void *field)
{
    static const char *const unset_words[] = {"off", "none", "forever", nullptr};
    bool is_empty_list = setting->type == VALUE_LIST && !*text;
    if ((setting->flags & SETTING_OPTIONAL) && (is_empty_list || g_strv_contains(unset_words, text)))
        return nullptr;
    if (!*text && (setting->type != VALUE_TEXT || (setting->flags & SETTING_REQUIRED)))
        return "given a value";
    switch (setting->type) {
    case VALUE_ZONE:
        *(value_ZONE *)field = text;
        return zone_find(text) ? nullptr : "a time zone such as Europe/Paris or UTC";
    case VALUE_TEXT:
        *(value_TEXT *)field = text;
        return nullptr;
    case VALUE_PATH:
        *(value_PATH *)field = path_parse(settings, text, directory);
        return nullptr;
    case VALUE_LIST:
        *(value_LIST *)field = list_parse(settings, text);
        return **(value_LIST *)field ? nullptr : "a list of names";
    case VALUE_COUNT:
        return count_parse(text, field);
    case VALUE_SIZE:
        return size_parse(text, field);
    case VALUE_DURATION:
        return duration_parse(text, field);
    case VALUE_CHOICE:
        return choice_parse(settings, text, setting->choices, field);
    case VALUE_TIME:
        return timestamp_parse(text_from_string(text), field) ? nullptr
                                                              : "a time such as 2026-10-31T10:00:00Z";
    case VALUE_RANGE:
        return range_parse(text, field);
    case VALUE_CPUS:
        return cpus_parse(text, field);
    case VALUE_MAP:
        break;
    }
    g_assert_not_reached();
}

static void collect_map(struct settings *settings, const char *title, const struct setting *setting,
                        struct map *map)
{
    map->pairs = take_ownership(settings, g_new(struct pair, settings->ini->len));
    for (guint i = 0; i < settings->ini->len; i++) {
        const struct ini_entry *entry = settings->ini->pdata[i];
        if (strcmp(entry->section, title) == 0 && setting_find(entry) == setting) {
            const char *dot = strchr(entry->key, '.');
            map->pairs[map->count++] = (struct pair){dot ? dot + 1 : "", entry->value};
        }
    }
}

static bool fill_section(struct settings *settings, const struct section_type *type, struct section *section,
                         GError **error)
{
    for (const struct setting *setting = type->settings; setting->key; setting++) {
        void *field = (char *)section + setting->offset;
        const struct ini_entry *entry = ini_find(settings->ini, section->title, setting->key);
        bool applies = setting_applies(setting, section);
        if (setting->type == VALUE_TIME)
            ((value_TIME *)field)->us = TIME_NONE;
        if (setting->type == VALUE_MAP) {
            collect_map(settings, section->title, setting, field);
            continue;
        }
        if (entry && !applies)
            return settings_set_error(settings, section, setting->key, error, "does not go with this kind");
        if (!entry && applies && (setting->flags & SETTING_REQUIRED))
            return settings_set_error(settings, section, setting->key, error, "is missing");

        const char *text = entry ? entry->value : setting->default_value;
        const char *expected =
            text ? value_parse(settings, setting, text, entry ? entry->base_directory : nullptr, field)
                 : nullptr;
        if (expected)
            return settings_set_error(settings, section, setting->key, error, "must be %s, not \"%s\"",
                                      expected, entry ? setting_get_display_value(entry) : text);
    }
    return true;
}

/* For a valid key in the wrong section. */
static char *describe_correct_section(const struct ini_entry *entry)
{
    for (const struct section_type *type = section_types; type->word; type++)
        if (setting_find(&(struct ini_entry){.section = (char *)type->word, .key = entry->key}))
            return g_strdup_printf(" (it is a key of [%s%s])", type->word, type->is_named ? " NAME" : "");
    return g_strdup("");
}

static bool check_entry_name(const struct ini_entry *entry, GError **error)
{
    /* Names are shown in JSON.  Values, such as paths and passwords, may be any bytes. */
    if (!g_utf8_validate(entry->key ?: entry->section, -1, nullptr))
        return error_set(error, "%s: the %s is not UTF-8 text; save the file as UTF-8",
                         entry->source_location, entry->key ? "key" : "section's name");
    const struct section_type *type = section_type_find(entry->section);
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    if (!type) {
        for (type = section_types; type->word; type++)
            g_ptr_array_add(words, (char *)type->word);
        g_ptr_array_add(words, nullptr);
        g_autofree char *word = g_strndup(entry->section, strcspn(entry->section, " "));
        g_autofree char *advice = suggest_word(word, "", (const char *const *)words->pdata);
        return error_set(error, "%s: unknown section [%s]; %s", entry->source_location, entry->section,
                         advice);
    }
    const char *name = strchr(entry->section, ' ');
    if (type->is_named != (name != nullptr) ||
        (name && (strlen(name + 1) > SECTION_NAME_MAX || strchr(name, '/'))))
        return type->is_named
                   ? error_set(error, "%s: write [%s NAME], with a name of up to %d bytes and no \"/\"",
                               entry->source_location, type->word, SECTION_NAME_MAX)
                   : error_set(error, "%s: [%s] takes no name", entry->source_location, type->word);
    if (!entry->key || setting_find(entry))
        return true;
    for (const struct setting *setting = type->settings; setting->key; setting++)
        g_ptr_array_add(words, (char *)setting->key);
    g_ptr_array_add(words, nullptr);
    const char *dot = strchr(entry->key, '.');
    g_autofree char *stem = g_strndup(entry->key, strcspn(entry->key, "."));
    g_autofree char *section_hint = describe_correct_section(entry);
    const char *const *keys = (const char *const *)words->pdata, *close_key = find_close_word(stem, keys);
    g_autofree char *advice = close_key && dot ? g_strdup_printf("did you mean \"%s%s\"?", close_key, dot)
                                               : suggest_word(stem, "", keys);
    return error_set(error, "%s: unknown key \"%s\" in [%s]%s; %s", entry->source_location, entry->key,
                     entry->section, section_hint, advice);
}

static bool add_section(struct settings *settings, GPtrArray *const lists[], const char *title,
                        GError **error)
{
    const struct section_type *type = section_type_find(title);
    const char *name = type->is_named ? strchr(title, ' ') + 1 : title;
    GPtrArray *list = lists[type - section_types];
    if (settings_find(list, name))
        return true;
    struct section *section = take_ownership(settings, g_malloc0(type->size));
    *section = (struct section){title, name};
    g_ptr_array_add(list, section);
    return fill_section(settings, type, section, error);
}

struct settings *settings_parse(GPtrArray *ini, GError **error)
{
    g_autoptr(Settings) settings = g_new0(struct settings, 1);
    g_autoptr(GPtrArray) pipelines = g_ptr_array_new(), webs = g_ptr_array_new(),
                         clusters = g_ptr_array_new();
    settings->ini = ini;
    settings->owned = g_ptr_array_new_with_free_func(g_free);
    settings->paths = g_ptr_array_new_with_free_func(g_free);
    GPtrArray *const lists[SECTION_TYPES] = {
        [PIPELINE] = pipelines,
        [SOURCE] = settings->sources = g_ptr_array_new(),
        [DIMENSION] = settings->dimensions = g_ptr_array_new(),
        [SINK] = settings->sinks = g_ptr_array_new(),
        [TABLE] = settings->tables = g_ptr_array_new(),
        [WEB] = webs,
        [CLUSTER] = clusters,
    };

    /* A misspelt key is the likelier cause of a missing one, so it is reported first. */
    for (guint i = 0; i < ini->len; i++)
        if (!check_entry_name(ini->pdata[i], error) || !ini_expand(ini->pdata[i], error))
            return nullptr;
    if (!add_section(settings, lists, "pipeline", error))
        return nullptr;
    for (guint i = 0; i < ini->len; i++)
        if (!add_section(settings, lists, ((struct ini_entry *)ini->pdata[i])->section, error))
            return nullptr;
    settings->pipeline = settings_find(pipelines, "pipeline");
    settings->web = settings_find(webs, "web");
    settings->cluster = settings_find(clusters, "cluster");
    return settings_validate(settings, error) ? g_steal_pointer(&settings) : nullptr;
}

void settings_free(struct settings *settings)
{
    GPtrArray *arrays[] = {settings->ini,    settings->sources, settings->dimensions, settings->sinks,
                           settings->tables, settings->paths,   settings->owned};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_ptr_array_unref(arrays[i]);
    g_free(settings);
}

void *settings_find(const GPtrArray *sections, const char *name)
{
    for (guint i = 0; i < sections->len; i++)
        if (strcmp(((struct section *)sections->pdata[i])->name, name) == 0)
            return sections->pdata[i];
    return nullptr;
}

uint64_t settings_get_source_fingerprint(const struct settings *settings,
                                         const struct source_settings *source)
{
    /* A sum, so that the order of lines does not matter. */
    uint64_t sum = source->path ? XXH3_64bits(source->path, strlen(source->path)) : 0;
    for (guint i = 0; i < settings->paths->len; i++)
        sum += XXH3_64bits(settings->paths->pdata[i], strlen(settings->paths->pdata[i]));
    for (guint i = 0; i < settings->ini->len; i++) {
        const struct ini_entry *entry = settings->ini->pdata[i];
        const struct setting *setting = setting_find(entry);
        if (setting && strcmp(entry->section, source->section.title) == 0 &&
            ((setting->flags & SETTING_MAPPING) ||
             setting->offset == offsetof(struct source_settings, topics)))
            sum += XXH3_64bits_withSeed(entry->value, strlen(entry->value), g_str_hash(entry->key));
    }
    return sum;
}
