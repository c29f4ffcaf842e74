/* Reads a dimension's file once, as CSV or JSON lines. */
#pragma once

#include "coordinator/daemon/dimension/feed.h"

bool dimension_file_read_table(const struct dimension_feed *feed, struct dimension_table *table,
                               GError **error);
