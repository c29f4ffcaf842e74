/* Logging to standard error, and GError helpers. */
#pragma once

#include <glib.h>

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_REJECTED };

enum log_level { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR };
enum log_style { LOG_PLAIN, LOG_TEXT, LOG_JSON };

/* Commands use LOG_PLAIN.  The other styles add the time and `process` to each line. */
void log_init(enum log_style style, const char *process);
enum log_style log_get_style(void);

/* Rate-limited for each format string; the next line that is printed gives the number suppressed. */
void log_write(enum log_level level, const char *format, ...) G_GNUC_PRINTF(2, 3);
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

/* Ends the process at once, with EXIT_FAILED. */
[[noreturn]] void log_fatal(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* For programming errors, never for bad input.  Enabled in every build. */
#define INVARIANT(condition)                                                                                 \
    (G_LIKELY(condition) ? (void)0 : log_fatal("%s:%d: broken invariant: %s", __FILE__, __LINE__, #condition))

/* Each sets *error and returns false.  The code of a GError is an errno, or 0 where none applies. */
bool error_set(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3); /* adds strerror(errno) */

/* Sets the code of the error just set, and returns false. */
bool error_set_code(GError **error, int code);

/* Marks the error just set as the user's settings or usage, which exits with EXIT_USAGE; returns false. */
bool error_mark_as_usage(GError **error);
enum exit_status error_get_exit_status(const GError *error);
