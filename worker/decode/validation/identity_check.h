/* Detects an id that names a receipt while each event is one of its lines.  With such an id, `dedupe` drops
 * an item that was scanned twice, and `updates` keeps only a receipt's last line. */
#pragma once

#include "common/settings/settings.h"
#include "worker/decode/fields/event.h"

struct identity_check {
    GHashTable *skus; /* of the first event with each identity; nullptr before the first event */
    char *error;      /* nullptr while the id identifies every event */
};

/* `event` was read and has an id.  `lines` is the block's array. */
void identity_check_add_event(struct identity_check *check, const struct source_settings *source,
                              const struct event *event, const struct event_line *lines);
void identity_check_clear(struct identity_check *check);
