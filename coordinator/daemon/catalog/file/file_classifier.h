/* Decides which parts of a file are new, by comparing it with the files in the index. */
#pragma once

#include "common/recount/plan.h"
#include "coordinator/daemon/catalog/file/file_probe.h"

enum verdict {
    VERDICT_READ,      /* the new ranges, if any, have been passed to `add_range` */
    VERDICT_KNOWN,     /* the file has nothing new */
    VERDICT_WAITING,   /* for an awaited file to be read */
    VERDICT_UNSETTLED, /* the file seems to be changing: retry later */
    VERDICT_REFUSED,   /* *error says why */
};

/* Only the scanner thread uses this, except for `is_cancelled`. */
struct file_classifier {
    const struct settings *settings;
    struct file_index *index;
    struct sampler_client sampler;
    int64_t *mapping_digests;  /* by source */
    GHashTable *planned_files; /* struct planned_file by path; empty except in a recount's scratch pipeline */
    bool is_following;
    bool has_few_files;
    int64_t hinted_us;        /* when a refusal last searched the whole index, on the monotonic clock */
    int64_t search_repaid_us; /* when searches for excerpts will have their whole budget again; likewise */
    atomic_bool is_cancelled;
    bool needs_commit; /* the index has a change that no task will commit */

    /* Each is called with the index's lock held.  A range holds one of its file's references and tasks. */
    void (*add_range)(void *context, uint32_t source, struct known_file *file, const struct extent *extent);
    void (*report_copy)(void *context, uint32_t source, const char *path, const char *original_path);
    /* Releases the lock until a worker has sampled a range.  Returns false if none ever will. */
    bool (*wait_for_samples)(void *context);
    void *context;
};

/* The caller has set every other field.  `plan` may be nullptr. */
void file_classifier_init(struct file_classifier *classifier, const struct recount_plan *plan);
void file_classifier_clear(struct file_classifier *classifier);

/* If the file is opened, `status` is updated to the version that was classified. */
enum verdict file_classifier_classify(struct file_classifier *classifier, uint32_t source, const char *path,
                                      struct stat *status, GError **error);

/* Samples the files that were counted under catalog format 1 and are still at their paths. */
void file_classifier_sample_migrated_files(struct file_classifier *classifier);
