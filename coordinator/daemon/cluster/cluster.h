/* A node's membership of its cluster: heartbeats, the election, and what the leader has delivered.  Every
 * function accepts nullptr, which stands for a node without [cluster].  docs/cluster.md describes the
 * behaviour. */
#pragma once

#include <jansson.h>

#include "common/settings/settings.h"

/* engine/cluster_member.c implements this interface, so that the rest of this directory knows no engine. */
struct cluster;
struct engine_context;

struct leadership {
    bool may_deliver;  /* this node writes the sinks and the timed backups */
    bool is_undecided; /* it may yet come to do so, without any other node failing */
    int64_t term, lease_until_us;
    int64_t inherited_batch; /* other leaders have delivered every change up to this batch of this node */
};

/* Sets context->cluster if the settings have that section. */
[[nodiscard]] bool cluster_open(struct engine_context *context, GError **error);

/* Hands over to a standby.  The sinks must have ended. */
void cluster_leave(struct cluster *cluster);

/* Refuses what a cluster cannot do, and a change of [cluster] from `running`, which may be nullptr. */
[[nodiscard]] bool cluster_check_settings(const struct settings *settings, const struct settings *running,
                                          GError **error);

/* An engine step calls these before and after all else.  A heartbeat that gives up the lease is thus sent
 * only once the sinks are dead.  `delivered_batch` is the last that every sink has. */
void cluster_receive(struct cluster *cluster, int64_t now_us);
void cluster_publish(struct cluster *cluster, int64_t delivered_batch, int64_t now_us);

struct leadership cluster_get_leadership(const struct cluster *cluster);

/* Makes a leader whose term is below `term` claim that one, since a sink holds versions above its own. */
void cluster_require_term(struct cluster *cluster, int64_t term);

/* Has the other nodes run the command line `words`, which has succeeded on this node.  Takes ownership of its
 * `response`.  Returns it or, in a cluster, an empty object that is filled once the control topic has the
 * command. */
json_t *cluster_broadcast_command(struct cluster *cluster, char **words, json_t *response);

/* Why the node or the cluster is unhealthy, or nullptr. */
const char *cluster_get_problem(const struct cluster *cluster);

/* Returns the `cluster` member of the status. */
json_t *cluster_describe(const struct cluster *cluster);
