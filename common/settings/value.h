/* The types of settings, and their parsers. */
#pragma once

#include <glib.h>
#include <sched.h>

#include "common/base/quantity.h"
#include "common/base/timestamp.h"

struct range {
    int64_t min, max;
};

struct pair {
    const char *key, *value;
};

/* The keys that share a prefix: "kafka.client.id" is stored as "client.id", and the prefix alone as "". */
struct map {
    struct pair *pairs;
    size_t count;
};

/* A value that is not set, or is "off", "none" or "forever", is all zeros; a TIME is then TIME_NONE. */
typedef const char *value_TEXT, *value_ZONE;
typedef const char *value_PATH; /* absolute, unless it is a URL or the word "metadata" */
typedef char **value_LIST;      /* split at commas, trimmed, ending in nullptr */
typedef int64_t value_COUNT, value_SIZE /* bytes */, value_DURATION /* microseconds */;
typedef int value_CHOICE; /* the index of the word in ONE_OF() */
typedef struct timestamp value_TIME;
typedef struct range value_RANGE;
typedef cpu_set_t value_CPUS;
typedef struct map value_MAP;

enum value_type {
    VALUE_TEXT,
    VALUE_ZONE,
    VALUE_PATH,
    VALUE_LIST,
    VALUE_COUNT,
    VALUE_SIZE,
    VALUE_DURATION,
    VALUE_CHOICE,
    VALUE_TIME,
    VALUE_RANGE,
    VALUE_CPUS,
    VALUE_MAP,
};

const char *map_find(const struct map *map, const char *key);

/* Each returns nullptr on success, or else a description of the expected syntax. */
const char *count_parse(const char *text, int64_t *count);
const char *range_parse(const char *text, struct range *range);
const char *cpus_parse(const char *text, cpu_set_t *cpus);

/* Advice for a name that is not in `words` (NULL-terminated): `did you mean "PREFIXword"?` if one is close to
 * `typed`, and otherwise the list of valid names.  The caller frees it. */
char *suggest_word(const char *typed, const char *prefix, const char *const *words);

/* Counts insertions, deletions, replacements and transpositions of adjacent bytes. */
size_t get_edit_distance(const char *typed, const char *word);

/* The word that `typed` is probably a misspelling or abbreviation of, or nullptr if none is close. */
const char *find_close_word(const char *typed, const char *const *words);
