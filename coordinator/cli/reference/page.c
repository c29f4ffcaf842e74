#include "coordinator/cli/reference/page.h"

#include <stdio.h>

static void put_roff(const char *text)
{
    bool literal = false;
    fputs(*text == '.' || *text == '\'' ? "\\&" : "", stdout);
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        literal ^= letter == '`';
        if (letter == '`')
            fputs(literal ? "\\fB" : "\\fR", stdout);
        else if (letter == '\\' || (letter == '-' && literal))
            fputs(letter == '-' ? "\\-" : "\\e", stdout);
        else if (letter > 0x7f)
            printf("\\[u%04X]", letter);
        else
            putchar((int)letter);
    }
}

G_GNUC_PRINTF(3, 0)
static void put_line(const struct reference_page *page, const char *prefix, const char *format,
                     va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    fputs(prefix, stdout);
    if (page->is_man)
        put_roff(text);
    else
        fputs(text, stdout);
    putchar('\n');
}

void page_write_title(struct reference_page *page, const char *title)
{
    g_autofree char *capitals = g_ascii_strup(title, -1);
    if (page->is_man)
        printf(".SH %s\n", capitals);
    else
        printf("<!-- Made from the source by contrib/write-reference. -->\n# %s\n", title);
    page->follows_heading = true;
}

void page_write_heading(struct reference_page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_line(page, page->is_man ? ".SS " : "\n## ", format, arguments);
    page->follows_heading = true;
    va_end(arguments);
}

void page_write_paragraph(struct reference_page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_line(page, !page->is_man ? "\n" : page->follows_heading ? "" : ".PP\n", format, arguments);
    page->follows_heading = false;
    va_end(arguments);
}

static void put_markdown_row(const char *const *cells)
{
    for (; *cells; cells++) {
        g_autoptr(GString) cell = g_string_new(*cells);
        g_string_replace(cell, "|", "\\|", 0);
        printf("| %s ", cell->str);
    }
    puts("|");
}

void page_begin_table(struct reference_page *page, const char *const *columns)
{
    page->columns = columns;
    if (page->is_man)
        return;
    putchar('\n');
    put_markdown_row(columns);
    for (; *columns; columns++)
        fputs("|---", stdout);
    puts("|");
}

void page_write_row(struct reference_page *page, const char *const *cells)
{
    if (!page->is_man) {
        put_markdown_row(cells);
        return;
    }
    g_autoptr(GString) tag = g_string_new(cells[0]);
    size_t last = 1;
    for (; cells[last + 1]; last++)
        if (*cells[last])
            g_string_append_printf(tag, "; %s: %s", page->columns[last], cells[last]);
    puts(".TP");
    put_roff(tag->str);
    putchar('\n');
    put_roff(cells[last]);
    putchar('\n');
}
