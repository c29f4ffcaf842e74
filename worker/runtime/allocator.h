/* Allocation of a worker's large blocks of memory. */
#pragma once

#include <glib.h>

/* Like realloc(), for a batch's arrays, where faults on small pages would cost more than the work.  New bytes
 * are zero, and are not resident until written.  A `new_size` of 0 frees. */
void *allocator_resize_pages(void *pages, size_t size, size_t new_size);

/* Limits the free memory that malloc retains to `trim_threshold_bytes`, in one arena; by default it would
 * retain a batch's memory for each thread.  Blocks of up to `reused_block_bytes` come from the heap, because
 * a new mapping costs a fault for each page. */
void allocator_tune_malloc(size_t trim_threshold_bytes, size_t reused_block_bytes);

/* LMDB allocates 3 MB of lists for each file that it opens for writing, and touches little of them.  Between
 * these calls malloc prefers new mappings for such blocks, so that their untouched pages are not resident. */
void allocator_begin_sparse_allocations(void);
void allocator_end_sparse_allocations(void);
