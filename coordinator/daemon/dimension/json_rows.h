/* Reads a dimension's rows from JSON objects: the lines of a file, or the messages of a topic. */
#pragma once

#include <jansson.h>

#include "coordinator/daemon/dimension/schema.h"

struct json_rows {
    const struct dimension_schema *schema;
    unsigned seen_columns; /* a bit for each column that some object had */
    char *first_fields;    /* for messages */
    json_t *object, *key;  /* own the texts of the last row */
    char numbers[COLUMNS_MAX][32];
};
void json_rows_clear(struct json_rows *rows);
typedef struct json_rows JsonRows;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JsonRows, json_rows_clear)

/* `message_key`, which may be empty, substitutes for a missing key column.  The row is borrowed until the
 * next call. */
bool json_rows_read(struct json_rows *rows, struct text object, struct text message_key,
                    struct dimension_row *row, GError **error);

/* Fails if there were rows, and a column that is required or mapped was in none of them. */
bool json_rows_check_columns(const struct json_rows *rows, GError **error);
