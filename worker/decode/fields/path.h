/* The mapped paths as a tree, which scanners descend key by key.  For a value at the node `path`, in the row
 * `slots`, a scanner stores the kind and value in `path->slot`, and then:
 *
 *   - If `path->line` is set, the node is a list: of lines, or of elements that hold lines.  For an array,
 * even an empty one, or a lone object that is not empty, it calls path_begin_list().  For each object it
 * calls path_add_element(), and scans the members into the new row from `path->line`.  For any other item it
 *     stores the kind in SLOT_INVALID_LINE of `raw->event`.  Lists may nest.
 *   - Otherwise it scans an object's members from path_find_child(), and an array's items from
 *     path_find_item(), into `slots`.  An empty object or array is KIND_NULL.
 */
#pragma once

#include "common/base/simd128.h"
#include "worker/decode/fields/raw_fields.h"

constexpr int PATH_TABLE_BITS = 9;
constexpr int PATH_TABLE_SIZE = 1 << PATH_TABLE_BITS;

constexpr int PATH_INDEX_MAX = 9999; /* in a[INDEX] */
constexpr int PATH_ID_BITS = 12;
constexpr int LISTS_MAX = 16;

struct path {
    vector key_prefix; /* the key's first 16 bytes, zero-padded */
    struct text key;
    uint16_t id, last_id; /* `last_id` is the root's id counter */
    uint8_t slot;
    bool has_slots_below;
    slot_set slots_below; /* excluding the slots inside lines */
    struct path *parent;

    struct path *line; /* only for a list: the root for each of its elements */
    uint8_t list_id;   /* from 1 to LISTS_MAX */
    bool is_only_list;

    bool is_item; /* the node is `parent->items[item_index]` */
    uint16_t item_index, item_count;
    struct path **items; /* nullptr for an index that is not mapped; a list has none */

    struct path *children[PATH_TABLE_SIZE];
};

/* Returns nullptr if the tree has no id left. */
struct path *path_new(struct path *parent);
void path_free(struct path *path);

/* Returns the size of the "[INDEX]" that starts `text`, or 0.  Any other bracket is part of a key. */
size_t path_parse_index(const char *text, unsigned *index);

/* Returns the path's last node, adding nodes as needed, or nullptr if the tree has no id left.  "a[0].b" is
 * three steps or, if `flat`, one key with that spelling. */
struct path *path_add(struct path *root, const char *dotted, bool flat, uint8_t slot);

/* nullptr for an index that is not mapped. */
static inline const struct path *path_find_item(const struct path *path, size_t index)
{
    return index < path->item_count ? path->items[index] : nullptr;
}

/* Starts the list in the row `slots`, in place of the elements of an earlier occurrence of its key. */
static inline void path_begin_list(const struct path *list, struct raw_fields *raw, struct slots slots)
{
    SLOT_KIND(slots, list->slot) = KIND_ARRAY;
    SLOT_VALUE(slots, list->slot).integer = raw->line_row_count;
    if (list->is_only_list || !SLOT_KIND(raw->event, SLOT_LIST))
        *raw->lines = (struct line_range){raw->line_row_count, 0};
    SLOT_KIND(raw->event, SLOT_LIST) = true;
    raw->list_id = list->list_id;
}

/* As raw_fields_add_line(), for an element of `list`. */
[[nodiscard]] static inline bool path_add_element(const struct path *list, struct raw_fields *raw,
                                                  struct slots *element)
{
    raw->list_id = list->list_id;
    return raw_fields_add_line(raw, element);
}

ALWAYS_INLINE size_t path_hash_key(vector key_prefix, size_t size)
{
    return word_hash(word_load(&key_prefix) + size, PATH_TABLE_BITS);
}

/* nullptr for a key that is not mapped.  Sixteen bytes of `key` can be read. */
const struct path *path_find_child(const struct path *path, struct text key);

/* As path_find_child(), with no function call for most keys. */
ALWAYS_INLINE const struct path *path_find_child_fast(const struct path *path, struct text key)
{
    if (G_LIKELY(key.size <= sizeof(vector))) {
        vector key_prefix = vector_load_prefix(key.bytes, key.size);
        const struct path *child = path->children[path_hash_key(key_prefix, key.size)];
        if (!child || G_LIKELY(child->key.size == key.size &&
                               lanes_to_bitmask(child->key_prefix == key_prefix) == 0xffff))
            return child;
    }
    return path_find_child(path, key);
}
