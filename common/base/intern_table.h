/* Maps names to dense indexes, in order of insertion.  Lookups are on the path of every event, so the tables
 * are small enough to stay in cache, and a name of up to 16 bytes is compared as two words.  A zeroed struct
 * is an empty table. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "common/base/text.h"

constexpr int NAME_INLINE_SIZE = 16;
constexpr int NAME_NOT_FOUND = -1;

/* A short name, zero-padded, or the hash of a longer name. */
struct intern_key {
    uint64_t first, second;
};

struct intern_table {
    uint32_t *slots;         /* 0 if empty; else (index + 1) << 8 | the name's size */
    unsigned shift;          /* the right shift from a hash to a slot */
    struct intern_key *keys; /* by index + 1; entry 0 matches no name */
    struct text *texts;      /* by index; NUL-terminated, and padded to NAME_INLINE_SIZE */
    uint32_t count;
    size_t longest;
    GStringChunk *storage;
    uint32_t *ranks, *by_rank, ranked; /* see intern_table_update_ranks() */
};

/* Returns the key of a padded name of up to NAME_INLINE_SIZE bytes. */
static inline struct intern_key intern_key_from_short(struct text name)
{
    static const uint8_t mask_bytes[2 * NAME_INLINE_SIZE] = {[0 ... NAME_INLINE_SIZE - 1] = 0xff};
    uint64_t masks[2], loaded[2];
    memcpy(masks, mask_bytes + NAME_INLINE_SIZE - name.size, sizeof masks);
    memcpy(loaded, name.bytes, sizeof loaded);
    return (struct intern_key){loaded[0] & masks[0], loaded[1] & masks[1]};
}

static inline size_t intern_table_get_home_slot(const struct intern_table *names, struct intern_key key)
{
    uint64_t mixed = key.first * 0x9e3779b97f4a7c15 + key.second;
    return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> names->shift;
}

static inline bool intern_table_slot_matches(const struct intern_table *names, uint32_t slot,
                                             struct intern_key key, size_t size)
{
    const struct intern_key *stored = &names->keys[slot >> 8];
    return (uint8_t)slot == MIN(size, UINT8_MAX) && stored->first == key.first &&
           stored->second == key.second;
}

int32_t intern_table_find(const struct intern_table *names, struct text name);

/* NAME_INLINE_SIZE bytes can be read from the start of `name`, however short it is. */
[[gnu::always_inline]] static inline int32_t intern_table_find_padded(const struct intern_table *names,
                                                                      struct text name)
{
    if (G_LIKELY(name.size <= NAME_INLINE_SIZE && names->slots)) {
        struct intern_key key = intern_key_from_short(name);
        const uint32_t *slot = &names->slots[intern_table_get_home_slot(names, key)];
        if (G_LIKELY(intern_table_slot_matches(names, *slot, key, name.size)) ||
            intern_table_slot_matches(names, *++slot, key, name.size))
            return (int32_t)(*slot >> 8) - 1;
    }
    return intern_table_find(names, name);
}

/* Returns the index of `name`, adding the name if it is new. */
uint32_t intern_table_add(struct intern_table *names, struct text name);

[[gnu::always_inline]] static inline uint32_t intern_table_add_padded(struct intern_table *names,
                                                                      struct text name)
{
    int32_t index = intern_table_find_padded(names, name);
    return G_LIKELY(index != NAME_NOT_FOUND) ? (uint32_t)index : intern_table_add(names, name);
}

/* Sorts the names by their bytes: `ranks` maps an index to its rank, and `by_rank` is the inverse. */
void intern_table_update_ranks(struct intern_table *names);
void intern_table_clear(struct intern_table *names);
