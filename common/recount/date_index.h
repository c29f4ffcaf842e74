/* The index by event date of one partition: for each date, the offsets between which its events lie.  It
 * tells a recount what to read, and whether Kafka has deleted any of that. */
#pragma once

#include "common/base/pack.h"
#include "common/base/timestamp.h"

/* The bits of event_times.kinds. */
enum time_kind { TIME_KIND_INSTANT = 1 << 0, TIME_KIND_LOCAL = 1 << 1 };

/* The extremes of some events' times, as written: a local time is not converted. */
struct event_times {
    int64_t min_us, max_us;
    int64_t kinds;
};

struct date_entry {
    struct event_times times;
    int64_t first_offset, end_offset;
    int64_t is_lost; /* the log was truncated or replaced, so the offsets no longer hold these events */
};

/* An index is a GArray of struct date_entry, in order of times.min_us. */
GArray *date_index_new(void);

/* Extends the entry of the date of entry->times.min_us, or inserts one.  Returns that entry, which is
 * borrowed until the index next changes. */
struct date_entry *date_index_add(GArray *index, const struct date_entry *entry);

/* Adds one event.  `last` is nullptr, or the result of the previous call if the index has not changed since.
 */
static inline struct date_entry *date_index_add_event(GArray *index, struct date_entry *last,
                                                      struct timestamp time, int64_t offset)
{
    int64_t kind = time.is_local ? TIME_KIND_LOCAL : TIME_KIND_INSTANT;
    if (G_UNLIKELY(!last || divide_floor(time.us, DAY_US) != divide_floor(last->times.min_us, DAY_US)))
        return date_index_add(index,
                              &(struct date_entry){{time.us, time.us, kind}, offset, offset + 1, false});
    last->times = (struct event_times){MIN(last->times.min_us, time.us), MAX(last->times.max_us, time.us),
                                       last->times.kinds | kind};
    last->end_offset = offset + 1;
    return last;
}

/* Merges the oldest entries while they lie before `beginning_offset`, or while there are too many. */
void date_index_compact(GArray *index, int64_t beginning_offset);

/* Marks the entries that reach past `offset` as lost. */
void date_index_mark_lost(GArray *index, int64_t offset);

void date_index_pack(const GArray *index, struct buffer *out);

/* Adds the packed entries to `index`. */
void date_index_unpack(GArray *index, struct unpacker *in);
