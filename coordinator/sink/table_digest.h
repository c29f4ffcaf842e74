/* A digest that changes when a table gains a column, or is dropped and declared again. */
#pragma once

#include <xxhash.h>

#include "coordinator/query/table.h"

static inline int64_t table_get_digest(const struct table *table)
{
    uint64_t digest = XXH3_64bits_withSeed(table->name, strlen(table->name), table->created_batch);
    for (size_t i = 0; i < table->column_count; i++)
        digest = XXH3_64bits_withSeed(table->columns[i].name, strlen(table->columns[i].name), digest);
    return (int64_t)digest;
}
