/* The limits on what an event may hold.  Past one, it is rejected and reading goes on. */
#pragma once

constexpr int EVENT_SIZE_MAX = 4 << 20;
constexpr int EVENT_LINES_MAX = 20000;
constexpr int NESTING_MAX = 128;
constexpr int NAME_SIZE_MAX = 255;         /* a store, category or sku, in bytes */
constexpr int DISTINCT_NAMES_MAX = 200000; /* different stores, and different categories */

/* An upper bound on the memory that a name of `size` bytes costs each process, in tables and messages. */
#define STORE_COST_BYTES(size) (500 + 5 * (int64_t)(size))
#define CATEGORY_COST_BYTES(size) (150 + 4 * (int64_t)(size))

/* Reading a pipe fails once one record reaches this size, since the record may never end. */
#define PIPED_RECORD_GIB_MAX 2
