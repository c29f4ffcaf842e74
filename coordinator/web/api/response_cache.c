#include "coordinator/web/api/response_cache.h"

#include "common/base/timestamp.h"
#include "coordinator/host/admin_client.h"

constexpr int ADMIN_TIMEOUT_MS = 3000;

static const struct {
    const char *line;
    int64_t max_age_us;
} command_specs[ADMIN_COMMAND_COUNT] = {
    [ADMIN_STATUS] = {"status", SECOND_US / 5},
    [ADMIN_BATCHES] = {"batches", SECOND_US / 5},
    [ADMIN_DOCTOR] = {"doctor", 3 * SECOND_US},
};

struct cache_entry {
    struct response_cache *cache;
    const char *line;
    struct admin_response response;
    bool pending;
    json_t *reply; /* owned by the thread pool while `pending` */
};

struct response_cache {
    const char *state_directory;
    void (*on_response)(void *context);
    void *context;
    GThreadPool *pool;
    struct cache_entry entries[ADMIN_COMMAND_COUNT];
};

static gboolean store_reply(void *data)
{
    struct cache_entry *entry = data;
    json_decref(entry->response.json);
    g_clear_pointer(&entry->response.status, status_free);
    entry->response.json = g_steal_pointer(&entry->reply);
    entry->response.received_us = g_get_monotonic_time();
    if (entry->response.json && entry == &entry->cache->entries[ADMIN_STATUS])
        entry->response.status = status_from_json(entry->response.json);
    entry->pending = false;
    entry->cache->on_response(entry->cache->context);
    return G_SOURCE_REMOVE;
}

static void send_command(void *data, void *)
{
    struct cache_entry *entry = data;
    entry->reply = admin_send_request(entry->cache->state_directory, entry->line, ADMIN_TIMEOUT_MS, nullptr);
    g_idle_add_full(G_PRIORITY_DEFAULT, store_reply, entry, nullptr);
}

struct response_cache *response_cache_new(const char *state_directory, void (*on_response)(void *context),
                                          void *context)
{
    struct response_cache *cache = g_new(struct response_cache, 1);
    *cache = (struct response_cache){
        state_directory, on_response, context,
        .pool = g_thread_pool_new(send_command, nullptr, ADMIN_COMMAND_COUNT, false, nullptr)};
    for (enum admin_command command = 0; command < ADMIN_COMMAND_COUNT; command++)
        cache->entries[command] = (struct cache_entry){cache, .line = command_specs[command].line};
    return cache;
}

bool response_cache_poll(struct response_cache *cache, unsigned commands, int64_t requested_us)
{
    bool ready = true;
    for (enum admin_command command = 0; command < ADMIN_COMMAND_COUNT; command++) {
        struct cache_entry *entry = &cache->entries[command];
        int64_t received_us = entry->response.received_us;
        if (!(commands & 1u << command) ||
            (received_us && requested_us - received_us <= command_specs[command].max_age_us))
            continue;
        ready = false;
        if (!entry->pending) {
            entry->pending = true;
            g_thread_pool_push(cache->pool, entry, nullptr);
        }
    }
    return ready;
}

struct admin_response response_cache_get(const struct response_cache *cache, enum admin_command command)
{
    return cache->entries[command].response;
}
