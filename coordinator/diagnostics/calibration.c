#include "coordinator/diagnostics/calibration.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/state/durable.h"
#include "coordinator/host/child.h"
#include "coordinator/host/filesystem.h"
#include "coordinator/query/snapshot.h"

constexpr int LINE_COUNT = 500000;
constexpr int RECEIPT_COUNT = 25000;
constexpr int WINDOW_CELLS = 10000;
constexpr int CATEGORIES_MAX = 5000;

/* One run over generated events, and its measurements. */
struct calibration_run {
    int count;
    const char *shape, *span;
    double cpu_ns, bytes, lines, cells, state_bytes;
};

/* Runs tillring in `directory`, with its output in the file `output_name` there, and sets *cpu_ns to its CPU
 * time. */
static bool run_tillring(const char *directory, const char *arguments, const char *output_name,
                         double *cpu_ns, GError **error)
{
    g_autofree char *line = g_strconcat("/proc/self/exe ", arguments, nullptr),
                    *path = g_build_filename(directory, output_name, nullptr);
    g_auto(GStrv) argv = g_strsplit(line, " ", -1);
    SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    GPid pid;
    if (fd < 0)
        return error_set_errno(error, "could not write \"%s\"", path);
    if (!g_spawn_async_with_fds(directory, argv, nullptr, G_SPAWN_DO_NOT_REAP_CHILD, child_prepare,
                                GINT_TO_POINTER(getpid()), &pid, -1, fd, -1, error))
        return false;
    int status;
    struct rusage usage;
    if (wait4(pid, &status, 0, &usage) != pid || status != 0)
        return error_set(error, "could not measure this host: \"tillring %s\" did not finish", arguments);
    *cpu_ns = 1e9 * (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
              1e3 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
    return true;
}

static bool count_cells(void *data, struct row row)
{
    struct calibration_run *run = data;
    struct cells cells = cells_from_body(row.body);
    for (struct cell cell; cells_next(&cells, &cell); run->cells++)
        run->lines += (double)cell.measures[MEASURE_LINES];
    return true;
}

static bool measure_state(const char *state, struct calibration_run *run, GError **error)
{
    g_autoptr(Snapshot) snapshot = snapshot_new(state);
    if (!snapshot_begin(snapshot, error) ||
        !snapshot_scan(snapshot, ROW_WINDOW, &SNAPSHOT_FILTER_ALL, count_cells, run, error))
        return false;
    run->bytes = (double)snapshot->commit->counters.bytes;
    for (unsigned i = 0; i < snapshot->commit->head.shard_count; i++) {
        struct stat file;
        if (snapshot->shards[i].file.env && fstat(shard_get_fd(&snapshot->shards[i].file), &file) == 0)
            run->state_bytes += (double)file.st_size;
    }
    return true;
}

static bool measure_run(const char *directory, int stores, int categories, struct calibration_run *run,
                        GError **error)
{
    g_autofree char *generate = g_strdup_printf(
        "generate --count %d --shape %s --span %s --start 2024-03-05T00:10:00Z --stores %d --categories %d",
        run->count, run->shape, run->span, stores, categories);
    g_autofree char *state = g_build_filename(directory, "state", nullptr);
    remove_tree(state);
    return run_tillring(directory, generate, "events.jsonl", &run->cpu_ns, error) &&
           run_tillring(directory, "run --state state --set workers=1 events.jsonl", "summary", &run->cpu_ns,
                        error) &&
           measure_state(state, run, error);
}

/* Ctrl-C then interrupts the wait for a child, and the directory is still removed. */
static void on_interrupt(int)
{
}

bool calibration_measure_costs(int categories, struct host_costs *costs, GError **error)
{
    /* Few enough stores that the sample fills every cell of a window, as a day's sales would. */
    categories = MIN(categories, CATEGORIES_MAX);
    int stores = WINDOW_CELLS / categories;
    struct calibration_run runs[] = {{.count = 1, .shape = "lines", .span = "1m"},
                                     {.count = LINE_COUNT, .shape = "lines", .span = "1m"},
                                     {.count = RECEIPT_COUNT, .shape = "receipts", .span = "1m"},
                                     {.count = LINE_COUNT, .shape = "lines", .span = "1d"}};
    g_autofree char *directory = g_dir_make_tmp("tillring-size-XXXXXX", error);
    if (!directory)
        return false;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, nullptr);
    bool ok = true;
    for (size_t i = 0; ok && i < G_N_ELEMENTS(runs); i++)
        ok = measure_run(directory, stores, categories, &runs[i], error);
    remove_tree(directory);
    if (!ok)
        return false;

    /* The first run measures only startup.  The lower bounds keep noise from making a cost zero. */
    const struct calibration_run *idle = &runs[0], *lines = &runs[1], *receipts = &runs[2], *day = &runs[3];
    double line_ns = MAX(lines->cpu_ns - idle->cpu_ns, lines->cpu_ns / 2) / LINE_COUNT,
           receipt_ns = MAX(receipts->cpu_ns - idle->cpu_ns, receipts->cpu_ns / 2) / RECEIPT_COUNT;
    double line_bytes = lines->bytes / LINE_COUNT, receipt_bytes = receipts->bytes / RECEIPT_COUNT;
    costs->byte_ns = MAX(receipt_ns - line_ns, receipt_ns / 2) / (receipt_bytes - line_bytes);
    costs->event_ns = MAX(line_ns - costs->byte_ns * line_bytes, 0);
    costs->cell_ns = MAX(day->cpu_ns - lines->cpu_ns, lines->cpu_ns / 10) / day->cells;
    costs->cell_bytes = MAX(day->state_bytes - lines->state_bytes, 0) / MAX(day->cells - lines->cells, 1);
    costs->line_bytes = receipts->bytes / receipts->lines;
    return true;
}
