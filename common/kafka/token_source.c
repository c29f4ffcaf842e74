#include "common/kafka/token_source.h"

#include <fcntl.h>
#include <jansson.h>

#include "common/base/log.h"
#include "common/base/subprocess.h"
#include "common/base/timestamp.h"
#include "common/state/durable.h"

constexpr size_t TOKEN_BYTES_MAX = 64 << 10;

static bool read_file(const char *path, struct buffer *content, GError **error)
{
    SCOPED_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_set_errno(error, "could not open it");
    ssize_t read_size = pread(fd, buffer_reserve(content, TOKEN_BYTES_MAX + 1), TOKEN_BYTES_MAX + 1, 0);
    if (read_size < 0)
        return error_set_errno(error, "could not read it");
    content->size = read_size;
    return content->size <= TOKEN_BYTES_MAX ||
           error_set(error, "a token cannot be longer than %zu bytes", TOKEN_BYTES_MAX);
}

static bool run_command(const char *command, const atomic_bool *cancelled, struct buffer *content,
                        GError **error)
{
    /* Standard error is discarded: `set -x` and `curl -v` print secrets there. */
    return subprocess_run(&(struct subprocess){.argv = (const char *[]){"/bin/sh", "-c", command, nullptr},
                                               .output = content,
                                               .size_max = TOKEN_BYTES_MAX,
                                               .cancelled = cancelled},
                          error);
}

static bool run_google_helper(const atomic_bool *cancelled, struct buffer *content, GError **error)
{
    g_autofree char *program = subprocess_get_sibling_path("tillring-google-token");
    SCOPED_BUFFER(diagnostics);
    if (subprocess_run(&(struct subprocess){.argv = (const char *[]){program, nullptr},
                                            .output = content,
                                            .diagnostics = &diagnostics,
                                            .size_max = TOKEN_BYTES_MAX,
                                            .cancelled = cancelled},
                       error))
        return true;
    g_autofree char *message = text_to_printable_string(buffer_get_text(&diagnostics));
    if (g_str_has_prefix(message, "tillring: ")) {
        g_clear_error(error);
        error_set(error, "%s", g_strchomp(message + strlen("tillring: ")));
    }
    return false;
}

static int64_t parse_expiry_us(const char *token)
{
    g_auto(GStrv) segments = g_strsplit(token, ".", 4);
    if (g_strv_length(segments) != 3)
        return TIME_NEVER;
    /* GLib decodes only padded standard base64. */
    g_strdelimit(g_strdelimit(segments[1], "-", '+'), "_", '/');
    g_autofree char *padded = g_strdup_printf("%s%.*s", segments[1], (int)(-strlen(segments[1]) % 4), "===");
    size_t size;
    g_autofree char *json = (char *)g_base64_decode(padded, &size);
    json_auto_t *claims = json_loadb(json, size, JSON_DECODE_INT_AS_REAL, nullptr);
    double expiry_us = json_number_value(json_object_get(claims, "exp")) * SECOND_US;
    return expiry_us > 0 && expiry_us < (double)TIME_NEVER ? (int64_t)expiry_us : TIME_NEVER;
}

static bool parse_token(const char *content, size_t size, struct bearer_token *token, GError **error)
{
    /* RFC 6750's b64token, after any UTF-8 byte order mark and header scheme. */
    g_autoptr(GRegex) syntax = g_regex_new(
        "\\A(?:\\xef\\xbb\\xbf)?\\s*(?:Bearer +)?([-A-Za-z0-9._~+/]+=*)?\\s*\\z", G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    if (!g_regex_match_full(syntax, content, (gssize)size, 0, 0, &match, nullptr))
        return error_set(error,
                         "expected the token alone, on one line of ASCII text, with no JSON or quotes");
    g_autofree char *value = g_match_info_fetch(match, 1);
    if (!value || !*value)
        return error_set(error, "the token is empty");
    int64_t expiry_us = parse_expiry_us(value);
    if (expiry_us <= g_get_real_time()) {
        char expiry[TIMESTAMP_STRING_SIZE];
        timestamp_format(expiry_us, expiry);
        return error_set(error, "the token expired at %s", expiry);
    }
    *token = (struct bearer_token){g_steal_pointer(&value), expiry_us};
    return true;
}

bool token_source_fetch(const struct token_source *source, const atomic_bool *cancelled,
                        struct bearer_token *token, GError **error)
{
    SCOPED_BUFFER(content);
    bool is_read = source->file      ? read_file(source->file, &content, error)
                   : source->command ? run_command(source->command, cancelled, &content, error)
                                     : run_google_helper(cancelled, &content, error);
    if (is_read && parse_token(content.bytes, content.size, token, error))
        return true;
    /* A token pasted in place of its path must not be quoted. */
    if (source->file && g_file_test(source->file, G_FILE_TEST_EXISTS))
        g_prefix_error(error, "token_file \"%s\": ", source->file);
    else
        g_prefix_error(error, "%s: ",
                       source->file      ? "token_file"
                       : source->command ? "token_command"
                                         : "token_provider");
    return false;
}
