#include "coordinator/web/api/slice_client.h"

#include <curl/curl.h>
#include <stdatomic.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "coordinator/web/api/token.h"

constexpr int THREADS_PER_SLICE = 4;
constexpr size_t RESPONSE_SIZE_MAX = 64 << 20;
constexpr int64_t RESPONSE_AGE_MAX_US = SECOND_US / 5;
constexpr int EVICTION_AGE_S = 10;
constexpr int64_t TOKEN_LIFETIME_US = 5 * MINUTE_US; /* allows for clock skew between the nodes */
constexpr int64_t TIMEOUT_BACKOFF_US = SECOND_US;

struct remote_slice {
    GThreadPool *pool;
    /* Written by the pool.  Until then requests fail at once, so that a frozen node builds up no queue. */
    _Atomic int64_t backoff_until_us;
};

struct slice_response {
    struct slice_client *client;
    struct buffer body; /* empty if the request failed */
    int64_t received_us;
    bool is_pending;

    /* Owned by the thread pool while `is_pending`. */
    GPtrArray *urls;
    char *token;
    int timeout_ms;
    struct buffer next_body;
};

struct slice_client {
    const struct settings *settings;
    const char *secret;
    void (*on_response)(void *context);
    void *context;
    struct remote_slice *slices;
    GHashTable *responses; /* by make_response_key() */
};

static size_t append_body(char *bytes, size_t, size_t size, void *context)
{
    struct buffer *body = context;
    if (body->size + size > RESPONSE_SIZE_MAX)
        return 0;
    buffer_append(body, bytes, size);
    return size;
}

static CURLcode fetch_url(struct slice_response *response, const char *url)
{
    static GPrivate handles = G_PRIVATE_INIT(curl_easy_cleanup); /* each keeps its connections open */
    CURL *curl = g_private_get(&handles);
    if (!curl)
        g_private_set(&handles, curl = curl_easy_init());
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)response->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, response->token);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response->next_body);
    CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK)
        buffer_free(&response->next_body);
    return result;
}

static gboolean store_response(void *data)
{
    struct slice_response *response = data;
    buffer_free(&response->body);
    response->body = response->next_body;
    response->next_body = (struct buffer){};
    response->received_us = g_get_monotonic_time();
    response->is_pending = false;
    g_clear_pointer(&response->urls, g_ptr_array_unref);
    g_clear_pointer(&response->token, g_free);
    response->client->on_response(response->client->context);
    return G_SOURCE_REMOVE;
}

static void fetch_from_replicas(void *data, void *context)
{
    struct slice_response *response = data;
    struct remote_slice *slice = context;
    CURLcode result = CURLE_COULDNT_CONNECT;
    bool is_backing_off = g_get_monotonic_time() < slice->backoff_until_us;
    for (guint i = 0; !is_backing_off && result != CURLE_OK && i < response->urls->len; i++)
        if ((result = fetch_url(response, response->urls->pdata[i])) != CURLE_OK)
            log_warning(
                "could not get another slice's figures: %s; check its \"advertise\" URL, and that it has "
                "the same [web] token",
                curl_easy_strerror(result));
    if (result == CURLE_OPERATION_TIMEDOUT)
        slice->backoff_until_us = g_get_monotonic_time() + TIMEOUT_BACKOFF_US;
    g_idle_add_full(G_PRIORITY_DEFAULT, store_response, response, nullptr);
}

static void free_response(void *data)
{
    struct slice_response *response = data;
    buffer_free(&response->body);
    g_free(response);
}

static gboolean is_response_stale(void *, void *data, void *)
{
    const struct slice_response *response = data;
    return !response->is_pending &&
           g_get_monotonic_time() - response->received_us > EVICTION_AGE_S * SECOND_US;
}

static gboolean evict_stale_responses(void *responses)
{
    g_hash_table_foreach_remove(responses, is_response_stale, nullptr);
    return G_SOURCE_CONTINUE;
}

struct slice_client *slice_client_new(const struct settings *settings, const char *secret,
                                      void (*on_response)(void *context), void *context)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct slice_client *client = g_new(struct slice_client, 1);
    *client = (struct slice_client){settings,
                                    secret,
                                    on_response,
                                    context,
                                    g_new0(struct remote_slice, settings->slice_count),
                                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_response)};
    for (struct remote_slice *slice = client->slices; slice < client->slices + settings->slice_count; slice++)
        slice->pool = g_thread_pool_new(fetch_from_replicas, slice, THREADS_PER_SLICE, false, nullptr);
    g_timeout_add_seconds(EVICTION_AGE_S, evict_stale_responses, client->responses);
    return client;
}

static char *make_response_key(uint32_t slice_index, const struct slice_request *request)
{
    g_autofree char *name =
        g_base64_encode((const guchar *)request->caller->name, request->caller->name_size);
    return g_strdup_printf("%u %d %s %s", slice_index, request->caller->kind, name, request->target);
}

/* The leader comes first.  A standby that has not caught up would give figures that are too low. */
static GPtrArray *list_replica_urls(const json_t *nodes, uint32_t slice_index, uint32_t slice_count,
                                    const char *target)
{
    GPtrArray *urls = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        struct text base = json_get_text(node, "advertise");
        bool is_leader = strcmp(json_get_string(node, "role"), "leader") == 0;
        if (!base.size || json_get_number(node, "slice_number") != slice_index + 1 ||
            json_get_number(node, "slice_count") != slice_count ||
            !(is_leader || json_is_true(json_object_get(node, "caught_up"))))
            continue;
        base.size -= base.bytes[base.size - 1] == '/';
        g_ptr_array_insert(urls, is_leader ? 0 : -1, g_strdup_printf("%.*s%s", TEXT_FORMAT(base), target));
    }
    return urls;
}

bool slice_client_poll(struct slice_client *client, const json_t *nodes, const struct slice_request *request,
                       int64_t requested_us)
{
    bool is_ready = true;
    for (uint32_t i = 0; i < client->settings->slice_count; i++) {
        if (i == client->settings->slice_index)
            continue;
        g_autofree char *key = make_response_key(i, request);
        struct slice_response *response = g_hash_table_lookup(client->responses, key);
        if (!response) {
            response = g_new0(struct slice_response, 1);
            response->client = client;
            g_hash_table_insert(client->responses, g_steal_pointer(&key), response);
        }
        if (response->received_us && requested_us - response->received_us <= RESPONSE_AGE_MAX_US)
            continue;
        is_ready = false;
        if (response->is_pending)
            continue;
        struct grant grant = {*request->caller, g_get_real_time() + TOKEN_LIFETIME_US};
        response->is_pending = true;
        response->urls = list_replica_urls(nodes, i, client->settings->slice_count, request->target);
        response->token = client->secret ? token_derive(client->secret, &grant) : nullptr;
        response->timeout_ms = request->timeout_ms;
        g_thread_pool_push(client->slices[i].pool, response, nullptr);
    }
    return is_ready;
}

struct text slice_client_get_response(const struct slice_client *client, uint32_t slice_index,
                                      const struct slice_request *request)
{
    g_autofree char *key = make_response_key(slice_index, request);
    const struct slice_response *response = g_hash_table_lookup(client->responses, key);
    return response ? buffer_get_text(&response->body) : (struct text){};
}
