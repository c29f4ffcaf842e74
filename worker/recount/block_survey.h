/* Finds the blocks of the live state's transactions that a recount has to compare.
 *
 * Blocks are in order of arrival, so that takes a scan of all of them.  The survey makes that scan while
 * counting goes on.  The comparison, during which no batch commits, then reads only the blocks that the
 * survey listed and those written since, whose numbers are higher. */
#pragma once

#include "common/recount/plan.h"

/* Writes a list for each shard under STATE/recount. */
[[nodiscard]] bool block_survey_write(const char *state_directory, struct recount_scope scope,
                                      GError **error);

struct block_survey {
    GBytes *file; /* nullptr if there is no list for this range, so that every block is read */
    size_t next_index;
};

struct block_survey block_survey_open(const char *state_directory, struct recount_scope scope,
                                      unsigned shard_index);
void block_survey_close(struct block_survey *survey);

/* Returns the first block number from `number` on that can have a transaction in the scope.  `number` must
 * not decrease between calls. */
int64_t block_survey_skip(struct block_survey *survey, int64_t number);
