/* What a recount reads, and which windows it replaces.
 *
 * A recount has one or more parts.  Each part is counted by the ordinary pipeline into a scratch state,
 * STATE/recount/PART, whose file `plan` holds a struct recount_plan.  There are several parts when paths were
 * given to an earlier recount of some of the windows: a window belongs to the last part whose scope has it.
 */
#pragma once

#include "common/recount/date_index.h"

/* The windows that start in a range, of one store or of all. */
struct recount_scope {
    int64_t from_us, to_us;
    struct text store; /* empty for every store */
};

static inline bool recount_scope_contains(const struct recount_scope *scope, struct text store, int64_t us)
{
    return us >= scope->from_us && us < scope->to_us &&
           (!scope->store.size || text_equal(scope->store, store));
}

/* The catalog plans the first four.  The scratch pipeline then compares each known file with its path. */
enum planned_file_state {
    PLANNED_KNOWN,     /* the bytes from `start` up to `end` were counted */
    PLANNED_GIVEN,     /* named on the command line, and read whole */
    PLANNED_REPLACED,  /* given paths take its place, so it is not read and its rejects are removed */
    PLANNED_SKIPPED,   /* not read */
    PLANNED_CORRECTED, /* changed in place, and read whole */
};

struct planned_file {
    const char *path;
    int64_t state; /* an enum planned_file_state */
    int64_t source_index;
    int64_t id; /* in the file index, or 0 */
    int64_t start, end;
    int64_t digest; /* of the bytes up to `end` */
    int64_t stamp, first_event, format, reject_identity, revision;
    struct event_times times;
    struct event_times adopted_times; /* of new content that has become known; not packed */
    int64_t is_required;              /* it has counted events in the range */
    int64_t is_within;                /* all of its counted events are in the scope */
    int64_t is_migrated; /* from catalog format 1, which did not record what a file shares with another */
    int64_t is_current;  /* no other content has been read from its path since */
};

struct planned_partition {
    const char *topic;
    int64_t source_index, number, generation;
    int64_t start, end;
    int64_t required_offset; /* of the first counted event in the range, or -1 */
};

struct recount_plan {
    struct recount_scope scope;
    int64_t is_forced;     /* missing input is no error */
    int64_t dimensions_id; /* the live snapshot, which the scratch state has a link to */
    int64_t has_paths;     /* the files are given paths */
    GArray *files;         /* of struct planned_file */
    GArray *partitions;    /* of struct planned_partition */
    GStringChunk *strings;
};

struct recount_plan *recount_plan_new(struct recount_scope scope);
void recount_plan_free(struct recount_plan *plan);
typedef struct recount_plan RecountPlan;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RecountPlan, recount_plan_free)

/* Each copies the string in its argument. */
void recount_plan_add_file(struct recount_plan *plan, struct planned_file file);
void recount_plan_add_partition(struct recount_plan *plan, struct planned_partition partition);

static inline struct planned_file *recount_plan_get_file(const struct recount_plan *plan, guint index)
{
    return &g_array_index(plan->files, struct planned_file, index);
}

static inline struct planned_partition *recount_plan_get_partition(const struct recount_plan *plan,
                                                                   guint index)
{
    return &g_array_index(plan->partitions, struct planned_partition, index);
}

/* Returns nullptr if the plan lacks that partition.  A negative `source_index` matches every source. */
const struct planned_partition *recount_plan_find_partition(const struct recount_plan *plan,
                                                            int64_t source_index, const char *topic,
                                                            int64_t number);

bool recount_plan_reads_kafka(const struct recount_plan *plan, int64_t source_index);

static inline bool planned_file_is_read(const struct planned_file *file)
{
    return file->state != PLANNED_REPLACED && file->state != PLANNED_SKIPPED;
}

void recount_plan_pack(const struct recount_plan *plan, struct buffer *out);
struct recount_plan *recount_plan_unpack(struct unpacker *in);
[[nodiscard]] bool recount_plan_write(const struct recount_plan *plan, const char *scratch_directory,
                                      GError **error);
struct recount_plan *recount_plan_read(const char *scratch_directory, GError **error);

/* Whether a scratch state that has read `earlier` can go on with `later`, and count nothing twice. */
bool recount_plan_continues(const struct recount_plan *later, const struct recount_plan *earlier);

/* The setup of the process that compares the scratch states with the live one. */
struct recount_diff_setup {
    struct text state_directory;
    struct recount_scope scope;
    int64_t part_count; /* 0 asks only for the survey of transactions; see worker/recount/block_survey.h */
    int64_t memory_bytes;
    struct text table; /* the only declared table to replace, or empty for everything */
};
void recount_diff_setup_encode(const struct recount_diff_setup *setup, struct buffer *out);
struct recount_diff_setup recount_diff_setup_decode(struct unpacker *in);

struct settings;
bool recount_has_updates(const struct settings *settings);

char *recount_get_directory(const char *state_directory);
char *recount_get_scratch_directory(const char *state_directory, unsigned part_index);
