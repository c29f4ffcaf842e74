/* Which of two workers gets each split. */
#include "coordinator/daemon/engine/split_assigner.h"
#include "t/unit/engine_fixture.h"

constexpr uint32_t BLOCKED_SOURCE = 1;

static struct split_assigner *assigner;
static GPtrArray *splits;
static char assignments[8]; /* each split's worker index, or '-' */

static bool may_read(void *, const struct listed_split *split)
{
    return split->split.source != BLOCKED_SOURCE;
}

static void record_assignment(void *, int worker_index, const struct split *split)
{
    assignments[split->id] = (char)('0' + worker_index);
}

static void assign_splits(struct listed_split *listed, size_t count)
{
    static const struct split_assigner_callbacks callbacks = {may_read, record_assignment};
    assigner = split_assigner_new(&callbacks, nullptr);
    splits = g_ptr_array_new();
    for (size_t i = 0; i < count; i++) {
        listed[i].split.id = i;
        assignments[i] = '-';
        g_ptr_array_add(splits, &listed[i]);
    }
    assignments[count] = '\0';
    split_assigner_reset(assigner, splits, 2, 0);
    split_assigner_assign(assigner, splits);
}

static void test_partitions_are_balanced_and_rebalanced(void **)
{
    struct listed_split listed[] = {
        {.partition = true, .lag = 10}, {.partition = true, .lag = 100}, {.partition = true, .lag = 20}};
    assign_splits(listed, G_N_ELEMENTS(listed));
    assert_string_equal(assignments, "101");
    assert_false(split_assigner_should_rebalance(assigner, splits, MINUTE_US));
    listed[0].load = listed[2].load = 1000;
    assert_false(split_assigner_should_rebalance(assigner, splits, SECOND_US));
    assert_true(split_assigner_should_rebalance(assigner, splits, MINUTE_US));
}

static void test_large_range_waits_for_a_free_worker(void **)
{
    struct listed_split listed[] = {{}, {}, {.lag = 1 << 30}, {}};
    assign_splits(listed, G_N_ELEMENTS(listed));
    assert_string_equal(assignments, "01--");
    split_assigner_release(assigner, 1, 1);
    split_assigner_assign(assigner, splits);
    assert_string_equal(assignments, "0110");
    for (int i = 0; i < 4; i++) {
        assert_false(split_assigner_is_drained(assigner, splits));
        split_assigner_release(assigner, assignments[i] - '0', i);
    }
    assert_true(split_assigner_is_drained(assigner, splits));
}

static void test_blocked_source_does_not_delay_others(void **)
{
    struct listed_split listed[] = {{.split.source = BLOCKED_SOURCE}, {}, {}, {}, {}, {}};
    assign_splits(listed, G_N_ELEMENTS(listed));
    assert_string_equal(assignments, "-0101-");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_partitions_are_balanced_and_rebalanced),
        cmocka_unit_test(test_large_range_waits_for_a_free_worker),
        cmocka_unit_test(test_blocked_source_does_not_delay_others),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
