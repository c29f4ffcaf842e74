/* Three nodes share a simulated control topic, and are frozen, cut off and nominated at random. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "coordinator/daemon/cluster/election.h"

constexpr int NODE_COUNT = 3;
constexpr int64_t TICK_US = SECOND_US / 4;

struct simulated_node {
    struct election election;
    guint read_count;
    bool is_frozen, is_reading, is_writing;
};

static void step_node(struct simulated_node *node, GArray *log, int64_t now_us)
{
    if (node->is_frozen)
        return;
    for (; node->is_reading && node->read_count < log->len; node->read_count++)
        election_handle_heartbeat(&node->election,
                                  g_array_index(log, struct election_heartbeat, node->read_count), now_us);
    election_step(&node->election, now_us);
    election_finish_catch_up(&node->election);
    struct election_heartbeat heartbeat = election_get_heartbeat(&node->election, now_us);
    if (node->is_writing)
        g_array_append_val(log, heartbeat);
}

static void disturb_node(struct simulated_node *node, GRand *random)
{
    node->is_frozen = g_rand_int_range(random, 0, 4) == 0;
    node->is_reading = g_rand_int_range(random, 0, 4) > 0;
    node->is_writing = g_rand_int_range(random, 0, 4) > 0;
    node->election.is_nominated = g_rand_boolean(random);
}

static bool may_write(const struct simulated_node *node, int64_t now_us)
{
    return node->election.state == ELECTION_DELIVERING && now_us < node->election.lease_until_us;
}

static void test_leases_never_overlap_and_terms_grow(void **)
{
    constexpr int FAULT_TICK_COUNT = 2000;
    constexpr int CALM_TICK_COUNT = 60;
    for (guint32 seed = 1; seed <= 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GArray) log = g_array_new(false, false, sizeof(struct election_heartbeat));
        struct simulated_node nodes[NODE_COUNT] = {
            {.election.node_id = 1}, {.election.node_id = 2}, {.election.node_id = 3}};
        int64_t written_term = 0, now_us = 0;
        int writer_index = -1;
        for (int tick = 0; tick < FAULT_TICK_COUNT + CALM_TICK_COUNT; tick++) {
            now_us += TICK_US;
            for (int i = 0; i < NODE_COUNT; i++) {
                if (tick >= FAULT_TICK_COUNT) {
                    nodes[i].is_frozen = false;
                    nodes[i].is_reading = nodes[i].is_writing = true;
                    nodes[i].election.is_nominated = i == 0;
                } else if (g_rand_int_range(random, 0, 30) == 0) {
                    disturb_node(&nodes[i], random);
                }
                step_node(&nodes[i], log, now_us);
            }
            for (int i = 0; i < NODE_COUNT; i++) {
                if (!may_write(&nodes[i], now_us))
                    continue;
                if (nodes[i].election.own_term < written_term + (i != writer_index))
                    fail_msg("seed %u, tick %d: node %d writes in a term that has ended", seed, tick, i);
                written_term = nodes[i].election.own_term;
                writer_index = i;
            }
        }
        assert_true(may_write(&nodes[0], now_us));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_leases_never_overlap_and_terms_grow)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
