/* The catalog driver of regular files. */
#pragma once

#include "coordinator/daemon/catalog/core/task.h"
#include "coordinator/daemon/catalog/file/file_index.h"

extern const struct catalog_driver catalog_file_driver;

struct file_index *file_driver_get_index(void *state);

void file_driver_add_sample(void *state, struct task *task, const struct range_sample *range);

/* Afterwards only the main loop uses the index, and no further file is found. */
void file_driver_stop_scanner(void *state);
