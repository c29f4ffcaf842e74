/* What has been read of every file ever seen, under any source.  Only files that are in use are in memory.
 *
 * Every function needs `lock`.  The main loop writes what workers report, and only to files that have tasks.
 * The scanner's thread writes all the rest, so it may read a file that has no tasks without the lock. */
#pragma once

#include "common/input/sample.h"
#include "common/settings/settings.h"
#include "coordinator/daemon/catalog/file/known_file.h"
#include "coordinator/file_index/index_store.h"

/* What was last found at a path. */
struct path_entry {
    int64_t file_id; /* or 0 */
    int64_t stamp, session;
    int64_t is_copy; /* of all or the start of that file, and so not read */
};

/* A sampled event of a known file. */
struct event_entry {
    int64_t file_id; /* or 0 */
    int64_t offset, count;
    int64_t weight; /* file_index_compute_weight() of its sample */
    int64_t has_id;
    int64_t accepted_number; /* of the file; not stored here */
};

/* The fixed-point weight of an event that stands only for itself. */
constexpr int64_t WEIGHT_UNIT = 256;

/* The number of events that each sampled event stands for, times WEIGHT_UNIT. */
int64_t file_index_compute_weight(const struct event_sample *sample);

/* The first byte of a key.  Stored: never change these. */
enum index_key_kind : char {
    INDEX_KEY_COUNTERS = 'C',
    INDEX_KEY_FILE = 'F',
    INDEX_KEY_PATH = 'P',
    INDEX_KEY_EVENT = 'e',       /* sorts last, so that new events are appended */
    INDEX_KEY_REPLACEMENT = 'R', /* numbered from 1: the plan of a recount from given paths */
    /* These lead from a hash to a list of file ids. */
    INDEX_KEY_ANCHOR = 'A',      /* content_compute_anchors() */
    INDEX_KEY_FIRST_EVENT = 'H', /* only the first few files that start with it */
    INDEX_KEY_PERIOD = 'T',      /* the files of a period whose samples omit events */
    INDEX_KEY_VERSION = 'V',     /* the digest of all that was read of a file before it grew */
};

struct file_index {
    GMutex lock;
    struct index_store *store;
    int64_t session; /* random for each opening */
    int64_t last_id;
    int64_t acceptance_count; /* how often new bytes of a file have been accepted */
    int64_t migrated_count;   /* the files up to this id are still to be sampled */
    int64_t pipe_read_us;     /* the wall clock when events last came through a pipe, or 0 */
    int64_t newest_us;        /* no sampled or probed event is later */
    GHashTable *loaded;       /* struct known_file by id */
};

/* Reads the files' part of a saved catalog of `saved_format`.  Neither of these two needs the lock. */
[[nodiscard]] bool file_index_open(struct file_index *index, const char *state_directory, int saved_format,
                                   struct unpacker *saved, GError **error);
void file_index_close(struct file_index *index);
void file_index_save(struct file_index *index, struct buffer *out);
void file_index_set_migrated_count(struct file_index *index, int64_t count);

/* Each returns a reference, to be released. */
struct known_file *file_index_create_file(struct file_index *index, const char *path);
struct known_file *file_index_acquire_file(struct file_index *index, int64_t id);
void file_index_release_file(struct file_index *index, struct known_file *file);
void file_index_put_file(struct file_index *index, const struct known_file *file);

struct path_entry file_index_get_path(struct file_index *index, const char *path);
void file_index_put_path(struct file_index *index, const char *path, struct path_entry entry);

/* Appends to an array of int64_t the ids that it lacks. */
void file_index_find_ids(struct file_index *index, enum index_key_kind kind, uint64_t hash, GArray *ids);
void file_index_add_id(struct file_index *index, enum index_key_kind kind, uint64_t hash, int64_t id);

/* With a `scope_path`, only the events of contents that had this path are found. */
struct event_entry file_index_get_event(struct file_index *index, const struct sampled_event *event,
                                        const char *scope_path);

/* Appends the ids of files whose samples omit events, and whose time range may hold one of `times_us`. */
void file_index_find_sparse_files(struct file_index *index, const int64_t *times_us, size_t count,
                                  GArray *ids);

/* Raises `newest_us`. */
void file_index_note_time(struct file_index *index, int64_t us);

/* Gives `file` the next `accepted_number`. */
void file_index_note_acceptance(struct file_index *index, struct known_file *file);

/* Stores the sample and extends the file's time range.  `is_path_scoped` is `file_identity = path`. */
void file_index_add_sample(struct file_index *index, struct known_file *file,
                           const struct event_sample *sample, bool is_path_scoped);

/* These two take the lock themselves.  The result is an array of struct recount_plan, oldest first. */
void file_index_record_pipe_read(struct file_index *index);
GPtrArray *file_index_read_replacements(struct file_index *index);
void file_index_add_replacement(struct file_index *index, const struct recount_plan *plan);

/* Copies the anchors and samples of files in `other`.  `ids` gives each file's id in `index` by its id in
 * `other`, or 0 to leave the file out. */
void file_index_copy_samples(struct file_index *index, struct file_index *other, const int64_t *ids);
