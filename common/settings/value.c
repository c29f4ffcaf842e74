#include "common/settings/value.h"

const char *map_find(const struct map *map, const char *key)
{
    for (size_t i = 0; i < map->count; i++)
        if (strcmp(map->pairs[i].key, key) == 0)
            return map->pairs[i].value;
    return nullptr;
}

const char *count_parse(const char *text, int64_t *count)
{
    return g_ascii_string_to_signed(text, 10, 0, INT64_MAX, count, nullptr) ? nullptr : "a whole number";
}

static bool parse_bounds(const char *text, const char *separator, struct range *range)
{
    g_auto(GStrv) ends = g_strsplit(text, separator, 2);
    return ends[0] && !count_parse(g_strstrip(ends[0]), &range->min) &&
           !count_parse(g_strstrip(ends[ends[1] != nullptr]), &range->max) && range->min <= range->max;
}

const char *range_parse(const char *text, struct range *range)
{
    return parse_bounds(text, "..", range) && range->min > 0 ? nullptr
                                                             : "a number from 1, or a range such as 2..12";
}

const char *cpus_parse(const char *text, cpu_set_t *cpus)
{
    g_auto(GStrv) parts = g_strsplit(text, ",", -1);
    for (char **part = parts; *part; part++) {
        struct range range;
        if (!parse_bounds(*part, strstr(*part, "..") ? ".." : "-", &range) || range.max >= CPU_SETSIZE)
            return "a list of CPUs such as 0-3,8";
        for (int64_t cpu = range.min; cpu <= range.max; cpu++)
            CPU_SET(cpu, cpus);
    }
    return nullptr;
}

size_t get_edit_distance(const char *typed, const char *word)
{
    size_t width = strlen(word) + 1, row_count = 0;
    g_autofree size_t *rows = g_new(size_t, 3 * width);
    for (size_t j = 0; j < width; j++)
        rows[j] = j;
    for (const char *at = typed; *at; at++) {
        row_count++;
        size_t *current = rows + row_count % 3 * width;
        const size_t *previous = rows + (row_count + 2) % 3 * width;
        const size_t *second_previous = rows + (row_count + 1) % 3 * width;
        current[0] = row_count;
        for (size_t j = 1; j < width; j++) {
            current[j] = MIN(previous[j - 1] + (*at != word[j - 1]), MIN(previous[j], current[j - 1]) + 1);
            if (at > typed && j > 1 && *at == word[j - 2] && at[-1] == word[j - 1])
                current[j] = MIN(current[j], second_previous[j - 2] + 1);
        }
    }
    return rows[row_count % 3 * width + width - 1];
}

const char *find_close_word(const char *typed, const char *const *words)
{
    constexpr size_t PREFIX_SIZE_MIN = 3;
    g_autofree char *lower = g_ascii_strdown(typed, -1);
    const char *closest = nullptr;
    size_t closest_distance = SIZE_MAX, size = strlen(lower);
    for (; *words; words++) {
        size_t distance = get_edit_distance(lower, *words), shorter_size = MIN(size, strlen(*words));
        bool is_prefix = shorter_size >= PREFIX_SIZE_MIN && strncmp(lower, *words, shorter_size) == 0;
        if ((distance <= MAX(shorter_size / 3, 1) || is_prefix) && distance < closest_distance) {
            closest = *words;
            closest_distance = distance;
        }
    }
    return closest;
}

char *suggest_word(const char *typed, const char *prefix, const char *const *words)
{
    const char *close_word = find_close_word(typed, words);
    if (close_word)
        return g_strdup_printf("did you mean \"%s%s\"?", prefix, close_word);
    g_autofree char *list = g_strjoinv(", ", (char **)words);
    return g_strconcat("the valid names are: ", list, nullptr);
}
