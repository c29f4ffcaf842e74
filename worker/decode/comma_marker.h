/* A file in the state directory which records that a topic or pipe has had a decimal comma.  Such input
 * cannot be searched as a file can, so without the marker a number such as 1.299 would be read by whatever
 * one worker has seen since it started.  The marker is only ever created, so it needs no commit. */
#pragma once

#include "common/settings/settings.h"

/* Returns a new string.  The path changes with the source's mapping, which decides what is a number. */
char *comma_marker_get_path(const struct settings *settings, const struct source_settings *source);

/* `path` may be nullptr, for a decoder that has no state directory. */
bool comma_marker_exists(const char *path);

/* Succeeds if another process has created the marker. */
[[nodiscard]] bool comma_marker_create(const char *path, const struct source_settings *source,
                                       GError **error);
