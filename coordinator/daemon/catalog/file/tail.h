/* Decides whether a file's unterminated last record is complete, or is still being written. */
#pragma once

#include "coordinator/daemon/catalog/file/content.h"

int64_t get_file_age_us(struct timespec time);

/* A cheap test that avoids the search for the last record in nearly every file. */
bool tail_may_be_cut_off(const struct content *content);

/* Whether the record that begins at `start` is complete.  May block for a second. */
bool tail_is_final(const struct content *content, int64_t start);

/* Whether a record that was read as final was incomplete.  `grown` is the record and the next byte. */
bool tail_was_truncated(const struct content *content, struct text grown);
