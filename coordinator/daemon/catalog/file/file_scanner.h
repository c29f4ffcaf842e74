/* One thread lists and classifies the files of all sources, so that a file which two sources name is read
 * once. */
#pragma once

#include "coordinator/daemon/catalog/core/listed_split.h"
#include "coordinator/daemon/catalog/file/file_classifier.h"

constexpr size_t LISTED_COPIES_MAX = 20;

struct found_range {
    uint32_t source;
    struct known_file *file;
    GBytes *extent_bytes;
};

/* The scan results of one source. */
struct source_scan {
    char *listing_error, *first_refusal;
    int64_t refused_count, already_read_count;
    int64_t waiting_bytes; /* added to files that cannot be classified yet, and so in no range */
    struct {
        char *path, *original_path;
    } copies[LISTED_COPIES_MAX]; /* the first that were skipped */
    size_t copy_count;
};

/* Protected by the index's lock. */
struct scan_results {
    uint64_t requested; /* how many scans the main loop has requested */
    uint64_t completed; /* the last of those that is done */
    uint64_t settled;   /* the last after which no file was left waiting */
    bool needs_commit;  /* the index has a change that no task will commit */
    bool is_blocked;    /* the scan continues only after a commit */
    GArray *ranges;     /* of struct found_range, for the main loop to take */
    struct source_scan *sources;
};

struct file_scanner;

/* The first scan is requested already.  `wake` is woken when the results change.  With a `plan`, its files
 * take the place of the sources' paths. */
struct file_scanner *file_scanner_start(const struct settings *settings, enum catalog_mode mode,
                                        const struct recount_plan *plan, struct file_index *index,
                                        GSource *wake);
void file_scanner_stop(struct file_scanner *scanner);
struct scan_results *file_scanner_get_results(struct file_scanner *scanner);

/* These need the index's lock.  A request returns the number of its scan. */
uint64_t file_scanner_request_scan(struct file_scanner *scanner);
void file_scanner_unblock(struct file_scanner *scanner);
void file_scanner_notify_sampled(struct file_scanner *scanner);
