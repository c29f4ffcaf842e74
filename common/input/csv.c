/* Rows, fields and headers.  A quote opens a field only at the field's start, so 12" pizza is plain text. */
#include "common/input/csv.h"

#include "common/base/log.h"
#include "common/input/spelling.h"

static const char separators[] = ",;\t|";

constexpr int HEAD_SIZE = 64 << 10;
constexpr int SAMPLE_ROWS = 20;
constexpr int SHOWN_SIZE_MAX = 400;

/* Whether the two bytes at `at` stand for the second one.  Doubled quotes are accepted in both modes. */
static bool is_escape_sequence(const char *at, const char *end, enum csv_escape escape)
{
    if (at + 1 >= end)
        return false;
    if (*at == '\\')
        return escape == ESCAPE_BACKSLASH && (at[1] == '"' || at[1] == '\\');
    return *at == '"' && at[1] == '"';
}

/* The quote that closes a field whose content starts at `at`, or nullptr. */
static const char *find_closing_quote(const char *at, const char *end, enum csv_escape escape)
{
    if (escape == ESCAPE_DOUBLE) {
        while ((at = memchr(at, '"', end - at)) && is_escape_sequence(at, end, escape))
            at += 2;
        return at;
    }
    for (; at < end; at++) {
        if (is_escape_sequence(at, end, escape))
            at++;
        else if (*at == '"')
            return at;
    }
    return nullptr;
}

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && *at == ' ')
        at++;
    return at;
}

static bool is_separator(char byte)
{
    return byte && strchr(separators, byte);
}

static bool starts_field(const char *row, const char *quote)
{
    while (quote > row && quote[-1] == ' ')
        quote--;
    return quote == row || is_separator(quote[-1]);
}

/* Whether a field can end at the closing quote `quote`. */
static bool ends_field(const char *quote, const char *end)
{
    const char *next = skip_spaces(quote + 1, end);
    return next == end || is_separator(*next) || *next == '\r' || *next == '\n';
}

/* Whether `line` has a backslash before a quote, and is a complete row under ESCAPE_BACKSLASH. */
static bool is_backslash_escaped(struct text line)
{
    const char *end = line.bytes + line.size;
    if (!memmem(line.bytes, line.size, "\\\"", 2))
        return false;
    for (const char *quote = line.bytes; (quote = memchr(quote, '"', end - quote)); quote++)
        if (starts_field(line.bytes, quote) &&
            (!(quote = find_closing_quote(quote + 1, end, ESCAPE_BACKSLASH)) || !ends_field(quote, end)))
            return false;
    return true;
}

size_t csv_get_row_size(struct text text, enum csv_escape escape)
{
    if (text.size == 0)
        return 0;
    const char *at = text.bytes, *end = at + text.size, *newline = memchr(at, '\n', text.size);
    size_t first_line_size = newline ? newline + 1 - text.bytes : 0;
    while (newline) {
        size_t size = newline + 1 - text.bytes;
        const char *quote = memchr(at, '"', newline - at);
        if (!quote)
            return size;
        if (starts_field(text.bytes, quote))
            quote = find_closing_quote(quote + 1, end, escape);
        if (!quote || quote > newline) {
            /* Either the field holds a newline, or its quote is stray and would consume the following rows.
             * A stray quote ends the row at its first line, as one that is never closed does, so that the
             * result does not depend on where the text ends. */
            if ((quote && !ends_field(quote, end)) ||
                (size == first_line_size && is_backslash_escaped((struct text){text.bytes, size})))
                return first_line_size;
            newline = quote ? memchr(quote, '\n', end - quote) : nullptr;
        }
        at = quote ? quote + 1 : end;
    }
    return 0;
}

const char *csv_describe_quoting_error(struct text row, enum csv_escape escape)
{
    return escape == ESCAPE_DOUBLE && memmem(row.bytes, row.size, "\\\"", 2)
               ? "the row has \\\" inside quotes; set escape = backslash to read that as a quote"
               : "the row has a quote that is not closed, or text after one";
}

/* `field` is followed by its closing quote, and so is the result. */
static struct text unescape_field(struct text field, enum csv_escape escape, char **scratch)
{
    if (!memchr(field.bytes, '"', field.size) &&
        (escape == ESCAPE_DOUBLE || !memchr(field.bytes, '\\', field.size)))
        return field;
    char *start = *scratch, *out = start;
    for (const char *at = field.bytes, *end = at + field.size; at < end; at++) {
        at += is_escape_sequence(at, end, escape);
        *out++ = *at;
    }
    *out = '"';
    *scratch = out + 1;
    return (struct text){start, out - start};
}

bool csv_field_is_null(struct text field, char *const *null_values)
{
    return field.size && !csv_field_is_quoted(field) && null_values_contain(null_values, text_trim(field));
}

static struct text strip_line_ending(struct text row)
{
    while (row.size && (row.bytes[row.size - 1] == '\n' || row.bytes[row.size - 1] == '\r'))
        row.size--;
    return row;
}

int csv_split(struct text row, struct csv_dialect dialect, struct text *fields, size_t fields_max,
              char *scratch)
{
    char separator = dialect.separator;
    row = strip_line_ending(row.size ? row : text_from_string(""));
    const char *at = row.bytes, *end = at + row.size;
    for (size_t count = 0;; at++) {
        struct text field;
        const char *opening = skip_spaces(at, end);
        if (opening < end && *opening == '"') {
            const char *closing = find_closing_quote(opening + 1, end, dialect.escape);
            if (!closing || ((at = skip_spaces(closing + 1, end)) < end && *at != separator))
                return -1;
            field =
                unescape_field((struct text){opening + 1, closing - opening - 1}, dialect.escape, &scratch);
        } else {
            const char *next = memchr(at, separator, end - at);
            field = (struct text){at, (next ? next : end) - at};
            at += field.size;
        }
        if (count < fields_max)
            fields[count] = field;
        count++;
        if (at == end)
            return (int)count;
    }
}

/* Removes the next row from `rest` and returns it.  The last row needs no line ending. */
static struct text take_row(struct text *rest, enum csv_escape escape)
{
    size_t size = csv_get_row_size(*rest, escape);
    struct text row = {rest->bytes, size ? size : rest->size};
    *rest = (struct text){rest->bytes + row.size, rest->size - row.size};
    return row;
}

static GPtrArray *split_names(struct text row, struct csv_dialect dialect)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *scratch = g_malloc(row.size + 1);
    g_autofree struct text *fields = g_new(struct text, row.size + 1);
    int count = csv_split(row, dialect, fields, row.size + 1, scratch);
    for (int i = 0; i < count; i++)
        g_ptr_array_add(names, g_strstrip(g_utf8_make_valid(fields[i].bytes, (gssize)fields[i].size)));
    return names;
}

static int find_name(const GPtrArray *names, const char *name, int from)
{
    g_autofree char *expected = g_utf8_casefold(name, -1);
    for (int i = from; i < (int)names->len; i++) {
        g_autofree char *folded = g_utf8_casefold(names->pdata[i], -1);
        if (strcmp(folded, expected) == 0)
            return i;
    }
    return -1;
}

int csv_layout_find_column(const struct csv_layout *layout, const char *name)
{
    return find_name(layout->columns, name, 0);
}

size_t csv_layout_count_named(const struct csv_layout *layout)
{
    size_t count = layout->columns->len;
    while (count && !*(char *)layout->columns->pdata[count - 1])
        count--;
    return count;
}

bool csv_layout_check_unique(const struct csv_layout *layout, const char *name, GError **error)
{
    int first = csv_layout_find_column(layout, name);
    return first < 0 || find_name(layout->columns, name, first + 1) < 0 ||
           error_set(error, "the CSV has two columns called \"%s\"; rename one", name);
}

void csv_layout_clear(struct csv_layout *layout)
{
    if (layout->columns)
        g_ptr_array_unref(layout->columns);
    *layout = (struct csv_layout){};
}

static size_t count_matches(const GPtrArray *names, const char *const *required)
{
    size_t match_count = 0;
    for (; *required; required++)
        match_count += find_name(names, *required, 0) >= 0;
    return match_count;
}

/* Stores the header in `layout` or, if there is none, the closest candidate row, for the error message. */
static void find_header(struct text head, struct text rest, const char *candidates,
                        const char *const *required, struct csv_layout *layout)
{
    size_t best = 0, expected = g_strv_length((char **)required);
    while (rest.size && !(best == expected && layout->columns->len)) {
        struct text row = take_row(&rest, layout->dialect.escape);
        for (const char *separator = candidates; *separator && strip_line_ending(row).size; separator++) {
            struct csv_dialect dialect = {*separator, layout->dialect.escape};
            g_autoptr(GPtrArray) names = split_names(row, dialect);
            size_t match_count = count_matches(names, required);
            bool wider = names->len > layout->columns->len &&
                         (row.bytes == layout->header.bytes || layout->columns->len <= 1);
            if (match_count > best || (match_count == best && wider)) {
                best = match_count;
                csv_layout_clear(layout);
                *layout = (struct csv_layout){dialect, g_steal_pointer(&names), row, rest.bytes - head.bytes};
            }
        }
    }
}

bool csv_row_is_blank(struct text row)
{
    for (size_t i = 0; i < row.size; i++)
        if (!g_ascii_isspace(row.bytes[i]) && row.bytes[i] != '"' && !is_separator(row.bytes[i]))
            return false;
    return true;
}

char csv_find_separator(struct text rows, size_t columns, enum csv_escape escape)
{
    const char *candidates = separators;
    g_autofree char *scratch = g_malloc(rows.size + 1);
    char best = candidates[0];
    for (int best_score = 0; *candidates; candidates++) {
        struct text rest = rows;
        int score = 0;
        for (int i = 0; i < SAMPLE_ROWS && rest.size; i++) {
            int count = csv_split(take_row(&rest, escape), (struct csv_dialect){*candidates, escape}, nullptr,
                                  0, scratch);
            score += count == (int)columns ? SAMPLE_ROWS : count > 1;
        }
        if (score > best_score) {
            best_score = score;
            best = *candidates;
        }
    }
    return best;
}

static bool refuse_header(const struct csv_layout *layout, const char *const *required, GError **error)
{
    g_autoptr(GString) missing = g_string_new(nullptr), seen = g_string_new(nullptr);
    for (; *required; required++)
        if (csv_layout_find_column(layout, *required) < 0)
            g_string_append_printf(missing, "%s\"%s\"", missing->len ? ", " : "", *required);
    for (guint i = 0; i < layout->columns->len && seen->len < SHOWN_SIZE_MAX; i++) {
        g_autofree char *name = g_utf8_substring(layout->columns->pdata[i], 0,
                                                 MIN(60, g_utf8_strlen(layout->columns->pdata[i], -1)));
        g_string_append_printf(seen, "%s%s", i ? ", " : "", g_strdelimit(name, "\r\n\033", ' '));
    }
    return error_set(error, "the CSV has no column %s; the columns seen are: %s", missing->str,
                     seen->len ? seen->str : "(none)");
}

bool csv_layout_find(struct text head, const char *const *required, char **columns, int64_t skip_rows,
                     enum csv_escape escape, struct csv_layout *layout, GError **error)
{
    *layout = (struct csv_layout){.dialect.escape = escape};
    head = head.size ? head : text_from_string("");
    struct text rest = head, first = strip_line_ending(take_row(&rest, escape));
    if (first.size && !memchr(head.bytes, '"', first.size) && memchr(first.bytes, '\r', first.size))
        return error_set(error,
                         "the CSV's lines end in a lone carriage return; convert it with: tr '\\r' '\\n'");

    /* Excel reads a first row of "sep=;" as naming the separator, and does not show it. */
    bool has_sep_line = first.size >= 5 && g_ascii_strncasecmp(first.bytes, "sep=", 4) == 0;
    const char *candidates = has_sep_line ? (char[]){first.bytes[4], '\0'} : separators;
    if (!has_sep_line || skip_rows > 0)
        rest = head;
    for (; skip_rows > 0 && rest.size; skip_rows--)
        take_row(&rest, escape);
    if (skip_rows > 0 && head.size >= HEAD_SIZE)
        return error_set(error, "skip_rows cannot pass over more than the first %d KB", HEAD_SIZE >> 10);

    layout->columns = g_ptr_array_new_with_free_func(g_free);
    if (columns) {
        for (; *columns; columns++)
            g_ptr_array_add(layout->columns, g_strdup(*columns));
        layout->dialect.separator =
            has_sep_line ? candidates[0] : csv_find_separator(rest, layout->columns->len, escape);
        layout->data_start = rest.bytes - head.bytes;
    } else {
        find_header(head, rest, candidates, required, layout);
    }

    bool found = count_matches(layout->columns, required) == g_strv_length((char **)required) ||
                 refuse_header(layout, required, error);
    for (; found && *required; required++)
        found = csv_layout_check_unique(layout, *required, error);
    if (!found)
        csv_layout_clear(layout);
    return found;
}
