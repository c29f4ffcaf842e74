#include "coordinator/daemon/engine/summary.h"

#include <stdio.h>
#include <unistd.h>

#include "common/base/format_units.h"

static struct counters get_run_counters(const struct engine_context *context, const struct run_start *start)
{
    struct counters run = context->commit->counters;
    counters_add(&run, &start->counters, -1);
    return run;
}

static double get_elapsed_s(const struct run_start *start)
{
    return (double)MAX(g_get_monotonic_time() - start->monotonic_us, 1) / SECOND_US;
}

void summary_print_progress(const struct engine_context *context, const struct run_start *start,
                            struct counters progress)
{
    if (context->mode == RUN_FOLLOW || !isatty(STDERR_FILENO))
        return;
    struct counters run = get_run_counters(context, start);
    g_autofree char *size = size_to_string(MAX(progress.bytes, run.bytes));
    int64_t event_count = MAX(progress.read, run.read);
    fprintf(stderr, "\r\033[K%s (%s), %s a second, %s rejected%s", format_count(event_count, "event").text,
            size, format_integer((int64_t)((double)event_count / get_elapsed_s(start))).text,
            format_integer(run.rejected).text,
            context->phase == ENGINE_FLUSHING ? "; flushing the sinks" : "");
}

static void print_next_steps(const struct engine_context *context, const struct counters *run)
{
    g_autofree char *default_directory = g_canonicalize_filename("tillring-state", nullptr),
                    *quoted = g_shell_quote(context->state_directory);
    g_autofree char *option = strcmp(default_directory, context->state_directory) == 0
                                  ? g_strdup("")
                                  : g_strconcat(" --state ", quoted, nullptr);
    if (context->commit->counters.counted)
        printf("See the totals:  tillring export sales%s\n", option);
    if (run->rejected > 0)
        printf("See the rejects: tillring export rejects%s\n", option);
}

static void print_skipped_files(struct catalog *catalog, uint32_t source_index)
{
    [[gnu::cleanup(source_status_clear)]] struct source_status source =
        catalog_get_source_status(catalog, source_index);
    if (source.already_read_count > 0)
        printf("%s of the files had been read before.\n", format_integer(source.already_read_count).text);
    for (guint i = 0; i < source.skipped_copies->len; i++) {
        const struct skipped_copy *copy = &g_array_index(source.skipped_copies, struct skipped_copy, i);
        printf("Skipped \"%s\", a copy of \"%s\".\n", copy->path, copy->original_path);
    }
}

void summary_print(const struct engine_context *context, const struct run_start *start)
{
    struct counters run = get_run_counters(context, start);
    if (context->mode == RUN_FOLLOW) {
        log_info("stopped at batch %" G_GINT64_FORMAT "; this run counted %s and rejected %s",
                 context->durable_batch, format_count(run.counted, "event").text,
                 format_integer(run.rejected).text);
        return;
    }
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    if ((context->has_failed && run.read == 0) || context->durable_batch != context->commit->head.batch)
        return;
    g_autofree char *size = size_to_string(run.bytes);
    double elapsed_s = get_elapsed_s(start);
    printf("Read %s (%s) in %.2f s, %s a second.\n", format_count(run.read, "event").text, size, elapsed_s,
           format_integer((int64_t)((double)run.read / elapsed_s)).text);
    printf("  counted   %14s\n  rejected  %14s\n", format_integer(run.counted).text,
           format_integer(run.rejected).text);
    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (run.reasons[reason])
            printf("    %-14s%8s\n", reason_get_name(reason), format_integer(run.reasons[reason]).text);
    printf("  duplicate %14s\n  ignored   %14s\n", format_integer(run.duplicate).text,
           format_integer(run.ignored).text);
    for (uint32_t i = 0; i < context_get_open_source_count(context); i++)
        print_skipped_files(context->catalog, i);
    if (context->is_stopping)
        puts("Stopped before the end. The next run goes on from here; all that a pipe sends again is new.");
    print_next_steps(context, &run);
}
