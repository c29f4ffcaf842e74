#include "coordinator/daemon/cluster/election.h"

/* A node that has lost a term may still believe that it is nominated, until the group next answers it. */
constexpr int64_t CLAIM_DELAY_US = 2 * SECOND_US;

static void handle_own_heartbeat(struct election *election, struct election_heartbeat heartbeat)
{
    election->echo_until_us = heartbeat.sent_us + LEASE_US;
    if (election->state == ELECTION_STANDBY || !heartbeat.is_leader || heartbeat.term != election->own_term ||
        heartbeat.term != election->highest_term || election->holder_id != election->node_id)
        return;
    election->lease_until_us = heartbeat.sent_us + LEASE_US;
    if (election->state == ELECTION_CLAIMING)
        election->state = ELECTION_FENCING;
}

void election_handle_heartbeat(struct election *election, struct election_heartbeat heartbeat,
                               int64_t received_us)
{
    if (heartbeat.term > election->highest_term) {
        election->has_predecessor = election->highest_term > 0;
        election->highest_term = heartbeat.term;
        election->holder_id = heartbeat.node_id;
        election->earlier_lease_until_us =
            MAX(election->earlier_lease_until_us, election->holder_lease_until_us);
        election->holder_lease_until_us = 0;
    }
    if (heartbeat.node_id == election->node_id)
        handle_own_heartbeat(election, heartbeat);
    else if (heartbeat.node_id == election->holder_id)
        election->holder_lease_until_us = heartbeat.is_leader ? received_us + LEASE_US : 0;
    /* The holder has outlasted every earlier lease.  A node that has just read old heartbeats would wait
     * again. */
    if (heartbeat.is_delivering && heartbeat.term == election->highest_term)
        election->earlier_lease_until_us = 0;

    if (election->state != ELECTION_STANDBY && election->highest_term >= election->own_term &&
        election->holder_id != election->node_id) {
        election->state = ELECTION_STANDBY;
        election->claim_after_us = received_us + CLAIM_DELAY_US;
    }
}

void election_step(struct election *election, int64_t now_us)
{
    if (!election->is_nominated || now_us >= election->lease_until_us)
        election->state = ELECTION_STANDBY;
    if (election->state == ELECTION_STANDBY && election->is_nominated && now_us >= election->claim_after_us &&
        now_us < election->echo_until_us) {
        election->state = ELECTION_CLAIMING;
        election->own_term = MAX(MAX(election->highest_term, election->own_term) + 1, election->term_min);
        election->lease_until_us = now_us + LEASE_US; /* the claim's timeout */
    }
    if (election->state == ELECTION_FENCING && now_us >= election->earlier_lease_until_us)
        election->state = election->has_predecessor ? ELECTION_CATCHING_UP : ELECTION_DELIVERING;
}

void election_finish_catch_up(struct election *election)
{
    if (election->state == ELECTION_CATCHING_UP)
        election->state = ELECTION_DELIVERING;
}

struct election_heartbeat election_get_heartbeat(const struct election *election, int64_t now_us)
{
    bool is_leader = election->state != ELECTION_STANDBY;
    return (struct election_heartbeat){election->node_id,
                                       is_leader ? election->own_term : election->highest_term, is_leader,
                                       now_us, election->state == ELECTION_DELIVERING};
}
