/* An unlinked temporary file, which keeps data that grows with a dimension out of the memory budget.  Its
 * records can be sorted by hash. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "common/base/text.h"

struct scratch_file;

struct scratch_file *scratch_file_new(const char *directory, GError **error);
void scratch_file_free(struct scratch_file *file);
typedef struct scratch_file ScratchFile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ScratchFile, scratch_file_free)

/* A failed write is reported by scratch_file_flush() or scratch_file_map(). */
void scratch_file_write(struct scratch_file *file, const void *bytes, size_t size);
size_t scratch_file_get_size(const struct scratch_file *file);
bool scratch_file_flush(struct scratch_file *file, GError **error);

/* Copies the flushed content to `out`.  No write may follow. */
bool scratch_file_read(struct scratch_file *file, char *out, GError **error);

/* A record starts at the next write. */
void scratch_file_begin_record(struct scratch_file *file, uint32_t hash);
size_t scratch_file_count_records(const struct scratch_file *file);

/* Records can be read, and none written, while the file is mapped.  They are not aligned. */
bool scratch_file_map(struct scratch_file *file, GError **error);
void scratch_file_unmap(struct scratch_file *file);
const void *scratch_file_get_record(const struct scratch_file *file, size_t index);
uint32_t scratch_file_get_hash(const struct scratch_file *file, size_t index);

/* Also maps the file.  `compare` orders records that share a hash; ties stay in insertion order. */
bool scratch_file_sort(struct scratch_file *file, int (*compare)(const void *, const void *), GError **error);
