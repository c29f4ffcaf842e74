/* Builds snapshots from the [dimension] sections, off the main loop, and again whenever one changes. */
#pragma once

#include "common/settings/settings.h"

struct dimension_loader;

struct dimension_load {
    uint64_t id;         /* a snapshot that is durable, or 0 */
    const char *problem; /* if `id` is 0: the cause, with file and line or topic and offset */
    const char *summary; /* otherwise: "2000 stores, 50 categories, 1000000 products" */
    const char *warning; /* with `id`: why the snapshot has older rows in place of some, or nullptr */
};

/* Validates the sections themselves, for example their column names.  Without this call, the
 * first load reports it. */
bool dimension_loader_check(const struct settings *settings, GError **error);

/* `settings` has at least one dimension.  Snapshots are written under `state_directory`/dimensions.
 *
 * `on_load` is called from the main loop after one load, and may stop the loader. */
struct dimension_loader *dimension_loader_start(const struct settings *settings, const char *state_directory,
                                                void (*on_load)(void *, const struct dimension_load *),
                                                void *context);

/* The same, but `on_load` is also called after each change, and an unreachable file or broker is retried.
 * While a dimension or one of its keys is invalid, snapshots use its last valid rows, and `warning` reports
 * the problem.  Until a file has been valid, those rows come from the snapshot `fallback_id`, which may be 0.
 * A topic is waited for, since that snapshot may lack its newest rows. */
struct dimension_loader *dimension_loader_follow(const struct settings *settings, const char *state_directory,
                                                 uint64_t fallback_id,
                                                 void (*on_load)(void *, const struct dimension_load *),
                                                 void *context);

/* Waits at most half a second for a feed that is blocked on a broker.  Nothing is saved or reported
 * afterwards. */
void dimension_loader_stop(struct dimension_loader *loader);
