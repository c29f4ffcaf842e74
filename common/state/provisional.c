#include "common/state/provisional.h"

#include "common/base/log.h"

/* A key is the kind, the shard, the dimension, the name's size, the name, the read time and the nonce. */
constexpr size_t KEY_NAME_OFFSET = 4;
constexpr size_t KEY_SUFFIX_SIZE = KEY_TIME_SIZE + sizeof(uint64_t);

struct text provisional_make_name(struct text store, struct text sku, char storage[static NAME_SIZE_MAX],
                                  enum missing_dimension *dimension)
{
    size_t size = store.size + 1 + sku.size;
    *dimension = !store.size                         ? MISSING_PRODUCT
                 : !sku.size || size > NAME_SIZE_MAX ? MISSING_STORE
                                                     : MISSING_BOTH;
    if (*dimension != MISSING_BOTH)
        return store.size ? store : sku;
    memcpy(storage, store.bytes, store.size);
    storage[store.size] = '\0';
    memcpy(storage + store.size + 1, sku.bytes, sku.size);
    return (struct text){storage, size};
}

bool provisional_name_has_arrived(const struct dimensions *dimensions, enum missing_dimension dimension,
                                  struct text name)
{
    if (dimension != MISSING_BOTH)
        return (dimension == MISSING_STORE ? dimensions_has_store : dimensions_has_product)(dimensions, name);
    size_t store_size = strnlen(name.bytes, name.size);
    return dimensions_has_store(dimensions, (struct text){name.bytes, store_size}) ||
           dimensions_has_product(dimensions,
                                  (struct text){name.bytes + store_size + 1, name.size - store_size - 1});
}

size_t provisional_entry_begin(const struct provisional_entry *entry, struct buffer *out)
{
    pack_int(out, ENTRY_PROVISIONAL);
    size_t offset = pack_begin_binary(out);
    pack_int(out, entry->role);
    pack_int(out, entry->dimension);
    pack_text(out, entry->name);
    pack_text(out, entry->event);
    buffer_append_text(out, entry->contribution);
    return offset;
}

struct provisional_entry provisional_entry_unpack(struct text payload)
{
    struct unpacker in = unpacker_from_text(payload);
    struct provisional_entry entry;
    entry.role = unpack_int(&in);
    entry.dimension = unpack_int(&in);
    entry.name = unpack_text(&in);
    entry.event = unpack_text(&in);
    entry.contribution = unpacker_get_remaining(&in);
    INVARIANT(!in.failed);
    return entry;
}

struct store_window provisional_entry_get_window(const struct provisional_entry *entry)
{
    return contribution_get_window(entry->contribution);
}

struct text provisional_key_pack(const struct provisional_key *fields, struct key *key)
{
    key->bytes[0] = KEY_FIRST_KIND + ROW_PROVISIONAL;
    key->bytes[1] = (char)fields->shard_index;
    key->bytes[2] = (char)fields->dimension;
    key->bytes[3] = (char)fields->name.size;
    char *suffix = mempcpy(key->bytes + KEY_NAME_OFFSET, fields->name.bytes, fields->name.size);
    big_endian_put(suffix, fields->read_s, KEY_TIME_SIZE);
    big_endian_put(suffix + KEY_TIME_SIZE, fields->nonce, sizeof fields->nonce);
    key->size = KEY_NAME_OFFSET + fields->name.size + KEY_SUFFIX_SIZE;
    return (struct text){key->bytes, key->size};
}

struct provisional_key provisional_key_unpack(struct text key)
{
    INVARIANT(key.size > KEY_NAME_OFFSET + KEY_SUFFIX_SIZE);
    const char *suffix = key.bytes + key.size - KEY_SUFFIX_SIZE;
    return (struct provisional_key){
        .shard_index = (uint8_t)key.bytes[1],
        .dimension = (uint8_t)key.bytes[2],
        .name = {key.bytes + KEY_NAME_OFFSET, key.size - KEY_NAME_OFFSET - KEY_SUFFIX_SIZE},
        .read_s = (int64_t)big_endian_get(suffix, KEY_TIME_SIZE),
        .nonce = big_endian_get(suffix + KEY_TIME_SIZE, sizeof(uint64_t))};
}

struct unpacker provisional_row_get_entries(struct text body)
{
    struct unpacker in = unpacker_from_text(body);
    unpack_int(&in);
    return in;
}

void provisional_filter(struct text body, int64_t batch, window_predicate *should_keep, void *context,
                        struct buffer *out)
{
    size_t initial_size = out->size;
    struct unpacker in = provisional_row_get_entries(body);
    for (struct contribution_entry entry; contribution_next(&in, &entry);) {
        struct provisional_entry provisional = provisional_entry_unpack(entry.payload);
        struct store_window window = provisional_entry_get_window(&provisional);
        if (!should_keep(context, &window))
            continue;
        if (out->size == initial_size)
            pack_int(out, batch);
        contribution_put_payload(out, ENTRY_PROVISIONAL, entry.payload);
    }
}
