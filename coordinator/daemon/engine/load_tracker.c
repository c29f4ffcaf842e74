#include "coordinator/daemon/engine/load_tracker.h"

#include <math.h>

constexpr int64_t HALF_LIFE_US = 30 * SECOND_US;
constexpr double SOURCE_WINDOW_EVENTS = 500;

struct load_tracker {
    struct engine_context *context;
    GArray *stores; /* of double: events */
    struct source_load *sources;
};

struct load_tracker *load_tracker_new(struct engine_context *context)
{
    struct load_tracker tracker = {.context = context, .stores = g_array_new(false, true, sizeof(double))};
    return g_memdup2(&tracker, sizeof tracker);
}

void load_tracker_reset_sources(struct load_tracker *tracker)
{
    g_free(tracker->sources);
    tracker->sources = g_new0(struct source_load, tracker->context->settings->sources->len);
}

static void add_report(struct load_tracker *tracker, const struct report_message *report,
                       GHashTable *partitions)
{
    const struct commit *commit = tracker->context->commit;
    for (guint i = 0; i < report->sources->len; i++) {
        const struct source_report *added = &g_array_index(report->sources, struct source_report, i);
        struct source_load *source = &tracker->sources[i];
        double decay = exp(-(double)added->read_count / SOURCE_WINDOW_EVENTS) *
                       MIN(SOURCE_WINDOW_EVENTS / MAX(source->read_count, 1), 1);
        source->read_count = source->read_count * decay + (double)added->read_count;
        source->rejected_count = source->rejected_count * decay + (double)added->rejected_count;
    }
    for (guint i = 0; i < report->stores->len; i++) {
        const struct store_report *added = &g_array_index(report->stores, struct store_report, i);
        ptrdiff_t index = commit_find_store(commit, added->name) - commit_get_store(commit, 0);
        g_array_index(tracker->stores, double, index) += (double)added->clock.events;
    }
    for (guint i = 0; i < report->splits->len; i++) {
        const struct split_report *added = &g_array_index(report->splits, struct split_report, i);
        struct listed_split *split = g_hash_table_lookup(partitions, &added->split_id);
        if (split)
            split->load += (double)added->read_bytes;
    }
}

/* A worker that read nothing from the source is skipped, since the field may be back in newer events. */
static void update_absent_field(struct source_load *source, guint source_index,
                                const struct report_message *reports, int report_count)
{
    const struct source_report *worst = nullptr;
    for (int i = 0; i < report_count; i++) {
        const struct source_report *report =
            &g_array_index(reports[i].sources, struct source_report, source_index);
        if (report->read_count && (!worst || report->absent_event_count > worst->absent_event_count))
            worst = report;
    }
    if (!worst)
        return;
    source->absent_event_count = worst->absent_event_count;
    if (worst->absent_event_count)
        g_snprintf(source->absent_field, sizeof source->absent_field, "%.*s",
                   TEXT_FORMAT(worst->absent_field));
}

void load_tracker_add_batch(struct load_tracker *tracker, const struct report_message *reports,
                            int report_count, int64_t elapsed_us)
{
    double decay = exp2(-(double)elapsed_us / HALF_LIFE_US);
    g_array_set_size(tracker->stores, tracker->context->commit->stores->len);
    for (guint i = 0; i < tracker->stores->len; i++)
        g_array_index(tracker->stores, double, i) *= decay;
    g_autoptr(GHashTable) partitions = g_hash_table_new(g_int64_hash, g_int64_equal);
    GPtrArray *splits = catalog_get_splits(tracker->context->catalog);
    for (guint i = 0; i < splits->len; i++) {
        struct listed_split *split = splits->pdata[i];
        split->load *= decay;
        if (split->partition)
            g_hash_table_insert(partitions, &split->split.id, split);
    }
    for (int i = 0; i < report_count; i++)
        add_report(tracker, &reports[i], partitions);
    for (guint i = 0; report_count && i < reports->sources->len; i++)
        update_absent_field(&tracker->sources[i], i, reports, report_count);
}

double load_tracker_get_store(const struct load_tracker *tracker, uint32_t store_index)
{
    return store_index < tracker->stores->len ? g_array_index(tracker->stores, double, store_index) : 0;
}

struct source_load load_tracker_get_source(const struct load_tracker *tracker, uint32_t source_index)
{
    return tracker->sources[source_index];
}
