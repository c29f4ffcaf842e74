/* Generates the reference from the declarations of commands, settings, tables and conditions.  Each topic is
 * written once, as headings, paragraphs and tables, and is rendered as Markdown or as part of the man page.
 * Backquotes mark literal text. */
#pragma once

#include <glib.h>

struct reference_page {
    bool is_man;
    bool follows_heading;       /* the last element was a heading, which starts a paragraph in roff */
    const char *const *columns; /* of the table that is open */
};

void page_write_title(struct reference_page *page, const char *title);
void page_write_heading(struct reference_page *page, const char *format, ...) G_GNUC_PRINTF(2, 3);
void page_write_paragraph(struct reference_page *page, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Both lists end in nullptr.  A row's first cell names it and its last describes it. */
void page_begin_table(struct reference_page *page, const char *const *columns);
void page_write_row(struct reference_page *page, const char *const *cells);
#define CELLS(...) ((const char *const[]){__VA_ARGS__, nullptr})

/* topics.c */
void reference_write_commands(struct reference_page *page);
void reference_write_settings(struct reference_page *page);
void reference_write_tables(struct reference_page *page);
void reference_write_conditions(struct reference_page *page);
void reference_write_man(struct reference_page *page);

/* completion.c */
void reference_write_completion(struct reference_page *page);
