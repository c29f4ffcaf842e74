/* The CSV scanner.  The fast path finds separators 64 bytes at a time; a row whose quotes do more than wrap
 * whole cells goes to csv_split().  A row with too many or too few cells is always rejected, because nothing
 * shows which cells have shifted. */
#include "worker/decode/csv/scanner.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/input/spelling.h"

constexpr int STRIDE = 64;

void csv_scanner_clear(struct csv_scanner *scanner)
{
    fill_down_free(scanner->fill_down);
    csv_layout_clear(&scanner->layout);
    buffer_free(&scanner->preamble);
    g_free(scanner->starts);
    g_free(scanner->cells);
    *scanner = (struct csv_scanner){};
}

static bool is_open_for(const struct csv_scanner *scanner, const struct block *block)
{
    struct text preamble = buffer_get_text(&scanner->preamble);
    return scanner->cells && scanner->split == block->split && scanner->head_size == block->head.size &&
           text_equal(preamble, (struct text){block->head.bytes, preamble.size});
}

static bool is_expression_input(const struct mapping *mapping, int slot)
{
    for (guint i = 0; i < mapping->bindings.expressions->len; i++) {
        const struct bound_expression *bound =
            &g_array_index(mapping->bindings.expressions, struct bound_expression, i);
        for (size_t input = 0; input < expression_get_input_count(bound->expression); input++)
            if (bound->input_slots[input] == slot)
                return true;
    }
    for (size_t i = 0; i < mapping->custom_field_count; i++)
        if (mapping->custom_fields[i].slot == slot)
            return true;
    return false;
}

static bool bind_columns(struct csv_scanner *scanner, const struct mapping *mapping, GError **error)
{
    for (int slot = SLOT_FIRST_MAPPED; slot < SLOTS_MAX; slot++) {
        if (!mapping->slot_paths[slot] ||
            (slot == mapping->slots[FIELD_LINES] && !mapping->is_explicit[FIELD_LINES]))
            continue;
        if (!csv_layout_check_unique(&scanner->layout, mapping->slot_paths[slot], error))
            return false;
        int column = csv_layout_find_column(&scanner->layout, mapping->slot_paths[slot]);
        if (column >= 0)
            scanner->bindings[scanner->binding_count++] = (struct column_binding){slot, column};
        if (column >= 0 && is_expression_input(mapping, slot))
            scanner->input_slots[scanner->input_count++] = slot;
    }
    scanner->named_count = csv_layout_count_named(&scanner->layout);
    return true;
}

/* Appends the columns that `expr.time` and `expr.store` read. */
static void add_computed_inputs(const struct mapping *mapping, GPtrArray *columns)
{
    for (guint i = 0; i < mapping->bindings.expressions->len; i++) {
        const struct bound_expression *bound =
            &g_array_index(mapping->bindings.expressions, struct bound_expression, i);
        if (bound->slot != FIELD_SLOT(FIELD_TIME) && bound->slot != FIELD_SLOT(FIELD_STORE))
            continue;
        for (size_t input = 0; input < expression_get_input_count(bound->expression); input++)
            if (mapping->slot_paths[bound->input_slots[input]])
                g_ptr_array_add(columns, mapping->slot_paths[bound->input_slots[input]]);
    }
}

/* The inputs of a computed time or store tell the header from a title.  They are not required, since an
 * expression may name columns that only some files have. */
static bool find_layout(const struct mapping *mapping, struct text head, struct csv_layout *layout,
                        GError **error)
{
    const struct source_settings *source = mapping->source;
    g_autoptr(GPtrArray) columns = g_ptr_array_new_null_terminated(FIELDS_COUNT, nullptr, true);
    for (int field = 0; field < FIELDS_COUNT; field++)
        if (mapping->paths[field] &&
            (mapping->is_explicit[field] || field == FIELD_TIME || field == FIELD_STORE))
            g_ptr_array_add(columns, (char *)mapping_get_column(mapping, field));
    guint required_count = columns->len;
    add_computed_inputs(mapping, columns);
    if (columns->len > required_count &&
        csv_layout_find(head, (const char *const *)columns->pdata, source->columns, source->skip_rows,
                        source->escape, layout, nullptr))
        return true;
    g_ptr_array_set_size(columns, (int)required_count);
    return csv_layout_find(head, (const char *const *)columns->pdata, source->columns, source->skip_rows,
                           source->escape, layout, error);
}

bool csv_scanner_open(struct csv_scanner *scanner, const struct mapping *mapping, const struct block *block,
                      GError **error)
{
    if (is_open_for(scanner, block))
        return true;
    csv_scanner_clear(scanner);
    const struct source_settings *source = mapping->source;
    if (block->head.size == 0 && !source->columns)
        return error_set(error, "CSV with no header needs \"columns\" in [%s]", source->section.title);

    if (!find_layout(mapping, block->head, &scanner->layout, error) || !bind_columns(scanner, mapping, error))
        return false;
    if (source->fill_down && !(scanner->fill_down = fill_down_new(&scanner->layout, source->fill_down,
                                                                  source->fill_down_key, error)))
        return false;

    scanner->mapping = mapping;
    scanner->starts = g_new0(uint32_t, scanner->layout.columns->len + 1 + STRIDE);
    scanner->cells = g_new(struct text, scanner->layout.columns->len);
    scanner->split = block->split;
    scanner->head_size = block->head.size;
    buffer_append(&scanner->preamble, block->head.bytes, scanner->layout.data_start);
    scanner->separator_unknown = source->columns && scanner->layout.data_start == block->head.size;
    return true;
}

/* Fills `starts`, ignoring quotes.  Returns the number of cells, or any larger number if there are more cells
 * than columns.  `non_ascii` is set to the span that contains every NUL and non-ASCII byte. */
ALWAYS_INLINE size_t find_cells(struct csv_scanner *scanner, struct text row, bool *has_quotes,
                                struct text *non_ascii)
{
    uint32_t *start = scanner->starts + 1, *full = scanner->starts + scanner->layout.columns->len;
    *non_ascii = (struct text){};
    *has_quotes = false;
    for (size_t offset = 0; offset < row.size && start <= full; offset += STRIDE) {
        uint64_t separators = 0, quotes = 0, non_ascii_bits = 0;
#pragma GCC unroll 4
        for (size_t i = 0; i < STRIDE; i += sizeof(vector)) {
            vector bytes = vector_load(row.bytes + offset + i);
            separators |= (uint64_t)lanes_to_bitmask(bytes == (uint8_t)scanner->layout.dialect.separator)
                          << i;
            quotes |= (uint64_t)lanes_to_bitmask(bytes == '"') << i;
            non_ascii_bits |= (uint64_t)lanes_to_bitmask((bytes == 0) | (lanes)bytes) << i;
        }
        uint64_t byte_mask = UINT64_MAX >> (STRIDE - MIN(row.size - offset, STRIDE));
        for (separators &= byte_mask; separators; separators &= separators - 1)
            *start++ = (uint32_t)(offset + 1) + (uint32_t)__builtin_ctzll(separators);
        *has_quotes |= (quotes & byte_mask) != 0;
        if (non_ascii_bits &= byte_mask) {
            non_ascii->bytes =
                non_ascii->bytes ? non_ascii->bytes : row.bytes + offset + __builtin_ctzll(non_ascii_bits);
            non_ascii->size =
                row.bytes + offset + STRIDE - __builtin_clzll(non_ascii_bits) - non_ascii->bytes;
        }
    }
    *start = (uint32_t)row.size + 1;
    return start - scanner->starts;
}

ALWAYS_INLINE struct text get_unquoted_cell(const struct csv_scanner *scanner, struct text row, size_t column)
{
    const uint32_t *start = &scanner->starts[column];
    return (struct text){row.bytes + start[0], start[1] - start[0] - 1};
}

static size_t count_quotes(struct text text)
{
    size_t count = 0;
    for (size_t done = 0; done < text.size; done += sizeof(vector)) {
        vector ones =
            (vector)(vector_load_prefix(text.bytes + done, MIN(text.size - done, sizeof(vector))) == '"') & 1;
        count += (word_load(&ones) + word_load((char *)&ones + 8)) * EACH_BYTE(1) >> 56;
    }
    return count;
}

/* Fills `cells` without the quotes that wrap them.  Fails unless that accounts for every quote in the row. */
static bool unwrap_cells(struct csv_scanner *scanner, struct text row)
{
    if (scanner->layout.dialect.escape == ESCAPE_BACKSLASH && memchr(row.bytes, '\\', row.size))
        return false;
    size_t quotes = 0;
    for (size_t i = 0, count = scanner->layout.columns->len; i < count; i++) {
        struct text cell = get_unquoted_cell(scanner, row, i);
        size_t wrapped = cell.size >= 2 && cell.bytes[0] == '"' && cell.bytes[cell.size - 1] == '"';
        scanner->cells[i] = (struct text){cell.bytes + wrapped, cell.size - 2 * wrapped};
        quotes += 2 * wrapped;
    }
    return quotes == count_quotes(row);
}

static int split_row(struct csv_scanner *scanner, struct text row, struct raw_fields *raw)
{
    return csv_split(row, scanner->layout.dialect, scanner->cells, scanner->layout.columns->len,
                     raw_fields_allocate(raw, row.size));
}

/* A header may end in separators that its rows lack, but a value in an unnamed column has shifted there. */
static bool check_width(const struct csv_scanner *scanner, struct text row, int count, struct raw_fields *raw)
{
    if (count < 0)
        return raw_fields_reject(raw, REASON_MALFORMED, "%s",
                                 csv_describe_quoting_error(row, scanner->layout.dialect.escape));
    size_t width = (size_t)count;
    while (width > scanner->named_count && width <= scanner->layout.columns->len &&
           text_trim(scanner->cells[width - 1]).size == 0)
        width--;
    return width == scanner->named_count ||
           raw_fields_reject(raw, REASON_MALFORMED, "the row has %d fields for %zu columns%s", count,
                             scanner->named_count,
                             width > scanner->named_count
                                 ? "; a value that holds the separator, as a decimal comma may, needs quotes"
                                 : "");
}

static struct text get_row(const struct record *record)
{
    struct text row = {record->bytes, record->size};
    while (row.size && (row.bytes[row.size - 1] == '\r' || row.bytes[row.size - 1] == '\n'))
        row.size--;
    return row;
}

bool csv_scanner_is_preamble_row(const struct csv_scanner *scanner, const struct record *record)
{
    size_t position = (size_t)record->position, size = scanner->preamble.size;
    return position < size && record->size <= size - position &&
           memcmp(scanner->preamble.bytes + position, record->bytes, record->size) == 0;
}

static bool check_encoding(struct text text, struct raw_fields *raw)
{
    return text_is_utf8(text) ||
           raw_fields_reject(
               raw, REASON_MALFORMED,
               "the row is not UTF-8; set encoding for a file in another, such as windows-1252");
}

/* The slow path: fills `cells` for any row. */
static bool split_row_slow(struct csv_scanner *scanner, struct text row, struct raw_fields *raw)
{
    row = text_strip_bom(row);
    int columns = (int)scanner->layout.columns->len;
    int count = split_row(scanner, row, raw);
    if (count != columns && scanner->separator_unknown) {
        scanner->layout.dialect.separator = csv_find_separator(row, columns, scanner->layout.dialect.escape);
        count = split_row(scanner, row, raw);
    }
    return check_width(scanner, row, count, raw) && check_encoding(row, raw);
}

[[gnu::noinline]] static void mark_null_cells(const struct csv_scanner *scanner, struct slots slots)
{
    for (const struct column_binding *binding = scanner->bindings, *end = binding + scanner->binding_count;
         binding < end; binding++) {
        struct text cell = SLOT_VALUE(slots, binding->slot).text;
        if (scanner->mapping->may_start_null[(uint8_t)cell.bytes[0]] &&
            mapping_is_null_cell(scanner->mapping, binding->slot, cell))
            SLOT_KIND(slots, binding->slot) = KIND_NULL;
    }
}

/* Fields are trimmed when they are read, but expressions take text as it is, and `status = 'paid'` must also
 * hold in a file whose columns are padded. */
static void trim_input_cells(const struct csv_scanner *scanner, struct slots slots)
{
    for (size_t i = 0; i < scanner->input_count; i++) {
        struct text *cell = &SLOT_VALUE(slots, scanner->input_slots[i]).text;
        *cell = text_unwrap_formula(csv_field_is_quoted(*cell) ? *cell : text_trim_unicode(*cell));
    }
}

ALWAYS_INLINE bool fill_slots(const struct csv_scanner *scanner, struct text row, bool is_unquoted,
                              struct slots slots)
{
    const bool *may_start_null = scanner->mapping->may_start_null;
    bool may_have_null = false;
    for (const struct column_binding *binding = scanner->bindings, *end = binding + scanner->binding_count;
         binding < end; binding++) {
        struct text cell =
            is_unquoted ? get_unquoted_cell(scanner, row, binding->column) : scanner->cells[binding->column];
        SLOT_KIND(slots, binding->slot) = KIND_TEXT;
        SLOT_VALUE(slots, binding->slot).text = cell;
        may_have_null |= may_start_null[(uint8_t)cell.bytes[0]];
    }
    if (G_UNLIKELY(may_have_null))
        mark_null_cells(scanner, slots);
    if (scanner->input_count)
        trim_input_cells(scanner, slots);
    return true;
}

/* A KIND_TEXT holds no NUL. */
static bool mark_nuls(const struct csv_scanner *scanner, struct slots slots)
{
    for (const struct column_binding *binding = scanner->bindings, *end = binding + scanner->binding_count;
         binding < end; binding++) {
        struct text cell = SLOT_VALUE(slots, binding->slot).text;
        if (cell.size && memchr(cell.bytes, '\0', cell.size))
            SLOT_KIND(slots, binding->slot) = KIND_UNCHECKED_TEXT;
    }
    return true;
}

bool csv_scan(struct csv_scanner *scanner, const struct record *record, struct raw_fields *raw)
{
    struct text row = get_row(record), non_ascii;
    if (G_UNLIKELY(row.size == 0 || csv_scanner_is_preamble_row(scanner, record)))
        return raw_fields_set_outcome(raw, EVENT_NONE);
    size_t columns = scanner->layout.columns->len, named = scanner->named_count;
    bool has_quotes;
    bool is_simple = find_cells(scanner, row, &has_quotes, &non_ascii) == columns &&
                     scanner->starts[columns] - scanner->starts[named] == columns - named &&
                     text_strip_bom(row).size == row.size;
    if (G_UNLIKELY(!is_simple || (has_quotes && !unwrap_cells(scanner, row)) ||
                   (non_ascii.size && !g_utf8_validate_len(non_ascii.bytes, non_ascii.size, nullptr))))
        return split_row_slow(scanner, row, raw) && fill_slots(scanner, row, false, raw->event) &&
               mark_nuls(scanner, raw->event);
    return has_quotes ? fill_slots(scanner, row, false, raw->event)
                      : fill_slots(scanner, row, true, raw->event);
}

static bool has_same_columns(const struct csv_layout *a, const struct csv_layout *b)
{
    bool same = a->dialect.separator == b->dialect.separator && a->columns->len == b->columns->len;
    for (guint i = 0; same && i < a->columns->len; i++)
        same = csv_layout_find_column(a, a->columns->pdata[i]) ==
               csv_layout_find_column(a, b->columns->pdata[i]);
    return same;
}

static bool contains_ignoring_case(struct text row, const char *name)
{
    size_t size = strlen(name);
    for (size_t i = 0; i + size <= row.size; i++)
        if (((row.bytes[i] ^ name[0]) & ~0x20) == 0 && g_ascii_strncasecmp(row.bytes + i, name, size) == 0)
            return true;
    return false;
}

bool csv_scanner_review_row(struct csv_scanner *scanner, const struct mapping *mapping,
                            const struct record *record, struct raw_fields *raw, GError **error)
{
    struct text row = text_strip_bom(get_row(record));
    /* A header is recognised by its time and store or, where those are computed, by its outer columns. */
    char **columns = (char **)scanner->layout.columns->pdata;
    if (scanner->named_count == 0)
        return true;
    const char *required[] = {mapping_get_column(mapping, FIELD_TIME) ?: columns[0],
                              mapping_get_column(mapping, FIELD_STORE) ?: columns[scanner->named_count - 1],
                              nullptr};
    bool may_be_header = raw->out->outcome == EVENT_REJECTED || mapping->bindings.expressions->len ||
                         mapping->ignores_unknown_types;
    struct csv_layout other;
    if (csv_row_is_blank(row) || csv_scanner_is_preamble_row(scanner, record)) {
        raw_fields_set_outcome(raw, EVENT_NONE);
    } else if (may_be_header &&
               (contains_ignoring_case(row, required[0]) || contains_ignoring_case(row, required[1])) &&
               csv_layout_find(row, required, nullptr, 0, scanner->layout.dialect.escape, &other, nullptr)) {
        bool same = has_same_columns(&scanner->layout, &other);
        csv_layout_clear(&other);
        if (same)
            raw_fields_set_outcome(raw, EVENT_NONE);
        else if (!mapping->source->columns)
            return error_set(error,
                             "the CSV has a second header, with other columns, at byte %" PRId64
                             "; split the file there",
                             record->position);
    }
    return true;
}
