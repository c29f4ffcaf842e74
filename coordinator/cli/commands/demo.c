/* tillring demo: a simulated chain in a temporary directory, counted by an ordinary `tillring run`. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/commands/option.h"
#include "coordinator/cli/generator/demo_workload.h"
#include "coordinator/cli/generator/terminal_dashboard.h"
#include "coordinator/host/filesystem.h"

constexpr int DEFAULT_PORT = 8480;
constexpr int TICK_US = 100000;

static const char *duration_option;
static const GOptionEntry options[] = {
    {"duration", 0, 0, G_OPTION_ARG_STRING, &duration_option,
     "Stop after this long (default: on a terminal, at Ctrl-C; elsewhere 15s)", "DURATION"},
    {},
};

struct demo {
    char *directory, *program, *settings_path, *log_path;
    bool on_terminal, is_dashboard_listening;
    struct sockaddr_in dashboard;
    struct demo_workload workload;
    struct event_output *live_output;
    GPid daemon; /* 0 unless it is running */
    int daemon_status;
};

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int)
{
    is_interrupted = true;
}

static struct sockaddr_in find_free_address(void)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(DEFAULT_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        address.sin_port = 0;
        if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
            getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    }
    close(fd);
    return address;
}

static bool is_listening(const struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    bool listening = connect(fd, (const struct sockaddr *)address, sizeof *address) == 0;
    close(fd);
    return listening;
}

static bool write_settings(struct demo *demo, GError **error)
{
    demo->dashboard = find_free_address();
    g_autofree char *text =
        g_strdup_printf("[pipeline]\nstate = state\n\n"
                        "[source tills]\nkind = file\npath = events\n\n"
                        "[dimension stores]\npath = stores.csv\n\n"
                        "[dimension categories]\npath = categories.csv\n\n"
                        "[dimension products]\npath = products.csv\n\n"
                        "[table products]\ngroup_by = sku\nwindow = 1d\nwhere = sku IS NOT NULL\n"
                        "measure.revenue = sum(amount)\n"
                        "measure.margin = sum(amount - quantity * products.unit_cost)\n"
                        "measure.units = sum(quantity)\n\n"
                        "[table tenders]\nfrom = receipts\ngroup_by = tender\n"
                        "measure.revenue = sum(amount)\nmeasure.receipts = count(*)\n\n"
                        "[web]\nlisten = 127.0.0.1:%d\n",
                        ntohs(demo->dashboard.sin_port));
    return g_file_set_contents(demo->settings_path, text, -1, error);
}

static struct event_output *open_events(const struct demo *demo, const char *name,
                                        enum encoding_format format)
{
    g_autofree char *directory = g_build_filename(demo->directory, "events", nullptr);
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    g_mkdir_with_parents(directory, 0700);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return event_output_open_file(
        fd, path, &(struct event_encoding){.format = format, .has_tender = true, .brief = true},
        demo->workload.chain);
}

static bool write_events(struct demo *demo, GError **error)
{
    demo->live_output = open_events(demo, "tills.jsonl", ENCODING_JSON);
    struct event_output *history = open_events(demo, "history.csv", ENCODING_CSV);
    demo_workload_send_history(&demo->workload, history);
    demo_workload_advance(&demo->workload, demo->live_output, g_get_real_time());
    return event_output_close(history, error);
}

/* Ctrl-C reaches only the demo, which then stops the daemon; if the demo is killed, the daemon still stops.
 */
static void prepare_daemon_process(void *)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

static bool start_daemon(struct demo *demo, GError **error)
{
    int log = open(demo->log_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (log < 0)
        return error_set_errno(error, "could not create \"%s\"", demo->log_path);
    const char *command[] = {demo->program, "run", "-c", demo->settings_path, nullptr};
    bool started =
        g_spawn_async_with_fds(demo->directory, (char **)command, nullptr, G_SPAWN_DO_NOT_REAP_CHILD,
                               prepare_daemon_process, nullptr, &demo->daemon, -1, log, log, error);
    close(log);
    return started;
}

/* Returns true if the daemon has exited. */
static bool reap_daemon(struct demo *demo, int wait_options)
{
    if (demo->daemon && waitpid(demo->daemon, &demo->daemon_status, wait_options) != 0)
        demo->daemon = 0;
    return !demo->daemon;
}

static bool stop_daemon(struct demo *demo, GError **error)
{
    if (!reap_daemon(demo, WNOHANG))
        kill(demo->daemon, SIGTERM);
    reap_daemon(demo, 0);
    /* A signal that comes before the daemon has set its handlers is no failure. */
    if (demo->daemon_status == 0 || demo->daemon_status == SIGTERM)
        return true;
    g_autofree char *log = nullptr;
    if (g_file_get_contents(demo->log_path, &log, nullptr, nullptr))
        fputs(log, stderr);
    return error_set(error, "the demo's daemon failed");
}

static void append_dashboard(GString *screen, const struct demo *demo)
{
    if (demo->is_dashboard_listening)
        g_string_append_printf(screen, "Dashboard: http://127.0.0.1:%d/\n", ntohs(demo->dashboard.sin_port));
}

static void append_introduction(GString *screen, const struct demo *demo)
{
    const struct chain *chain = demo->workload.chain;
    g_string_append_printf(screen,
                           "A simulated chain of %d stores round the world, with 30 days of history.\n"
                           "%s has a rush; the clock at %s is %d minutes slow.\n",
                           chain->store_count, chain->stores[demo->workload.surge_store].name,
                           chain->stores[demo->workload.slow_store].name, DEMO_SLOW_CLOCK_MINUTES);
}

static void print_screen(GString *screen)
{
    fputs(screen->str, stdout);
    fflush(stdout);
    g_string_free(screen, true);
}

static bool show_terminal_dashboard(const struct demo *demo)
{
    g_autoptr(GString) screen = g_string_new(nullptr);
    if (demo->on_terminal) {
        g_string_append(screen, "\033[H\033[J");
        append_introduction(screen, demo);
        append_dashboard(screen, demo);
    }
    g_string_append_c(screen, '\n');
    g_autofree char *state_directory = g_build_filename(demo->directory, "state", nullptr);
    if (!terminal_dashboard_draw(screen, demo->program, demo->settings_path, state_directory))
        return false;
    if (demo->on_terminal && demo->daemon)
        g_string_append_printf(screen, "\nTry: tillring status -c %s\nCtrl-C stops.\n", demo->settings_path);
    print_screen(g_steal_pointer(&screen));
    return true;
}

static void generate_live_events(struct demo *demo, int64_t end_us)
{
    int64_t next_refresh_us = 0;
    while (!is_interrupted && g_get_monotonic_time() < end_us &&
           !event_output_has_failed(demo->live_output) && !reap_daemon(demo, WNOHANG)) {
        demo_workload_advance(&demo->workload, demo->live_output, g_get_real_time());
        if (!demo->is_dashboard_listening &&
            (demo->is_dashboard_listening = is_listening(&demo->dashboard))) {
            GString *screen = g_string_new(nullptr);
            append_dashboard(screen, demo);
            print_screen(screen);
        }
        if (g_get_monotonic_time() >= next_refresh_us) {
            bool shown = show_terminal_dashboard(demo);
            next_refresh_us = g_get_monotonic_time() + (shown && !demo->on_terminal ? 5 : 1) * SECOND_US;
        }
        g_usleep(TICK_US);
    }
}

/* Uses a symbolic link, because not every path can be written in a settings file. */
static bool link_state_directory(const struct demo *demo, const char *state_directory, GError **error)
{
    g_autofree char *target = g_canonicalize_filename(state_directory, nullptr);
    g_autofree char *link = g_build_filename(demo->directory, "state", nullptr);
    return (g_mkdir_with_parents(target, 0700) == 0 && symlink(target, link) == 0) ||
           error_set_errno(error, "could not make the state directory \"%s\"", state_directory);
}

static bool run_simulation(struct demo *demo, const char *state_directory, int64_t end_us, GError **error)
{
    GString *screen = g_string_new(nullptr);
    append_introduction(screen, demo);
    print_screen(screen);
    demo->program = g_file_read_link("/proc/self/exe", error);
    if (!demo->program || (state_directory && !link_state_directory(demo, state_directory, error)) ||
        !chain_write_dimensions(demo->workload.chain, demo->directory, error) || !write_events(demo, error) ||
        !write_settings(demo, error) || !start_daemon(demo, error))
        return false;
    generate_live_events(demo, end_us);
    if (!stop_daemon(demo, error))
        return false;
    demo->is_dashboard_listening = false;
    if (!show_terminal_dashboard(demo))
        puts("Stopped before this hour's sales were counted.");
    if (state_directory)
        printf("\nThe totals are kept: tillring export sales --state %s\n", state_directory);
    return true;
}

static bool is_nonempty_directory(const char *path)
{
    g_autoptr(GDir) directory = g_dir_open(path, 0, nullptr);
    return directory && g_dir_read_name(directory);
}

static enum exit_status run_demo(const struct invocation *invocation)
{
    bool on_terminal = isatty(STDOUT_FILENO);
    int64_t duration_us = on_terminal ? TIME_NEVER : 15 * SECOND_US;
    GError *error = nullptr;
    if (duration_option && !option_parse_duration("duration", duration_option, &duration_us, &error))
        return command_fail(EXIT_USAGE, error);
    if (invocation->state_directory && is_nonempty_directory(invocation->state_directory)) {
        log_error("cannot put simulated sales in \"%s\": it is not empty", invocation->state_directory);
        return EXIT_USAGE;
    }
    int64_t end_us = g_get_monotonic_time() + duration_us;
    static const int stop_signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        signal(stop_signals[i], on_interrupt);

    g_autofree char *directory = g_dir_make_tmp("tillring-demo-XXXXXX", &error);
    if (!directory)
        return command_fail(EXIT_FAILED, error);
    g_autofree char *settings_path = g_build_filename(directory, "demo.ini", nullptr);
    g_autofree char *log_path = g_build_filename(directory, "log", nullptr);
    struct demo demo = {.directory = directory,
                        .settings_path = settings_path,
                        .log_path = log_path,
                        .on_terminal = on_terminal,
                        .workload = demo_workload_new(g_get_real_time())};
    run_simulation(&demo, invocation->state_directory, end_us, &error);
    if (demo.live_output)
        event_output_close(demo.live_output, error ? nullptr : &error);
    chain_free(demo.workload.chain);
    g_free(demo.program);
    remove_tree(directory);
    return error ? command_fail(EXIT_FAILED, error) : EXIT_DONE;
}

const struct command command_demo = {
    .name = "demo",
    .summary = "Run a simulated chain of stores; --state DIR keeps its totals",
    .options = options,
    .run = run_demo,
};
