#include "coordinator/diagnostics/source_status.h"

#include "common/base/timestamp.h"

struct source_status source_status_create(void)
{
    return (struct source_status){.splits = g_array_new(false, false, sizeof(struct split_lag)),
                                  .skipped_copies = g_array_new(false, false, sizeof(struct skipped_copy)),
                                  .gaps = g_array_new(false, false, sizeof(struct source_gap)),
                                  .compacted_topics = g_ptr_array_new(),
                                  .strings = g_string_chunk_new(1024)};
}

void source_status_clear(struct source_status *status)
{
    g_array_unref(status->splits);
    g_array_unref(status->skipped_copies);
    g_array_unref(status->gaps);
    g_ptr_array_unref(status->compacted_topics);
    g_string_chunk_free(status->strings);
}

const char *source_status_copy_string(struct source_status *status, const char *string)
{
    g_autofree char *valid = string ? g_utf8_make_valid(string, -1) : nullptr;
    return valid ? g_string_chunk_insert(status->strings, valid) : nullptr;
}

static json_t *gap_to_json(const struct source_gap *gap)
{
    char noticed[TIMESTAMP_STRING_SIZE];
    timestamp_format(round_down(gap->noticed_us, SECOND_US), noticed);
    return json_pack("{ss sI sI so ss ss}", "topic", gap->topic, "partition", (json_int_t)gap->partition,
                     "first", (json_int_t)gap->first_offset, "last",
                     gap->last_offset < 0 ? json_null() : json_integer(gap->last_offset), "cause", gap->cause,
                     "noticed", noticed);
}

json_t *source_status_to_json(const struct source_status *status)
{
    json_t *splits = json_array(), *gaps = json_array(), *compacted = json_array(), *copies = json_array();
    for (guint i = 0; i < status->splits->len; i++) {
        auto split = g_array_index(status->splits, struct split_lag, i);
        json_array_append_new(splits, json_pack("{ss sI}", "name", split.name, "lag", (json_int_t)split.lag));
    }
    for (guint i = 0; i < status->gaps->len; i++)
        json_array_append_new(gaps, gap_to_json(&g_array_index(status->gaps, struct source_gap, i)));
    for (guint i = 0; i < status->compacted_topics->len; i++)
        json_array_append_new(compacted, json_string(status->compacted_topics->pdata[i]));
    for (guint i = 0; i < status->skipped_copies->len; i++) {
        auto copy = g_array_index(status->skipped_copies, struct skipped_copy, i);
        json_array_append_new(copies,
                              json_pack("{ss ss}", "path", copy.path, "original", copy.original_path));
    }
    return json_pack("{ss ss ss? sI ss sI so so so so so}", "name", status->name, "kind",
                     status->is_kafka ? "kafka" : "file", "problem", status->problem, "lag",
                     (json_int_t)status->lag, "lag_unit", status->is_kafka ? "messages" : "bytes",
                     "already_read", (json_int_t)status->already_read_count, "splits", splits, "gaps", gaps,
                     "compacted_topics", compacted, "round_trip_ms",
                     status->round_trip_us ? json_real((double)status->round_trip_us / 1000) : json_null(),
                     "skipped_copies", copies);
}
