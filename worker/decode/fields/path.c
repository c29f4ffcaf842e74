/* Builds the tree of mapped paths. */
#include "worker/decode/fields/path.h"

static_assert(2 * (SLOTS_MAX - SLOT_FIRST_MAPPED) < PATH_TABLE_SIZE,
              "a slot adds at most two children, and a search ends at a gap");

struct path *path_new(struct path *parent)
{
    struct path *root = parent;
    while (root && root->parent)
        root = root->parent;
    if (root && root->last_id == (1 << PATH_ID_BITS) - 1)
        return nullptr;
    struct path *path = g_new0(struct path, 1);
    path->parent = parent;
    path->id = ++(root ?: path)->last_id;
    return path;
}

void path_free(struct path *path)
{
    if (!path)
        return;
    for (size_t i = 0; i < PATH_TABLE_SIZE; i++)
        path_free(path->children[i]);
    for (size_t i = 0; i < path->item_count; i++)
        path_free(path->items[i]);
    g_free(path->items);
    path_free(path->line);
    g_free((char *)path->key.bytes);
    g_free(path);
}

static vector load_key_prefix(struct text key)
{
    return vector_load_prefix(key.bytes, MIN(key.size, sizeof(vector)));
}

/* The index of the key in `children`, or of the empty entry where it belongs. */
static size_t find_child_index(const struct path *path, struct text key)
{
    size_t index = path_hash_key(load_key_prefix(key), key.size);
    while (path->children[index] && !text_equal(path->children[index]->key, key))
        index = (index + 1) % PATH_TABLE_SIZE;
    return index;
}

const struct path *path_find_child(const struct path *path, struct text key)
{
    return path->children[find_child_index(path, key)];
}

static struct path *add_child(struct path *path, const char *name, size_t size)
{
    g_autofree char *padded = memcpy(g_malloc0(size + sizeof(vector)), name, size);
    struct path **child = &path->children[find_child_index(path, (struct text){padded, size})];
    if (!*child && (*child = path_new(path))) {
        (*child)->key_prefix = load_key_prefix((struct text){padded, size});
        (*child)->key = (struct text){g_steal_pointer(&padded), size};
    }
    return *child;
}

static struct path *add_item(struct path *path, unsigned index)
{
    if (index >= path->item_count)
        path->items = g_renew(struct path *, path->items, index + 1);
    while (index >= path->item_count)
        path->items[path->item_count++] = nullptr;
    struct path **item = &path->items[index];
    if (!*item && (*item = path_new(path))) {
        (*item)->is_item = true;
        (*item)->item_index = (uint16_t)index;
    }
    return *item;
}

size_t path_parse_index(const char *text, unsigned *index)
{
    if (text[0] != '[' || !g_ascii_isdigit(text[1]) || (text[1] == '0' && text[2] != ']'))
        return 0;
    char *end;
    uint64_t value = g_ascii_strtoull(text + 1, &end, 10);
    *index = (unsigned)value;
    return *end == ']' && value <= PATH_INDEX_MAX ? (size_t)(end + 1 - text) : 0;
}

/* Whether `text` is any number of indexes, up to a dot or its end. */
static bool is_key_end(const char *text)
{
    unsigned index;
    for (size_t size; (size = path_parse_index(text, &index));)
        text += size;
    return *text == '.' || !*text;
}

static void mark_slot_below(struct path *path, uint8_t slot)
{
    path->slots_below |= slot_set_of(slot);
    path->has_slots_below = true;
}

struct path *path_add(struct path *root, const char *dotted, bool flat, uint8_t slot)
{
    size_t size = flat ? strlen(dotted) : 0;
    while (!is_key_end(dotted + size))
        size++;
    mark_slot_below(root, slot);
    struct path *child = add_child(root, dotted, size);
    dotted += size;
    for (unsigned index; child && (size = path_parse_index(dotted, &index)); dotted += size) {
        mark_slot_below(child, slot);
        child = add_item(child, index);
    }
    if (child && *dotted)
        return path_add(child, dotted + 1, flat, slot);
    if (child)
        child->slot = slot;
    return child;
}
