/* The election and fencing of docs/cluster.md, for Spin.  t/faults/753-election.t runs it.
 *
 * Two replicas copy a growing source, and write its count to a table that compares versions and to a topic that
 * does not.  The consumer group is left out: any node may believe at any time that it is nominated.  Any step may
 * be delayed without limit, which covers freezes and lost connections.  Time is reduced to the one fact that the
 * protocol needs: a successor's wait ends after its predecessor's lease has.
 *
 * -DWITHOUT=NAME removes one safeguard, and Spin must then find a total that goes back. */

mtype:safeguard = { nothing, await_lease, catch_up, term_in_version, transactional_id, lease_after_connect };
#ifndef WITHOUT
#define WITHOUT nothing
#endif
#define HAS(name) (WITHOUT != name)
#ifndef TERMS
#define TERMS 3
#endif
#define EVENTS 2

byte source_end;
byte highest_term;                /* in the control topic */
bool has_lease[2];
byte position[2];                 /* each node's committed count */
byte table_total, table_version;
byte topic_total, producer_epoch; /* of the transactional.id */

active proctype environment()
{
    do
    :: atomic { source_end < EVENTS -> source_end++ }
    :: atomic { position[0] < source_end -> position[0]++ }
    :: atomic { position[1] < source_end -> position[1]++ }
    :: has_lease[0] = false
    :: has_lease[1] = false
    od
}

active [2] proctype node()
{
    byte self = _pid - 1, term, target, epoch, total, version;

standby:
    atomic { has_lease[self] = false; term = 0; target = 0; epoch = 0; total = 0; version = 0 }
end:
    /* The claim comes back first in the control topic.  No later heartbeat renews the earlier lease. */
    atomic { highest_term < TERMS -> highest_term++; term = highest_term; has_lease[self] = true }
    if
    :: !HAS(await_lease) || !has_lease[1 - self] -> target = (HAS(catch_up) -> source_end : 0)
    :: !has_lease[self] -> goto standby
    fi;
    position[self] >= target;

connect:
    if
    :: has_lease[self]
    :: else -> goto standby
    fi;
    atomic { producer_epoch < 2 * TERMS -> producer_epoch++; epoch = producer_epoch }

    do
    /* Without terms, versions come from clocks, and the second node's is ahead. */
    :: atomic { total = position[self]; version = (HAS(term_in_version) -> term : self) * (EVENTS + 1) + total }
       if
       :: has_lease[self] || !HAS(lease_after_connect)
       :: else -> goto standby
       fi;
       /* The lease may end here, before the writes land. */
       atomic {
           if
           :: version >= table_version ->
              assert(total >= table_total);
              table_total = total;
              table_version = version
           :: else -> assert(term < highest_term) /* only a former leader's rows may lose */
           fi
       }
       atomic {
           if
           :: epoch == producer_epoch || !HAS(transactional_id) -> assert(total >= topic_total); topic_total = total
           :: else -> goto connect
           fi
       }
    :: atomic { position[self] = 0; goto standby } /* the disk is lost */
    od
}
