#include "coordinator/file_index/change_log.h"

#include "common/base/digest.h"
#include "common/base/log.h"

constexpr size_t SLOT_COUNT_MIN = 256;

struct change_slot {
    uint32_t hash;   /* of the key; never 0, which marks an empty slot */
    uint32_t offset; /* in `rows` */
};

static uint32_t hash_key(struct text key)
{
    return (uint32_t)digest_text(key) | UINT32_C(1) << 31;
}

static struct unpacker open_rows(const struct change_log *log, size_t offset)
{
    return unpacker_from_text((struct text){log->rows.bytes + offset, log->rows.size - offset});
}

/* Returns the key's slot, or the empty one where it belongs.  Leaves `row` at the value of a key that is
 * found.
 */
static struct change_slot *find_slot(const struct change_log *log, struct text key, uint32_t hash,
                                     struct unpacker *row)
{
    for (size_t index = hash;; index++) {
        struct change_slot *slot = &log->slots[index & (log->slot_count - 1)];
        if (!slot->hash ||
            (slot->hash == hash && (*row = open_rows(log, slot->offset), text_equal(unpack_text(row), key))))
            return slot;
    }
}

static void grow_slots(struct change_log *log)
{
    size_t slot_count = MAX(2 * log->slot_count, SLOT_COUNT_MIN);
    struct change_slot *slots = g_new0(struct change_slot, slot_count);
    for (size_t i = 0; i < log->slot_count; i++) {
        size_t index = log->slots[i].hash;
        if (!index)
            continue;
        while (slots[index & (slot_count - 1)].hash)
            index++;
        slots[index & (slot_count - 1)] = log->slots[i];
    }
    g_free(log->slots);
    log->slots = slots;
    log->slot_count = slot_count;
}

void change_log_clear(struct change_log *log)
{
    buffer_free(&log->rows);
    g_free(log->slots);
    *log = (struct change_log){};
}

struct text change_log_get(const struct change_log *log, struct text key)
{
    struct unpacker row;
    return log->slots && find_slot(log, key, hash_key(key), &row)->hash ? unpack_text(&row) : (struct text){};
}

void change_log_put(struct change_log *log, struct text key, struct text value)
{
    INVARIANT(log->rows.size <= UINT32_MAX);
    if (2 * log->key_count >= log->slot_count)
        grow_slots(log);
    uint32_t hash = hash_key(key);
    struct unpacker row;
    struct change_slot *slot = find_slot(log, key, hash, &row);
    if (slot->hash) {
        unpack_text(&row);
        log->replaced_bytes += (size_t)((const char *)row.next - log->rows.bytes) - slot->offset;
    } else {
        log->key_count++;
    }
    *slot = (struct change_slot){hash, (uint32_t)log->rows.size};
    pack_text(&log->rows, key);
    pack_text(&log->rows, value);
}

void change_log_put_rows(struct change_log *log, struct text rows)
{
    for (struct unpacker in = unpacker_from_text(rows); unpacker_has_more(&in);) {
        struct text key = unpack_text(&in);
        change_log_put(log, key, unpack_text(&in));
    }
}

void change_log_compact(struct change_log *log, size_t start)
{
    struct change_log compacted = {};
    for (struct unpacker in = open_rows(log, start); unpacker_has_more(&in);) {
        struct text key = unpack_text(&in), value = unpack_text(&in);
        if (change_log_get(log, key).bytes == value.bytes)
            change_log_put(&compacted, key, value);
    }
    change_log_clear(log);
    *log = compacted;
}
