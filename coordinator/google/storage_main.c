/* tillring-storage: Google Cloud Storage access for backups.  It is a separate program so that the daemon
 * links no HTTP client.  "put" treats the end of its input as success, so a writer that fails must kill this
 * program before closing the pipe. */
#include <errno.h>
#include <signal.h>

#include "common/base/log.h"
#include "coordinator/google/endpoint.h"
#include "coordinator/google/storage.h"

#define USAGE                                                                                                \
    "usage: tillring-storage [--credentials FILE|metadata] --endpoint URL put|get|list|delete|check "        \
    "gs://BUCKET/NAME"

static bool run_action(const char *action, const struct storage_location *location, GError **error)
{
    if (strcmp(action, "put") == 0)
        return storage_put(location, stdin, error);
    if (strcmp(action, "check") == 0)
        return storage_check_access(location, error);
    if (strcmp(action, "delete") == 0)
        return storage_delete(location, error);
    if (!(strcmp(action, "get") == 0 ? storage_get : storage_list)(location, stdout, error))
        return false;
    return (fflush(stdout) == 0 && !ferror(stdout)) || error_set_errno(error, "could not write the output");
}

/* Such a segment would turn an object's URL into its bucket's. */
static bool is_empty_or_dot(const char *segment)
{
    return g_strv_contains((const char *[]){"", ".", "..", nullptr}, segment);
}

static bool run_command(const char *credentials_source, const char *url, const char *action,
                        const char *target, GError **error)
{
    g_auto(GStrv) parts =
        g_strsplit(g_str_has_prefix(target, "gs://") ? target + strlen("gs://") : "", "/", 2);
    if (!parts[0] || is_empty_or_dot(parts[0]) ||
        (strcmp(action, "list") != 0 && is_empty_or_dot(parts[1] ?: "")))
        return error_set(error, "expected gs://BUCKET/NAME");
    struct endpoint endpoint;
    if (!endpoint_parse_secure(url, &endpoint, error)) {
        g_prefix_error(error, "--endpoint: ");
        return false;
    }
    g_autoptr(Credentials) credentials = nullptr;
    if ((credentials_source || !endpoint.loopback) &&
        !(credentials = credentials_load(credentials_source, STORAGE_SCOPE, error)))
        return false;
    g_autofree char *base = url_trim_slashes(url), *bucket = url_escape(parts[0]),
                    *name = url_escape(parts[1] ?: "");
    return run_action(action, &(struct storage_location){credentials, base, bucket, name}, error);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    g_autofree char *credentials = nullptr, *endpoint = nullptr;
    const GOptionEntry entries[] = {
        {"credentials", 0, 0, G_OPTION_ARG_FILENAME, &credentials, "A key file, or the word metadata",
         "FILE"},
        {"endpoint", 0, 0, G_OPTION_ARG_FILENAME, &endpoint, "Such as https://storage.googleapis.com", "URL"},
        {},
    };
    g_autoptr(GOptionContext) options = g_option_context_new("put|get|list|delete|check gs://BUCKET/NAME");
    g_option_context_add_main_entries(options, entries, nullptr);
    if (!g_option_context_parse(options, &argc, &argv, nullptr) || !endpoint || argc != 3 ||
        !g_strv_contains((const char *[]){"put", "get", "list", "delete", "check", nullptr}, argv[1]))
        log_fatal(USAGE);

    g_autoptr(GError) error = nullptr;
    if (run_command(credentials, endpoint, argv[1], argv[2], &error))
        return EXIT_DONE;
    g_autofree char *line = g_strdup_printf("could not %s %s: %s", argv[1], argv[2], error->message);
    log_error("%s", g_strdelimit(line, "\n", ' '));
    return error->code == EBUSY ? EXIT_REJECTED : EXIT_FAILED;
}
