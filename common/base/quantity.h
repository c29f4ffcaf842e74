/* Sizes and durations as text with a unit, such as "1.5M" and "2h". */
#pragma once

#include <stdint.h>

/* Each returns nullptr on success, or else a description of the expected syntax. */
const char *size_parse(const char *text, int64_t *bytes);
const char *duration_parse(const char *text, int64_t *us);

/* Each rounds to the largest unit that fits.  The caller frees the result. */
char *size_to_string(int64_t bytes);
char *duration_to_string(int64_t us);
