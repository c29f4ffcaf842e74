/* The `rejects` table: events that could not be counted, with their bytes. */
#pragma once

#include "coordinator/query/table.h"

#define REJECTS_COLUMNS(COLUMN)                                                                              \
    COLUMN(REJECTS_SOURCE, source, TEXT, true, "The source's name; for paths on the command line, files.")   \
    COLUMN(                                                                                                  \
        REJECTS_POSITION, position, TEXT, true,                                                              \
        "PATH#ID:LINE or TOPIC/PARTITION:OFFSET. The ID tells apart contents that have had the same name.")  \
    COLUMN(REJECTS_REASON, reason, TEXT, false, "Why, in one word.")                                         \
    COLUMN(REJECTS_DETAIL, detail, TEXT, false, "The field and value at fault.")                             \
    COLUMN(REJECTS_PAYLOAD, payload, TEXT, false,                                                            \
           "The event. Bytes that are not UTF-8 text are given as base64:DATA.")

enum { REJECTS_COLUMNS(COLUMN_ENUMERATOR) REJECTS_COLUMN_COUNT };
