/* Estimates, from a file's sample, how many of its events known files already have. */
#pragma once

#include "coordinator/daemon/catalog/file/file_index.h"

/* Counts are estimates for the probed events, and are exact if neither file's sample omits an event. */
struct overlap {
    double repeated_count, repeated_variance;
    double distinct_count; /* of repeated events, where equal events count once */
    int64_t match_count;   /* of sampled events that are in the index */
    int64_t file_id;       /* the file with most matches, or 0 */
    double file_fraction;  /* of that file's events, how many are repeated */
    int64_t oldest_us;     /* of the matches, at the earliest if the time zone is not known */
    int64_t first_read_us; /* the earliest of the matched files' */
    bool lacks_ids;        /* `dedupe` could not recognise some match */
};

/* The known files that a sample is compared with. */
struct overlap_scope {
    const char *path;                   /* only contents that had this path; or nullptr */
    int64_t own_id;                     /* not this file */
    int64_t compared_number;            /* if not 0, only files that were accepted after this number */
    const struct event_entry *searched; /* excerpt_search_run()'s result, which overrides the index */
};

/* Needs the lock. */
struct overlap overlap_measure(struct file_index *index, const struct event_sample *sample,
                               struct overlap_scope scope);

/* For a file that is not appended to a known file.  `is_same_path`: the matched file had this path. */
bool overlap_is_repeat(const struct overlap *overlap, const struct event_sample *sample, bool is_same_path);

/* For the part that was appended to `file`. */
bool overlap_is_appended_repeat(const struct overlap *overlap, const struct event_sample *sample,
                                const struct known_file *file);

/* Whether the matches are a fifth of the sample and `earlier_event_count` together, however few they are. */
bool overlap_reaches_threshold(const struct overlap *overlap, const struct event_sample *sample,
                               int64_t earlier_event_count);

/* Whether `dedupe` will drop the matching events, as of the last commit. */
bool overlap_is_deduplicated(const struct overlap *overlap, const struct pipeline_settings *pipeline);
