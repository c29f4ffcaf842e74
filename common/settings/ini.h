/* The INI file's entries, each with its source location.  GKeyFile would lose the line numbers, and would
 * silently accept a repeated key. */
#pragma once

#include <glib.h>

#include "common/base/pack.h"

struct ini_entry {
    char *section;         /* "pipeline", "source tills" */
    char *key;             /* nullptr for the line that opens the section */
    char *value;           /* with ${NAME} replaced, by ini_expand() */
    char *raw_value;       /* as in the file, so safe to display without ${NAME}'s secret */
    char *source_location; /* "tillring.ini:12", "--set" */
    char *base_directory;  /* for relative paths */
};

GPtrArray *ini_new(void);
void ini_add(GPtrArray *ini, struct ini_entry borrowed);
[[nodiscard]] bool ini_read(GPtrArray *ini, const char *path, GError **error);
[[nodiscard]] bool ini_expand(struct ini_entry *entry, GError **error);

/* Replaces the key's value, if it has one.  Relative paths start at the working directory. */
void ini_set(GPtrArray *ini, const char *section, const char *key, const char *value,
             const char *source_location);
struct ini_entry *ini_find(const GPtrArray *ini, const char *section, const char *key);

/* Serialization for child processes, which must see the same settings even if the file has changed. */
void ini_pack(const GPtrArray *ini, struct buffer *out);
GPtrArray *ini_unpack(struct unpacker *in);
