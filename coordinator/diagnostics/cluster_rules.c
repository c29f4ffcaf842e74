/* The doctor's rules for a node with [cluster]. */
#include "common/base/json.h"
#include "coordinator/diagnostics/rules.h"

static bool has_equal_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static void check_risks(const json_t *cluster, struct findings *findings)
{
    const json_t *risks = json_object_get(cluster, "divergence_risks");
    if (json_is_true(json_object_get(risks, "drops_late_events")))
        ADD_FINDING(diverging_replicas, ("With late = drop, the replicas' totals can differ."),
                    ("Whether an event is late depends on when each replica reads it."),
                    ("Use late = correct, or accept that a takeover may change closed windows."));
    if (json_is_true(json_object_get(risks, "has_unversioned_change")))
        ADD_FINDING(diverging_replicas,
                    ("An unversioned dimension change can make the replicas' totals differ."),
                    ("A dimension has changed during this run. Without valid_from, each replica applies a "
                     "product's new category from the moment that it loads it."),
                    ("Give such changes a valid_from that lies ahead. \"tillring recount\" makes the "
                     "replicas agree again."));
}

void cluster_rules_check(const struct health_snapshot *snapshot, struct findings *findings)
{
    const json_t *cluster = snapshot->status->cluster, *nodes = json_object_get(cluster, "nodes");
    const json_t *self = json_array_get(nodes, 0), *shared = json_object_get(cluster, "shared_store");
    if (json_is_string(json_object_get(cluster, "problem")))
        ADD_FINDING(failing_cluster, ("The cluster is not whole."),
                    ("%s", json_get_string(cluster, "problem")),
                    ("Check that this node reaches the brokers of [cluster], and that each slice has a node "
                     "that reads its sources."));
    bool has_replica = false;
    for (size_t i = 1; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        has_replica |= has_equal_member(self, node, "slice");
        if (!has_equal_member(self, node, "settings_digest"))
            ADD_FINDING(
                differing_nodes,
                ("The mappings or tables of the node on %s differ from this node's.",
                 json_get_string(node, "host")),
                ("Its settings digest is %s, and this node's is %s.",
                 json_get_string(node, "settings_digest"), json_get_string(self, "settings_digest")),
                ("Compare \"tillring settings\" on both, make them equal, and run \"tillring reload\"."));
    }
    if (has_replica)
        check_risks(cluster, findings);
    if (json_is_object(shared))
        ADD_FINDING(store_in_two_slices,
                    ("Store %s is in slices %s and %s.", json_get_string(shared, "store"),
                     json_get_string(cluster, "slice"), json_get_string(shared, "slice")),
                    ("Sums over the slice column are exact, but velocity, dedupe and updates see only a part "
                     "of that store."),
                    ("Key every topic by store, and give the topics equal partition counts."));
}
