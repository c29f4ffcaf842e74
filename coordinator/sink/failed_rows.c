/* Tracks refused rows by key.  A retry reads their current values from the state. */
#include "coordinator/sink/failed_rows.h"

constexpr int REASON_BYTES_MAX = 300;
constexpr int EXAMPLES_MAX = 10;

struct failed_row {
    char *reason;
    struct buffer row_key; /* the row's table_row.key */
};

static void failed_row_free(void *data)
{
    struct failed_row *failed_row = data;
    g_free(failed_row->reason);
    buffer_free(&failed_row->row_key);
    g_free(failed_row);
}

static void list_row(struct failed_rows *failed_rows, char *key, struct text reason, struct text row_key)
{
    struct failed_row *failed_row = g_new0(struct failed_row, 1);
    failed_row->reason = g_utf8_make_valid(reason.bytes, (gssize)MIN(reason.size, REASON_BYTES_MAX));
    buffer_append_text(&failed_row->row_key, row_key);
    g_tree_replace(failed_rows->listed, key, failed_row);
}

static int compare_keys(const void *a, const void *b, void *)
{
    return strcmp(a, b);
}

void failed_rows_init(struct failed_rows *failed_rows)
{
    *failed_rows =
        (struct failed_rows){.listed = g_tree_new_full(compare_keys, nullptr, g_free, failed_row_free)};
}

void failed_rows_clear(struct failed_rows *failed_rows)
{
    g_clear_pointer(&failed_rows->listed, g_tree_unref);
}

static const char *format_key(struct formatter *formatter, const struct value *values, struct buffer *scratch)
{
    scratch->size = 0;
    page_format_key(formatter, values, scratch);
    buffer_append(scratch, "", 1);
    return scratch->bytes;
}

size_t failed_rows_update(struct failed_rows *failed_rows, const struct page_buffer *page)
{
    const struct sink_page *rows = &page->rows;
    struct formatter formatter = {.table = rows->target->table};
    SCOPED_BUFFER(scratch);
    size_t accepted_count = 0;
    for (size_t row = 0; row < rows->count; row++) {
        const char *reason = rows->row_errors[row];
        accepted_count += !reason;
        if (!reason && g_tree_height(failed_rows->listed) == 0)
            continue;
        const char *key = format_key(&formatter, sink_get_row(rows, row), &scratch);
        bool was_listed = g_tree_remove(failed_rows->listed, key);
        if (!reason)
            continue;
        if (!was_listed)
            log_warning("%s refused the row %s: %s", rows->target->name, key, reason);
        if (g_tree_nnodes(failed_rows->listed) < FAILED_ROWS_LISTED_MAX)
            list_row(failed_rows, g_strdup(key), text_from_string(reason), page_get_key(page, row));
        else
            failed_rows->unlisted_count++;
    }
    return accepted_count;
}

struct row_search {
    const char *key;
    struct text row_key;
    struct page_buffer *page;
    struct formatter formatter;
    struct buffer scratch;
    bool found, is_page_full;
};

static bool visit_candidate(void *data, const struct table_row *row)
{
    struct row_search *row_search = data;
    int order = text_compare(row->key, row_search->row_key);
    if (order == 0 &&
        strcmp(format_key(&row_search->formatter, row->values, &row_search->scratch), row_search->key) == 0) {
        row_search->found = true;
        row_search->is_page_full = !page_add_row(row_search->page, row);
    }
    return order < 0;
}

bool failed_rows_read(struct failed_rows *failed_rows, struct snapshot *snapshot, char **after,
                      struct page_buffer *page, GError **error)
{
    const struct table *table = page->rows.target->table;
    struct row_search row_search = {.page = page, .formatter.table = table};
    bool ok = true;
    while (ok && *after && !row_search.is_page_full) {
        GTreeNode *node = g_tree_upper_bound(failed_rows->listed, *after);
        g_free(*after);
        row_search.key = *after = node ? g_strdup(g_tree_node_key(node)) : nullptr;
        if (!node)
            break;
        row_search.row_key = buffer_get_text(&((struct failed_row *)g_tree_node_value(node))->row_key);
        row_search.found = false;

        /* The scan starts after `filter.after`, and a key without its last byte sorts shortly before the
         * key. */
        struct snapshot_filter filter = SNAPSHOT_FILTER_ALL;
        filter.after = (struct text){row_search.row_key.bytes, row_search.row_key.size - 1};
        ok = table_scan(table, snapshot, &filter, visit_candidate, &row_search, error);
        if (ok && !row_search.found)
            g_tree_remove(failed_rows->listed, row_search.key);
    }
    buffer_free(&row_search.scratch);
    return ok;
}

#define EACH_NODE(tree, node)                                                                                \
    for (GTreeNode *node = g_tree_node_first(tree); node; node = g_tree_node_next(node))

int64_t failed_rows_describe(const struct failed_rows *failed_rows, const struct table *table,
                             json_t *examples)
{
    EACH_NODE(failed_rows->listed, node)
    {
        if (json_array_size(examples) == EXAMPLES_MAX)
            break;
        const struct failed_row *failed_row = g_tree_node_value(node);
        json_array_append_new(examples, json_pack("{ss ss ss}", "table", table->name, "key",
                                                  g_tree_node_key(node), "reason", failed_row->reason));
    }
    return g_tree_nnodes(failed_rows->listed) + failed_rows->unlisted_count;
}

void failed_rows_pack(const struct failed_rows *failed_rows, struct buffer *out)
{
    pack_int(out, failed_rows->unlisted_count);
    pack_array(out, g_tree_nnodes(failed_rows->listed));
    EACH_NODE(failed_rows->listed, node)
    {
        const struct failed_row *failed_row = g_tree_node_value(node);
        pack_array(out, 3);
        pack_text(out, text_from_string(g_tree_node_key(node)));
        pack_text(out, text_from_string(failed_row->reason));
        pack_text(out, buffer_get_text(&failed_row->row_key));
    }
}

void failed_rows_unpack(struct failed_rows *failed_rows, struct unpacker *in)
{
    failed_rows->unlisted_count = unpack_int(in);
    for (size_t left = unpack_array(in); left > 0; left--) {
        unpack_array(in);
        char *key = unpack_string(in);
        struct text reason = unpack_text(in);
        list_row(failed_rows, key, reason, unpack_text(in));
    }
}
