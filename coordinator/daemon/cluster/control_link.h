/* A node's connection to the Kafka cluster that coordinates it: the consumer group of its slice, and
 * partition 0 of the control topic, which all slices share.  A thread does everything that blocks, and queues
 * events. */
#pragma once

#include <jansson.h>

#include "common/settings/settings.h"

enum control_event_type {
    CONTROL_RECORD,
    CONTROL_LOG_END,    /* every record up to `offset` has been queued */
    CONTROL_ASSIGNED,   /* the group has given this node the partition, and so elected it */
    CONTROL_UNASSIGNED, /* the group has given it to another node, or this node has lost its membership */
    CONTROL_ERROR,      /* the link keeps trying */
};

struct control_event {
    enum control_event_type type;
    int64_t offset;
    int64_t received_us; /* monotonic */
    json_t *record;
    char *error;
};

struct control_link;

/* `settings` must outlive the process's threads.  `wake` is made ready whenever an event is queued. */
[[nodiscard]] struct control_link *control_link_start(const struct settings *settings, GSource *wake,
                                                      GError **error);

/* Returns nullptr if the queue is empty. */
struct control_event *control_link_take_event(struct control_link *link);
void control_event_free(struct control_event *event);

/* Never blocks, and may lose the record: reading it back is the only acknowledgement.  Compaction keeps the
 * last record of each key.  Call it only after a CONTROL_LOG_END. */
void control_link_send(struct control_link *link, const char *key, const json_t *record);

/* Sends what is queued and leaves the group, but waits only briefly for an unreachable broker. */
void control_link_stop(struct control_link *link);
