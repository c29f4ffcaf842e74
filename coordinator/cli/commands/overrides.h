/* The options by which `run`, `check`, `recount` and `rejects retry` change the settings for one run. */
#pragma once

#include "common/state/commit.h"
#include "coordinator/cli/commands/command.h"
#include "coordinator/daemon/catalog/core/recount_query.h"

extern char **override_sets, **override_fields, *override_source, *override_format;

#define OVERRIDE_OPTION(name, type, variable, help, placeholder)                                             \
    {name, 0, 0, G_OPTION_ARG_##type, &variable, help, placeholder}
#define OVERRIDE_OPTIONS                                                                                     \
    OVERRIDE_OPTION("set", FILENAME_ARRAY, override_sets, "Set a [pipeline] key", "KEY=VALUE"),              \
        OVERRIDE_OPTION("field", FILENAME_ARRAY, override_fields, "Map a field of the paths given",          \
                        "NAME=PATH"),                                                                        \
        OVERRIDE_OPTION("format", FILENAME, override_format,                                                 \
                        "json, csv, msgpack or avro, where the paths' names do not tell", "FORMAT"),         \
        OVERRIDE_OPTION("source", FILENAME, override_source, "Read the paths with this source's settings",   \
                        "NAME")

/* Returns true for --set, --field or --format.  A running daemon cannot apply those, so the command must take
 * the state lock itself. */
static inline bool overrides_are_given(void)
{
    return override_sets || override_fields || override_format;
}

/* `paths` ends in nullptr.  Unless it is empty, the paths replace the configured sources. */
struct settings *overrides_load(const struct invocation *invocation, char **paths, GError **error);

/* For `rejects retry`: the configured sources, and one for rejects that came from paths. */
struct settings *overrides_load_for_rejects(const struct invocation *invocation, const struct commit *commit,
                                            GError **error);

/* For `recount`: the configured sources, with --field and --format applied to --source or to PATHS_SOURCE. */
struct settings *overrides_load_for_recount(const struct invocation *invocation, const struct commit *commit,
                                            GError **error);
