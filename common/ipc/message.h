/* The messages between the coordinator and its child processes.  Each body is MessagePack.
 *
 * An encode function appends to `out`.  A decode function sets `in->failed` if the body is malformed, and the
 * texts that it returns are borrowed from the body. */
#pragma once

#include "common/state/commit.h"

enum message_type {
    /* To every child, first: the settings and paths (see bootstrap.h), then the child's struct *_setup. */
    MESSAGE_SETUP,

    /* To a worker. */
    MESSAGE_SPLIT,   /* a struct split (common/input/split.h); also sent to a probe and to the sampler */
    MESSAGE_RETRY,   /* a sorted run of rejects to decode again */
    MESSAGE_SPILL,   /* no body: send the buffered rows to the writers, and continue the same batch */
    MESSAGE_BARRIER, /* a struct barrier, then a struct watermark_update for each watermark that moved */

    /* From a worker's reader thread. */
    MESSAGE_BATCH_PENDING,   /* no body: the batch has something to commit */
    MESSAGE_BATCH_LARGE,     /* no body: the batch has many rows, which advance through time */
    MESSAGE_BATCH_SCATTERED, /* no body: the batch has many rows, from all over its time range */
    MESSAGE_BATCH_FULL,      /* full_message: reading has stopped until the barrier */
    MESSAGE_MEMORY_FULL,     /* full_message: reading has stopped until a spill or the barrier */
    MESSAGE_SPLIT_FINISHED,  /* split_end_message */
    MESSAGE_SPLIT_FAILED,    /* split_end_message with an error; also sent by a probe */
    MESSAGE_RANGE_SAMPLES,   /* range_sample, repeated */
    MESSAGE_RETRIED,         /* no body: the reply to MESSAGE_RETRY */
    MESSAGE_OVER_BUDGET, /* over_budget_message: a Kafka fetch inflated too far, so the worker restarted */
    MESSAGE_REPORT,      /* report_message: the reply to MESSAGE_BARRIER */

    /* From a worker's writer thread. */
    MESSAGE_PREPARED, /* prepared_message: the batch is durable in the journal */
    MESSAGE_APPLIED,  /* applied_message: the batch is durable in the shards; also sent after recovery */

    /* From a probe. */
    MESSAGE_HEARTBEAT,         /* no body; sent every second */
    MESSAGE_SAMPLE,            /* json_message: an event or the feed's paths.  Also see worker/sampler.h */
    MESSAGE_EMPTY_SPLIT,       /* split_end_message: the split ended without an event */
    MESSAGE_VALIDATION_RESULT, /* validation_message */

    /* To a sink or the web server. */
    MESSAGE_COMMITTED, /* committed_message.  A busy child skips some batches, but always gets the latest */
    MESSAGE_FINISH,    /* no body: deliver the last commit and exit 0, or exit 1 if that fails */

    /* From a sink or the web server: status_message.  From a backup process: json_message. */
    MESSAGE_STATUS,
};

/* A probe decodes at most this many events. */
constexpr int VALIDATION_EVENT_COUNT = 1000;

/* A batch ends after this many spills, so that commits continue during a large backfill. */
constexpr int SPILLS_MAX = 32;

/* A worker spends this part of its memory share on one batch, or on one spill of a larger batch. */
constexpr int BATCH_MEMORY_DIVISOR = 2;

static inline unsigned get_shard_worker_index(unsigned shard_index, unsigned worker_count)
{
    return shard_index % worker_count;
}

struct assignment {
    int64_t epoch, worker_index, worker_count;
    int64_t memory_bytes;           /* this worker's share */
    int64_t names_bytes;            /* budget for new store and category names in one batch; may be 0 */
    int64_t small_fetches_until_us; /* on the monotonic clock */
};

struct worker_setup {
    struct assignment assignment;
    cpu_set_t cpus;
};
void worker_setup_encode(const struct worker_setup *setup, struct buffer *out);
struct worker_setup worker_setup_decode(struct unpacker *in);

struct probe_setup {
    int64_t source_index;
    int64_t sample_count; /* how many events to send as MESSAGE_SAMPLE */

    /* The snapshot with which the samples' rows of declared tables are computed, if the id is not 0. */
    struct text dimensions_directory;
    int64_t dimensions_id;
};
void probe_setup_encode(const struct probe_setup *setup, struct buffer *out);
struct probe_setup probe_setup_decode(struct unpacker *in);

struct service_setup {
    struct text sink_name;   /* empty for the web server */
    int64_t term;            /* of this node's leadership; 0 without [cluster] */
    int64_t inherited_batch; /* earlier leaders delivered every change up to this batch */
};
void service_setup_encode(const struct service_setup *setup, struct buffer *out);
struct service_setup service_setup_decode(struct unpacker *in);

struct backup_setup {
    struct text destination;
    bool is_scheduled;
};
void backup_setup_encode(const struct backup_setup *setup, struct buffer *out);
struct backup_setup backup_setup_decode(struct unpacker *in);

struct barrier {
    int64_t batch;
    int64_t reject_bytes; /* the size of the rejects table at the previous commit */
    struct rules rules;
};
void barrier_encode(const struct barrier *barrier, struct buffer *out);
struct barrier barrier_decode(struct unpacker *in);

struct watermark_update {
    struct text store, zone;
    int64_t watermark_us;
};
void watermark_update_encode(const struct watermark_update *update, struct buffer *out);
struct watermark_update watermark_update_decode(struct unpacker *in);

struct full_message {
    int64_t spill_count; /* of the current batch; identifies a message that crossed a MESSAGE_SPILL */
};
void full_message_encode(const struct full_message *message, struct buffer *out);
struct full_message full_message_decode(struct unpacker *in);

struct split_end_message {
    uint64_t split_id;
    struct text error; /* `bytes` is nullptr unless the split failed */
};
void split_end_message_encode(const struct split_end_message *message, struct buffer *out);
struct split_end_message split_end_message_decode(struct unpacker *in);

struct over_budget_message {
    int64_t peak_resident_bytes;
};
void over_budget_message_encode(const struct over_budget_message *message, struct buffer *out);
struct over_budget_message over_budget_message_decode(struct unpacker *in);

struct source_report {
    int64_t read_count, rejected_count;
    int64_t absent_event_count; /* the worker's latest events, of any batch, that lack a mapped field */
    struct text absent_field;   /* the name of that field */
};

struct store_report {
    struct text name, zone;
    struct store_clock clock; /* of this batch alone */
};

/* Sales that named `currency`, and were counted unconverted because their store had none. */
struct currency_report {
    struct text store, currency;
    int64_t event_count;
};

struct split_report {
    uint64_t split_id;
    int64_t read_bytes;
};

/* What one reader thread read in one batch.  report_message_clear() frees the arrays. */
struct report_message {
    GArray *sources; /* of struct source_report, by source index */
    struct counters counters;
    GArray *stores;        /* of struct store_report: the stores that had events */
    GArray *categories;    /* of struct text: the categories that are new */
    GArray *currencies;    /* of struct currency_report */
    GArray *splits;        /* of struct split_report */
    struct text positions; /* for the catalog */
};
struct report_message report_message_new(void);
void report_message_clear(struct report_message *message);
void report_message_encode(const struct report_message *message, struct buffer *out);
struct report_message report_message_decode(struct unpacker *in);

/* What corrections did to one store in a batch. */
struct store_correction {
    struct text name;
    int64_t newest_us;                     /* of its moved events, or TIME_NONE */
    int64_t stale_from_us, stale_until_us; /* the windows of provisional entries that were dropped, or 0 */
};
void store_correction_encode(const struct store_correction *correction, struct buffer *out);
struct store_correction store_correction_decode(struct unpacker *in);

struct prepared_message {
    struct text store_corrections;          /* a list of encoded struct store_correction */
    int64_t duplicate_count;                /* events that dedupe dropped after a reader had counted them */
    struct shard_commit shards[SHARDS_MAX]; /* `batch` is 0 if this worker journaled no rows for the shard */
};
void prepared_message_encode(const struct prepared_message *message, struct buffer *out);
struct prepared_message prepared_message_decode(struct unpacker *in);

struct shard_usage {
    int64_t rows, file_bytes;
    int64_t rewritten_bytes; /* of existing pages, by the last apply */
    int64_t transaction_bytes, provisional_bytes;
    int64_t has_pending_moves; /* provisional entries can move or have expired, which takes another batch */
    int64_t table_rows[DECLARED_TABLES_MAX], table_bytes[DECLARED_TABLES_MAX]; /* by slot */
};

struct applied_message {
    bool is_owned[SHARDS_MAX];
    struct shard_usage shards[SHARDS_MAX]; /* valid where `is_owned` */
};
void applied_message_encode(const struct applied_message *message, struct buffer *out);
struct applied_message applied_message_decode(struct unpacker *in);

/* From any child, on its bootstrap socket, just before it exits. */
struct failure_message {
    bool is_permanent; /* restarting the child would not help */
    struct text error;
};
void failure_message_encode(const struct failure_message *message, struct buffer *out);
struct failure_message failure_message_decode(struct unpacker *in);

struct json_message {
    struct text json;
};
void json_message_encode(const struct json_message *message, struct buffer *out);
struct json_message json_message_decode(struct unpacker *in);

/* A probe's results since it started. */
struct validation_message {
    int64_t event_count, ended_split_count;
    bool is_validated;
    bool has_reached_limit;     /* the probe decodes no more events */
    struct text error, warning; /* empty if there is none */
};
void validation_message_encode(const struct validation_message *message, struct buffer *out);
struct validation_message validation_message_decode(struct unpacker *in);

struct committed_message {
    int64_t batch;
    int64_t is_caught_up;   /* the state holds all that the sources had when they were opened */
    int64_t resync_serial;  /* of a pending `resync`, or 0 */
    int64_t lease_until_us; /* monotonic; a sink must not write after this time */
};
void committed_message_encode(const struct committed_message *message, struct buffer *out);
struct committed_message committed_message_decode(struct unpacker *in);

struct status_message {
    int64_t delivered_batch; /* the last batch that a sink has delivered completely */
    struct text json;        /* an object, for `tillring status` */
};
void status_message_encode(const struct status_message *message, struct buffer *out);
struct status_message status_message_decode(struct unpacker *in);
