/* Fills a row by rewriting its text, so that a filled row is parsed and stored like any other. */
#include "common/input/fill_down.h"

#include "common/base/log.h"

struct split_row {
    struct text *cells;
    struct buffer unescaped;
    int cell_count;
};

struct fill_down {
    const struct csv_layout *layout;
    int named_count;
    bool *is_filled; /* by column index */
    int key_index;   /* -1 without `fill_down_key` */
    struct split_row current, previous;
    struct buffer input, output;
};

static int find_column(const struct csv_layout *layout, const char *setting, const char *name, GError **error)
{
    int index = csv_layout_find_column(layout, name);
    if (index < 0)
        error_set(error, "the CSV has no column \"%s\", which %s names", name, setting);
    return index >= 0 && csv_layout_check_unique(layout, name, error) ? index : -1;
}

struct fill_down *fill_down_new(const struct csv_layout *layout, char *const *columns, const char *key_column,
                                GError **error)
{
    size_t column_count = layout->columns->len;
    struct fill_down *fill_down = g_new(struct fill_down, 1);
    *fill_down = (struct fill_down){
        .layout = layout,
        .named_count = (int)csv_layout_count_named(layout),
        .is_filled = g_new0(bool, column_count),
        .key_index = key_column ? find_column(layout, "fill_down_key", key_column, error) : -1,
        .current.cells = g_new(struct text, column_count),
        .previous.cells = g_new(struct text, column_count),
    };
    bool has_columns = !key_column || fill_down->key_index >= 0;
    for (; has_columns && *columns; columns++) {
        int index = find_column(layout, "fill_down", *columns, error);
        if ((has_columns = index >= 0))
            fill_down->is_filled[index] = true;
    }
    if (!has_columns)
        g_clear_pointer(&fill_down, fill_down_free);
    return fill_down;
}

void fill_down_free(struct fill_down *fill_down)
{
    if (!fill_down)
        return;
    g_free(fill_down->is_filled);
    g_free(fill_down->current.cells);
    g_free(fill_down->previous.cells);
    buffer_free(&fill_down->current.unescaped);
    buffer_free(&fill_down->previous.unescaped);
    buffer_free(&fill_down->input);
    buffer_free(&fill_down->output);
    g_free(fill_down);
}

/* Returns whether `text` has one cell for each column.  Terminates `text`, as csv_field_is_quoted() requires.
 */
static bool split_row(const struct fill_down *fill_down, struct buffer *text, struct split_row *row)
{
    const struct csv_layout *layout = fill_down->layout;
    *buffer_reserve(text, 1) = '\0';
    row->cell_count = csv_split(buffer_get_text(text), layout->dialect, row->cells, layout->columns->len,
                                buffer_reserve(&row->unescaped, text->size + 1));
    return text->size && row->cell_count >= fill_down->named_count &&
           row->cell_count <= (int)layout->columns->len;
}

static bool is_header(const struct fill_down *fill_down)
{
    for (int i = 0; i < fill_down->named_count; i++) {
        struct text cell = text_trim(fill_down->current.cells[i]);
        const char *name = fill_down->layout->columns->pdata[i];
        if (cell.size != strlen(name) || g_ascii_strncasecmp(cell.bytes, name, cell.size) != 0)
            return false;
    }
    return true;
}

/* A blank key continues the previous one only if the key column is itself filled. */
static bool has_same_key(const struct fill_down *fill_down)
{
    int index = fill_down->key_index;
    if (index < 0)
        return true;
    struct text key = text_trim(fill_down->current.cells[index]);
    return key.size ? text_equal(key, text_trim(fill_down->previous.cells[index]))
                    : fill_down->is_filled[index];
}

static void append_cell(struct buffer *out, struct text cell, enum csv_escape escape)
{
    if (!csv_field_is_quoted(cell)) {
        buffer_append_text(out, cell);
        return;
    }
    buffer_append(out, "\"", 1);
    for (const char *at = cell.bytes; at < cell.bytes + cell.size; at++) {
        if (*at == '"' || (*at == '\\' && escape == ESCAPE_BACKSLASH))
            buffer_append(out, at, 1);
        buffer_append(out, at, 1);
    }
    buffer_append(out, "\"", 1);
}

bool fill_down_apply(struct fill_down *fill_down, struct text row, struct buffer *previous_row)
{
    if (csv_row_is_blank(row))
        return false;
    fill_down->input.size = 0;
    buffer_append_text(&fill_down->input, text_strip_bom(row));
    if (!split_row(fill_down, &fill_down->input, &fill_down->current)) {
        previous_row->size = 0;
        return false;
    }
    if (is_header(fill_down))
        return false;

    bool continues_previous =
        split_row(fill_down, previous_row, &fill_down->previous) && has_same_key(fill_down);
    struct csv_dialect dialect = fill_down->layout->dialect;
    struct buffer *output = &fill_down->output;
    output->size = 0;
    for (int i = 0; i < fill_down->current.cell_count; i++) {
        struct text cell = fill_down->current.cells[i];
        if (continues_previous && fill_down->is_filled[i] && text_trim(cell).size == 0)
            cell = fill_down->previous.cells[i];
        if (i > 0)
            buffer_append(output, &dialect.separator, 1);
        append_cell(output, cell, dialect.escape);
    }
    previous_row->size = 0;
    buffer_append_text(previous_row, buffer_get_text(output));
    *buffer_reserve(previous_row, 1) = '\0';
    return true;
}
