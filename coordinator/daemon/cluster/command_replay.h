/* Passes admin commands between the nodes of a cluster.  A command runs first where it was given, and goes to
 * the control topic only if it succeeds there.  The other nodes run it in the topic's order, through their
 * own admin sockets.  STATE/cluster/command-offset records how far a node has come, and is part of its
 * backups. */
#pragma once

#include "coordinator/daemon/cluster/control_link.h"

/* The first word of a request that must not be passed on again. */
#define REPLAYED_REQUEST_PREFIX "--replayed"

struct command_replay;

struct command_replay *command_replay_new(const char *state_directory, struct control_link *link,
                                          const char *node_id);
void command_replay_handle_record(struct command_replay *replay, json_t *record, int64_t offset);
void command_replay_handle_log_end(struct command_replay *replay, int64_t end_offset);

/* A node runs commands only once it has caught up, or it would lack the events that they concern.  While it
 * stops, `can_run` is false too: an interrupted command then stays unrecorded, and the next run repeats it.
 */
void command_replay_step(struct command_replay *replay, bool can_run);

/* True while this node has yet to run a command, whose effect an earlier leader may have delivered. */
bool command_replay_has_backlog(const struct command_replay *replay);

/* See cluster_broadcast_command(). */
json_t *command_replay_broadcast(struct command_replay *replay, char **words, json_t *response);

/* Fails the broadcasts that have waited too long at `now_us`. */
void command_replay_expire(struct command_replay *replay, int64_t now_us);

/* Why the last command failed on this node, or nullptr. */
const char *command_replay_get_problem(const struct command_replay *replay);
