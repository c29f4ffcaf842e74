/* CSV as people and spreadsheets save it: finding the header and the separator, and splitting a row. */
#pragma once

#include <glib.h>

#include "common/base/buffer.h"
#include "common/settings/settings.h"

struct csv_dialect {
    char separator;
    enum csv_escape escape;
};

/* The size of the first row of `text` with its line ending, where a quoted field may hold newlines; or 0 if
 * the row does not end within `text`.  It need not know the separator.  A quote that is not closed
 * properly does not extend its row past the next newline. */
size_t csv_get_row_size(struct text text, enum csv_escape escape);

struct csv_layout {
    struct csv_dialect dialect;
    GPtrArray *columns; /* their names, trimmed */
    struct text header; /* the header row, within `head`; empty if `columns` were given */
    size_t data_start;  /* the offset of the first row after it */
};

/* The header is the first row of `head`, after `skip_rows`, that holds every one of `required` (which ends in
 * nullptr), in any case, when split by one of , ; tab |.  With `columns` there is no header to find.  The
 * error names the missing columns and those seen. */
bool csv_layout_find(struct text head, const char *const *required, char **columns, int64_t skip_rows,
                     enum csv_escape escape, struct csv_layout *layout, GError **error);
void csv_layout_clear(struct csv_layout *layout);

/* The number of columns, excluding unnamed ones at the end. */
size_t csv_layout_count_named(const struct csv_layout *layout);

/* For CSV without a header: returns the separator that gives the most rows `columns` fields. */
char csv_find_separator(struct text rows, size_t columns, enum csv_escape escape);

/* Whether `row` has only separators, spaces and quotes, which is how a spreadsheet saves an empty row. */
bool csv_row_is_blank(struct text row);

/* The index of the column called `name`, ignoring case, or -1. */
int csv_layout_find_column(const struct csv_layout *layout, const char *name);

/* Fails if two columns have this name.  csv_layout_find() has checked the required ones. */
bool csv_layout_check_unique(const struct csv_layout *layout, const char *name, GError **error);

/* Splits a row, with or without its line ending, into `fields`.  Returns the field count, which may exceed
 * `fields_max`, or -1 if the quoting is invalid.  A field with escapes is unescaped into `scratch`, which
 * must be as large as the row; other fields point into the row. */
int csv_split(struct text row, struct csv_dialect dialect, struct text *fields, size_t fields_max,
              char *scratch);

/* `field` comes from csv_split(), which leaves a quote after every quoted field.  The byte after the row must
 * be readable and not a quote. */
static inline bool csv_field_is_quoted(struct text field)
{
    return field.bytes[field.size] == '"';
}

/* Whether a field from csv_split() is unquoted and listed in `null_values`. */
bool csv_field_is_null(struct text field, char *const *null_values);

/* The message for a row for which csv_split() returned -1. */
const char *csv_describe_quoting_error(struct text row, enum csv_escape escape);
