/* tillring-registry ID: fetches one schema, and all that it references, from a Confluent-compatible registry.
 * It is a separate program so that workers never load an HTTP client.
 *
 * Standard input is a JSON object of percent-encoded settings, which keeps secrets off the command line.
 * Standard output is {"type", "texts"}, with the referenced schemas first and for Protobuf one descriptor set
 * in base64; or {"error", "is_unavailable"}. */
#include <errno.h>
#include <stdio.h>

#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "common/kafka/token_source.h"
#include "common/serde/protoc.h"
#include "common/serde/schema.h"
#include "coordinator/google/credentials.h"
#include "coordinator/google/endpoint.h"
#include "coordinator/google/http.h"

constexpr int ATTEMPT_COUNT = 3;
constexpr int64_t RETRY_INTERVAL_US = SECOND_US / 5;
constexpr guint REFERENCES_MAX = 1000;
constexpr int REFERENCE_DEPTH_MAX = 64;

/* Confluent's error codes for a subject, a version and a schema that do not exist. */
enum { CODE_SUBJECT_NOT_FOUND = 40401, CODE_VERSION_NOT_FOUND, CODE_SCHEMA_NOT_FOUND };

/* An error's code is EINVAL if the id or its schema is at fault, and not the registry or the settings. */
struct fetcher {
    char *url, *authorization, *ca_file;
    GHashTable *requested_paths;
    json_t *schemas; /* replies, each after those that it references, with the reference's "name" added */
    size_t total_size;
};

static char *get_setting(const json_t *request, const char *key)
{
    return g_uri_unescape_string(json_find_string(request, key), nullptr);
}

static bool build_authorization(struct fetcher *fetcher, const json_t *request, GError **error)
{
    g_autofree char *auth = get_setting(request, "auth"), *file = get_setting(request, "token_file"),
                    *command = get_setting(request, "token_command"), *value = nullptr;
    bool uses_google = json_is_true(json_object_get(request, "uses_google"));
    if (!!auth + !!file + !!command + uses_google > 1)
        return error_set(error, "set only one of schema_registry_auth and the schema_registry_token keys");
    if (auth) {
        value = g_base64_encode((const guchar *)auth, strlen(auth));
    } else if (file || command) {
        struct bearer_token token;
        atomic_bool is_cancelled = false;
        if (!token_source_fetch(&(struct token_source){file, command}, &is_cancelled, &token, error)) {
            g_prefix_error(error, "schema_registry_");
            return false;
        }
        value = token.value;
    } else if (uses_google) {
        g_autoptr(Credentials) credentials = credentials_load(nullptr, CLOUD_PLATFORM_SCOPE, error);
        const struct access_token *token = credentials ? credentials_get_token(credentials, error) : nullptr;
        if (!token)
            return false;
        value = g_strdup(token->value);
    }
    if (value)
        fetcher->authorization = g_strdup_printf("Authorization: %s %s", auth ? "Basic" : "Bearer", value);
    return true;
}

static json_t *parse_reply(const struct http_reply *reply, GError **error)
{
    json_auto_t *body = http_reply_parse_json(reply);
    json_int_t code = json_integer_value(json_object_get(body, "error_code"));
    if (reply->status == 200 && json_find_string(body, "schema"))
        return json_incref(body);
    /* Any other 404 may come from a wrong URL or a proxy, which must not reject events. */
    if (reply->status == 404 && code >= CODE_SUBJECT_NOT_FOUND && code <= CODE_SCHEMA_NOT_FOUND) {
        error_set(error, "the schema registry does not know it");
        error_set_code(error, EINVAL);
    } else {
        error_set(error, "it answered with HTTP status %ld%s", reply->status,
                  reply->status == 401 || reply->status == 403 ? "; check schema_registry_auth or the token"
                  : http_status_is_transient(reply->status)
                      ? ""
                      : " and no schema; check the URL in schema_registry");
        error_set_code(error, http_status_is_transient(reply->status) ? EAGAIN : 0);
    }
    return nullptr;
}

static json_t *request_schema(const struct fetcher *fetcher, const char *path, GError **error)
{
    g_autofree char *url = g_strconcat(fetcher->url, path, nullptr);
    const struct http_request request = {
        .method = "GET",
        .url = url,
        .headers = {"Accept: application/vnd.schemaregistry.v1+json, application/json",
                    fetcher->authorization},
        .has_no_secret = !fetcher->authorization,
        .ca_file = fetcher->ca_file};
    int64_t deadline_us = g_get_monotonic_time() + 5 * SECOND_US;
    for (int attempt = 1;; attempt++) {
        SCOPED_REPLY(reply);
        bool has_reply = http_send(&request, &reply, error);
        json_t *body = has_reply ? parse_reply(&reply, error) : nullptr;
        if (!has_reply && (*error)->code == EINVAL)
            error_set_code(error, 0);
        if (body || (*error)->code != EAGAIN || attempt == ATTEMPT_COUNT ||
            g_get_monotonic_time() > deadline_us)
            return body;
        g_clear_error(error);
        g_usleep(attempt * RETRY_INTERVAL_US);
    }
}

static bool fetch_with_references(struct fetcher *fetcher, const char *path, const char *name, int depth,
                                  GError **error)
{
    if (!g_hash_table_add(fetcher->requested_paths, g_strconcat(path, " ", name, nullptr)))
        return true;
    json_auto_t *schema = request_schema(fetcher, path, error);
    if (!schema)
        return false;
    fetcher->total_size += json_string_length(json_object_get(schema, "schema"));
    if (depth > REFERENCE_DEPTH_MAX || g_hash_table_size(fetcher->requested_paths) > REFERENCES_MAX ||
        fetcher->total_size > SCHEMA_SIZE_MAX)
        return error_set(error, "it exceeds the limits of %u references, %d levels and %zu bytes",
                         REFERENCES_MAX, REFERENCE_DEPTH_MAX, SCHEMA_SIZE_MAX) ||
               error_set_code(error, EINVAL);

    /* Events in JSON are not validated, so they need no references. */
    bool is_json = g_strcmp0(json_find_string(schema, "schemaType"), "JSON") == 0;
    const json_t *references = is_json ? nullptr : json_object_get(schema, "references");
    for (size_t i = 0; i < json_array_size(references); i++) {
        const json_t *reference = json_array_get(references, i);
        const char *reference_name = json_find_string(reference, "name") ?: "";
        g_autofree char *subject = url_escape(json_find_string(reference, "subject") ?: "");
        g_autofree char *reference_path =
            g_strdup_printf("/subjects/%s/versions/%" JSON_INTEGER_FORMAT "?deleted=true", subject,
                            json_integer_value(json_object_get(reference, "version")));
        if (!fetch_with_references(fetcher, reference_path, reference_name, depth + 1, error)) {
            g_prefix_error(error, "reference \"%s\": ", reference_name);
            return false;
        }
    }
    json_object_set_new(schema, "name", json_string(name));
    return json_array_append(fetcher->schemas, schema) == 0;
}

static json_t *build_result(const json_t *schemas, GError **error)
{
    size_t count = json_array_size(schemas);
    const char *type = json_find_string(json_array_get(schemas, count - 1), "schemaType") ?: "AVRO";
    g_autofree struct proto_file *files = g_new(struct proto_file, count);
    json_auto_t *texts = json_array();
    for (size_t i = 0; i < count; i++) {
        const json_t *schema = json_array_get(schemas, i);
        files[i] = (struct proto_file){json_find_string(schema, "name"), json_find_string(schema, "schema")};
        json_array_append_new(texts, json_string(files[i].text));
    }
    if (strcmp(type, "PROTOBUF") != 0)
        return json_pack("{ss sO}", "type", type, "texts", texts);
    SCOPED_BUFFER(descriptor_set);
    if (!protoc_compile_texts(files, count, &descriptor_set, error))
        return nullptr;
    g_autofree char *base64 = g_base64_encode((const guchar *)descriptor_set.bytes, descriptor_set.size);
    return json_pack("{ss s[s]}", "type", type, "texts", base64);
}

static json_t *fetch_schema(const json_t *request, const char *id, GError **error)
{
    static struct fetcher fetcher;
    fetcher =
        (struct fetcher){.url = get_setting(request, "url"),
                         .ca_file = get_setting(request, "ca_file"),
                         .requested_paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
                         .schemas = json_array()};
    if (!build_authorization(&fetcher, request, error)) {
        error_set_code(error, 0);
        return nullptr;
    }
    /* A registry's ids are positive 32-bit integers, and it answers others with errors of its own. */
    bool is_guid = strchr(id, '-');
    if (!is_guid && !g_ascii_string_to_unsigned(id, 10, 0, INT32_MAX, nullptr, nullptr)) {
        error_set(error, "it is not a valid id");
        error_set_code(error, EINVAL);
        return nullptr;
    }
    g_autofree char *path = g_strconcat(is_guid ? "/schemas/guids/" : "/schemas/ids/", id, nullptr);
    return fetch_with_references(&fetcher, path, "registered-schema.proto", 0, error)
               ? build_result(fetcher.schemas, error)
               : nullptr;
}

int main(int argc, char **argv)
{
    json_auto_t *request = argc == 2 && argv[1][0] != '-' ? json_loadf(stdin, 0, nullptr) : nullptr;
    if (!json_find_string(request, "url"))
        log_fatal("tillring-registry is started by tillring, and is not for direct use");
    g_autoptr(GError) error = nullptr;
    json_auto_t *result = fetch_schema(request, argv[1], &error);
    if (!result) {
        g_autofree char *message = g_utf8_make_valid(error->message, -1);
        result = json_pack("{ss sb}", "error", message, "is_unavailable", error->code != EINVAL);
    }
    return json_dumpf(result, stdout, JSON_COMPACT) == 0 && fflush(stdout) == 0 ? EXIT_DONE : EXIT_FAILED;
}
