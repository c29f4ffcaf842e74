/* Reads a shard's transactions (layout.h).  Everything that is returned is borrowed from the rows, and is
 * valid until the shard's LMDB transaction ends or writes. */
#pragma once

#include "worker/runtime/row_sources.h"
#include "worker/transactions/index.h"

struct transaction_block {
    int64_t number, batch;
    size_t record_count; /* 0 if there is no such block */
    struct text records, origins;
    const char *offsets;
};

struct transaction_block transaction_block_from_body(int64_t number, struct text body);
struct transaction transaction_block_get(const struct transaction_block *block, size_t record_index);

static inline uint64_t transaction_block_get_location(const struct transaction_block *block,
                                                      size_t record_index)
{
    return (uint64_t)block->number << RECORD_INDEX_BITS | record_index;
}

/* The shard of `sources` may be nullptr, which stands for one without rows. */
[[nodiscard]] bool transaction_store_read_head(const struct row_sources *sources,
                                               struct transaction_log_head *head, GError **error);

/* Finds the first block whose number is at least `number`.  Its records may be obsolete. */
[[nodiscard]] bool transaction_store_seek_block(struct shard *shard, int64_t number,
                                                struct transaction_block *block, GError **error);

/* The current transactions whose hash matches a probe. */
struct transaction_matches {
    struct entry_list list; /* sorted */
    struct text *bodies;    /* of the block of each entry */
};

/* `probes` are sorted and disjoint. */
[[nodiscard]] bool transaction_store_find_entries(const struct row_sources *sources,
                                                  const struct entry_list *probes, struct entry_list *entries,
                                                  GError **error);

/* As above, and also reads the blocks. */
[[nodiscard]] bool transaction_store_find(const struct row_sources *sources, const struct entry_list *probes,
                                          struct transaction_matches *matches, GError **error);

struct transaction transaction_matches_get(const struct transaction_matches *matches, size_t index);

/* For a caller that gets the matches in order, and is at `index`: prefetches the records that follow. */
void transaction_matches_prefetch(const struct transaction_matches *matches, size_t index);

void transaction_matches_free(struct transaction_matches *matches);
