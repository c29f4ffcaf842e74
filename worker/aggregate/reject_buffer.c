#include "worker/aggregate/reject_buffer.h"

#include <inttypes.h>

#include "common/state/run.h"

int64_t reject_get_stored_bytes(const struct reject *reject)
{
    constexpr int ROW_OVERHEAD = 64;
    return (int64_t)(ROW_OVERHEAD + 2 * (reject->source.size + reject->split.size) + reject->detail.size +
                     reject->payload.size + reject->header.size);
}

static void append_reject(struct reject_buffer *rejects, const struct reject *reject, int64_t batch)
{
    struct key key;
    rejects->body.size = 0;
    reject_pack(reject, batch, &rejects->body);
    run_append(&rejects->rows, (struct row){reject_make_key(&key, reject), buffer_get_text(&rejects->body)});
}

static void extend_range(struct reject_buffer *rejects, const struct reject *reject)
{
    if (!rejects->ranges)
        rejects->ranges = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autofree char *name =
        g_strdup_printf("%" PRIx64 " %d %.*s", reject->identity, reject->reason, TEXT_FORMAT(reject->split));
    struct reject *range = g_hash_table_lookup(rejects->ranges, name);
    if (!range) {
        /* The source name belongs to the settings.  The split name is borrowed, so point to its copy at the
         * end of `name`. */
        range = g_new(struct reject, 1);
        *range = (struct reject){.source = reject->source,
                                 .split = {name + strlen(name) - reject->split.size, reject->split.size},
                                 .identity = reject->identity,
                                 .first = reject->first,
                                 .event_number = reject->event_number,
                                 .reason = reject->reason};
        g_hash_table_insert(rejects->ranges, g_steal_pointer(&name), range);
    }
    range->first = MIN(range->first, reject->first);
    range->last = MAX(range->last, reject->last);
    range->count++;
}

/* Returns the stored size, or 0 if the reject was only counted in a range. */
static int64_t add_reject(struct reject_buffer *rejects, const struct reject *reject, int64_t batch)
{
    int64_t bytes = reject_get_stored_bytes(reject);
    if (bytes > rejects->free_bytes) {
        rejects->free_bytes = 0;
        extend_range(rejects, reject);
        return 0;
    }
    rejects->free_bytes -= bytes;
    append_reject(rejects, reject, batch);
    return bytes;
}

void reject_buffer_count(struct reject_buffer *rejects, const struct reject *reject, int64_t batch,
                         bool is_retry, struct counters *counters)
{
    counters->rejected++;
    counters->reasons[reject->reason]++;
    if (is_retry)
        append_reject(rejects, reject, batch);
    counters->reject_bytes += is_retry ? reject_get_stored_bytes(reject) : add_reject(rejects, reject, batch);
}

void reject_buffer_remove(struct reject_buffer *rejects, struct text key)
{
    run_append(&rejects->rows, (struct row){.key = key});
}

static void close_ranges(struct reject_buffer *rejects, int64_t batch)
{
    GHashTableIter ranges;
    g_hash_table_iter_init(&ranges, rejects->ranges);
    for (void *value; g_hash_table_iter_next(&ranges, nullptr, &value);) {
        struct reject *range = value;
        g_autofree char *detail = g_strdup_printf(
            "%" PRId64 " in this range, whose bytes were not kept: past rejects_max", range->count);
        range->detail = text_from_string(detail);
        append_reject(rejects, range, batch);
    }
    g_clear_pointer(&rejects->ranges, g_hash_table_unref);
}

static int compare_rows(const void *a, const void *b)
{
    return text_compare(((const struct row *)a)->key, ((const struct row *)b)->key);
}

void reject_buffer_flush(struct reject_buffer *rejects, int64_t batch, unsigned shard_count,
                         struct buffer *runs)
{
    if (rejects->ranges)
        close_ranges(rejects, batch);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct row));
    struct unpacker in = unpacker_from_text(buffer_get_text(&rejects->rows));
    for (struct row row; run_next(&in, &row);)
        g_array_append_val(rows, row);
    /* Stable, so that a reject that was retried and failed again comes after its removal. */
    g_array_sort(rows, compare_rows);

    for (guint i = 0; i < rows->len; i++) {
        struct row row = g_array_index(rows, struct row, i);
        run_append(&runs[key_get_shard_index(row.key, shard_count)], row);
    }
    buffer_free(&rejects->rows);
    buffer_free(&rejects->body);
}
