/* A set of up to 64 rows.  A loop over the rows of one kind has predictable branches, however the kinds mix.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef uint64_t row_mask;
constexpr size_t ROW_MASK_SIZE = 64;

#define ROW_BIT(row) ((row_mask)1 << (row))

#define EACH_ROW(row, mask)                                                                                  \
    for (row_mask rest = (mask), row; rest && (row = __builtin_ctzll(rest), true); rest &= rest - 1)

static inline row_mask row_mask_of_first(size_t count)
{
    return count < ROW_MASK_SIZE ? ROW_BIT(count) - 1 : UINT64_MAX;
}
