/* tillring-google-token: prints an OAUTHBEARER token for Google's Managed Service for Apache Kafka.  It is a
 * separate program so that workers never load an HTTP client.  Its standard error never holds a secret. */
#include <errno.h>
#include <stdio.h>

#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "coordinator/google/credentials.h"
#include "coordinator/google/jwt.h"

/* Google's own Kafka clients read the same variable. */
#define PRINCIPAL_VARIABLE "GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL"

static char *get_principal(const struct credentials *credentials, GError **error)
{
    const char *configured = g_getenv(PRINCIPAL_VARIABLE);
    char *email = configured && *configured ? g_utf8_make_valid(configured, -1)
                                            : credentials_get_email(credentials, error);
    if (!email)
        g_prefix_error(error,
                       "could not find the account's email address (" PRINCIPAL_VARIABLE " sets it): ");
    return email;
}

static bool print_token(const char *credentials_path, GError **error)
{
    g_autoptr(Credentials) credentials = credentials_load(credentials_path, CLOUD_PLATFORM_SCOPE, error);
    if (!credentials && (*error)->code == ENOENT) {
        g_clear_error(error);
        return error_set(error,
                         "found no Google credentials; set GOOGLE_APPLICATION_CREDENTIALS, or on Google "
                         "Cloud use \"token_command = tillring-google-token --credentials metadata\"");
    }
    int64_t now_s = g_get_real_time() / SECOND_US;
    g_autofree char *email = credentials ? get_principal(credentials, error) : nullptr;
    const struct access_token *token = email ? credentials_get_token(credentials, error) : nullptr;
    if (!token)
        return false;
    g_autofree char *jwt =
        jwt_wrap_access_token(token->value, email, now_s, now_s + token->lifetime_us / SECOND_US);
    return (puts(jwt) >= 0 && fflush(stdout) == 0) || error_set_errno(error, "could not write the token");
}

int main(int argc, char **argv)
{
    g_autofree char *credentials_path = nullptr;
    const GOptionEntry entries[] = {
        {"credentials", 0, 0, G_OPTION_ARG_FILENAME, &credentials_path, "A key file, or the word metadata",
         "FILE"},
        {},
    };
    g_autoptr(GOptionContext) options = g_option_context_new(nullptr);
    g_option_context_add_main_entries(options, entries, nullptr);
    if (!g_option_context_parse(options, &argc, &argv, nullptr) || argc != 1)
        log_fatal("usage: tillring-google-token [--credentials FILE|metadata]");

    g_autoptr(GError) error = nullptr;
    if (print_token(credentials_path, &error))
        return EXIT_DONE;
    log_error("%s", error->message);
    return EXIT_FAILED;
}
