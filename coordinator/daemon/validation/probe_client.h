/* Runs a probe process, which decodes the first events of one source to test its mapping, and counts nothing.
 */
#pragma once

#include "coordinator/daemon/catalog/catalog.h"

struct probe_result {
    int64_t event_count;
    char *error;      /* for the events so far, or why the probe exited; or nullptr */
    char *warning;    /* does not fail the validation */
    bool is_proven;   /* no further event can cause an error */
    bool has_crashed; /* the probe died or hung with no error message, so another probe may succeed */
    json_t *samples;  /* up to `sample_count` decoded events, and as many rejects */
    json_t *feed;     /* see validator_describe_feed(); nullptr if `sample_count` is 0 or nothing was read */
};

/* `on_change` is called from the main loop whenever the result may have changed. */
[[nodiscard]] struct probe_client *probe_client_start(const struct settings *settings,
                                                      struct catalog *catalog, uint32_t source_index,
                                                      int sample_count, void (*on_change)(void *),
                                                      void *context, GError **error);
/* The same, with every option of the probe. */
struct probe_setup;
[[nodiscard]] struct probe_client *probe_client_start_with_setup(const struct settings *settings,
                                                                 struct catalog *catalog,
                                                                 const struct probe_setup *setup,
                                                                 void (*on_change)(void *), void *context,
                                                                 GError **error);
void probe_client_free(struct probe_client *client);
const struct probe_result *probe_client_get_result(const struct probe_client *client);

/* Returns true if the probe has read the split to its end and found no event. */
bool probe_client_is_split_empty(const struct probe_client *client, uint64_t split_id);

/* Sends the splits listed since the last call.  Returns true if the result is final. */
bool probe_client_send_splits(struct probe_client *client);
