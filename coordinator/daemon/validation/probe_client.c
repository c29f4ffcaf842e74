#include "coordinator/daemon/validation/probe_client.h"

#include "coordinator/host/child.h"

/* Enough files to hold VALIDATION_EVENT_COUNT at one event each, and every partition of any real topic. */
constexpr int OPEN_SPLITS_MAX = 2 * VALIDATION_EVENT_COUNT;
constexpr int HEARTBEAT_TIMEOUT_S = 10;

struct probe_client {
    struct catalog *catalog;
    uint32_t source_index;
    void (*on_change)(void *context);
    void *context;
    struct child *child; /* nullptr after the probe has exited */
    guint timer;
    int silent_s;
    GHashTable *sent_splits, *empty_splits; /* sets of ids */
    int64_t ended_split_count;
    bool has_reached_limit;
    struct probe_result result;
};

static char *copy_unless_empty(struct text text)
{
    return text.size ? g_strndup(text.bytes, text.size) : nullptr;
}

/* A sample is an event, or {"feed": ...}, which replaces the previous description of the feed. */
static void add_sample(struct probe_result *result, struct text json)
{
    json_auto_t *sample = json_loadb(json.bytes, json.size, JSON_ALLOW_NUL, nullptr);
    if (json_object_get(sample, "feed")) {
        json_decref(result->feed);
        result->feed = json_incref(json_object_get(sample, "feed"));
    } else {
        json_array_append(result->samples, sample);
    }
}

static void on_probe_message(void *data, struct message *message)
{
    struct probe_client *client = data;
    struct probe_result *result = &client->result;
    struct unpacker *in = &message->body;
    client->silent_s = 0;
    if (message->type == MESSAGE_HEARTBEAT)
        return;
    if (message->type == MESSAGE_SAMPLE) {
        add_sample(result, json_message_decode(in).json);
    } else if (message->type == MESSAGE_EMPTY_SPLIT) {
        g_hash_table_add(client->empty_splits, GSIZE_TO_POINTER(split_end_message_decode(in).split_id));
    } else if (message->type == MESSAGE_SPLIT_FAILED) {
        struct split_end_message end = split_end_message_decode(in);
        g_autofree char *error = g_strndup(end.error.bytes, end.error.size);
        catalog_report_split_error(client->catalog, end.split_id, error);
    } else {
        struct validation_message validation = validation_message_decode(in);
        client->ended_split_count = validation.ended_split_count;
        client->has_reached_limit = validation.has_reached_limit;
        result->event_count = validation.event_count;
        result->is_proven = validation.is_validated;
        string_take(&result->error, copy_unless_empty(validation.error));
        string_take(&result->warning, copy_unless_empty(validation.warning));
    }
    client->on_change(client->context);
}

static void on_probe_exit(void *data, const struct child_exit *exit)
{
    struct probe_client *client = data;
    client->child = nullptr;
    client->result.has_crashed = !exit->has_message;
    string_take(&client->result.error,
                g_strconcat(exit->has_message ? "" : "the validation process ", exit->reason, nullptr));
    client->on_change(client->context);
}

/* Counts timer calls instead of reading the clock, so that SIGSTOP for both processes is not a timeout. */
static gboolean on_second(void *data)
{
    struct probe_client *client = data;
    if (client->child && ++client->silent_s > HEARTBEAT_TIMEOUT_S) {
        child_terminate(client->child);
        on_probe_exit(client, &(struct child_exit){.reason = "hung and was killed"});
    }
    return G_SOURCE_CONTINUE;
}

struct probe_client *probe_client_start(const struct settings *settings, struct catalog *catalog,
                                        uint32_t source_index, int sample_count, void (*on_change)(void *),
                                        void *context, GError **error)
{
    struct probe_setup setup = {.source_index = source_index, .sample_count = sample_count};
    return probe_client_start_with_setup(settings, catalog, &setup, on_change, context, error);
}

struct probe_client *probe_client_start_with_setup(const struct settings *settings, struct catalog *catalog,
                                                   const struct probe_setup *setup, void (*on_change)(void *),
                                                   void *context, GError **error)
{
    static const struct child_hooks hooks = {on_probe_message, on_probe_exit};
    struct probe_client *client = g_new(struct probe_client, 1);
    *client = (struct probe_client){.catalog = catalog,
                                    .source_index = setup->source_index,
                                    .on_change = on_change,
                                    .context = context,
                                    .timer = g_timeout_add(1000, on_second, client),
                                    .sent_splits = g_hash_table_new(nullptr, nullptr),
                                    .empty_splits = g_hash_table_new(nullptr, nullptr),
                                    .result.samples = json_array()};
    SCOPED_BUFFER(body);
    probe_setup_encode(setup, &body);
    client->child = child_start((const char *[]){"tillring", "probe", nullptr}, &hooks, client, error);
    if (client->child && child_connect(client->child, settings, &body, -1, error))
        return client;
    probe_client_free(client);
    return nullptr;
}

void probe_client_free(struct probe_client *client)
{
    g_clear_pointer(&client->child, child_terminate);
    g_source_remove(client->timer);
    g_hash_table_unref(client->sent_splits);
    g_hash_table_unref(client->empty_splits);
    json_decref(client->result.samples);
    json_decref(client->result.feed);
    g_free(client->result.error);
    g_free(client->result.warning);
    g_free(client);
}

const struct probe_result *probe_client_get_result(const struct probe_client *client)
{
    return &client->result;
}

bool probe_client_is_split_empty(const struct probe_client *client, uint64_t split_id)
{
    return g_hash_table_contains(client->empty_splits, GSIZE_TO_POINTER(split_id));
}

bool probe_client_send_splits(struct probe_client *client)
{
    if (!client->child || client->has_reached_limit)
        return true;
    GPtrArray *splits = catalog_get_splits(client->catalog);
    for (guint i = 0; i < splits->len &&
                      g_hash_table_size(client->sent_splits) < client->ended_split_count + OPEN_SPLITS_MAX;
         i++) {
        const struct split *split = &((struct listed_split *)splits->pdata[i])->split;
        if (split->source != client->source_index ||
            !g_hash_table_add(client->sent_splits, GSIZE_TO_POINTER(split->id)))
            continue;
        SCOPED_BUFFER(body);
        split_pack(split, &body);
        child_send(client->child, MESSAGE_SPLIT, &body);
    }
    return client->ended_split_count == g_hash_table_size(client->sent_splits) &&
           catalog_is_exhausted(client->catalog, client->source_index);
}
