/* The file index's part in a recount: which known files to read again, and what becomes known afterwards. */
#pragma once

#include "coordinator/daemon/catalog/core/recount_query.h"
#include "coordinator/daemon/catalog/file/file_index.h"

/* Adds the files to `plan`.  It reads only the index; planned_files.h compares the result with the disk. */
[[nodiscard]] bool file_recount_plan(struct file_index *index, struct recount_query *query,
                                     struct recount_plan *plan, GError **error);

/* See catalog_adopt_recount().  The scanner must have stopped. */
void file_recount_adopt(struct file_index *index, struct recount_plan *plan, const char *scratch_directory,
                        struct text scratch_catalog);
