#include "coordinator/web/api/reject_examples.h"

#include "common/base/timer_source.h"
#include "coordinator/query/rejects.h"

constexpr size_t EXAMPLES_MAX = 3;
constexpr size_t TEXT_SIZE_MAX = 400;
constexpr int64_t SEARCH_TIME_LIMIT_US = 5000;

struct example {
    int64_t batch;
    json_t *row;
};

struct reject_examples {
    struct snapshot *snapshot;
    GSource *timer;

    struct example newest[REASON_COUNT][EXAMPLES_MAX]; /* the newest first */
    int64_t counts[REASON_COUNT], cleared_batch;       /* as last seen */

    /* A search scans the table once, for the rows of the batches between these two. */
    int64_t searched_batch, searching_batch;
    int64_t searched_rejects;
    struct buffer after; /* empty between searches */
    int64_t deadline_us;
};

/* This calls snapshot_begin() directly, because rejects do not depend on the present. */
static gboolean continue_search(void *context)
{
    struct reject_examples *examples = context;
    if (snapshot_begin(examples->snapshot, nullptr) && !reject_examples_search(examples, nullptr))
        g_source_set_ready_time(examples->timer, -1);
    snapshot_end(examples->snapshot);
    return G_SOURCE_CONTINUE;
}

struct reject_examples *reject_examples_new(struct snapshot *snapshot)
{
    struct reject_examples *examples = g_new(struct reject_examples, 1);
    *examples = (struct reject_examples){snapshot, .timer = timer_source_new(continue_search, examples)};
    return examples;
}

static json_t *row_to_json(const struct value *values)
{
    json_t *row = json_object();
    for (size_t i = 0; i < REJECTS_COLUMN_COUNT; i++) {
        struct text text = values[i].null ? text_from_string("") : values[i].text;
        SCOPED_BUFFER(truncated);
        if (text.size > TEXT_SIZE_MAX) {
            buffer_append(&truncated, text.bytes,
                          g_utf8_prev_char(text.bytes + TEXT_SIZE_MAX + 1) - text.bytes);
            buffer_append_text(&truncated, text_from_string("…"));
            text = buffer_get_text(&truncated);
        }
        json_object_set_new(row, table_rejects.columns[i].name, json_stringn(text.bytes, text.size));
    }
    return row;
}

static void insert_example(struct example *newest, const struct table_row *row)
{
    size_t position = 0;
    while (position < EXAMPLES_MAX && newest[position].batch >= row->batch)
        position++;
    if (position == EXAMPLES_MAX)
        return;
    json_decref(newest[EXAMPLES_MAX - 1].row);
    memmove(newest + position + 1, newest + position, (EXAMPLES_MAX - 1 - position) * sizeof *newest);
    newest[position] = (struct example){row->batch, row_to_json(row->values)};
}

static bool examine_reject(void *context, const struct table_row *row)
{
    struct reject_examples *examples = context;
    bool is_in_range = row->batch > examples->searched_batch && row->batch <= examples->searching_batch;
    for (enum reason reason = 0; is_in_range && reason < REASON_COUNT; reason++)
        if (text_equal(row->values[REJECTS_REASON].text, text_from_string(reason_get_name(reason))))
            insert_example(examples->newest[reason], row);
    if (g_get_monotonic_time() < examples->deadline_us)
        return true;
    buffer_append_text(&examples->after, row->key);
    return false;
}

/* Discards the examples if rejects were cleared or retried, because their rows may no longer exist. */
static void reset_if_rows_deleted(struct reject_examples *examples, const struct commit *commit)
{
    bool were_deleted = examples->cleared_batch != commit->rules.rejects_cleared_batch;
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        were_deleted |= commit->counters.reasons[reason] < examples->counts[reason];
    if (were_deleted) {
        for (size_t i = 0; i < REASON_COUNT * EXAMPLES_MAX; i++)
            json_decref(examples->newest[i / EXAMPLES_MAX][i % EXAMPLES_MAX].row);
        buffer_free(&examples->after);
        *examples = (struct reject_examples){examples->snapshot, examples->timer,
                                             .cleared_batch = commit->rules.rejects_cleared_batch};
    }
    memcpy(examples->counts, commit->counters.reasons, sizeof examples->counts);
}

static bool lacks_example(const struct reject_examples *examples)
{
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        if (examples->counts[reason] && !examples->newest[reason][0].row)
            return true;
    return false;
}

bool reject_examples_search(struct reject_examples *examples, GError **error)
{
    const struct commit *commit = examples->snapshot->commit;
    reset_if_rows_deleted(examples, commit);
    if (!examples->after.size) {
        if (examples->searched_rejects == commit->counters.rejected)
            return true;
        examples->searched_rejects = commit->counters.rejected;
        examples->searched_batch = examples->searching_batch;
        examples->searching_batch = commit->head.batch;
    }
    /* `changed_after` could skip old rows, but the deadline would not be checked while it did. */
    SCOPED_BUFFER(after);
    after = examples->after;
    examples->after = (struct buffer){};
    examples->deadline_us = g_get_monotonic_time() + SEARCH_TIME_LIMIT_US;
    struct snapshot_filter filter = SNAPSHOT_FILTER_ALL;
    filter.after = buffer_get_text(&after);
    if (!table_scan(&table_rejects, examples->snapshot, &filter, examine_reject, examples, error))
        return false;
    if (examples->after.size && lacks_example(examples))
        g_source_set_ready_time(examples->timer, g_get_monotonic_time() + SEARCH_TIME_LIMIT_US);
    return true;
}

json_t *reject_examples_to_json(const struct reject_examples *examples, enum reason reason)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < EXAMPLES_MAX && examples->newest[reason][i].row; i++)
        json_array_append(rows, examples->newest[reason][i].row);
    return rows;
}
