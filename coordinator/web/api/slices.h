/* Makes a document cover every slice of a cluster.  A resource that has `pack_part` serves this node's
 * additive part of its document at PATH/slice, and its `render` adds the other slices' parts to its own. With
 * one slice, every function here does nothing. */
#pragma once

#include "coordinator/web/api/site.h"

#define SLICE_PATH_SUFFIX "/slice"

/* Returns false if a request made at `requested_us` must wait for the other slices.  With `is_part`, it needs
 * only their presents. */
bool slices_poll(struct site *site, const struct query_parameters *query, bool is_part, int64_t requested_us);

/* Returns the latest present that any other slice has reported, or TIME_NONE. */
int64_t slices_get_present_us(struct site *site);

/* Writes the header that identifies a part's format and slice. */
void slices_begin_part(const struct site *site, struct buffer *out);

/* Calls `merge` with each other slice's part.  `merge` fails the unpacker if the part cannot be added. */
typedef void slice_part_merger(void *context, struct unpacker *in);
[[nodiscard]] bool slices_merge_parts(struct site *site, const struct query_parameters *query,
                                      slice_part_merger *merge, void *context, GError **error);

/* Writes "missing_slices": those for which the last slices_merge_parts() had no part. */
void slices_put_missing(const struct site *site, struct buffer *out);

/* For downloads, which cannot say that they are incomplete. */
[[nodiscard]] bool slices_check_complete(const struct site *site, GError **error);

/* Returns a hash of the other slices' parts. */
uint64_t slices_hash_parts(struct site *site, const struct query_parameters *query);

/* A struct of only int64_t or only totals travels as its bytes: every supported CPU is little-endian. */
static inline void pack_plain(struct buffer *out, const void *value, size_t size)
{
    pack_text(out, (struct text){value, size});
}

static inline void unpack_plain(struct unpacker *in, void *value, size_t size)
{
    struct text bytes = unpack_text(in);
    memset(value, 0, size);
    if (bytes.size == size)
        memcpy(value, bytes.bytes, size);
    else
        unpacker_fail(in);
}

static inline void add_totals(void *sums, const void *addends, size_t size)
{
    for (size_t i = 0; i < size / sizeof(total); i++)
        ((total *)sums)[i] += ((const total *)addends)[i];
}
