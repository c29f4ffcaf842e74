/* Parses a request's query string. */
#pragma once

#include <microhttpd.h>

#include "coordinator/web/api/query_parameters.h"

/* The texts in `query` are borrowed from the connection.  This does not check that the selection is
 * permitted. */
[[nodiscard]] bool query_parse(struct MHD_Connection *connection, const struct api_resource *resource,
                               const struct scope *caller, struct query_parameters *query, GError **error);
