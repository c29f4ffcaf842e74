#include "coordinator/cli/commands/probe_report.h"

#include <stdio.h>

#include "common/base/format_units.h"
#include "common/base/timezone.h"

constexpr int LINES_SHOWN = 3;

struct sample_context {
    const struct pipeline_settings *pipeline;
    const struct source_settings *source;
    const struct dimensions *dimensions;
};

static void print_line(const struct sample_context *context, const json_t *line, int64_t us)
{
    struct text category = json_get_text(line, "category");
    struct text sku = json_get_text(line, "sku");
    if (!category.size && sku.size && context->dimensions) {
        g_autofree char *padded = g_malloc0(sku.size + NAME_INLINE_SIZE);
        sku.bytes = memcpy(padded, sku.bytes, sku.size);
        int32_t index = dimensions_find_product(context->dimensions, sku,
                                                dimensions_prefetch_product(context->dimensions, sku), us);
        category = index < 0 ? category : dimensions_get_category(context->dimensions, index);
    }
    g_autofree char *printable =
        text_to_printable_string(category.size ? category : text_from_string(UNKNOWN_CATEGORY));
    print_safely("         category %s, quantity %s%s%s\n", printable, json_get_string(line, "quantity"),
                 json_object_get(line, "amount") ? ", amount " : "",
                 json_object_get(line, "amount") ? json_get_string(line, "amount") : "");
}

static const char *describe_time_filter(const struct sample_context *context, int64_t us)
{
    struct zone *zone = zone_find(context->pipeline->timezone);
    struct timestamp until = context->source->until;
    if (us < zone_to_instant(zone, context->source->from))
        return "; ignored, as it is before \"from\"";
    if (until.us != TIME_NONE && us >= zone_to_instant(zone, until))
        return "; ignored, as it is not before \"until\"";
    return us > g_get_real_time() + context->pipeline->max_ahead ? "; rejected as future" : "";
}

static void print_event(const struct sample_context *context, const json_t *sample)
{
    const char *name = dimensions_find_zone(context->dimensions, json_get_text(sample, "store"));
    struct zone *zone = zone_find(name ? name : context->pipeline->timezone);
    struct timestamp time = {json_integer_value(json_object_get(sample, "time_us")),
                             json_is_true(json_object_get(sample, "local"))};
    int64_t us = zone_to_instant(zone, time);
    char time_text[TIMESTAMP_STRING_SIZE], window[TIMESTAMP_STRING_SIZE];
    timestamp_format(us, time_text);
    timestamp_format(
        zone_get_window(zone, context->pipeline->window, context->pipeline->day_start_us, us).start_us,
        window);
    g_autofree char *store = text_to_printable_string(json_get_text(sample, "store"));
    print_safely("      -> %s in store %s at %s%s%s, window %s", json_get_string(sample, "type"), store,
                 time_text, time.is_local ? " by its clock in " : "",
                 time.is_local ? zone_get_name(zone) : "", window);
    if (json_object_get(sample, "count"))
        printf(", count %s", format_integer_member(sample, "count").text);
    puts(describe_time_filter(context, us));

    const json_t *lines = json_object_get(sample, "lines");
    for (size_t i = 0; i < MIN(json_array_size(lines), LINES_SHOWN); i++)
        print_line(context, json_array_get(lines, i), us);
    if (json_array_size(lines) > LINES_SHOWN)
        printf("         and %s\n",
               format_count((int64_t)json_array_size(lines) - LINES_SHOWN, "more line").text);
    const json_t *table_rows = json_object_get(sample, "table_rows");
    for (size_t i = 0; i < json_array_size(table_rows); i++)
        print_safely("         table %s\n", json_string_value(json_array_get(table_rows, i)));
}

static void print_sample(const struct sample_context *context, const json_t *sample)
{
    const char *outcome = json_get_string(sample, "outcome");
    g_autofree char *payload = text_to_printable_string(json_get_text(sample, "payload"));
    print_safely("  %s  %s\n", json_get_string(sample, "position"), payload);
    if (strcmp(outcome, "read") == 0)
        print_event(context, sample);
    else if (strcmp(outcome, "rejected") == 0)
        print_safely("      -> rejected as %s: %s\n", json_get_string(sample, "reason"),
                     json_get_string(sample, "detail"));
    else if (strcmp(outcome, "removal") == 0)
        puts("      -> not counted, and removes any earlier version");
    else
        puts("      -> ignored");
}

/* A mapping is suggested only to a source that has none, or whose own does not fit. */
static void print_feed(const struct source_settings *source, const struct probe_result *result)
{
    if (json_get_text(result->feed, "paths").size == 0)
        return;
    g_auto(GStrv) path_groups = g_strsplit(json_get_string(result->feed, "paths"), "\n", 0);
    puts("  paths:");
    for (char **group = path_groups; *group; group++)
        print_safely("    %s\n", *group);

    const json_t *settings = json_object_get(result->feed, "suggested_settings");
    bool has_fitting_mapping =
        source->field.count + source->expr.count > 0 && result->event_count && !result->error;
    if (has_fitting_mapping || !json_array_size(settings))
        return;
    puts("  suggested mapping, from the names alone:");
    for (size_t i = 0; i < json_array_size(settings); i++)
        print_safely("    %s\n", json_string_value(json_array_get(settings, i)));
}

void probe_report_print(const struct pipeline_settings *pipeline, const struct source_settings *source,
                        const struct dimensions *dimensions, const struct probe_result *result)
{
    for (size_t i = 0; i < json_array_size(result->samples); i++)
        print_sample(&(struct sample_context){pipeline, source, dimensions},
                     json_array_get(result->samples, i));
    print_feed(source, result);
}
