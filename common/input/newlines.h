/* Finds many short lines at once.  One memchr() call per line would spend most of its time on a mispredicted
 * exit. */
#pragma once

#include <stdint.h>

#include "common/base/text.h"

constexpr int NEWLINES_PADDING = 64;

/* Stores the offsets just after the first `count_max` newlines, and returns their count.  `ends` must have
 * NEWLINES_PADDING extra elements, and as many bytes after `text` must be readable. */
size_t newlines_find(struct text text, uint32_t *ends, size_t count_max);
