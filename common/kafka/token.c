#include "common/kafka/token.h"

#include "common/base/log.h"
#include "common/kafka/token_source.h"

/* librdkafka applies it only to tokens from its own OIDC client, and refuses it if built without that. */
#define EXTENSIONS_PROPERTY "sasl.oauthbearer.extensions"

constexpr int64_t FILE_REFRESH_US = 10 * SECOND_US;
constexpr int64_t OPAQUE_REFRESH_US = MINUTE_US; /* for a token whose expiry is unknown */
constexpr int64_t JWT_REFRESH_US = 5 * MINUTE_US;
constexpr int64_t DELAY_MIN_US = SECOND_US / 4;
constexpr int64_t BACKOFF_MAX_US = 10 * SECOND_US;

struct token_refresher {
    rd_kafka_t *kafka;
    char *file, *command;
    GStrv extensions; /* keys and values, alternating */
    GThread *thread;

    GMutex lock;
    GCond stop_requested;
    atomic_bool stopping; /* token_refresher_stop() writes it, under the lock */
    char *error;          /* the thread writes it, under the lock; nullptr after a successful fetch */
};

static int count_token_settings(const struct kafka_connection *connection)
{
    return (connection->token_file != nullptr) + (connection->token_command != nullptr) +
           (connection->token_provider != TOKEN_PROVIDER_NONE);
}

static bool has_value(const char *property, const char *value)
{
    return property && g_ascii_strcasecmp(property, value) == 0;
}

/* Splits KEY=VALUE,KEY=VALUE by the syntax of RFC 7628.  Returns nullptr if it is invalid. */
static GStrv parse_extensions(const struct kafka_connection *connection)
{
    g_auto(GStrv) items = g_strsplit(map_find(&connection->properties, EXTENSIONS_PROPERTY) ?: "", ",", -1);
    g_autoptr(GStrvBuilder) extensions = g_strv_builder_new();
    for (char **item = items; *item; item++) {
        if (!g_regex_match_simple("^(?!auth *=)[A-Za-z]+ *=[ -~]+$", g_strstrip(*item), G_REGEX_RAW, 0))
            return nullptr;
        g_auto(GStrv) pair = g_strsplit(*item, "=", 2);
        g_strv_builder_add_many(extensions, g_strstrip(pair[0]), g_strstrip(pair[1]), nullptr);
    }
    return g_strv_builder_end(extensions);
}

bool token_check_settings(const struct kafka_connection *connection, GError **error)
{
    const struct map *properties = &connection->properties;
    const char *mechanism = map_find(properties, "sasl.mechanisms") ?: map_find(properties, "sasl.mechanism");
    const char *protocol = map_find(properties, "security.protocol");
    int setting_count = count_token_settings(connection);
    if (setting_count == 0) {
        bool librdkafka_has_token = has_value(map_find(properties, "sasl.oauthbearer.method"), "oidc") ||
                                    map_find(properties, "enable.sasl.oauthbearer.unsecure.jwt");
        return !has_value(mechanism, "OAUTHBEARER") || librdkafka_has_token ||
               error_set(error, "OAUTHBEARER needs a token; set token_file, token_command or token_provider");
    }
    if (setting_count > 1)
        return error_set(error, "set only one of token_file, token_command and token_provider");
    if (mechanism && strcmp(mechanism, "OAUTHBEARER") != 0)
        return error_set(error, "a token needs kafka.sasl.mechanisms = OAUTHBEARER, not %s", mechanism);
    if (protocol && !has_value(protocol, "SASL_SSL") && !has_value(protocol, "SASL_PLAINTEXT"))
        return error_set(error, "a token needs kafka.security.protocol = SASL_SSL or SASL_PLAINTEXT, not %s",
                         protocol);
    g_auto(GStrv) extensions = parse_extensions(connection);
    return extensions ||
           error_set(error, "kafka." EXTENSIONS_PROPERTY " must be KEY=VALUE,KEY=VALUE, with keys of "
                            "letters only, other than \"auth\"");
}

void token_configure(rd_kafka_conf_t *conf, const struct kafka_connection *connection)
{
    if (!count_token_settings(connection))
        return;
    rd_kafka_conf_set(conf, "security.protocol", "SASL_SSL", nullptr, 0);
    rd_kafka_conf_set(conf, "sasl.mechanisms", "OAUTHBEARER", nullptr, 0);
    /* This keeps librdkafka's refresh events out of the queues that the handle's owner polls. */
    rd_kafka_conf_enable_sasl_queue(conf, true);
}

bool token_owns_property(const struct kafka_connection *connection, const char *key)
{
    return count_token_settings(connection) && strcmp(key, EXTENSIONS_PROPERTY) == 0;
}

/* Gives librdkafka a new token, and sets `delay_us` to the time until the next is due. */
static bool refresh_token(struct token_refresher *refresher, int64_t *delay_us, GError **error)
{
    struct bearer_token token;
    if (!token_source_fetch(&(struct token_source){refresher->file, refresher->command}, &refresher->stopping,
                            &token, error))
        return false;
    g_autofree char *value = token.value;
    int64_t now_us = g_get_real_time(), lifetime_us = MIN(token.expiry_us - now_us, DAY_US);
    int64_t interval_us = refresher->file                 ? FILE_REFRESH_US
                          : token.expiry_us == TIME_NEVER ? OPAQUE_REFRESH_US
                                                          : JWT_REFRESH_US;
    *delay_us = CLAMP(lifetime_us / 2, DELAY_MIN_US, interval_us);

    char reason[512]; /* not shown, since it could quote the token */
    rd_kafka_resp_err_t code = rd_kafka_oauthbearer_set_token(
        refresher->kafka, value, (now_us + lifetime_us) / 1000, "tillring",
        (const char **)refresher->extensions, g_strv_length(refresher->extensions), reason, sizeof reason);
    return !code || error_set(error, "the token setting: librdkafka refused it: %s", rd_kafka_err2str(code));
}

static void *run_refresher(void *data)
{
    struct token_refresher *refresher = data;
    for (int64_t backoff_us = 0; !refresher->stopping;) {
        g_autoptr(GError) error = nullptr;
        int64_t delay_us;
        if (refresh_token(refresher, &delay_us, &error))
            backoff_us = 0;
        else
            delay_us = backoff_us = CLAMP(2 * backoff_us, DELAY_MIN_US, BACKOFF_MAX_US);

        g_mutex_lock(&refresher->lock);
        g_free(refresher->error);
        refresher->error =
            error ? g_strconcat("could not get a token from ", error->message, nullptr) : nullptr;
        int64_t due_us = g_get_monotonic_time() + delay_us;
        while (!refresher->stopping &&
               g_cond_wait_until(&refresher->stop_requested, &refresher->lock, due_us))
            continue;
        g_mutex_unlock(&refresher->lock);
    }
    return nullptr;
}

struct token_refresher *token_refresher_start(rd_kafka_t *kafka, const struct kafka_connection *connection)
{
    if (!count_token_settings(connection))
        return nullptr;
    struct token_refresher *refresher = g_new0(struct token_refresher, 1);
    refresher->kafka = kafka;
    refresher->file = g_strdup(connection->token_file);
    refresher->command = g_strdup(connection->token_command);
    refresher->extensions = parse_extensions(connection);
    INVARIANT(refresher->extensions);
    refresher->error =
        g_strdup_printf("%s has not given a token yet", refresher->file      ? "token_file"
                                                        : refresher->command ? "token_command"
                                                                             : "token_provider");
    g_mutex_init(&refresher->lock);
    g_cond_init(&refresher->stop_requested);
    refresher->thread = g_thread_new("kafka-token", run_refresher, refresher);
    return refresher;
}

char *token_refresher_get_error(struct token_refresher *refresher)
{
    if (!refresher)
        return nullptr;
    g_mutex_lock(&refresher->lock);
    char *error = g_strdup(refresher->error);
    g_mutex_unlock(&refresher->lock);
    return error;
}

void token_refresher_stop(struct token_refresher *refresher)
{
    if (!refresher)
        return;
    g_mutex_lock(&refresher->lock);
    refresher->stopping = true;
    g_cond_signal(&refresher->stop_requested);
    g_mutex_unlock(&refresher->lock);
    g_thread_join(refresher->thread);
    g_cond_clear(&refresher->stop_requested);
    g_mutex_clear(&refresher->lock);
    g_strfreev(refresher->extensions);
    g_free(refresher->file);
    g_free(refresher->command);
    g_free(refresher->error);
    g_free(refresher);
}
