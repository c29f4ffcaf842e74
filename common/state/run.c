#include "common/state/run.h"

#include "common/base/log.h"

bool run_next(struct unpacker *run, struct row *row)
{
    if (!unpacker_has_more(run))
        return false;
    row->key = unpack_text(run);
    row->body = unpack_text(run);
    INVARIANT(!run->failed && row->key.size >= KEY_PREFIX_SIZE);
    return true;
}

bool run_cursor_seek(struct run_cursor *run, struct text key)
{
    int order = 1;
    while (run->row.key.size && (order = text_compare(run->row.key, key)) < 0)
        run_cursor_advance(run);
    return order == 0;
}

/* A linear search: with one run for each worker or spill, there are too few for a heap to be faster. */
static struct run_cursor *find_min_cursor(struct run_cursor *runs, size_t count)
{
    struct run_cursor *min = nullptr;
    for (struct run_cursor *run = runs; run < runs + count; run++)
        if (run->row.key.size && (!min || text_compare(run->row.key, min->row.key) < 0))
            min = run;
    return min;
}

static size_t sum_body_sizes(const struct run_cursor *runs, size_t count, struct text key)
{
    size_t size = 0;
    for (const struct run_cursor *run = runs; run < runs + count; run++)
        size += text_equal(run->row.key, key) ? run->row.body.size : 0;
    return size;
}

[[gnu::flatten]] static bool merge_rows(struct run_cursor *runs, size_t count, struct buffer *out,
                                        size_t size_limit, struct text *large_key)
{
    SCOPED_ROW_SUM(sum);
    struct run_cursor *min = find_min_cursor(runs, count);
    while (min && out->size < size_limit) {
        struct row row = min->row;
        if (row_kind_is_table(key_get_kind(row.key)) && large_key &&
            sum_body_sizes(runs, count, row.key) > size_limit) {
            *large_key = row.key;
            break;
        }
        while (run_cursor_advance(min),
               (min = find_min_cursor(runs, count)) && text_equal(min->row.key, row.key))
            row.body = row_sum_add(&sum, key_get_kind(row.key), row.body, min->row.body);
        run_append(out, row);
    }
    return min != nullptr;
}

bool run_merge(struct run_cursor *runs, size_t count, struct buffer *out, size_t size_limit)
{
    return merge_rows(runs, count, out, size_limit, nullptr);
}

bool run_merge_small_rows(struct run_cursor *runs, size_t count, struct buffer *out, size_t size_limit,
                          struct text *large_key)
{
    *large_key = (struct text){};
    return merge_rows(runs, count, out, size_limit, large_key);
}
