/* The state of one file while it is classified, and its byte-for-byte comparisons with known files. */
#pragma once

#include "coordinator/daemon/catalog/file/file_classifier.h"
#include "coordinator/daemon/catalog/file/overlap.h"

/* A followed file that changed more recently than this may still be being written. */
constexpr int64_t SETTLING_US = 2 * SECOND_US;

#define LOCK_INDEX(index) g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&(index)->lock)

struct classification {
    struct file_classifier *classifier;
    struct file_index *index;
    struct content content;
    const char *scope_path;             /* the path, with `file_identity = path` */
    const struct planned_file *planned; /* nullptr except in a recount's scratch pipeline */
    int64_t stamp, inode;
    GPtrArray *acquired;    /* every file that this classification holds a reference to */
    GPtrArray *candidates;  /* the files that this one may continue, with `own` first */
    struct known_file *own; /* the content that was read from this path or, before a rename, this inode */
    struct file_probe probe;
    uint64_t sample_rank_max;  /* up to which workers sample the new ranges; 0 if `probe` is the sample */
    bool is_appended;          /* the probe covers only what follows counted bytes */
    bool continues_own;        /* and those bytes are `own`'s */
    bool is_resumed;           /* `own` is unchanged since it was accepted, but was not read to its end */
    bool was_fresh;            /* classification_is_fresh(), before the probe */
    bool shares_period;        /* with a file that was being read, so the two are read in turn */
    int64_t coincidence_count; /* of the probed events */
};

/* Loads a known file, and holds a reference to it until the classification ends. */
struct known_file *classification_acquire_file(struct classification *job, int64_t id);

/* Opens the content.  If rotation hides the extension, as in sales.csv.1, the known file's format is used. */
bool classification_open_content(struct classification *job, GError **error);

/* Fills `candidates` with the known files that start like the content. */
void classification_find_candidates(struct classification *job);
bool classification_has_tasks(const struct classification *job, const struct known_file *file);

/* Whether the file is followed, and has changed within SETTLING_US. */
bool classification_is_fresh(const struct classification *job);

/* If `file` has tasks, returns true and arranges a scan for when they have finished. */
bool classification_await_file(const struct classification *job, struct known_file *file);

/* Whether a followed file still has its first event and its `boundary`, and so is assumed only to have grown.
 * Checking all of it at every append would take quadratic time. */
bool classification_is_intact(const struct classification *job);

/* Whether the content has every byte that was read of `file`. */
bool content_matches_spans(const struct content *content, const struct known_file *file);

/* Of the candidates that the content continues, returns the file with the most bytes read. */
struct known_file *classification_find_continued_file(const struct classification *job);

/* Finds a longer file that starts with the whole content, as the original of an older or unfinished copy
 * does. */
struct known_file *classification_find_longer_original(struct classification *job,
                                                       struct known_file *matched);
