/* The reader's side of `updates`: encodes each version or removal for the writer that keeps its transaction.
 * worker/correction/update_resolver.h decides which of them count. */
#pragma once

#include "common/input/record.h"
#include "common/state/run.h"
#include "common/state/transaction.h"
#include "worker/decode/fields/event.h"

enum update_flag {
    UPDATE_IS_IGNORED =
        1, /* outside `from` and `until`: removes earlier versions, and is already `ignored` */
    UPDATE_IS_AMENDMENT = 2, /* the complete form of a truncated CSV row, which it replaces at any version */
    UPDATE_IS_RETRY = 4,     /* a retried reject */
    UPDATE_IS_MOVE =
        8, /* made by the writer: has only a key, and moves the transaction's provisional parts */
    UPDATE_IS_REJECTED = 16, /* set by the writer */
    UPDATE_IS_ORIGIN = 32,   /* not an update: holds the origin of those that follow it */
};

/* An update is this header, a transaction's record and, with `late = drop`, the body of the reject row for
 * the event, without a reason. */
struct [[gnu::packed]] update_header {
    uint32_t size, record_size;
    uint16_t store_hash; /* index_hash_store() of the key's store */
    uint8_t flags;
    uint8_t contribution_offset; /* in the record; 0 if there is no contribution */
};

static inline struct text update_get_record(const struct update_header *update)
{
    return (struct text){(const char *)(update + 1), update->record_size};
}

static inline struct text update_get_reject(const struct update_header *update)
{
    return (struct text){(const char *)(update + 1) + update->record_size,
                         update->size - sizeof *update - update->record_size};
}

/* Appends the UPDATE_IS_MOVE of the transaction whose key is in `record`. */
void update_append_move(struct buffer *out, struct text record);

/* What the updates of one block share.  The reader sets it before it filters the block. */
struct update_origin {
    uint64_t source_hash;
    bool is_across_stores; /* the identity is the id alone */
    unsigned flags;
    struct record_position position; /* only a retried reject has its own `offset` */

    /* Set with `late = drop`.  Returns the record as a reject. */
    struct reject (*describe_record)(void *context, const struct record *record);
    void *context;

    bool is_encoded; /* set by the outbox */
};

struct update_outbox {
    struct buffer updates[SHARDS_MAX];
    unsigned shard_count;
    struct update_origin origin;
    size_t charged_bytes; /* the memory that the buffered updates need on their way to the journal */

    size_t update_offset;              /* of the open update, in its buffer */
    size_t previous_sizes[SHARDS_MAX]; /* of the buffers, when they were last appended to */

    /* The generation rises whenever the encoded origin changes. */
    struct buffer encoded_origin;
    uint64_t origin_generation, shard_origin_generations[SHARDS_MAX];
};

/* Starts a version.  Append its contribution to the returned buffer, and then end it. */
struct buffer *update_outbox_begin_version(struct update_outbox *outbox, const struct record *record,
                                           const struct event *event);
void update_outbox_end_version(struct update_outbox *outbox, const struct record *record,
                               const struct event *event, struct buffer *out);

/* The removal is remembered as long as a window that starts at `us`. */
void update_outbox_add_removal(struct update_outbox *outbox, const struct record *record,
                               const struct event *event, int64_t us, unsigned flags);
