#include "common/recount/date_index.h"

#include "common/state/fields.h"

/* Every commit record holds each partition's index. */
constexpr guint ENTRIES_MAX = 64;

#define ENTRY_FIELDS(it)                                                                                     \
    &(it)->times.min_us, &(it)->times.max_us, &(it)->times.kinds, &(it)->first_offset, &(it)->end_offset,    \
        &(it)->is_lost

static struct date_entry *get_entry(const GArray *index, guint position)
{
    return &g_array_index(index, struct date_entry, position);
}

GArray *date_index_new(void)
{
    return g_array_new(false, false, sizeof(struct date_entry));
}

static void extend_entry(struct date_entry *entry, const struct date_entry *added)
{
    *entry = (struct date_entry){{MIN(entry->times.min_us, added->times.min_us),
                                  MAX(entry->times.max_us, added->times.max_us),
                                  entry->times.kinds | added->times.kinds},
                                 MIN(entry->first_offset, added->first_offset),
                                 MAX(entry->end_offset, added->end_offset),
                                 entry->is_lost | added->is_lost};
}

struct date_entry *date_index_add(GArray *index, const struct date_entry *entry)
{
    int64_t day_start_us = round_down(entry->times.min_us, DAY_US);
    guint low = 0;
    for (guint high = index->len; low < high;) {
        guint middle = (low + high) / 2;
        if (get_entry(index, middle)->times.min_us < day_start_us)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < index->len && get_entry(index, low)->times.min_us < day_start_us + DAY_US)
        extend_entry(get_entry(index, low), entry);
    else
        g_array_insert_vals(index, low, entry, 1);
    return get_entry(index, low);
}

void date_index_compact(GArray *index, int64_t beginning_offset)
{
    /* A deleted entry that is far from its neighbour, as a wrong clock makes one, would otherwise make every
     * date between them look deleted. */
    for (guint i = 0; i + 1 < index->len;) {
        struct date_entry *entry = get_entry(index, i), *next = entry + 1;
        bool are_deleted = MAX(entry->end_offset, next->end_offset) <= beginning_offset &&
                           next->times.min_us - entry->times.max_us < 2 * DAY_US;
        if (!are_deleted && index->len <= ENTRIES_MAX) {
            i++;
            continue;
        }
        extend_entry(entry, next);
        g_array_remove_index(index, i + 1);
    }
}

void date_index_mark_lost(GArray *index, int64_t offset)
{
    for (guint i = 0; i < index->len; i++) {
        struct date_entry *entry = get_entry(index, i);
        if (entry->end_offset <= offset)
            continue;
        entry->is_lost = true;
        entry->first_offset = MIN(entry->first_offset, offset);
        entry->end_offset = offset;
    }
}

void date_index_pack(const GArray *index, struct buffer *out)
{
    pack_array(out, index->len);
    for (guint i = 0; i < index->len; i++)
        pack_fields(out, ENTRY_FIELDS(get_entry(index, i)));
}

void date_index_unpack(GArray *index, struct unpacker *in)
{
    for (size_t remaining = unpack_array(in); remaining && !in->failed; remaining--) {
        struct date_entry entry = {};
        unpack_fields(in, ENTRY_FIELDS(&entry));
        date_index_add(index, &entry);
    }
}
