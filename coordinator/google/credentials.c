/* Finds the credentials file, and caches the access token that oauth.c obtains with it. */
#include "coordinator/google/credentials.h"

#include <errno.h>

#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "coordinator/google/http.h"

constexpr int64_t RENEWAL_MARGIN_US = 225 * SECOND_US;

constexpr int PATH_SHOWN_MAX = 400;

struct credentials {
    const char *scope;
    char *path; /* nullptr for the metadata server, as is `account` */
    json_t *account;
    struct access_token token;
    char *authorization;
    int64_t renew_at_us, expires_at_us;
};

static bool parse_account(struct credentials *credentials, const char *json, GError **error)
{
    json_error_t parse_error; /* its text would quote the file */
    json_auto_t *account = json_loads(text_strip_bom(text_from_string(json)).bytes, 0, &parse_error);
    if (!account)
        return error_set(error, "it is not JSON in UTF-8 (line %d)", parse_error.line);
    if (!oauth_check_account(account, error))
        return false;
    json_decref(credentials->account);
    credentials->account = json_incref(account);
    return true;
}

static bool read_account(struct credentials *credentials, GError **error)
{
    const char *path = credentials->path;
    if ((strchr(path, '"') || strlen(path) > PATH_SHOWN_MAX) && !g_file_test(path, G_FILE_TEST_EXISTS))
        return error_set(error, "the credentials must be the name of a file, not its content");
    g_autofree char *json = nullptr;
    if (g_file_get_contents(path, &json, nullptr, error) && parse_account(credentials, json, error))
        return true;
    g_prefix_error(error, "cannot use the credentials in \"%s\": ", path);
    return error_set_code(error, 0);
}

static char *find_default_path(GError **error)
{
    const char *source = g_getenv("GOOGLE_APPLICATION_CREDENTIALS"), *gcloud = g_getenv("CLOUDSDK_CONFIG");
    if (source && *source)
        return g_strdup(source);
    g_autofree char *default_directory = g_build_filename(g_get_home_dir(), ".config", "gcloud", nullptr);
    g_autofree char *path = g_build_filename(gcloud && *gcloud ? gcloud : default_directory,
                                             "application_default_credentials.json", nullptr);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&path);
    error_set(error, "found no Google credentials; set \"credentials\" to a key file, or on Google Cloud to "
                     "metadata, or run \"gcloud auth application-default login\"");
    error_set_code(error, ENOENT);
    return nullptr;
}

struct credentials *credentials_load(const char *source, const char *scope, GError **error)
{
    g_autoptr(Credentials) credentials = g_new0(struct credentials, 1);
    credentials->scope = scope;
    if (g_strcmp0(source, "metadata") != 0) {
        credentials->path = source ? g_strdup(source) : find_default_path(error);
        if (!credentials->path || !read_account(credentials, error))
            return nullptr;
    }
    return g_steal_pointer(&credentials);
}

void credentials_free(struct credentials *credentials)
{
    json_decref(credentials->account);
    g_free(credentials->path);
    g_free(credentials->token.value);
    g_free(credentials->authorization);
    g_free(credentials);
}

/* The file is read each time, so a key can be replaced without a restart. */
static bool renew_token(struct credentials *credentials, int64_t now_us, GError **error)
{
    struct access_token token;
    if ((credentials->path && !read_account(credentials, error)) ||
        !oauth_fetch_token(credentials->account, credentials->scope, &token, error))
        return false;
    credentials->expires_at_us = now_us + token.lifetime_us;
    credentials->renew_at_us = credentials->expires_at_us - MIN(RENEWAL_MARGIN_US, token.lifetime_us / 2);
    g_free(credentials->token.value);
    credentials->token = token;
    g_free(credentials->authorization);
    credentials->authorization = g_strconcat("Bearer ", token.value, nullptr);
    return true;
}

const char *credentials_get_authorization(struct credentials *credentials, GError **error)
{
    int64_t now_us = g_get_monotonic_time();
    g_autoptr(GError) failure = nullptr;
    /* If renewal fails, the current token is used until it expires. */
    if (now_us < credentials->renew_at_us || renew_token(credentials, now_us, &failure) ||
        g_get_monotonic_time() < credentials->expires_at_us)
        return credentials->authorization;
    g_propagate_prefixed_error(error, g_steal_pointer(&failure), "could not get an access token: ");
    return nullptr;
}

const struct access_token *credentials_get_token(struct credentials *credentials, GError **error)
{
    return credentials_get_authorization(credentials, error) ? &credentials->token : nullptr;
}

char *credentials_get_email(const struct credentials *credentials, GError **error)
{
    return oauth_get_email(credentials->account, error);
}

bool credentials_use_metadata(const struct credentials *credentials)
{
    return !credentials->path;
}

void credentials_invalidate_token(struct credentials *credentials)
{
    credentials->renew_at_us = credentials->expires_at_us = 0;
}

const char *credentials_get_quota_project(const struct credentials *credentials)
{
    return json_find_string(credentials->account, "quota_project_id");
}
