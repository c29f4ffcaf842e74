/* The columns of each dimension, the user's names for them, and what makes a row valid. */
#pragma once

#include "common/settings/settings.h"
#include "common/state/dimension_layout.h"

/* As in dimension.def. */
enum dimension_format { DIMENSION_AUTO, DIMENSION_JSON, DIMENSION_CSV, DIMENSION_AVRO, DIMENSION_PROTOBUF };

/* The standard attributes, and the extra ones that the settings ask for. */
constexpr int ROW_ATTRIBUTES_MAX = 28;

/* The key, the attributes, then valid_from. */
enum { COLUMN_KEY, COLUMN_ATTRIBUTES, COLUMNS_MAX = ROW_ATTRIBUTES_MAX + 2 };

struct dimension_schema {
    enum dimension_kind kind;
    const struct dimension_settings *settings;
    const char *timezone; /* for a valid_from without a UTC offset */
    int column_count, attribute_count;
    int extra_count;                    /* the last attributes */
    int label_attribute;                /* the index of an extra one that only the dashboard shows, or 0 */
    const char *names[COLUMNS_MAX + 1]; /* the names in tables and settings, ending in nullptr */
    const char *fields[COLUMNS_MAX];    /* the names in the user's data */
    unsigned numeric_attributes;        /* a bit for each extra attribute that a table reads as a number */
    unsigned required_columns;          /* a bit for each column that is required or was mapped */
};

/* The texts are trimmed, valid UTF-8, and NAME_SIZE_MAX at most.  The key is not empty. */
struct dimension_row {
    struct text key, attributes[ROW_ATTRIBUTES_MAX];
    int64_t from_us;

    /* For a row that is invalid: `key` is intact, or empty because the row has none. */
    bool is_identified;
};

bool dimension_schema_init(struct dimension_schema *schema, const struct settings *settings,
                           const struct dimension_settings *section, GError **error);

/* Whether `seen` is an optional column under another spelling, such as "Time Zone". */
bool dimension_schema_matches_column(const struct dimension_schema *schema, int column, const char *seen);

/* Sets only the row's `key` and `is_identified`. */
void dimension_schema_identify_row(const struct dimension_schema *schema, struct text key_cell,
                                   struct dimension_row *row);

/* The row borrows from `cells`, which has one cell for each column.  It is identified even after an error. */
bool dimension_schema_parse_row(const struct dimension_schema *schema, const struct text *cells,
                                struct dimension_row *row, GError **error);
