/* The question that a recount puts to the catalog's drivers: which input may hold the events of a scope. */
#pragma once

#include "common/recount/plan.h"
#include "common/state/commit.h"

/* The source for paths that are given without --source. */
#define PATHS_SOURCE "files"

struct recount_query {
    const struct settings *settings; /* of the scratch pipeline */
    struct recount_scope scope;
    int64_t zone_offset_min_us, zone_offset_max_us; /* local time minus UTC, over all stores */
    bool is_forced;
    bool has_unindexed_events;            /* rejects have been retried, which adds events that no index has */
    bool may_have_forgotten_transactions; /* by `retention` or `updates_ttl` */
    const GPtrArray *paths;               /* of files, in place of the sources; or empty */
    int paths_source_index;               /* or -1 to choose one for each path */

    /* The catalog sets the rest. */
    const GPtrArray *replacements; /* the struct recount_plan of each earlier recount from given paths */
    guint later_index;             /* the first of those that overrides the part being planned */
    const struct recount_plan *replacement; /* the one that this part repeats, or nullptr */
    bool is_incomplete; /* the committed positions leave a file or a message partly read */
};

/* Sets the zone offsets from those that the commit's stores have during `scope`. */
void recount_query_measure_zones(struct recount_query *query, const struct commit *commit,
                                 struct recount_scope scope);

/* Returns the extremes of the instants that `times` can stand for. */
struct event_times recount_query_convert_times(const struct recount_query *query, struct event_times times);

/* Whether events with these times may lie in windows of the scope that no later replacement has. */
bool recount_query_overlaps(const struct recount_query *query, struct event_times times);

/* Whether input that was indexed under `mapping_digest` can be left out because of its indexed times. */
bool recount_query_can_use_index(const struct recount_query *query, uint32_t source_index,
                                 int64_t mapping_digest);

/* A hash of the mapping settings that decide which events are valid, and at what time. */
int64_t source_compute_mapping_digest(const struct settings *settings, uint32_t source_index);

/* Whether `later` covers at least half of the time that `earlier` does, as a corrected version would. */
static inline bool event_times_may_correct(struct event_times later, struct event_times earlier)
{
    int64_t shared_us = MIN(later.max_us, earlier.max_us) - MAX(later.min_us, earlier.min_us);
    return earlier.min_us > earlier.max_us ||
           (later.min_us <= later.max_us && shared_us >= (earlier.max_us - earlier.min_us) / 2);
}
