#include "common/state/transaction.h"

#include <xxhash.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

uint64_t transaction_hash_source(const char *source_name)
{
    return XXH3_64bits(source_name, strlen(source_name));
}

static bool has_window_of_contribution(const struct transaction *transaction)
{
    if (!transaction->contribution.size)
        return false;
    struct store_window window = contribution_get_window(transaction->contribution);
    return window.start_s == transaction->start_s && window.span_s == transaction->span_s;
}

void transaction_pack(const struct transaction *transaction, struct buffer *out)
{
    const struct transaction_key *key = &transaction->key;
    uint8_t flags = key->kind | TRANSACTION_KEY_HAS_STORE * (key->store.size > 0) |
                    TRANSACTION_IS_REMOVED * transaction->is_removed |
                    TRANSACTION_HAS_VERSION * transaction->has_version |
                    TRANSACTION_IS_VERSION_INHERITED * transaction->is_version_inherited |
                    TRANSACTION_HAS_WINDOW * !has_window_of_contribution(transaction);
    char *start = buffer_reserve(out, TRANSACTION_PREFIX_SIZE_MAX);
    out->size +=
        transaction_put_prefix(start, key->id, flags, &transaction->position, transaction->version) - start;
    if (flags & TRANSACTION_HAS_WINDOW) {
        pack_text(out, key->store.size ? key->store : transaction->store);
        pack_int(out, transaction->start_s);
        pack_int(out, transaction->span_s);
    }
    buffer_append_text(out, transaction->contribution);
}

void transaction_pack_origin(uint64_t source_hash, const struct record_position *position, struct buffer *out)
{
    pack_int(out, (int64_t)source_hash);
    pack_int(out, (int64_t)position->identity);
    buffer_append_text(out, position->split);
}

[[gnu::flatten]] struct transaction transaction_unpack(struct text record, struct text origin)
{
    INVARIANT(record.size > sizeof(struct transaction_header));
    uint8_t flags = ((const struct transaction_header *)record.bytes)->flags;
    struct transaction transaction;
    transaction.key =
        (struct transaction_key){transaction_record_get_id(record.bytes), flags & TRANSACTION_KIND_MASK, {}};
    transaction.is_removed = flags & TRANSACTION_IS_REMOVED;
    transaction.has_version = flags & TRANSACTION_HAS_VERSION;
    transaction.is_version_inherited = flags & TRANSACTION_IS_VERSION_INHERITED;
    struct unpacker in = unpacker_from_text(origin);
    transaction.source_hash = unpack_int(&in);
    transaction.position.identity = unpack_int(&in);
    transaction.position.split = unpacker_get_remaining(&in);

    in = unpacker_from_text(record);
    in.next += sizeof(struct transaction_header);
    transaction.position.offset = unpack_int(&in);
    transaction.position.timestamp_us = unpack_int(&in);
    transaction.version = transaction.has_version ? unpack_int(&in) * ((total)1 << 64) : 0;
    transaction.version += transaction.has_version ? (uint64_t)unpack_int(&in) : 0;
    transaction.contribution = unpacker_get_remaining(&in);
    int64_t entry_kind = flags & TRANSACTION_HAS_WINDOW ? ENTRY_WINDOW : unpack_int(&in);
    transaction.store = unpack_text(&in);
    transaction.start_s = unpack_int(&in);
    transaction.span_s = unpack_int(&in);
    INVARIANT(!in.failed && entry_kind == ENTRY_WINDOW);
    if (flags & TRANSACTION_HAS_WINDOW)
        transaction.contribution = unpacker_get_remaining(&in);
    if (flags & TRANSACTION_KEY_HAS_STORE)
        transaction.key.store = transaction.store;
    return transaction;
}

int transaction_key_compare(const struct transaction_key *a, const struct transaction_key *b)
{
    if (a->id.high != b->id.high || a->id.low != b->id.low)
        return a->id.high != b->id.high ? COMPARE(a->id.high, b->id.high) : COMPARE(a->id.low, b->id.low);
    int order = text_compare(a->store, b->store);
    return order ? order : COMPARE(b->kind, a->kind);
}

static bool is_same_split(const struct record_position *a, const struct record_position *b)
{
    return a->identity == b->identity && text_equal(a->split, b->split);
}

int record_position_compare(const struct record_position *a, const struct record_position *b)
{
    if (is_same_split(a, b))
        return COMPARE(a->offset, b->offset);
    return a->timestamp_us != b->timestamp_us ? COMPARE(a->timestamp_us, b->timestamp_us)
                                              : text_compare(a->split, b->split);
}

bool transaction_supersedes(const struct transaction *candidate, const struct transaction *current)
{
    bool is_later = record_position_compare(&candidate->position, &current->position) >= 0;
    if (candidate->has_version && current->has_version) {
        if (candidate->version == current->version)
            return candidate->is_removed && !current->is_removed;
        /* A removal without a version also covers a higher version that precedes it but is read after it. */
        return candidate->version > current->version && (is_later || !current->is_version_inherited);
    }
    /* Between splits, a removal without a version wins against a versioned event in either order. */
    const struct transaction *event = candidate->is_removed ? current : candidate;
    if (candidate->is_removed != current->is_removed && event->has_version &&
        !is_same_split(&candidate->position, &current->position))
        return candidate->is_removed;
    return is_later;
}
