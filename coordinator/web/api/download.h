/* /api/export: one store's day of a table, as `tillring export` would print it.  The rows are read in chunks,
 * as fast as the client receives them, with no snapshot open between chunks.  Other slices' rows come first.
 */
#pragma once

#include <microhttpd.h>

#include "coordinator/web/api/site.h"

/* The approximate memory that a download uses while it waits for its client. */
constexpr size_t DOWNLOAD_BUFFERED_BYTES = 64 << 10;

/* Without this byte order mark, Excel reads a CSV file in a legacy encoding. */
#define UTF8_BOM "\xef\xbb\xbf"

/* The snapshot must be open. */
struct MHD_Response *download_begin(struct site *site, const struct query_parameters *query, GError **error);
