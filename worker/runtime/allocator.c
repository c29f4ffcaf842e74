#include "worker/runtime/allocator.h"

#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>

#include "common/base/log.h"

constexpr int HUGE_PAGE_BYTES = 2 << 20;
constexpr int MEGABYTE = 1 << 20;
constexpr int MMAP_THRESHOLD_MIN = 2 << 20;
constexpr int MMAP_THRESHOLD_MAX = 32 << 20;

static int mmap_threshold;
static GPtrArray *reserved_blocks;

/* The kernel aligns a mapping for huge pages only if its size is a multiple of the huge page size. */
static size_t get_mapped_size(size_t size)
{
    return size > HUGE_PAGE_BYTES ? (size + HUGE_PAGE_BYTES - 1) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES : size;
}

void *allocator_resize_pages(void *pages, size_t size, size_t new_size)
{
    size = get_mapped_size(size);
    new_size = get_mapped_size(new_size);
    if (new_size == 0) {
        munmap(pages, size);
        return nullptr;
    }
    pages = size ? mremap(pages, size, new_size, MREMAP_MAYMOVE)
                 : mmap(nullptr, new_size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        log_fatal("could not allocate %zu bytes: %s", new_size, g_strerror(errno));
    if (new_size >= HUGE_PAGE_BYTES)
        madvise(pages, new_size, MADV_HUGEPAGE);
    return pages;
}

void allocator_tune_malloc(size_t trim_threshold_bytes, size_t reused_block_bytes)
{
    mmap_threshold = (int)CLAMP(reused_block_bytes, MMAP_THRESHOLD_MIN, MMAP_THRESHOLD_MAX);
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, mmap_threshold);
    mallopt(M_TRIM_THRESHOLD, (int)trim_threshold_bytes);
}

void allocator_begin_sparse_allocations(void)
{
    mallopt(M_MMAP_THRESHOLD, MEGABYTE);
    malloc_trim(0);
    /* The threshold applies only if no free heap chunk fits, and calloc() touches every page of such a chunk.
     * So reserve the large chunks, which touches none. */
    reserved_blocks = g_ptr_array_new_with_free_func(g_free);
    for (size_t count = mallinfo2().fordblks / MEGABYTE; count > 0; count--)
        g_ptr_array_add(reserved_blocks, g_malloc(MEGABYTE));
}

void allocator_end_sparse_allocations(void)
{
    g_clear_pointer(&reserved_blocks, g_ptr_array_unref);
    mallopt(M_MMAP_THRESHOLD, mmap_threshold);
}
