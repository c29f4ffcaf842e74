/* One node's side of the leader election, without I/O.  t/spin/election.pml models it.
 *
 * The consumer group only nominates a node, and its word can be out of date.  The order of the control topic
 * decides: a term belongs to the first node whose heartbeat names it.  The holder's lease lasts LEASE_US from
 * the sending of its last heartbeat that came back with no later term before it.  A successor waits as long
 * from its receipt of that heartbeat, and so outlasts the lease without comparing two hosts' clocks.  It then
 * reads the sources to their ends, which is at least as far as any earlier leader delivered. */
#pragma once

#include "common/base/timestamp.h"

constexpr int64_t LEASE_US = 5 * SECOND_US;

enum election_state {
    ELECTION_STANDBY,
    ELECTION_CLAIMING,    /* its heartbeats name a new term, and none has come back yet */
    ELECTION_FENCING,     /* holds the term, and waits for an earlier leader's lease to end */
    ELECTION_CATCHING_UP, /* waits for election_finish_catch_up() */
    ELECTION_DELIVERING,
};

/* The part of a heartbeat from a node of this slice that the election reads. */
struct election_heartbeat {
    uint64_t node_id;
    int64_t term;    /* the highest that the node knows */
    bool is_leader;  /* the node claims or holds that term */
    int64_t sent_us; /* on the sender's monotonic clock */
    bool is_delivering;
};

/* Initially zeroed except for `node_id`.  Times are monotonic. */
struct election {
    uint64_t node_id;
    enum election_state state;
    bool is_nominated; /* set by the caller */
    int64_t term_min;  /* likewise: a term below this is not enough */
    int64_t own_term, lease_until_us;
    bool has_predecessor;
    int64_t claim_after_us;
    int64_t echo_until_us; /* until then, this node knows that it is reading the end of the topic */

    int64_t highest_term;
    uint64_t holder_id;
    int64_t holder_lease_until_us, earlier_lease_until_us; /* of other nodes; both err on the late side */
};

/* Takes the heartbeats in the order of the control topic, this node's own included. */
void election_handle_heartbeat(struct election *election, struct election_heartbeat heartbeat,
                               int64_t received_us);
void election_step(struct election *election, int64_t now_us);
void election_finish_catch_up(struct election *election);
struct election_heartbeat election_get_heartbeat(const struct election *election, int64_t now_us);
