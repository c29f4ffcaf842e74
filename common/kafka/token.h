/* SASL/OAUTHBEARER for a librdkafka handle: validates the token settings, and keeps the handle's token
 * current. Reading a token is left to token_source.c. */
#pragma once

#include "common/kafka/client.h"

/* Requires exactly one token setting for OAUTHBEARER, and none for any other mechanism. */
[[nodiscard]] bool token_check_settings(const struct kafka_connection *connection, GError **error);

/* Sets the properties that a token setting implies.  Call it before applying the user's. */
void token_configure(rd_kafka_conf_t *conf, const struct kafka_connection *connection);

/* Whether the user's property `key` is applied by the refresher, and must not be passed to librdkafka. */
bool token_owns_property(const struct kafka_connection *connection, const char *key);

struct token_refresher;

/* Starts a thread that fetches tokens, since librdkafka's refresh callback runs only while the handle is
 * polled, and waits 10 s after a failure.  Returns nullptr if `connection` has no token setting. */
struct token_refresher *token_refresher_start(rd_kafka_t *kafka, const struct kafka_connection *connection);

/* Why the handle has no current token, or nullptr.  The caller frees it.  `refresher` may be nullptr. */
char *token_refresher_get_error(struct token_refresher *refresher);

/* Kills a running token command.  Call it before destroying the handle.  `refresher` may be nullptr. */
void token_refresher_stop(struct token_refresher *refresher);
