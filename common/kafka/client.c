#include "common/kafka/client.h"

#include <stdatomic.h>
#include <syslog.h>

#include "common/base/log.h"
#include "common/kafka/token.h"

constexpr int SCRAM_FIXED_VERSION = 0x02060100;
constexpr int64_t CAUSE_TTL_US = 90 * SECOND_US;

/* A handle's opaque. */
struct client {
    char *brokers;
    bool uses_scram, logs_debug_lines, has_interceptors;
    struct kafka_options options;
    struct token_refresher *token_refresher; /* nullptr without a token setting */

    GMutex lock; /* librdkafka's threads write the two fields below */
    char *cause; /* the last connection error that librdkafka logged */
    int64_t cause_us;
};

#define OWN_POSITIONS                                                                                        \
    "tillring keeps positions itself, and reads committed messages from where \"start\" says"
#define ALL_REPLICAS "a sink counts a row as delivered only once every in-sync replica has it"

/* A user's value for one of these could skip, repeat or invent events, or lose rows.  Each has its reason. */
static const struct pair reserved_properties[] = {
    {"acks", ALL_REPLICAS},
    {"allow.auto.create.topics", "only a sink makes topics, and it asks for compacted ones"},
    {"auto.commit.enable", OWN_POSITIONS},
    {"auto.offset.reset", OWN_POSITIONS},
    {"delivery.report.only.error", "a sink needs the report of every row"},
    {"enable.auto.commit", OWN_POSITIONS},
    {"enable.auto.offset.store", OWN_POSITIONS},
    {"enable.partition.eof", OWN_POSITIONS},
    {"isolation.level", OWN_POSITIONS},
    {"request.required.acks", ALL_REPLICAS},
};

static void handle_log_line(const rd_kafka_t *kafka, int level, const char *facility, const char *line)
{
    struct client *client = rd_kafka_opaque(kafka);
    const char *thread_end = g_str_has_prefix(line, "[thrd:") ? strstr(line, "]: ") : nullptr;
    const char *text = thread_end ? thread_end + strlen("]: ") : line;
    if (client->options.on_log)
        client->options.on_log(client->options.context, facility, text);
    if (level == LOG_DEBUG && client->logs_debug_lines)
        log_info("librdkafka: %s: %s", facility, line);
    bool is_failure = level <= LOG_ERR || (level != LOG_DEBUG && strcmp(facility, "FAIL") == 0);
    if (!is_failure || strstr(text, "brokers are down"))
        return;
    g_mutex_lock(&client->lock);
    g_free(client->cause);
    client->cause = g_strdup(text);
    client->cause_us = g_get_monotonic_time();
    g_mutex_unlock(&client->lock);
}

static rd_kafka_resp_err_t handle_creation(rd_kafka_t *kafka, const rd_kafka_conf_t *, void *, char *, size_t)
{
    struct client *client = rd_kafka_opaque(kafka);
    client->has_interceptors = true;
    client->options.on_create(client->options.context, kafka);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static bool set_property(rd_kafka_conf_t *conf, const char *key, const char *value, GError **error)
{
    char reason[512];
    if (rd_kafka_conf_set(conf, key, value, reason, sizeof reason) == RD_KAFKA_CONF_OK)
        return true;
    bool is_secret =
        strstr(key, "password") || strstr(key, "secret") || strstr(key, "key") || strstr(key, "config");
    return error_set(error, "kafka.%s cannot be used: %s", key,
                     is_secret && *value && strstr(reason, value) ? "its value is not valid" : reason);
}

static bool set_properties(rd_kafka_conf_t *conf, const struct pair *pairs, GError **error)
{
    for (; pairs && pairs->key; pairs++)
        if (!set_property(conf, pairs->key, pairs->value, error))
            return false;
    return true;
}

/* Why a user cannot set this property, or nullptr. */
static const char *find_reservation(const char *key)
{
    /* librdkafka takes a topic's properties with this prefix too. */
    const char *bare_key = g_str_has_prefix(key, "topic.") ? key + strlen("topic.") : key;
    for (size_t i = 0; i < G_N_ELEMENTS(reserved_properties); i++)
        if (strcmp(reserved_properties[i].key, bare_key) == 0)
            return reserved_properties[i].value;
    return nullptr;
}

static bool set_user_properties(rd_kafka_conf_t *conf, const struct kafka_connection *connection,
                                GError **error)
{
    if (!token_check_settings(connection, error))
        return false;
    token_configure(conf, connection);
    const struct map *properties = &connection->properties;
    for (size_t i = 0; i < properties->count; i++) {
        const struct pair *pair = &properties->pairs[i];
        if (!find_reservation(pair->key) && !token_owns_property(connection, pair->key) &&
            !set_property(conf, pair->key, pair->value, error))
            return false;
    }
    return true;
}

bool kafka_check_connection(const struct kafka_connection *connection, GError **error)
{
    for (size_t i = 0; i < connection->properties.count; i++) {
        const char *key = connection->properties.pairs[i].key, *reason = find_reservation(key);
        if (reason)
            log_warning("kafka.%s has no effect: %s", key, reason);
    }
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    bool ok = set_user_properties(conf, connection, error);
    rd_kafka_conf_destroy(conf);
    return ok;
}

static void client_free(struct client *client)
{
    g_mutex_clear(&client->lock);
    g_free(client->brokers);
    g_free(client->cause);
    g_free(client);
}

static bool property_has_prefix(const rd_kafka_conf_t *conf, const char *key, const char *prefix)
{
    char value[64] = "";
    size_t size = sizeof value;
    rd_kafka_conf_get(conf, key, value, &size);
    return g_str_has_prefix(value, prefix);
}

static bool configure(rd_kafka_conf_t *conf, const struct kafka_connection *connection,
                      const struct kafka_options *options, GError **error)
{
    const struct pair common_defaults[] = {
        {"bootstrap.servers", connection->brokers},
        {"client.id", "tillring"},
        {"reconnect.backoff.max.ms", "1000"},
        {"socket.keepalive.enable", "true"},
        {"socket.nagle.disable", "true"},
        /* To a consumer this is only a lower bound, which would refuse a small fetch.max.bytes. */
        {options->type == RD_KAFKA_CONSUMER ? "message.max.bytes" : nullptr, "1000"},
        {},
    };
    if (!set_properties(conf, common_defaults, error) || !set_properties(conf, options->defaults, error) ||
        !set_user_properties(conf, connection, error) || !set_properties(conf, options->overrides, error))
        return false;
    /* Otherwise a request that is retried could land behind a later one. */
    if (options->type == RD_KAFKA_PRODUCER && property_has_prefix(conf, "enable.idempotence", "false"))
        INVARIANT(set_property(conf, "max.in.flight", "1", nullptr));
    return true;
}

/* When rd_kafka_new() fails it frees the interceptors that it ran, and rd_kafka_conf_destroy() would free
 * them again.  Such a conf must be leaked. */
static atomic_bool has_leaked_conf;

static rd_kafka_t *create_handle(const struct kafka_connection *connection, struct kafka_options options,
                                 GError **error)
{
    rd_kafka_conf_t *conf = options.conf ?: rd_kafka_conf_new();
    if (!configure(conf, connection, &options, error)) {
        rd_kafka_conf_destroy(conf);
        return nullptr;
    }
    struct client *client = g_new(struct client, 1);
    *client = (struct client){.brokers = g_strdup(connection->brokers),
                              .uses_scram = property_has_prefix(conf, "sasl.mechanisms", "SCRAM"),
                              .logs_debug_lines = map_find(&connection->properties, "debug"),
                              .options = options};
    g_mutex_init(&client->lock);
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, handle_log_line);
    if (options.on_create)
        INVARIANT(rd_kafka_conf_interceptor_add_on_new(conf, "tillring", handle_creation, nullptr) == 0);

    char reason[512];
    rd_kafka_t *kafka = rd_kafka_new(options.type, conf, reason, sizeof reason);
    if (kafka) {
        client->token_refresher = token_refresher_start(kafka, connection);
        return kafka;
    }
    error_set(error, "cannot set up Kafka for %s: %s", connection->brokers, reason);
    if (client->has_interceptors)
        has_leaked_conf = true;
    else
        rd_kafka_conf_destroy(conf);
    client_free(client);
    return nullptr;
}

rd_kafka_t *kafka_open(const struct kafka_connection *connection, struct kafka_options options,
                       GError **error)
{
    /* So that retries do not leak as well, a handle with no interceptors and no brokers is tried first. */
    if (options.on_create && has_leaked_conf) {
        static const struct pair no_brokers[] = {{"bootstrap.servers", ""}, {}};
        rd_kafka_t *dry_run = create_handle(
            connection, (struct kafka_options){.type = options.type, .overrides = no_brokers}, error);
        if (!dry_run) {
            g_clear_pointer(&options.conf, rd_kafka_conf_destroy);
            return nullptr;
        }
        kafka_close(dry_run);
    }
    return create_handle(connection, options, error);
}

void kafka_close(rd_kafka_t *kafka)
{
    if (!kafka)
        return;
    struct client *client = rd_kafka_opaque(kafka);
    token_refresher_stop(client->token_refresher);
    /* No handle joins a group, and closing a consumer would wait for the group's coordinator. */
    rd_kafka_destroy_flags(kafka, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    client_free(client);
}

char *kafka_explain(rd_kafka_t *kafka, rd_kafka_resp_err_t code)
{
    struct client *client = rd_kafka_opaque(kafka);
    [[maybe_unused]] g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&client->lock);
    bool is_from_broker = code > RD_KAFKA_RESP_ERR__END;
    char *token_error = is_from_broker ? nullptr : token_refresher_get_error(client->token_refresher);
    if (token_error)
        return token_error;
    if (is_from_broker || !client->cause || g_get_monotonic_time() - client->cause_us > CAUSE_TTL_US)
        return g_strdup_printf("%s: %s", client->brokers, rd_kafka_err2str(code));
    if (client->uses_scram && rd_kafka_version() < SCRAM_FIXED_VERSION && strstr(client->cause, "SASL"))
        return g_strdup_printf(
            "%s; if the password is right, note that librdkafka %s cannot log in to Kafka 4 "
            "with SCRAM: build tillring against librdkafka 2.6.1 or later",
            client->cause, rd_kafka_version_str());
    return g_strdup(client->cause);
}
