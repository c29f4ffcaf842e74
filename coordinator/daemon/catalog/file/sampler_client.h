/* Runs the sampler process for the file scanner's thread, so that the coordinator decodes no event. */
#pragma once

#include <stdatomic.h>

#include "common/input/sample.h"
#include "common/ipc/channel.h"
#include "common/settings/settings.h"

/* Zeroed but for the first two fields.  The process starts on first use. */
struct sampler_client {
    const struct settings *settings;
    const atomic_bool *is_cancelled;
    GPid pid;
    struct channel channel;
};

/* Blocks until the process has sampled `splits`, which are packed.  `sought_events` is empty, or the events
 * of a sample whose ranks are the only ones to take.  The error's code is EAGAIN. */
[[nodiscard]] bool sampler_client_request(struct sampler_client *client, struct text sought_events,
                                          const struct buffer *splits, struct event_sample *sample,
                                          GError **error);
void sampler_client_stop(struct sampler_client *client);
