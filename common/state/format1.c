#include "common/state/format1.h"

constexpr size_t REASON_COUNT_1 = 9;
constexpr size_t ROW_KIND_COUNT_1 = 4;

static void expect_array(struct unpacker *in, size_t count)
{
    if (unpack_array(in) != count)
        unpacker_fail(in);
}

static void unpack_values(struct unpacker *in, int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = unpack_int(in);
}

static void unpack_scattered(struct unpacker *in, int64_t *const *fields, size_t field_count)
{
    for (size_t i = 0; i < field_count; i++)
        *fields[i] = unpack_int(in);
}

struct counters format1_unpack_counters(struct unpacker *in)
{
    struct counters counters = {};
    int64_t *fields[] = {&counters.read,    &counters.counted, &counters.rejected, &counters.duplicate,
                         &counters.ignored, &counters.late,    &counters.bytes,    &counters.reject_bytes};
    expect_array(in, G_N_ELEMENTS(fields) + REASON_COUNT_1);
    unpack_scattered(in, fields, G_N_ELEMENTS(fields));
    unpack_values(in, counters.reasons, REASON_COUNT_1);
    return counters;
}

void format1_unpack_shard_commits(struct unpacker *in, struct shard_commit *shards, size_t shard_count)
{
    constexpr size_t FIELD_COUNT = 7;
    expect_array(in, FIELD_COUNT * shard_count);
    for (struct shard_commit *shard = shards; shard < shards + shard_count; shard++) {
        int64_t *fields[FIELD_COUNT] = {&shard->batch,        &shard->previous_batch, &shard->epoch,
                                        &shard->worker_index, &shard->offset,         &shard->size,
                                        &shard->checksum};
        unpack_scattered(in, fields, FIELD_COUNT);
    }
}

void format1_unpack_shard_head(struct unpacker *in, struct shard_head *head)
{
    int64_t *fields[] = {&head->format,           &head->index,     &head->applied_batch,
                         &head->applied_checksum, &head->last_link, &head->written_batch};
    expect_array(in, G_N_ELEMENTS(fields) + 2 * ROW_KIND_COUNT_1);
    unpack_scattered(in, fields, G_N_ELEMENTS(fields));
    unpack_values(in, head->rows, ROW_KIND_COUNT_1);
    unpack_values(in, head->digests, ROW_KIND_COUNT_1);
}
