/* The commit record, STATE/commit.  Replacing the file is the commit point: the record holds each source's
 * position, and the location of the journaled rows that each shard may still lack. */
#pragma once

#include "common/base/intern_table.h"
#include "common/settings/settings.h"
#include "common/state/counters.h"
#include "common/state/row.h"
#include "common/state/table_registry.h"

/* The version of the commit record, the journals and the shards together.  Every earlier one is readable. */
constexpr int STATE_FORMAT = 2;

/* While this file exists, the rest of the state directory is an incomplete restore. */
#define RESTORE_MARKER "restoring"

#define SHARDS_DIRECTORY "shards"

static inline char *state_get_shards_directory(const char *state_directory)
{
    return g_build_filename(state_directory, SHARDS_DIRECTORY, nullptr);
}

/* The location of a shard's latest run in the journals. */
struct shard_commit {
    int64_t batch;          /* the latest that had rows for the shard, or 0 */
    int64_t previous_batch; /* the batch before that, which the LMDB file certainly holds */
    int64_t epoch, worker_index, offset, size, checksum;
};

struct store_clock {
    int64_t newest_us, newest_sale_us; /* counted event times, or TIME_NONE */
    int64_t watermark_us;              /* or TIME_NONE */
    int64_t last_active_us;            /* the wall clock at its last event */
    int64_t offset_us;  /* event time less arrival time, for the latest clock sample; or TIME_NONE */
    int64_t sale_batch; /* the last batch in which it had a sale */
    int64_t events, late;
    int64_t last_active_steady_us; /* the steady clock at its last event */
    /* The first of the consecutive samples that agree with offset_us, and the steady time that they span. */
    int64_t first_offset_us, first_offset_steady_us, offset_span_us;

    int64_t oldest_us;          /* no counted event is earlier; 0 in a state of format 1 */
    int64_t provisional_events; /* of `events`, those that will move when `stores` lists the store */
    /* Windows in this range may be in the wrong category or zone until they are recounted.  Both are 0 if
     * there are none. */
    int64_t stale_from_us, stale_until_us;
};

/* The most by which the local times of two zones differ. */
constexpr int64_t ZONE_DIFFERENCE_MAX_US = 26 * HOUR_US;

/* Extends a range, which may be empty, to cover `from_us` to `until_us`. */
static inline void time_range_extend(int64_t *range_from_us, int64_t *range_until_us, int64_t from_us,
                                     int64_t until_us)
{
    bool was_empty = *range_from_us >= *range_until_us;
    *range_from_us = was_empty ? from_us : MIN(*range_from_us, from_us);
    *range_until_us = was_empty ? until_us : MAX(*range_until_us, until_us);
}

struct store {
    const char *zone; /* interned; once the store has an event counted, only `stores` changes it */
    struct store_clock clock;

    /* The currency that its events name or that it was last listed with, or nullptr; see currency.h. */
    const char *currency;
    bool has_mixed_currencies; /* its events named several while the stores dimension gave none */
};

/* The rules that readers apply, besides watermarks.  Barrier N distributes them, and commit N publishes
 * them. */
struct rules {
    int64_t dimensions;            /* a snapshot's id, or 0 */
    int64_t expired_before_us;     /* events of windows that start earlier are rejected */
    int64_t deleted_before_us;     /* earlier windows are deleted; lags until every sink has them */
    int64_t watermark_batch;       /* the last batch that moved any store's watermark */
    int64_t expiry_batch;          /* the last batch that moved expired_before_us */
    int64_t rejects_cleared_batch; /* rejects from this batch and earlier are deleted */
};

struct commit_head {
    int64_t generation; /* the wall clock when the state was created or restored */
    int64_t epoch, batch;
    int64_t time_us;
    int64_t shard_count, window_us;
    int64_t slice_index, slice_count; /* see [cluster] slice; 0 and 1 without it */

    /* See coordinator/daemon/engine/present.h.  Both event times are TIME_NONE until an event is counted. */
    int64_t steady_us;  /* the steady clock at this commit */
    int64_t present_us; /* the chain's present: unclamped_present_us, or time_us if that is earlier */
    int64_t unclamped_present_us; /* never decreases */
    int64_t present_steady_us;    /* the steady clock when events were last counted or the present ran on */

    int64_t day_start_us;
    int64_t baseline; /* an enum baseline */
};

/* Every event up to `batch` had been read by `steady_us`. */
struct batch_time {
    int64_t batch, steady_us;
};

constexpr size_t BATCH_TIME_COUNT = 10;

struct commit {
    struct commit_head head;
    const char *timezone; /* interned */
    const char *currency; /* the chain's, or nullptr; see currency.h */
    struct rules rules;
    struct counters counters;
    struct batch_time batch_times[BATCH_TIME_COUNT]; /* newest first; together they span `dedupe` */
    struct shard_commit shards[SHARDS_MAX];
    struct intern_table store_names, categories;
    GArray *stores;            /* of struct store, by the index of its name */
    GArray *validated_sources; /* of uint64_t: the fingerprints of sources that passed validation */
    struct table_registry tables;
    struct buffer catalog;
    uint64_t checksum; /* of the record that this was parsed from; 0 for a new commit */
};

struct commit *commit_new(const struct pipeline_settings *pipeline);
void commit_free(struct commit *commit);

/* Copies the settings that can change, and that readers of the state need without a settings file. */
void commit_apply_settings(struct commit *commit, const struct pipeline_settings *pipeline);

typedef struct commit Commit;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Commit, commit_free)

/* The error's code is ENOENT if the directory has no commit record. */
struct commit *commit_read(const char *state_directory, GError **error);

/* Like commit_read(), but parses the record only if it has changed since the previous call in this process.
 * The result is shared, so it must not be modified; commit_free() releases the reference.  Thread-safe. */
struct commit *commit_read_shared(const char *state_directory, GError **error);

/* For callers that publish what they read: also syncs the directory, because a new record is visible just
 * before its rename is durable. */
struct commit *commit_read_durable(const char *state_directory, GError **error);
[[nodiscard]] bool commit_write(const struct commit *commit, const char *state_directory, GError **error);

/* commit_pack() encodes into an empty buffer.  commit_unpack() uses `path` only in error messages. */
void commit_pack(const struct commit *commit, struct buffer *out);
struct commit *commit_unpack(struct text record, const char *path, GError **error);

static inline struct store *commit_get_store(const struct commit *commit, uint32_t index)
{
    return &g_array_index(commit->stores, struct store, index);
}

struct store *commit_find_store(const struct commit *commit, struct text name);
struct store *commit_add_store(struct commit *commit, struct text name);

/* Rows of this kind with an earlier time are past retention: hidden, and soon deleted. */
int64_t commit_get_retained_from_s(const struct commit *commit, enum row_kind kind);

/* Returns a batch that was committed at least `age_us` ago by the steady clock, or 0. */
int64_t commit_find_batch_older_than(const struct commit *commit, int64_t age_us);

/* Returns the newest counted event time of any store, each capped at its arrival time; or TIME_NONE. */
int64_t commit_find_newest_event_us(const struct commit *commit);

/* Sets *error to report that `path` is corrupt, with recovery advice; returns false. */
bool state_set_damaged_error(GError **error, const char *path, const char *problem);

/* Sets *error to say that a newer tillring wrote `path`; returns false. */
bool state_set_unsupported_error(GError **error, const char *path, int64_t format, int newest_format);

/* True for the two errors above, which no retry can fix. */
bool state_error_is_permanent(const GError *error);
