/* Reads the list of files in a saved catalog of format 1. */
#pragma once

#include "coordinator/daemon/catalog/file/file_index.h"

/* Adds the listed files to the index, where they await file_classifier_sample_migrated_files(). */
void format1_migrate_files(struct file_index *index, struct unpacker *saved);
