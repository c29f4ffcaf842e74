/* Compiles the settings that say where an event's values are: `field.`, `expr.`, `where`, `line_where` and
 * `skip`.  Only mapping.c uses it. */
#pragma once

#include "worker/decode/fields/mapping.h"

/* Sets `*error` for a key of `mapping->source`, and returns false. */
#define REFUSE(key, ...) settings_set_error(settings, &mapping->source->section, key, error, __VA_ARGS__)

/* Returns the index of `word` in `words`, which ends with nullptr, or -1. */
static inline int find_word(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

/* `has_line_words`: `type.return` or `type.ignore` lists a word, so `line_type` is read. */
[[nodiscard]] bool field_settings_compile(struct mapping *mapping, const struct settings *settings,
                                          bool has_line_words, GError **error);
