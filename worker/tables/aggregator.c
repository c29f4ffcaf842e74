#include "worker/tables/aggregator.h"

#include "common/state/contribution.h"
#include "common/state/table_row.h"
#include "worker/tables/cell_table.h"

struct aggregated_table {
    int64_t created_batch;
    size_t sum_count;
    struct cell_table *cells; /* nullptr for a free slot of the registry */
};

struct table_aggregator {
    unsigned shard_count;
    int slot_count; /* up to the last table's */
    struct aggregated_table tables[DECLARED_TABLES_MAX];
};

struct table_aggregator *table_aggregator_new(const struct table_registry *registry, unsigned shard_count)
{
    struct table_aggregator aggregator = {.shard_count = shard_count};
    for (int slot = 0; slot < DECLARED_TABLES_MAX; slot++) {
        const struct stored_table *table = registry->slots[slot];
        if (!table)
            continue;
        struct table_plan plan;
        table_plan_init(&plan, &table->definition);
        aggregator.tables[slot] = (struct aggregated_table){
            table->created_batch, plan.sum_count,
            cell_table_new(ROW_FIRST_TABLE + slot, plan.sum_count, table_has_rollup(&table->definition))};
        aggregator.slot_count = slot + 1;
        table_plan_clear(&plan);
    }
    return aggregator.slot_count ? g_memdup2(&aggregator, sizeof aggregator) : nullptr;
}

#define EACH_TABLE(aggregator, slot)                                                                         \
    for (int slot = 0; (aggregator) && slot < (aggregator)->slot_count; slot++)                              \
        if ((aggregator)->tables[slot].cells)

void table_aggregator_free(struct table_aggregator *aggregator)
{
    EACH_TABLE (aggregator, slot)
        cell_table_free(aggregator->tables[slot].cells);
    g_free(aggregator);
}

void table_aggregator_add(struct table_aggregator *aggregator, enum row_kind kind,
                          const struct table_addends *addends)
{
    cell_table_add(aggregator->tables[kind - ROW_FIRST_TABLE].cells, addends);
}

void table_aggregator_encode_addends(const struct table_aggregator *aggregator, enum row_kind kind,
                                     const struct table_addends *addends, struct buffer *out)
{
    const struct aggregated_table *table = &aggregator->tables[kind - ROW_FIRST_TABLE];
    for (size_t i = 0; i < addends->count; i++) {
        pack_int(out, kind - ROW_FIRST_TABLE);
        pack_int(out, table->created_batch);
        pack_int(out, addends->starts_s[i]);
        pack_int(out, addends->spans_s[i]);
        pack_text(out, addends->stores[i]);
        pack_text(out, addends->groups[i]);
        size_t sums_offset = pack_begin_binary(out);
        table_sums_pack(&addends->sums[i * table->sum_count], table->sum_count, out);
        pack_end_binary(out, sums_offset);
    }
}

void table_aggregator_add_encoded(struct table_aggregator *aggregator, struct text encoded, int sign)
{
    total sums[TABLE_SUMS_MAX];
    struct table_addends addend;
    addend.count = 1;
    addend.sums = sums;
    for (struct unpacker in = unpacker_from_text(encoded); aggregator && unpacker_has_more(&in);) {
        int64_t slot = unpack_int(&in), created_batch = unpack_int(&in);
        addend.starts_s[0] = unpack_int(&in);
        addend.spans_s[0] = (int32_t)unpack_int(&in);
        addend.stores[0] = unpack_text(&in);
        addend.groups[0] = unpack_text(&in);
        struct unpacker values = unpacker_from_text(unpack_text(&in));
        INVARIANT(!in.failed && slot >= 0 && slot < DECLARED_TABLES_MAX);
        const struct aggregated_table *table = &aggregator->tables[slot];
        if (!table->cells || table->created_batch != created_batch)
            continue;
        for (size_t i = 0; i < table->sum_count; i++)
            sums[i] = unpacker_has_more(&values) ? sign * unpack_total(&values) : 0;
        cell_table_add(table->cells, &addend);
    }
}

size_t table_aggregator_get_bytes(const struct table_aggregator *aggregator)
{
    size_t bytes = 0;
    EACH_TABLE (aggregator, slot)
        bytes += cell_table_get_bytes(aggregator->tables[slot].cells, aggregator->shard_count);
    return bytes;
}

/* Passes the cells that belong to bucket `bucket` of `bucket_count` as rows of `shard`. */
static void encode_bucket(struct table_aggregator *aggregator, unsigned bucket, unsigned bucket_count,
                          int64_t batch, unsigned shard, run_callback *callback, void *context)
{
    EACH_TABLE (aggregator, slot) {
        SCOPED_BUFFER(run);
        cell_table_encode_bucket(aggregator->tables[slot].cells, bucket, bucket_count, batch, shard, &run);
        if (run.size)
            callback(context, shard, ROW_FIRST_TABLE + slot, buffer_get_text(&run));
    }
}

void table_aggregator_encode_shard(struct table_aggregator *aggregator, int64_t batch, unsigned shard,
                                   run_callback *callback, void *context)
{
    if (aggregator)
        encode_bucket(aggregator, shard, aggregator->shard_count, batch, shard, callback, context);
}

void table_aggregator_flush_to_shard(struct table_aggregator *aggregator, int64_t batch, unsigned shard,
                                     run_callback *callback, void *context)
{
    encode_bucket(aggregator, 0, 1, batch, shard, callback, context);
}
