#include "coordinator/daemon/cluster/command_replay.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "common/state/durable.h"
#include "coordinator/host/admin_client.h"

constexpr int64_t BROADCAST_TIMEOUT_US = 15 * SECOND_US;
constexpr int64_t OFFSET_UNKNOWN = -1;

struct broadcast {
    json_t *record, *response, *pending_response;
    int64_t deadline_us;
    bool is_sent;
};

struct replayed_command {
    const char *state_directory;
    char *line; /* nullptr for a command that this node has run already */
    int64_t offset;
    GThread *thread;
    GError *error; /* written by the thread, before `is_done` */
    atomic_bool is_done;
};

struct command_replay {
    const char *state_directory;
    struct control_link *link;
    const char *node_id;
    char *offset_path, *problem;
    int64_t next_offset; /* earlier commands are in the state */
    GQueue broadcasts, commands;
};

struct command_replay *command_replay_new(const char *state_directory, struct control_link *link,
                                          const char *node_id)
{
    struct command_replay replay = {
        .state_directory = state_directory,
        .link = link,
        .node_id = node_id,
        .offset_path = g_build_filename(state_directory, "cluster", "command-offset", nullptr)};
    g_autofree char *text = nullptr;
    replay.next_offset = g_file_get_contents(replay.offset_path, &text, nullptr, nullptr)
                             ? g_ascii_strtoll(text, nullptr, 10)
                             : OFFSET_UNKNOWN;
    return g_memdup2(&replay, sizeof replay);
}

const char *command_replay_get_problem(const struct command_replay *replay)
{
    return replay->problem;
}

bool command_replay_has_backlog(const struct command_replay *replay)
{
    return replay->commands.length > 0;
}

static void save_offset(struct command_replay *replay, int64_t next_offset)
{
    replay->next_offset = next_offset;
    g_autofree char *directory = g_path_get_dirname(replay->offset_path),
                    *text = g_strdup_printf("%" PRId64 "\n", next_offset);
    g_autoptr(GError) error = nullptr;
    if (!durable_mkdir(directory, &error) ||
        !durable_replace(replay->offset_path, text_from_string(text), &error))
        log_warning("%s; the next run may repeat or miss a command from another node", error->message);
}

/* A new state is counted under the present settings, so it skips earlier commands.  An offset beyond the end
 * belongs to a topic that has been deleted. */
void command_replay_handle_log_end(struct command_replay *replay, int64_t end_offset)
{
    if (replay->next_offset == OFFSET_UNKNOWN || replay->next_offset > end_offset)
        save_offset(replay, end_offset);
}

/* Takes ownership of `response`. */
static void end_broadcast(struct command_replay *replay, struct broadcast *broadcast, json_t *response)
{
    g_queue_remove(&replay->broadcasts, broadcast);
    json_object_update_new(broadcast->pending_response, response);
    json_decref(broadcast->pending_response);
    json_decref(broadcast->record);
    json_decref(broadcast->response);
    g_free(broadcast);
}

void command_replay_handle_record(struct command_replay *replay, json_t *record, int64_t offset)
{
    for (GList *link = replay->broadcasts.head; link; link = link->next) {
        struct broadcast *broadcast = link->data;
        if (json_equal(broadcast->record, record)) {
            end_broadcast(replay, broadcast, json_incref(broadcast->response));
            break;
        }
    }
    if (replay->next_offset == OFFSET_UNKNOWN || offset < replay->next_offset)
        return;
    struct replayed_command *command = g_new0(struct replayed_command, 1);
    command->state_directory = replay->state_directory;
    command->offset = offset;
    if (strcmp(json_get_string(record, "origin"), replay->node_id) != 0)
        command->line = g_strdup(json_get_string(record, "line"));
    g_queue_push_tail(&replay->commands, command);
}

json_t *command_replay_broadcast(struct command_replay *replay, char **words, json_t *response)
{
    g_autoptr(GString) line = g_string_new(words[0]);
    for (char **word = words + 1; *word; word++) {
        g_autofree char *quoted = g_shell_quote(*word);
        g_string_append_printf(line, " %s", quoted);
    }
    g_autofree char *uuid = g_uuid_string_random();
    struct broadcast broadcast = {.record = json_pack("{ss ss ss ss}", "type", "command", "id", uuid,
                                                      "origin", replay->node_id, "line", line->str),
                                  .response = response,
                                  .pending_response = json_object(),
                                  .deadline_us = g_get_monotonic_time() + BROADCAST_TIMEOUT_US};
    g_queue_push_tail(&replay->broadcasts, g_memdup2(&broadcast, sizeof broadcast));
    return json_incref(broadcast.pending_response);
}

void command_replay_expire(struct command_replay *replay, int64_t now_us)
{
    for (struct broadcast *oldest;
         (oldest = g_queue_peek_head(&replay->broadcasts)) && now_us > oldest->deadline_us;)
        end_broadcast(replay, oldest,
                      admin_build_error_response(
                          "the command succeeded on this node, but Kafka did not confirm that it reaches the "
                          "other nodes; run it again",
                          false));
}

static void *run_command(void *data)
{
    struct replayed_command *command = data;
    g_autofree char *request = g_strconcat(REPLAYED_REQUEST_PREFIX " ", command->line, nullptr);
    json_decref(admin_send_request(command->state_directory, request, -1, &command->error));
    command->is_done = true;
    return nullptr;
}

static void finish_command(struct command_replay *replay, struct replayed_command *command)
{
    g_clear_pointer(&command->thread, g_thread_join);
    g_clear_pointer(&replay->problem, g_free);
    if (command->error) {
        replay->problem = g_strdup_printf("\"%s\" succeeded on another node, but failed here: %s",
                                          command->line, command->error->message);
        log_error("cluster: %s", replay->problem);
    }
    save_offset(replay, command->offset + 1);
    g_clear_error(&command->error);
    g_free(command->line);
    g_free(command);
}

void command_replay_step(struct command_replay *replay, bool can_run)
{
    for (GList *link = replay->broadcasts.head; link; link = link->next) {
        struct broadcast *broadcast = link->data;
        if (!broadcast->is_sent)
            control_link_send(replay->link, json_get_string(broadcast->record, "id"), broadcast->record);
        broadcast->is_sent = true;
    }
    struct replayed_command *command = g_queue_peek_head(&replay->commands);
    if (!command || !can_run)
        return;
    if (!command->line || command->is_done) {
        finish_command(replay, g_queue_pop_head(&replay->commands));
    } else if (!command->thread) {
        log_info("cluster: running \"%s\", as another node did", command->line);
        command->thread = g_thread_new("replay", run_command, command);
    }
}
