#include "common/base/log.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/timestamp.h"

constexpr int BURST_LINES = 30;
constexpr int LIMITER_SLOTS = 251;

static enum log_style log_style;
static const char *log_process = "tillring";

void log_init(enum log_style style, const char *process)
{
    log_style = style;
    log_process = process;
}

enum log_style log_get_style(void)
{
    return log_style;
}

/* Returns how many lines of this format were suppressed since the last one, or -1 to suppress this line. */
static int limit_rate(const char *format)
{
    static GMutex lock;
    static struct limiter {
        int64_t since_us;
        int line_count;
    } limiters[LIMITER_SLOTS];

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    (void)locker;
    struct limiter *limiter = &limiters[(uintptr_t)format % LIMITER_SLOTS];
    int64_t now_us = g_get_monotonic_time();
    int suppressed_count = 0;
    if (now_us - limiter->since_us > MINUTE_US) {
        suppressed_count = MAX(limiter->line_count - BURST_LINES, 0);
        *limiter = (struct limiter){now_us, 0};
    }
    return ++limiter->line_count > BURST_LINES ? -1 : suppressed_count;
}

static void print_line(enum log_level level, const char *message)
{
    static const char *const names[] = {"info", "warning", "error"};
    char now[TIMESTAMP_STRING_SIZE];
    timestamp_format(g_get_real_time() / 1000 * 1000, now);
    g_autofree char *line = g_utf8_make_valid(message, -1);

    if (log_style == LOG_JSON) {
        json_auto_t *entry = json_pack("{ss ss ss ss}", "time", now, "level", names[level], "process",
                                       log_process, "message", line);
        g_autofree char *json = json_dumps(entry, JSON_COMPACT);
        fprintf(stderr, "%s\n", json);
        return;
    }
    /* Messages quote users' bytes, which must not control the terminal or forge a log line. */
    for (char *at = line; *at; at++)
        if (g_ascii_iscntrl(*at) && (*at != '\n' || log_style != LOG_PLAIN))
            *at = ' ';
    const char *erase_line = isatty(STDERR_FILENO) ? "\r\033[K" : "";
    if (log_style == LOG_TEXT)
        fprintf(stderr, "%s%s %s %s: %s\n", erase_line, now, names[level], log_process, line);
    else
        fprintf(stderr, "%stillring: %s%s\n", erase_line, level == LOG_LEVEL_WARNING ? "warning: " : "",
                line);
}

#define FORMAT_ARGUMENTS(format)                                                                             \
    ({                                                                                                       \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        char *formatted = g_strdup_vprintf(format, arguments);                                               \
        va_end(arguments);                                                                                   \
        formatted;                                                                                           \
    })

void log_write(enum log_level level, const char *format, ...)
{
    int suppressed_count = limit_rate(format);
    if (suppressed_count < 0)
        return;
    g_autofree char *message = FORMAT_ARGUMENTS(format);
    g_autofree char *annotated =
        suppressed_count ? g_strdup_printf("%s (%d more like this were left out)", message, suppressed_count)
                         : nullptr;
    print_line(level, annotated ? annotated : message);
}

void log_fatal(const char *format, ...)
{
    print_line(LOG_LEVEL_ERROR, FORMAT_ARGUMENTS(format));
    _exit(EXIT_FAILED);
}

static GQuark get_error_domain(void)
{
    return g_quark_from_static_string("tillring");
}

bool error_set(GError **error, const char *format, ...)
{
    g_autofree char *message = FORMAT_ARGUMENTS(format);
    g_set_error_literal(error, get_error_domain(), 0, message);
    return false;
}

bool error_set_errno(GError **error, const char *format, ...)
{
    int error_number = errno;
    g_autofree char *message = FORMAT_ARGUMENTS(format);
    g_set_error(error, get_error_domain(), error_number, "%s: %s", message, g_strerror(error_number));
    return false;
}

bool error_set_code(GError **error, int code)
{
    if (error && *error)
        (*error)->code = code;
    return false;
}

static GQuark get_usage_domain(void)
{
    return g_quark_from_static_string("tillring-settings");
}

bool error_mark_as_usage(GError **error)
{
    if (error && *error)
        (*error)->domain = get_usage_domain();
    return false;
}

enum exit_status error_get_exit_status(const GError *error)
{
    return error->domain == get_usage_domain() ? EXIT_USAGE : EXIT_FAILED;
}
