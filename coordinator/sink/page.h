/* Owns the memory of a page of rows, and formats rows as JSON. */
#pragma once

#include "coordinator/query/format.h"
#include "coordinator/sink/sink.h"

/* Initially zeroed.  Each page reuses the previous page's memory. */
struct page_buffer {
    struct sink_page rows; /* complete after page_end() */
    struct buffer values, keys;
    GStringChunk *texts;
    size_t text_bytes;
};

void page_begin(struct page_buffer *page, const struct sink_table *target, int64_t version);

/* A table_visitor that copies the row, and returns false once the page is full. */
bool page_add_row(void *data, const struct table_row *row);
void page_end(struct page_buffer *page);

/* The row's table_row.key. */
static inline struct text page_get_key(const struct page_buffer *page, size_t row)
{
    return ((const struct text *)page->keys.bytes)[row];
}

/* Append a JSON object: the key columns, or all columns and the version. */
void page_format_key(struct formatter *formatter, const struct value *values, struct buffer *out);
void page_format_row(struct formatter *formatter, const struct sink_page *page, size_t row,
                     struct buffer *out);
