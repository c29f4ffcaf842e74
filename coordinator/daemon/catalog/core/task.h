/* The catalog's task list, and the interface of the drivers that fill it.  All of it belongs to the main
 * loop.  A driver's threads only call catalog_wake(), after which the driver collects their results. */
#pragma once

#include "common/input/extent.h"
#include "common/recount/plan.h"
#include "common/settings/settings.h"
#include "coordinator/daemon/catalog/core/listed_split.h"
#include "coordinator/diagnostics/source_status.h"

/* The order of the drivers' sections in a saved catalog.  Stored: never reorder. */
enum catalog_driver_index : int { DRIVER_FILE, DRIVER_PIPE, DRIVER_KAFKA, DRIVER_COUNT };

/* A split, from when it is listed until a commit records its end. */
struct task {
    struct listed_split listed;
    struct extent extent; /* borrows `name` and `object` */
    char *name, *object;
    enum catalog_driver_index driver_index;
    void *context; /* the driver's known file, pipe or partition */
    bool is_finished;
};

/* One kind of input.  `state` is the result of `open`. */
struct catalog_driver {
    /* `open` consumes the driver's section of `saved`.  `start` is called once every driver is open. */
    void *(*open)(struct catalog *catalog, struct unpacker *saved, GError **error);
    bool (*start)(void *state, GError **error);
    void (*close)(void *state);

    /* Makes tasks from the results of the driver's threads. */
    void (*collect)(void *state);
    /* Called before the task's extent moves. */
    void (*advance)(void *state, struct task *task, const struct progress *progress);
    void (*handle_error)(void *state, struct task *task, const char *message);
    void (*save)(void *state, struct buffer *out);
    void (*handle_commit)(void *state);
    bool (*has_reached_end_offsets)(const void *state);
    /* Whether no scan, poll or open pipe can add a task to a bounded run. */
    bool (*is_settled)(const void *state);

    /* The rest are optional. */
    void (*capture_end_offsets)(void *state);
    bool (*needs_commit)(const void *state);
    bool (*has_stopped)(const void *state);
    /* Whether a source that has been listed will still get tasks. */
    bool (*expects_more)(const void *state, uint32_t source_index);
    /* Adds what the task list does not show, such as lag that has no task. */
    void (*fill_status)(void *state, uint32_t source_index, struct source_status *status);
};

struct catalog_source {
    const struct source_settings *settings;
    bool is_listed;      /* its first scan or poll has ended */
    char *stop_reason;   /* or nullptr */
    char *problem;       /* a transient one, or nullptr */
    int64_t stopped_lag; /* bytes of the tasks that were dropped because the source is stopped */
};

struct catalog {
    const struct settings *settings;
    enum catalog_mode mode;
    const struct recount_plan *plan; /* what a scratch pipeline reads in place of its sources; or nullptr */
    struct catalog_source *sources;
    GPtrArray *splits; /* the tasks of sources that are not stopped */
    GHashTable *tasks; /* all tasks, by split id */
    uint64_t last_id;
    int saved_format; /* of the bytes that catalog_open() was given */
    bool has_unsaved_changes;

    const struct catalog_driver *const *drivers;
    void *driver_states[DRIVER_COUNT];

    GSource *wake;
    void (*on_change)(void *);
    void *context;
};

/* Any thread that holds a reference to `wake` may call this, even after the catalog is closed. */
static inline void catalog_wake(GSource *wake)
{
    g_source_set_ready_time(wake, 0);
}

struct task *catalog_add_task(struct catalog *catalog, enum catalog_driver_index driver_index,
                              uint32_t source_index, const struct extent *extent, void *context);
void catalog_free_task(void *data);

/* Packs the task's extent, for the next worker that is given the split. */
void catalog_update_split(struct task *task);
void catalog_advance_task(struct catalog *catalog, struct task *task, const struct progress *progress);

/* Ends a task that no worker holds. */
void catalog_end_task(struct catalog *catalog, struct task *task, enum progress_state state);

/* Frees finished tasks, and unlists those of stopped sources.  An unlisted task that a worker holds stays in
 * `tasks` until the worker reports its end. */
void catalog_prune_tasks(struct catalog *catalog);

/* Logs the problem if it has changed.  nullptr clears it. */
void catalog_set_problem(struct catalog *catalog, uint32_t source_index, const char *message);

/* Stops the source, unless it is stopped already. */
void catalog_set_stop_reason(struct catalog *catalog, uint32_t source_index, const char *message);

/* Returns a reference to the paths that a source reads; none for a Kafka source. */
GPtrArray *source_get_paths(const struct settings *settings, uint32_t source_index);

/* Whether `path` names an inherited descriptor, such as standard input. */
bool path_is_descriptor(const char *path);

/* Whether the pipe driver reads `path`, and the file driver does not. */
bool path_is_pipe(const char *path);
