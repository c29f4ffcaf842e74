/* Copies rows out of a snapshot, so that the snapshot can end before the rows are written. */
#include "coordinator/sink/page.h"

constexpr int PAGE_ROWS_MAX = 8192;
constexpr int PAGE_TEXT_BYTES_MAX = 1 << 20;
constexpr int CHUNK_BYTES = 64 << 10;

void page_begin(struct page_buffer *page, const struct sink_table *target, int64_t version)
{
    for (size_t row = 0; page->rows.row_errors && row < page->rows.count; row++)
        g_free(page->rows.row_errors[row]);
    g_free(page->rows.row_errors);
    g_clear_pointer(&page->texts, g_string_chunk_free);
    page->rows = (struct sink_page){.target = target, .version = version};
    page->texts = g_string_chunk_new(CHUNK_BYTES);
    page->values.size = page->keys.size = page->text_bytes = 0;
}

/* Adjacent rows usually share their store and its attributes, so equal text reuses the previous copy. */
static struct text copy_text(struct page_buffer *page, struct text text, const struct text *previous)
{
    if (previous && text_equal(text, *previous))
        return *previous;
    return (struct text){g_string_chunk_insert_len(page->texts, text.bytes, (gssize)text.size), text.size};
}

bool page_add_row(void *data, const struct table_row *row)
{
    struct page_buffer *page = data;
    const struct table *table = page->rows.target->table;
    size_t size = table->column_count * sizeof(struct value), count = page->rows.count++;
    struct value *values = memcpy(buffer_reserve(&page->values, size), row->values, size);
    page->values.size += size;
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].type != COLUMN_TEXT || values[i].null)
            continue;
        const struct value *previous = count ? values + i - table->column_count : nullptr;
        values[i].text =
            copy_text(page, values[i].text, previous && !previous->null ? &previous->text : nullptr);
        page->text_bytes += values[i].text.size;
    }
    struct text key = count ? page_get_key(page, count - 1) : (struct text){};
    key = copy_text(page, row->key, &key);
    buffer_append(&page->keys, &key, sizeof key);
    return page->rows.count < PAGE_ROWS_MAX && page->text_bytes < PAGE_TEXT_BYTES_MAX;
}

void page_end(struct page_buffer *page)
{
    page->rows.values = (const struct value *)page->values.bytes;
    page->rows.row_errors = g_new0(char *, page->rows.count);
}

void page_format_key(struct formatter *formatter, const struct value *values, struct buffer *out)
{
    buffer_append_text(out, text_from_string("{"));
    format_json_members(formatter, values, true, out);
    buffer_append_text(out, text_from_string("}"));
}

void page_format_row(struct formatter *formatter, const struct sink_page *page, size_t row,
                     struct buffer *out)
{
    buffer_append_text(out, text_from_string("{"));
    format_json_members(formatter, sink_get_row(page, row), false, out);
    buffer_append_text(out, text_from_string(",\"" SINK_VERSION_COLUMN "\":"));
    out->size += integer_format(page->version, buffer_reserve(out, DECIMAL_STRING_SIZE));
    buffer_append_text(out, text_from_string("}"));
}
