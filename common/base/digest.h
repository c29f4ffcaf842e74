/* The digest of a byte range of a file.  Content is hashed in aligned pages, and the digest of the first n
 * bytes is the sum over their pages, the last of which may be partial.  A range's digest is the difference
 * between the digests at its ends, so adjacent ranges add up, whichever process reads them and in any
 * order. */
#pragma once

#include <stdint.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include "common/base/text.h"

constexpr int DIGEST_PAGE_SIZE = 4096;

static inline uint64_t digest_text(struct text text)
{
    return XXH3_64bits(text.bytes, text.size);
}

/* `content` begins at `offset`, which is the start of a page. */
static inline uint64_t digest_pages(struct text content, int64_t offset)
{
    uint64_t sum = 0, weight = (uint64_t)offset / DIGEST_PAGE_SIZE * 2 + 1; /* so that order matters */
    for (size_t at = 0; at < content.size; at += DIGEST_PAGE_SIZE, weight += 2) {
        size_t remaining = content.size - at;
        sum += weight *
               XXH3_64bits(content.bytes + at, remaining < DIGEST_PAGE_SIZE ? remaining : DIGEST_PAGE_SIZE);
    }
    return sum;
}
