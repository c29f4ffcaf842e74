/* The control topic holds JSON records of three types: a node's heartbeat, a slice's stores, and a command. A
 * node ignores the types and members that it does not know, so releases can be mixed during an upgrade. */
#include "coordinator/daemon/cluster/cluster.h"

#include <inttypes.h>

#include "common/base/digest.h"
#include "common/base/json.h"
#include "common/base/timer_source.h"
#include "common/kafka/client.h"
#include "coordinator/daemon/cluster/command_replay.h"
#include "coordinator/daemon/cluster/consistency.h"
#include "coordinator/daemon/cluster/election.h"
#include "coordinator/daemon/engine/catch_up.h"
#include "coordinator/sink/term.h"

constexpr int64_t HEARTBEAT_INTERVAL_US = SECOND_US;
constexpr int64_t NODE_TIMEOUT_US = 6 * SECOND_US;

/* For so long after a start, or after the loss of a leader, a cluster without one is not a problem. */
constexpr int64_t GRACE_US = 15 * SECOND_US;
constexpr int64_t STORES_INTERVAL_US = 10 * SECOND_US;

struct peer {
    json_t *heartbeat;
    int64_t received_us;
};

/* Times are monotonic. */
struct cluster {
    struct engine_context *context;
    struct control_link *link; /* nullptr in a run that reads no sources */
    struct election election;
    struct command_replay *commands;
    char *id, *slice, *heartbeat_key;
    bool has_read_log, has_assignment, was_passed_over, has_left;
    GTree *peers; /* of struct peer, by id: the live nodes of every slice, this one included */
    json_t *stores_by_slice;
    char *link_error, *problem;
    int64_t started_us, leader_seen_us;
    int64_t first_dimensions; /* the id of this run's first dimension snapshot */

    int64_t heartbeat_due_us, stores_due_us;
    enum election_state published_state;
    guint published_store_count;

    /* A standby's batch holds only events from before its heartbeat.  So once the leader has read the sources
     * to their ends after that heartbeat, and delivered what it read, the batch is delivered too. */
    struct catch_up catch_up;
    int64_t catch_up_term; /* in which `catch_up` started, after the fencing; or 0 */
    bool has_caught_up;
    json_t *covered_batches, *delivered_batches; /* by node id */
    int64_t inherited_batch;
};

static int64_t get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static bool has_string(const json_t *object, const char *key, const char *expected)
{
    return strcmp(json_get_string(object, key), expected) == 0;
}

#define EACH_PEER(cluster, node)                                                                             \
    for (GTreeNode *node = g_tree_node_first((cluster)->peers); node; node = g_tree_node_next(node))

static json_t *get_heartbeat(GTreeNode *node)
{
    return ((struct peer *)g_tree_node_value(node))->heartbeat;
}

static void free_peer(void *peer)
{
    json_decref(((struct peer *)peer)->heartbeat);
    g_free(peer);
}

static int compare_ids(const void *a, const void *b, void *)
{
    return strcmp(a, b);
}

static uint64_t digest_section(const struct settings *settings)
{
    uint64_t digest = 0;
    for (guint i = 0; i < settings->ini->len; i++) {
        const struct ini_entry *entry = settings->ini->pdata[i];
        g_autofree char *line = g_strjoin("=", entry->key ?: "", entry->value, nullptr);
        digest += strcmp(entry->section, "cluster") == 0 ? digest_text(text_from_string(line)) : 0;
    }
    return digest;
}

bool cluster_check_settings(const struct settings *settings, const struct settings *running, GError **error)
{
    const struct cluster_settings *cluster = settings->cluster;
    if (running && digest_section(settings) != digest_section(running))
        return error_set(error, "[cluster] cannot change while running; restart tillring") ||
               error_mark_as_usage(error);
    if (!cluster)
        return true;
    if (!g_regex_match_simple("^[A-Za-z0-9._-]{1,100}$", cluster->name, G_REGEX_RAW, 0))
        return settings_set_error(settings, &cluster->section, "name", error,
                                  "is part of a topic's name, so it takes up to 100 of A-Z a-z 0-9 . _ -") ||
               error_mark_as_usage(error);
    if (cluster->advertise && !g_regex_match_simple("^https?://[!-~]+$", cluster->advertise, G_REGEX_RAW, 0))
        return settings_set_error(settings, &cluster->section, "advertise", error,
                                  "must be a URL such as http://tillring-1a:8480, not \"%s\"",
                                  cluster->advertise) ||
               error_mark_as_usage(error);
    return kafka_check_connection(&KAFKA_CONNECTION_OF(cluster), error) || error_mark_as_usage(error);
}

static gboolean on_link_event(void *context)
{
    context_schedule_step(context, 0);
    return G_SOURCE_CONTINUE;
}

bool cluster_open(struct engine_context *context, GError **error)
{
    const struct settings *settings = context->settings;
    if (!settings->cluster)
        return true;
    struct cluster *cluster = context->cluster = g_new(struct cluster, 1);
    uint64_t node_id = (uint64_t)g_random_int() << 32 | g_random_int();
    /* The id is new in each run.  The key is not, so that compaction removes the heartbeats of earlier runs.
     */
    g_autofree char *state_path = g_canonicalize_filename(context->state_directory, nullptr);
    *cluster =
        (struct cluster){.context = context,
                         .election.node_id = node_id,
                         .id = g_strdup_printf("%016" PRIx64, node_id),
                         .slice = g_strdup_printf("%u/%u", settings->slice_index + 1, settings->slice_count),
                         .heartbeat_key = g_strdup_printf("heartbeat %s %s", g_get_host_name(), state_path),
                         .peers = g_tree_new_full(compare_ids, nullptr, g_free, free_peer),
                         .stores_by_slice = json_object(),
                         .started_us = g_get_monotonic_time(),
                         .leader_seen_us = g_get_monotonic_time()};
    if (context->mode == RUN_WITHOUT_SOURCES) {
        log_warning("this node is stopped, so the command does not reach the other nodes of its cluster");
        return true;
    }
    if (!(cluster->link = control_link_start(settings, timer_source_new(on_link_event, context), error)))
        return error_mark_as_usage(error);
    cluster->commands = command_replay_new(context->state_directory, cluster->link, cluster->id);
    return true;
}

static void handle_heartbeat(struct cluster *cluster, json_t *heartbeat, int64_t received_us)
{
    const char *id = json_get_string(heartbeat, "id");
    if (json_is_true(json_object_get(heartbeat, "has_left")))
        g_tree_remove(cluster->peers, id);
    else if (cluster->has_read_log)
        g_tree_replace(cluster->peers, g_strdup(id),
                       g_memdup2(&(struct peer){json_incref(heartbeat), received_us}, sizeof(struct peer)));
    if (!has_string(heartbeat, "slice", cluster->slice))
        return;
    election_handle_heartbeat(&cluster->election,
                              (struct election_heartbeat){
                                  .node_id = g_ascii_strtoull(id, nullptr, 16),
                                  .term = CLAMP(get_integer(heartbeat, "term"), 0, INT32_MAX),
                                  .is_leader = json_is_true(json_object_get(heartbeat, "claims_term")),
                                  .sent_us = get_integer(heartbeat, "sent_us"),
                                  .is_delivering = json_is_true(json_object_get(heartbeat, "is_delivering"))},
                              received_us);
    int64_t delivered_batch = get_integer(json_object_get(heartbeat, "delivered_batches"), cluster->id);
    cluster->inherited_batch =
        CLAMP(delivered_batch, cluster->inherited_batch, cluster->context->durable_batch);
    if (json_is_true(json_object_get(heartbeat, "is_delivering")))
        cluster->leader_seen_us = received_us;
}

static void handle_record(struct cluster *cluster, const struct control_event *event)
{
    json_t *record = event->record;
    if (has_string(record, "type", "heartbeat"))
        handle_heartbeat(cluster, record, event->received_us);
    else if (has_string(record, "type", "command"))
        command_replay_handle_record(cluster->commands, record, event->offset);
    else if (has_string(record, "type", "stores") && !has_string(record, "slice", cluster->slice) &&
             get_integer(record, "slice_count") == cluster->context->settings->slice_count)
        json_object_set(cluster->stores_by_slice, json_get_string(record, "slice"),
                        json_object_get(record, "stores"));
}

static void handle_event(struct cluster *cluster, const struct control_event *event)
{
    switch (event->type) {
    case CONTROL_RECORD:
        handle_record(cluster, event);
        break;
    case CONTROL_LOG_END:
        cluster->has_read_log = true;
        command_replay_handle_log_end(cluster->commands, event->offset);
        break;
    case CONTROL_ASSIGNED:
    case CONTROL_UNASSIGNED:
        /* A bounded run stops at the ends that it saw at its start, so a leader that it outlives has read
         * further. */
        cluster->was_passed_over |= event->type == CONTROL_UNASSIGNED && cluster->context->mode != RUN_FOLLOW;
        cluster->has_assignment = true;
        cluster->election.is_nominated = event->type == CONTROL_ASSIGNED && !cluster->was_passed_over;
        break;
    case CONTROL_ERROR:
        if (g_strcmp0(cluster->link_error, event->error) != 0)
            log_warning("cluster: %s", event->error);
        string_set(&cluster->link_error, event->error);
        break;
    }
}

static void remove_silent_peers(struct cluster *cluster, int64_t now_us)
{
    for (GTreeNode *node = g_tree_node_first(cluster->peers); node;) {
        if (now_us - ((struct peer *)g_tree_node_value(node))->received_us < NODE_TIMEOUT_US) {
            node = g_tree_node_next(node);
            continue;
        }
        g_tree_remove(cluster->peers, g_tree_node_key(node));
        node = g_tree_node_first(cluster->peers);
    }
}

static json_t *list_missing_slices(const struct cluster *cluster)
{
    const struct settings *settings = cluster->context->settings;
    json_t *missing = json_array();
    for (uint32_t i = 0; i < settings->slice_count; i++) {
        g_autofree char *slice = g_strdup_printf("%u/%u", i + 1, settings->slice_count);
        bool has_node = i == settings->slice_index;
        EACH_PEER(cluster, node)
        has_node |= has_string(get_heartbeat(node), "slice", slice);
        if (!has_node)
            json_array_append_new(missing, json_string(slice));
    }
    return missing;
}

static char *find_problem(const struct cluster *cluster, int64_t now_us)
{
    const struct election *election = &cluster->election;
    bool is_past_grace = now_us - cluster->started_us > GRACE_US;
    if ((now_us >= election->echo_until_us || !cluster->has_assignment) &&
        (cluster->link_error || is_past_grace))
        return g_strdup(cluster->link_error ?: "the brokers do not answer");
    if (now_us - cluster->leader_seen_us > GRACE_US)
        return g_strdup_printf(
            election->state == ELECTION_CATCHING_UP
                ? "this node leads slice %s, but delivers nothing until it has read its sources to their ends"
                : "no node of slice %s is delivering",
            cluster->slice);
    if (command_replay_get_problem(cluster->commands))
        return g_strdup(command_replay_get_problem(cluster->commands));
    json_auto_t *missing = is_past_grace ? list_missing_slices(cluster) : nullptr;
    return json_array_size(missing) ? g_strdup_printf("slice %s has no running node",
                                                      json_string_value(json_array_get(missing, 0)))
                                    : nullptr;
}

void cluster_receive(struct cluster *cluster, int64_t now_us)
{
    if (!cluster || !cluster->link)
        return;
    struct election *election = &cluster->election;
    for (struct control_event *event; (event = control_link_take_event(cluster->link));
         control_event_free(event))
        handle_event(cluster, event);
    remove_silent_peers(cluster, now_us);
    command_replay_expire(cluster->commands, now_us);
    cluster->first_dimensions = cluster->first_dimensions ?: cluster->context->commit->rules.dimensions;
    election->term_min = MAX(election->term_min, term_from_version(g_get_real_time()) + 1);
    election_step(election, now_us);

    catch_up_observe(&cluster->catch_up, cluster->context);
    cluster->has_caught_up |= cluster->catch_up.state == CATCH_UP_DONE;
    if (cluster->catch_up.state == CATCH_UP_DONE && cluster->catch_up_term == election->own_term &&
        !command_replay_has_backlog(cluster->commands))
        election_finish_catch_up(election);
    string_take(&cluster->problem, find_problem(cluster, now_us));
    if (!cluster->problem && cluster->has_assignment && now_us < election->echo_until_us)
        g_clear_pointer(&cluster->link_error, g_free);
}

static bool is_leader(const struct cluster *cluster)
{
    return cluster->election.state >= ELECTION_FENCING &&
           g_get_monotonic_time() < cluster->election.lease_until_us;
}

/* Without `advertise`, it is the [web] address, with the host's name in place of a wildcard. */
static char *format_advertised_url(const struct settings *settings)
{
    if (settings->cluster->advertise || !settings->web)
        return g_strdup(settings->cluster->advertise);
    const char *listen = settings->web->listen;
    bool is_wildcard = g_str_has_prefix(listen, "0.0.0.0:") || g_str_has_prefix(listen, "[::]:");
    return g_strconcat("http://", is_wildcard ? g_get_host_name() : "",
                       is_wildcard ? strrchr(listen, ':') : listen, nullptr);
}

/* Returns the members that a heartbeat and `cluster.nodes` share. */
static json_t *describe_self(const struct cluster *cluster)
{
    const struct settings *settings = cluster->context->settings;
    g_autofree char *url = format_advertised_url(settings);
    g_autofree char *digest = g_strdup_printf("%016" PRIx64, consistency_get_settings_digest(settings));
    return json_pack(
        "{ss so ss sb ss si si ss? sb sI sI ss}", "id", cluster->id, "host",
        json_valid_string(text_from_string(g_get_host_name())), "role",
        is_leader(cluster) ? "leader" : "standby", "is_delivering",
        is_leader(cluster) && cluster->election.state == ELECTION_DELIVERING, "slice", cluster->slice,
        "slice_number", settings->slice_index + 1, "slice_count", settings->slice_count, "advertise", url,
        "caught_up", cluster->has_caught_up, "batch", (json_int_t)cluster->context->durable_batch, "term",
        (json_int_t)election_get_heartbeat(&cluster->election, 0).term, "settings_digest", digest);
}

static void send_heartbeat(struct cluster *cluster, int64_t now_us)
{
    json_auto_t *heartbeat = describe_self(cluster);
    json_object_update_new(heartbeat, json_pack("{ss sb sI sb sO*}", "type", "heartbeat", "claims_term",
                                                election_get_heartbeat(&cluster->election, now_us).is_leader,
                                                "sent_us", (json_int_t)now_us, "has_left", cluster->has_left,
                                                "delivered_batches", cluster->delivered_batches));
    control_link_send(cluster->link, cluster->heartbeat_key, heartbeat);
    cluster->heartbeat_due_us = now_us + HEARTBEAT_INTERVAL_US;
}

static void send_stores(struct cluster *cluster, int64_t now_us)
{
    const struct commit *commit = cluster->context->commit;
    if (commit->head.slice_count == 1 || commit->stores->len == cluster->published_store_count ||
        now_us < cluster->stores_due_us)
        return;
    g_autofree char *key = g_strconcat("stores ", cluster->slice, nullptr);
    json_auto_t *record =
        json_pack("{ss ss sI so}", "type", "stores", "slice", cluster->slice, "slice_count",
                  (json_int_t)commit->head.slice_count, "stores", consistency_list_stores(commit));
    control_link_send(cluster->link, key, record);
    cluster->published_store_count = commit->stores->len;
    cluster->stores_due_us = now_us + STORES_INTERVAL_US;
}

static void start_catch_up(struct cluster *cluster)
{
    cluster->catch_up_term = cluster->election.state >= ELECTION_CATCHING_UP ? cluster->election.own_term : 0;
    json_decref(cluster->covered_batches);
    cluster->covered_batches = json_object();
    EACH_PEER(cluster, node)
    if (has_string(get_heartbeat(node), "slice", cluster->slice) &&
        strcmp(g_tree_node_key(node), cluster->id) != 0)
        json_object_set(cluster->covered_batches, g_tree_node_key(node),
                        json_object_get(get_heartbeat(node), "batch"));
    catch_up_start(&cluster->catch_up, cluster->context);
    context_schedule_step(cluster->context, 0);
}

static void log_transition(const struct cluster *cluster)
{
    const struct election *election = &cluster->election;
    if (election->state == ELECTION_DELIVERING)
        log_info("cluster: this node leads slice %s in term %" PRId64, cluster->slice, election->own_term);
    else if (election->state == ELECTION_CATCHING_UP)
        log_info("cluster: this node is elected, and first reads its sources to their ends");
    else if (cluster->published_state >= ELECTION_FENCING)
        log_info("cluster: this node no longer leads slice %s", cluster->slice);
}

void cluster_publish(struct cluster *cluster, int64_t delivered_batch, int64_t now_us)
{
    if (!cluster || !cluster->has_read_log)
        return;
    const struct election *election = &cluster->election;
    bool is_due = now_us >= cluster->heartbeat_due_us, is_delivering = election->state == ELECTION_DELIVERING;
    if (is_due && is_delivering && cluster->catch_up.state == CATCH_UP_DONE &&
        delivered_batch >= cluster->catch_up.batch) {
        json_decref(cluster->delivered_batches);
        cluster->delivered_batches = g_steal_pointer(&cluster->covered_batches);
        cluster->catch_up.state = CATCH_UP_IDLE;
    }
    if (cluster->catch_up.state == CATCH_UP_IDLE ||
        (election->state == ELECTION_CATCHING_UP && cluster->catch_up_term != election->own_term))
        start_catch_up(cluster);
    if (election->state != cluster->published_state)
        log_transition(cluster);
    if (is_due || election->state != cluster->published_state)
        send_heartbeat(cluster, now_us);
    cluster->published_state = election->state;
    if (is_delivering)
        send_stores(cluster, now_us);
    const struct engine_context *context = cluster->context;
    command_replay_step(cluster->commands, cluster->has_caught_up && context->mode == RUN_FOLLOW &&
                                               context->phase == ENGINE_ACTIVE && !context->is_stopping);
}

void cluster_leave(struct cluster *cluster)
{
    if (!cluster || !cluster->link)
        return;
    cluster->election.state = ELECTION_STANDBY;
    cluster->has_left = true;
    if (cluster->has_read_log)
        send_heartbeat(cluster, g_get_monotonic_time());
    command_replay_expire(cluster->commands, TIME_NEVER);
    control_link_stop(cluster->link);
}

struct leadership cluster_get_leadership(const struct cluster *cluster)
{
    if (!cluster)
        return (struct leadership){.may_deliver = true, .lease_until_us = TIME_NEVER};
    const struct election *election = &cluster->election;
    return (struct leadership){.may_deliver = election->state == ELECTION_DELIVERING,
                               .is_undecided =
                                   cluster->link && (!cluster->has_assignment || election->is_nominated),
                               .term = election->own_term,
                               .lease_until_us = election->lease_until_us,
                               .inherited_batch = cluster->inherited_batch};
}

void cluster_require_term(struct cluster *cluster, int64_t term)
{
    if (!cluster || term <= cluster->election.own_term)
        return;
    cluster->election.term_min = MAX(cluster->election.term_min, term);
    cluster->election.state = ELECTION_STANDBY;
}

json_t *cluster_broadcast_command(struct cluster *cluster, char **words, json_t *response)
{
    if (!cluster || !cluster->commands)
        return response;
    context_schedule_step(cluster->context, 0);
    return command_replay_broadcast(cluster->commands, words, response);
}

const char *cluster_get_problem(const struct cluster *cluster)
{
    return cluster ? cluster->problem : nullptr;
}

/* A heartbeat has further members, which only the protocol reads. */
static json_t *describe_peer(json_t *self, json_t *heartbeat)
{
    json_t *node = json_copy(self);
    json_object_update_existing(node, heartbeat);
    json_object_set_new(node, "self", json_boolean(heartbeat == self));
    return node;
}

json_t *cluster_describe(const struct cluster *cluster)
{
    if (!cluster)
        return json_null();
    json_auto_t *self = describe_self(cluster);
    json_t *nodes = json_pack("[o]", describe_peer(self, self));
    EACH_PEER(cluster, node)
    if (strcmp(g_tree_node_key(node), cluster->id) != 0)
        json_array_append_new(nodes, describe_peer(self, get_heartbeat(node)));
    const struct engine_context *context = cluster->context;
    bool has_unversioned_change = settings_find(context->settings->dimensions, "products") &&
                                  cluster->first_dimensions != context->commit->rules.dimensions &&
                                  cluster->first_dimensions;
    return json_pack(
        "{s{sb sb} so ss ss sO sO sO ss so so so}", "divergence_risks", "drops_late_events",
        context->settings->pipeline->late == LATE_DROP, "has_unversioned_change", has_unversioned_change,
        "problem", json_valid_string(text_from_string(cluster->problem)), "name",
        context->settings->cluster->name, "node", cluster->id, "role", json_object_get(self, "role"), "term",
        json_object_get(self, "term"), "is_delivering", json_object_get(self, "is_delivering"), "slice",
        cluster->slice, "missing_slices", list_missing_slices(cluster), "shared_store",
        consistency_find_shared_store(cluster->context->commit, cluster->stores_by_slice), "nodes", nodes);
}
