/* Event counters.  Every commit stores their totals since the state was created, so they are as exact as the
 * tables.  A new counter goes at the end of COUNTERS_FIELDS, and raises STATE_FORMAT. */
#pragma once

#include "common/schema/reason.h"
#include "common/schema/table_limits.h"
#include "common/state/fields.h"

/*          name, description */
#define EVENT_COUNTERS(COUNTER)                                                                              \
    COUNTER(read, "Events read: the sum of counted, rejected, duplicate and ignored.")                       \
    COUNTER(counted, "Events that are in the tables.")                                                       \
    COUNTER(rejected, "Events that could not be counted.")                                                   \
    COUNTER(duplicate, "Events that repeated one already counted.")                                          \
    COUNTER(ignored, "Events that the settings skip, and tombstones without updates.")                       \
    COUNTER(late, "Events that came after their window had closed, whether counted or rejected.")

struct counters {
#define COUNTER(name, description) int64_t name;
    EVENT_COUNTERS(COUNTER)
#undef COUNTER
    int64_t bytes;        /* of the events read */
    int64_t reject_bytes; /* the size of the rejects table, as compared with rejects_max */
    int64_t reasons[REASON_COUNT];

    /* What `rejects retry` has subtracted from the counters above.  Metrics add it back, so they never fall.
     */
    int64_t retried, retried_bytes;
    int64_t retried_reasons[REASON_COUNT];

    int64_t table_errors[DECLARED_TABLES_MAX]; /* values that an error made null, by the table's slot */
};

constexpr int COUNTERS_COUNT = sizeof(struct counters) / sizeof(int64_t);

static inline void counters_add(struct counters *sum, const struct counters *addend, int sign)
{
    for (size_t i = 0; i < COUNTERS_COUNT; i++)
        ((int64_t *)sum)[i] += sign * ((const int64_t *)addend)[i];
}

/* Subtracts a rejected event that is about to be read again. */
static inline void counters_undo_reject(struct counters *counters, enum reason reason, int64_t byte_count)
{
    counters->read--;
    counters->rejected--;
    counters->reasons[reason]--;
    counters->bytes -= byte_count;
    counters->retried++;
    counters->retried_reasons[reason]++;
    counters->retried_bytes += byte_count;
}

#define COUNTERS_FIELDS(counters)                                                                            \
    &(counters)->read, &(counters)->counted, &(counters)->rejected, &(counters)->duplicate,                  \
        &(counters)->ignored, &(counters)->late, &(counters)->bytes, &(counters)->reject_bytes,              \
        &(counters)->retried, &(counters)->retried_bytes

static inline void counters_pack(const struct counters *counters, struct buffer *out)
{
    pack_fields(out, COUNTERS_FIELDS(counters));
    pack_int_array(out, counters->reasons, REASON_COUNT);
    pack_int_array(out, counters->retried_reasons, REASON_COUNT);
    pack_int_array(out, counters->table_errors, DECLARED_TABLES_MAX);
}

static inline struct counters counters_unpack(struct unpacker *in)
{
    struct counters counters = {};
    unpack_fields(in, COUNTERS_FIELDS(&counters));
    unpack_int_array(in, counters.reasons, REASON_COUNT);
    unpack_int_array(in, counters.retried_reasons, REASON_COUNT);
    unpack_int_array(in, counters.table_errors, DECLARED_TABLES_MAX);
    return counters;
}
