/* How a cluster's terms divide the sink versions.  Each term has 2^32 versions, all above those of earlier
 * terms.  Outside a cluster a version is a time in microseconds, so a term that is derived from the clock
 * continues above those too. */
#pragma once

#include <stdint.h>

constexpr int TERM_VERSION_BITS = 32;

static inline int64_t term_get_first_version(int64_t term)
{
    return term << TERM_VERSION_BITS;
}

static inline int64_t term_from_version(int64_t version)
{
    return version >> TERM_VERSION_BITS;
}
