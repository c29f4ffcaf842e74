/* Looks up schemas by id: in memory, then in STATE/schemas/, then through the program tillring-registry, so
 * that this process links no HTTP client.  An id never changes its schema, so a schema is kept for ever.  Any
 * thread may call these functions. */
#pragma once

#include "common/serde/schema.h"
#include "common/settings/settings.h"

struct registry_settings {
    const char *url, *auth, *token_file, *token_command, *ca_file;
    enum token_provider token_provider;
    const char *state_directory;
};

/* For a source or a dimension. */
#define REGISTRY_SETTINGS_OF(section, state)                                                                 \
    ((struct registry_settings){(section)->schema_registry, (section)->schema_registry_auth,                 \
                                (section)->schema_registry_token_file,                                       \
                                (section)->schema_registry_token_command, (section)->schema_registry_ca,     \
                                (section)->schema_registry_token_provider, (state)})

enum schema_status {
    SCHEMA_READY,
    SCHEMA_PENDING,     /* it is being fetched */
    SCHEMA_UNAVAILABLE, /* the last fetch failed for a reason that does not lie in the id */
    SCHEMA_UNUSABLE,    /* the registry does not know the id, or its schema is invalid */
};

static inline bool schema_is_missing(enum schema_status status)
{
    return status == SCHEMA_PENDING || status == SCHEMA_UNAVAILABLE;
}

/* For `checked_since_us`: a replica of the registry may learn of an id after the first message that has it.
 */
constexpr int64_t UNKNOWN_ID_TTL_US = 30 * SECOND_US;

struct lookup_policy {
    int64_t checked_since_us; /* an older SCHEMA_UNUSABLE is fetched again; on the monotonic clock */
    bool may_wait;            /* for a fetch, though not for long enough to miss a heartbeat */
    int wake_fd;              /* an eventfd that is written to when the fetch ends, or 0 */
};

struct registry;

/* Returns the process's client for these settings, which is never freed; or nullptr if there is no `url`. */
struct registry *registry_get_shared(struct registry_settings settings);

/* The size of the registry prefix that starts `message`: a 0 and an id, or a 1 and a GUID.  0 if it has none.
 */
static inline size_t registry_get_prefix_size(struct text message)
{
    return message.size >= 5 && message.bytes[0] == 0    ? 5
           : message.size >= 17 && message.bytes[0] == 1 ? 17
                                                         : 0;
}

/* Sets `schema` for SCHEMA_READY, and `error` for any other status. */
enum schema_status registry_find_schema(struct registry *registry, struct text prefix,
                                        struct lookup_policy policy, const struct schema **schema,
                                        GError **error);
