#include "common/settings/ini.h"

#include "common/base/log.h"

#define ENTRY_FIELDS(entry)                                                                                  \
    {&(entry)->section,         &(entry)->key,           &(entry)->value, &(entry)->raw_value,               \
     &(entry)->source_location, &(entry)->base_directory}

static void entry_free(void *data)
{
    char **fields[] = ENTRY_FIELDS((struct ini_entry *)data);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        g_free(*fields[i]);
    g_free(data);
}

GPtrArray *ini_new(void)
{
    return g_ptr_array_new_with_free_func(entry_free);
}

void ini_add(GPtrArray *ini, struct ini_entry borrowed)
{
    struct ini_entry *entry = g_memdup2(&borrowed, sizeof borrowed);
    char **fields[] = ENTRY_FIELDS(entry);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        *fields[i] = g_strdup(*fields[i]);
    g_ptr_array_add(ini, entry);
}

struct ini_entry *ini_find(const GPtrArray *ini, const char *section, const char *key)
{
    for (guint i = 0; i < ini->len; i++) {
        struct ini_entry *entry = ini->pdata[i];
        if (strcmp(entry->section, section) == 0 && g_strcmp0(entry->key, key) == 0)
            return entry;
    }
    return nullptr;
}

void ini_set(GPtrArray *ini, const char *section, const char *key, const char *value,
             const char *source_location)
{
    g_autofree char *directory = g_get_current_dir();
    struct ini_entry *old = ini_find(ini, section, key);
    ini_add(ini, (struct ini_entry){(char *)section, (char *)key, (char *)value, (char *)value,
                                    (char *)source_location, directory});
    if (old)
        g_ptr_array_remove(ini, old);
}

bool ini_expand(struct ini_entry *entry, GError **error)
{
    if (entry->value || !entry->raw_value)
        return true;
    g_autoptr(GString) value = g_string_new(nullptr);
    const char *at = entry->raw_value;
    for (const char *open, *close; (open = strstr(at, "${")) && (close = strchr(open, '}')); at = close + 1) {
        g_autofree char *name = g_strndup(open + 2, close - open - 2);
        const char *found = g_getenv(name);
        if (!found)
            return error_set(error, "%s: the environment variable %s is not set", entry->source_location,
                             name);
        g_string_append(g_string_append_len(value, at, open - at), found);
    }
    entry->value = g_strconcat(value->str, at, nullptr);
    return true;
}

/* Removes a trailing comment and surrounding quotes, in place. */
static char *strip_value(char *value)
{
    g_strstrip(value);
    char *close = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : nullptr;
    if (close && strchr("#;", close[1 + strspn(close + 1, " \t")])) {
        *close = '\0';
        return value + 1;
    }
    for (char *at = value; *at; at++) {
        if (g_ascii_isspace(at[0]) && (at[1] == '#' || at[1] == ';')) {
            *at = '\0';
            break;
        }
    }
    return g_strchomp(value);
}

static bool is_expression_key(const char *key)
{
    return g_str_has_prefix(key, "expr.") || g_str_has_prefix(key, "measure.") || strcmp(key, "where") == 0 ||
           strcmp(key, "line_where") == 0;
}

/* As strip_value(), but quotes belong to the SQL, and no comment starts between them. */
static char *strip_expression(char *value)
{
    char quote = '\0';
    for (char *at = g_strchug(value); *at; at++) {
        if (!quote && g_ascii_isspace(at[0]) && (at[1] == '#' || at[1] == ';')) {
            *at = '\0';
            break;
        }
        if (*at == quote)
            quote = '\0';
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    return g_strchomp(value);
}

/* Turns "[ Source  tills ]" into "source tills". */
static char *parse_section_title(char *line)
{
    char *header = strip_value(line);
    if (!g_str_has_suffix(header, "]"))
        return nullptr;
    header[strlen(header) - 1] = '\0';
    g_auto(GStrv) words = g_strsplit_set(g_strstrip(header + 1), " \t", 2);
    if (!words[0])
        return nullptr;
    g_autofree char *kind = g_ascii_strdown(words[0], -1);
    return g_strjoin(" ", kind, words[1] ? strip_value(words[1]) : nullptr, nullptr);
}

static bool parse_line(GPtrArray *ini, char *line, struct ini_entry entry, GError **error)
{
    g_autofree char *section = nullptr;
    char *equals = strchr(line, '=');
    if (*line == '[') {
        if (!(entry.section = section = parse_section_title(line)))
            return error_set(error, "%s: expected a section such as [pipeline]", entry.source_location);
    } else if (!equals) {
        return error_set(error, "%s: expected KEY = VALUE", entry.source_location);
    } else if (ini->len == 0) {
        return error_set(error, "%s: a key must follow a section such as [pipeline]", entry.source_location);
    } else {
        *equals = '\0';
        entry.section = ((struct ini_entry *)ini->pdata[ini->len - 1])->section;
        entry.key = g_strchomp(line);
        entry.raw_value =
            is_expression_key(entry.key) ? strip_expression(equals + 1) : strip_value(equals + 1);
    }
    const struct ini_entry *earlier = ini_find(ini, entry.section, entry.key);
    if (earlier)
        return error_set(error, "%s: \"%s\" is already given at %s", entry.source_location,
                         entry.key ? entry.key : entry.section, earlier->source_location);
    ini_add(ini, entry);
    return true;
}

bool ini_read(GPtrArray *ini, const char *path, GError **error)
{
    g_autofree char *contents = nullptr;
    size_t size;
    if (!g_file_get_contents(path, &contents, &size, error))
        return false;
    if (memchr(contents, '\0', size))
        return error_set(error, "%s is not UTF-8 text; save it as UTF-8", path);
    g_autofree char *absolute = g_canonicalize_filename(path, nullptr);
    g_autofree char *directory = g_path_get_dirname(absolute);
    g_auto(GStrv) lines =
        g_regex_split_simple("\r\n?|\n", text_strip_bom(text_from_string(contents)).bytes, G_REGEX_RAW, 0);
    for (size_t i = 0; lines[i]; i++) {
        char *line = g_strstrip(lines[i]);
        g_autofree char *source_location = g_strdup_printf("%s:%zu", path, i + 1);
        if (!strchr("#;", *line) &&
            !parse_line(ini, line,
                        (struct ini_entry){.source_location = source_location, .base_directory = directory},
                        error))
            return false;
    }
    return true;
}

void ini_pack(const GPtrArray *ini, struct buffer *out)
{
    pack_array(out, ini->len);
    for (guint i = 0; i < ini->len; i++) {
        char **fields[] = ENTRY_FIELDS((struct ini_entry *)ini->pdata[i]);
        for (size_t j = 0; j < G_N_ELEMENTS(fields); j++) {
            pack_int(out, *fields[j] != nullptr);
            if (*fields[j])
                pack_text(out, text_from_string(*fields[j]));
        }
    }
}

GPtrArray *ini_unpack(struct unpacker *in)
{
    GPtrArray *ini = ini_new();
    for (size_t count = unpack_array(in); count > 0; count--) {
        struct ini_entry *entry = g_new(struct ini_entry, 1);
        char **fields[] = ENTRY_FIELDS(entry);
        for (size_t j = 0; j < G_N_ELEMENTS(fields); j++)
            *fields[j] = unpack_int(in) ? unpack_string(in) : nullptr;
        g_ptr_array_add(ini, entry);
    }
    return ini;
}
