/* How a shard stores its transactions (common/state/transaction.h), in rows of the kind ROW_TRANSACTION.
 *
 * Records are appended to a log of blocks, and found through a hash index.  The index is a set of sorted
 * runs: each batch adds one, and the compactor merges them in tiers.  A new id thus costs no random write,
 * and a batch's lookups pass through each run once, in key order.  To the journal, snapshots and backups
 * these are ordinary rows, of which the later replaces the earlier.
 *
 * A key is the kind, the shard, a section and a number.  Blocks and runs take their numbers from one counter.
 *
 *     section             number    rest of the key   body, after the batch
 *     SECTION_BLOCKS      the block                   records, origins, offsets and struct block_trailer
 *     SECTION_FIRST_TIER  the run   the last entry    the `high` of each entry, then each `low`
 *     SECTION_HEAD        0                           struct transaction_log_head */
#pragma once

#include "common/state/transaction.h"

/* Stored: never renumber.  Tier N is section SECTION_FIRST_TIER + N. */
enum : uint8_t { SECTION_BLOCKS = 0, SECTION_FIRST_TIER = 1, SECTION_HEAD = 255 };

constexpr size_t SECTION_NUMBER_SIZE = 5;
constexpr size_t SECTION_KEY_SIZE = 3 + SECTION_NUMBER_SIZE;

/* A body of this size fills one LMDB page.  A lookup verifies a whole row, so rows are no larger. */
constexpr size_t PAGE_BODY_SIZE = 4072;

struct transaction_log_head {
    int64_t next_number;
    int64_t record_count;   /* in the blocks */
    int64_t obsolete_count; /* of those, the records whose index entry has been cancelled */
    int64_t sweep_number;   /* the block at which the compactor resumes */
};

#define LOG_HEAD_FIELDS(head)                                                                                \
    &(head)->next_number, &(head)->record_count, &(head)->obsolete_count, &(head)->sweep_number

/* A record's location is its block's number, and in the low bits its index in that block. */
constexpr int RECORD_INDEX_BITS = 8;
constexpr size_t LOG_BLOCK_RECORDS_MAX = 1 << RECORD_INDEX_BITS;

/* Like the 16-bit offsets before it, little-endian. */
struct [[gnu::packed]] block_trailer {
    uint32_t origins_size;
    uint16_t record_count;
};

static inline struct text section_make_key(struct key *key, unsigned shard_index, uint8_t section,
                                           int64_t number)
{
    key->bytes[0] = KEY_FIRST_KIND + ROW_TRANSACTION;
    key->bytes[1] = (char)shard_index;
    key->bytes[2] = (char)section;
    big_endian_put(key->bytes + 3, number, SECTION_NUMBER_SIZE);
    key->size = SECTION_KEY_SIZE;
    return (struct text){key->bytes, key->size};
}

/* Returns -1 for an empty key, or one of another kind. */
static inline int key_get_section(struct text key)
{
    return key.size >= SECTION_KEY_SIZE && key_get_kind(key) == ROW_TRANSACTION ? (uint8_t)key.bytes[2] : -1;
}

static inline bool key_is_in_index(struct text key)
{
    return key_get_section(key) >= SECTION_FIRST_TIER && key_get_section(key) < SECTION_HEAD;
}

static inline int64_t key_get_section_number(struct text key)
{
    return (int64_t)big_endian_get(key.bytes + 3, SECTION_NUMBER_SIZE);
}

static inline struct unpacker body_skip_batch(struct text body)
{
    struct unpacker in = unpacker_from_text(body);
    unpack_int(&in);
    return in;
}
