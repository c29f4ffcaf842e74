/* A transaction: the current version of one event of a source with `updates`.
 *
 * A transaction is encoded once, as a record, by the reader that decodes the event, and is stored in that
 * form.  worker/transactions/layout.h describes where. */
#pragma once

#include "common/state/contribution.h"

/* A 96-bit hash of the source and the id.  It alone selects the shard, so a removal that names no store finds
 * every transaction that it concerns in one shard. */
struct [[gnu::packed]] transaction_id {
    uint64_t high;
    uint32_t low;
};

struct transaction_key {
    struct transaction_id id;
    uint8_t kind;      /* an enum event_kind */
    struct text store; /* empty for an identity across stores, and for a removal that names no store */
};

/* Where a record was read, which orders records that have no version. */
struct record_position {
    struct text split;
    uint64_t identity; /* of the split's content */
    int64_t offset, timestamp_us;
};

struct transaction {
    struct transaction_key key;
    bool is_removed;
    bool has_version;
    bool is_version_inherited; /* a removal that had no version keeps that of the record it removed */
    total version;
    uint64_t source_hash;
    struct record_position position;

    /* A removal keeps the store and window of what it removed, or else has the time at which it was read. */
    struct text store;
    int64_t start_s, span_s;

    struct text contribution; /* empty for a removal */
};

/* A record is this header, the position's offset and timestamp, the version if there is one, the store and
 * window if TRANSACTION_HAS_WINDOW, and the contribution.  What consecutive records share is kept outside
 * them, as an origin: the source's hash, and the split's identity and name. */
struct [[gnu::packed]] transaction_header {
    struct transaction_id id; /* little-endian */
    uint8_t flags;            /* the kind, and enum transaction_flag */
    uint8_t origin_index;     /* in the block that stores the record */
};

/* Stored: never renumber. */
enum transaction_flag : uint8_t {
    TRANSACTION_KIND_MASK = 7,
    TRANSACTION_KEY_HAS_STORE = 8,
    TRANSACTION_IS_REMOVED = 16,
    TRANSACTION_HAS_VERSION = 32,
    TRANSACTION_IS_VERSION_INHERITED = 64,
    TRANSACTION_HAS_WINDOW = 128, /* otherwise they are those of the contribution's first entry */
};

constexpr size_t TRANSACTION_PREFIX_SIZE_MAX = sizeof(struct transaction_header) + 4 * PACKED_INT_SIZE_MAX;

/* Writes a record up to and including its version, and returns the end. */
static inline char *transaction_put_prefix(char *at, struct transaction_id id, uint8_t flags,
                                           const struct record_position *position, total version)
{
    struct transaction_header header = {{htole64(id.high), htole32(id.low)}, flags, 0};
    at = put_int(put_int(mempcpy(at, &header, sizeof header), position->offset), position->timestamp_us);
    return flags & TRANSACTION_HAS_VERSION ? put_int(put_int(at, (int64_t)(version >> 64)), (int64_t)version)
                                           : at;
}

static inline struct transaction_id transaction_record_get_id(const char *record)
{
    const struct transaction_header *header = (const void *)record;
    return (struct transaction_id){le64toh(header->id.high), le32toh(header->id.low)};
}

uint64_t transaction_hash_source(const char *source_name);

void transaction_pack(const struct transaction *transaction, struct buffer *out);
void transaction_pack_origin(uint64_t source_hash, const struct record_position *position,
                             struct buffer *out);

/* With an empty `origin`, the source hash and the split are zero. */
struct transaction transaction_unpack(struct text record, struct text origin);

/* Orders keys by id.  Of one id, the keys without a store come first, and of those EVENT_KIND_ANY. */
int transaction_key_compare(const struct transaction_key *a, const struct transaction_key *b);

/* Returns a negative number if `a` is the earlier record, and 0 if their order is unknown. */
int record_position_compare(const struct record_position *a, const struct record_position *b);

/* True if `candidate`, which arrived after `current`, replaces it. */
bool transaction_supersedes(const struct transaction *candidate, const struct transaction *current);
