/* A file in STATE/schemas/ is the reply of tillring-registry; see coordinator/registry/main.c. */
#include "common/registry/registry.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "common/base/digest.h"
#include "common/base/log.h"
#include "common/base/subprocess.h"
#include "common/state/durable.h"

constexpr int FETCH_COUNT_MAX = 4; /* at one time */
constexpr int FETCH_TIMEOUT_S = 60;
constexpr int64_t RETRY_INTERVAL_US = SECOND_US / 2;
constexpr int64_t WAIT_TIMEOUT_US = 3 * SECOND_US;

/* Apicurio answers requests while it is still loading its schemas, and denies the ids that it has not
 * reached. */
constexpr int STARTUP_GRACE_S = 10;

/* Data that only looks like a prefix can name any number of ids. */
constexpr size_t FAILED_ENTRIES_MAX = 4096;

struct registry_entry {
    struct registry *registry;
    char *id; /* decimal, or a GUID */
    enum schema_status status;
    struct schema *schema;
    char *error;
    int64_t checked_us; /* when the last fetch started */
    bool is_fetching;
    int wake_fd;
};

struct registry {
    char *request; /* the settings, as tillring-registry reads them */
    char *state_directory;
    uint64_t url_digest;

    GHashTable *entries; /* by id */
    size_t ready_count;
    int fetch_count;
    int64_t busy_since_us; /* when `fetch_count` was last 0 */
};

/* These guard every registry and entry. */
static GMutex mutex;
static GCond fetch_ended;

static void free_entry(void *data)
{
    struct registry_entry *entry = data;
    g_free(entry->id);
    g_free(entry->error);
    g_free(entry);
}

/* Settings are bytes, and JSON strings are UTF-8. */
static void add_setting(json_t *request, const char *key, const char *value)
{
    g_autofree char *escaped = value ? g_uri_escape_string(value, nullptr, false) : nullptr;
    if (escaped)
        json_object_set_new(request, key, json_string(escaped));
}

struct registry *registry_get_shared(struct registry_settings settings)
{
    static GHashTable *registries;
    if (!settings.url)
        return nullptr;
    g_autofree char *url = g_strdup(settings.url);
    while (g_str_has_suffix(url, "/"))
        url[strlen(url) - 1] = '\0';
    json_auto_t *request = json_pack("{sb}", "uses_google", settings.token_provider == TOKEN_PROVIDER_GOOGLE);
    add_setting(request, "url", url);
    add_setting(request, "auth", settings.auth);
    add_setting(request, "token_file", settings.token_file);
    add_setting(request, "token_command", settings.token_command);
    add_setting(request, "ca_file", settings.ca_file);
    g_autofree char *text = json_dumps(request, JSON_COMPACT);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    registries = registries ?: g_hash_table_new(g_str_hash, g_str_equal);
    struct registry *registry = g_hash_table_lookup(registries, text);
    if (!registry) {
        registry = g_new(struct registry, 1);
        *registry =
            (struct registry){.request = g_steal_pointer(&text),
                              .state_directory = g_strdup(settings.state_directory),
                              .url_digest = digest_text(text_from_string(url)),
                              .entries = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, free_entry)};
        g_hash_table_insert(registries, registry->request, registry);
    }
    return registry;
}

static char *format_id(struct text prefix)
{
    const uint8_t *bytes = (const uint8_t *)prefix.bytes + 1;
    if (prefix.bytes[0] == 0)
        return g_strdup_printf("%" PRIu32,
                               (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3]);
    GString *guid = g_string_new(nullptr);
    for (int i = 0; i < 16; i++)
        g_string_append_printf(guid, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
    return g_string_free(guid, false);
}

/* Registries number their schemas independently, so the name includes the URL's digest. */
static char *get_cache_path(const struct registry_entry *entry, const char *name_prefix)
{
    return g_strdup_printf("%s/schemas/%s%016" PRIx64 "-%s.json", entry->registry->state_directory,
                           name_prefix, entry->registry->url_digest, entry->id);
}

static struct schema *parse_reply(const json_t *reply, GError **error)
{
    const char *type = schema_get_attribute(reply, "type") ?: "";
    const json_t *texts = json_object_get(reply, "texts");
    size_t count = json_array_size(texts);
    g_autofree const char **strings = g_new0(const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        strings[i] = json_string_value(json_array_get(texts, i)) ?: "";
    if (count && strcmp(type, "AVRO") == 0)
        return schema_parse_avro(strings, error);
    if (count && strcmp(type, "JSON") == 0)
        return schema_parse_json_schema(text_from_string(strings[count - 1]), error);
    if (count && strcmp(type, "PROTOBUF") == 0) {
        size_t size;
        g_autofree char *descriptor_set = (char *)g_base64_decode(strings[0], &size);
        return schema_parse_descriptor_set((struct text){descriptor_set, size}, error);
    }
    error_set(error, "%s", schema_get_attribute(reply, "error") ?: "its type is not AVRO, PROTOBUF or JSON");
    return nullptr;
}

/* A missing or damaged file is fetched again. */
static struct schema *load_cached_schema(const struct registry_entry *entry)
{
    g_autofree char *path = get_cache_path(entry, "");
    json_auto_t *reply = json_load_file(path, 0, nullptr);
    return parse_reply(reply, nullptr);
}

/* `check` must not create a state directory.  Each process writes under its own name, which backups skip. */
static void save_reply(const struct registry_entry *entry, struct text reply)
{
    if (!g_file_test(entry->registry->state_directory, G_FILE_TEST_IS_DIR))
        return;
    g_autofree char *temporary_prefix = g_strdup_printf(".%d-", getpid());
    g_autofree char *path = get_cache_path(entry, ""),
                    *temporary_path = get_cache_path(entry, temporary_prefix);
    g_autofree char *directory = g_path_get_dirname(path);
    g_autoptr(GError) error = nullptr;
    if (durable_mkdir(directory, &error) && durable_replace(temporary_path, reply, &error) &&
        (rename(temporary_path, path) == 0 ||
         error_set_errno(&error, "could not rename \"%s\"", temporary_path)))
        durable_sync_directory(directory, &error);
    if (error)
        log_warning("could not store schema %s, so it will be fetched again: %s", entry->id, error->message);
}

static enum schema_status fetch_schema(const struct registry_entry *entry, struct schema **schema,
                                       GError **error)
{
    g_autofree char *program = subprocess_get_sibling_path("tillring-registry");
    SCOPED_BUFFER(output);
    if (!subprocess_run(&(struct subprocess){.argv = (const char *[]){program, entry->id, nullptr},
                                             .input = text_from_string(entry->registry->request),
                                             .output = &output,
                                             .size_max = 4 * SCHEMA_SIZE_MAX,
                                             .timeout_s = FETCH_TIMEOUT_S},
                        error)) {
        g_prefix_error(error, "tillring-registry: ");
        return SCHEMA_UNAVAILABLE;
    }
    json_auto_t *reply = json_loadb(output.bytes, output.size, 0, nullptr);
    if (!(*schema = parse_reply(reply, error)))
        return !reply || json_is_true(json_object_get(reply, "is_unavailable")) ? SCHEMA_UNAVAILABLE
                                                                                : SCHEMA_UNUSABLE;
    save_reply(entry, buffer_get_text(&output));
    return SCHEMA_READY;
}

/* The file's modification time is that of the last failed fetch.  It is a file because a paused partition may
 * be resumed by another worker. */
static char *get_outage_path(const struct registry *registry)
{
    return g_strdup_printf("%s/schemas/.outage-%016" PRIx64, registry->state_directory, registry->url_digest);
}

static void record_outage(const struct registry *registry)
{
    g_autofree char *path = get_outage_path(registry), *directory = g_path_get_dirname(path);
    mkdir(directory, 0750);
    SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0640);
    futimens(fd, nullptr);
}

static bool has_recent_outage(const struct registry *registry)
{
    g_autofree char *path = get_outage_path(registry);
    struct stat file;
    return stat(path, &file) == 0 && g_get_real_time() / SECOND_US - file.st_mtime <= STARTUP_GRACE_S;
}

static void *run_fetch(void *data)
{
    struct registry_entry *entry = data;
    struct schema *schema = nullptr;
    g_autoptr(GError) error = nullptr;
    enum schema_status status = fetch_schema(entry, &schema, &error);
    for (int i = 0; status == SCHEMA_UNUSABLE && i < STARTUP_GRACE_S && has_recent_outage(entry->registry);
         i++) {
        g_usleep(SECOND_US);
        g_clear_error(&error);
        status = fetch_schema(entry, &schema, &error);
    }
    if (status == SCHEMA_UNAVAILABLE)
        record_outage(entry->registry);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    entry->status = status;
    entry->schema = schema;
    entry->is_fetching = false;
    string_take(&entry->error, error ? g_strdup(error->message) : nullptr);
    entry->registry->ready_count += status == SCHEMA_READY;
    entry->registry->fetch_count--;
    if (entry->wake_fd)
        eventfd_write(entry->wake_fd, 1);
    g_cond_broadcast(&fetch_ended);
    return nullptr;
}

static gboolean is_entry_disposable(void *, void *value, void *)
{
    const struct registry_entry *entry = value;
    return entry->status != SCHEMA_READY && !entry->is_fetching;
}

static struct registry_entry *find_or_add_entry(struct registry *registry, const char *id)
{
    struct registry_entry *entry = g_hash_table_lookup(registry->entries, id);
    if (entry)
        return entry;
    if (g_hash_table_size(registry->entries) - registry->ready_count >= FAILED_ENTRIES_MAX)
        g_hash_table_foreach_remove(registry->entries, is_entry_disposable, nullptr);
    entry = g_new(struct registry_entry, 1);
    *entry = (struct registry_entry){.registry = registry, .id = g_strdup(id)};
    entry->schema = load_cached_schema(entry);
    entry->status = entry->schema ? SCHEMA_READY : SCHEMA_PENDING;
    registry->ready_count += entry->status == SCHEMA_READY;
    g_hash_table_insert(registry->entries, entry->id, entry);
    return entry;
}

static bool is_entry_stale(const struct registry_entry *entry, struct lookup_policy policy)
{
    return entry->status == SCHEMA_PENDING ||
           (entry->status == SCHEMA_UNUSABLE && entry->checked_us < policy.checked_since_us) ||
           (entry->status == SCHEMA_UNAVAILABLE &&
            g_get_monotonic_time() - entry->checked_us > RETRY_INTERVAL_US);
}

static void start_fetch(struct registry_entry *entry, int wake_fd)
{
    entry->is_fetching = true;
    entry->wake_fd = wake_fd;
    entry->checked_us = g_get_monotonic_time();
    if (entry->registry->fetch_count++ == 0)
        entry->registry->busy_since_us = entry->checked_us;
    g_thread_unref(g_thread_new("registry", run_fetch, entry));
}

enum schema_status registry_find_schema(struct registry *registry, struct text prefix,
                                        struct lookup_policy policy, const struct schema **schema,
                                        GError **error)
{
    g_autofree char *id = format_id(prefix);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
    struct registry_entry *entry = find_or_add_entry(registry, id);
    bool is_stale = is_entry_stale(entry, policy);
    if (is_stale && !entry->is_fetching && registry->fetch_count < FETCH_COUNT_MAX)
        start_fetch(entry, policy.wake_fd);
    while (policy.may_wait && entry->is_fetching &&
           g_cond_wait_until(&fetch_ended, &mutex, registry->busy_since_us + WAIT_TIMEOUT_US)) {
        entry = find_or_add_entry(registry, id); /* another thread may have disposed of it */
        is_stale = false;
    }

    /* An outage is reported until a fetch succeeds, so that `status` does not alternate. */
    bool is_rechecking =
        entry->status == SCHEMA_UNUSABLE && policy.checked_since_us && (is_stale || entry->is_fetching);
    enum schema_status status = is_rechecking ? SCHEMA_PENDING : entry->status;
    *schema = entry->schema;
    if (status == SCHEMA_UNUSABLE)
        error_set(error, "cannot use schema %s: %s", id, entry->error);
    else if (status != SCHEMA_READY)
        error_set(error, "could not fetch schema %s from the schema registry: %s", id,
                  status == SCHEMA_PENDING ? "it has not answered yet" : entry->error);
    return status;
}
