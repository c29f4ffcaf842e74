/* A partition's check finds where a simulated log diverges from the one that was read. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/kafka/partition.h"

/* Messages from `divergence` on belong to another log.  Every offset that `marker_period` divides is a
 * marker. */
struct log {
    int64_t beginning, divergence, end, marker_period;
    bool has_constant_timestamps;
};

static bool is_marker(const struct log *log, int64_t offset)
{
    return log->marker_period && offset % log->marker_period == log->marker_period - 1;
}

static struct message_summary get_message(const struct log *log, int64_t offset)
{
    bool is_new = offset >= log->divergence;
    uint64_t digest = ((uint64_t)(2 * offset + is_new + 1) * UINT64_C(0x9e3779b97f4a7c15)) | 1;
    return (struct message_summary){offset, digest,
                                    log->has_constant_timestamps ? 1 : offset + 1 + is_new * 1'000'000};
}

/* The result has been through its stored form. */
static struct kafka_position read_log(struct log log, GRand *random)
{
    struct kafka_position position = {.next = log.end}, stored;
    log.divergence = OFFSET_UNBOUNDED;
    for (int64_t offset = 0; offset < log.end; offset++) {
        if (is_marker(&log, offset))
            continue;
        history_add_fingerprint(&position.history, get_message(&log, offset), offset > 0);
        if (offset == 0 || offset >= log.end - 2 || g_rand_int_range(random, 0, 100) == 0)
            history_add_checkpoint(&position.history, get_message(&log, offset));
    }
    SCOPED_BUFFER(packed);
    kafka_position_pack(&position, &packed);
    struct unpacker in = unpacker_from_text(buffer_get_text(&packed));
    kafka_position_unpack(&stored, &in);
    assert_false(in.failed);
    return stored;
}

/* Returns PARTITION_SKIP if the check passes. */
static enum partition_action run_check(struct partition_cursor *cursor, const struct log *log)
{
    bool is_too_short = log->end < kafka_position_get_read_end(&cursor->position);
    cursor->bounds = (struct log_bounds){log->beginning, is_too_short ? log->end : OFFSET_UNBOUNDED};
    partition_begin_check(cursor);
    for (int64_t offset = cursor->fetch_offset; cursor->phase != PARTITION_READING;) {
        assert_in_range(offset, log->beginning, log->end);
        enum partition_action action = offset == log->end ? partition_check_end(cursor, offset)
                                       : is_marker(log, offset)
                                           ? PARTITION_SKIP
                                           : partition_check_message(cursor, get_message(log, offset));
        if (action > PARTITION_SEEK)
            return action;
        offset = action == PARTITION_SEEK ? cursor->fetch_offset : offset + 1;
    }
    return PARTITION_SKIP;
}

static void test_truncation_resumes_at_the_first_new_message(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 400; i++) {
        struct log log = {.end = g_rand_int_range(random, 10, 60'000),
                          .marker_period = i % 3 ? 0 : g_rand_int_range(random, 3, 50),
                          .has_constant_timestamps = i % 2};
        struct partition_cursor cursor = {.position = read_log(log, random)};
        /* Timestamps that do not rise tell nothing, which leaves the fingerprints. */
        int depth_max =
            (int)MIN(log.end - 1, log.has_constant_timestamps ? HISTORY_FINGERPRINT_COUNT : INT_MAX);
        log.divergence = log.end - g_rand_int_range(random, 2, depth_max);
        log.end = log.divergence + (i % 5 ? g_rand_int_range(random, 0, 70'000) : 0);
        assert_int_equal(run_check(&cursor, &log), PARTITION_TRUNCATED);
        assert_int_equal(cursor.position.next, log.divergence - is_marker(&log, log.divergence - 1));
        assert_int_equal(run_check(&cursor, &log), PARTITION_SKIP);
    }
}

static void test_other_outcomes(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const struct {
        struct log log;
        enum partition_action expected;
    } cases[] = {
        {{.divergence = 5000, .end = 5000}, PARTITION_SKIP},
        {{.divergence = 5000, .end = 9000}, PARTITION_SKIP},
        {{.beginning = 5000, .divergence = 5000, .end = 5001}, PARTITION_SKIP},     /* retention */
        {{.divergence = 5000, .end = 5001, .marker_period = 5000}, PARTITION_SKIP}, /* compaction */
        {{.end = 0}, PARTITION_RECREATED},
        {{.end = 10}, PARTITION_RECREATED},
        {{.end = 9000, .marker_period = 5000}, PARTITION_RECREATED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct partition_cursor cursor = {.position = read_log((struct log){.end = 5000}, random)};
        assert_int_equal(run_check(&cursor, &cases[i].log), cases[i].expected);
        assert_int_equal(cursor.position.next, 5000);
    }
}

static void test_a_trailing_high_watermark_is_no_truncation(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct partition_cursor cursor = {.position = read_log((struct log){.end = 100}, random),
                                      .bounds.end = OFFSET_UNBOUNDED};
    partition_begin_check(&cursor);
    assert_int_equal(partition_check_end(&cursor, 99), PARTITION_LOST);
    assert_int_equal(cursor.position.next, 100);
}

static void test_truncation_of_a_partly_read_message_resets_the_event_index(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct partition_cursor cursor = {.position = read_log((struct log){.end = 100}, random)};
    cursor.position.next = 99;
    cursor.position.event_index = 7;
    assert_int_equal(run_check(&cursor, &(struct log){.divergence = 100, .end = 100}), PARTITION_SKIP);
    assert_int_equal(cursor.position.event_index, 7);
    assert_int_equal(run_check(&cursor, &(struct log){.divergence = 99, .end = 99}), PARTITION_TRUNCATED);
    assert_int_equal(cursor.position.next, 99);
    assert_int_equal(cursor.position.event_index, 0);
}

static void test_a_start_after_a_marker_detects_recreation(void **)
{
    struct partition_cursor cursor = {.position.next = 10};
    struct log log = {.divergence = 10, .end = 10, .marker_period = 10};
    assert_int_equal(run_check(&cursor, &log), PARTITION_SKIP);
    assert_int_equal(run_check(&cursor, &log), PARTITION_SKIP);
    assert_int_equal(cursor.position.next, 10);
    assert_int_equal(run_check(&cursor, &(struct log){.end = 20}), PARTITION_RECREATED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_truncation_resumes_at_the_first_new_message),
        cmocka_unit_test(test_other_outcomes),
        cmocka_unit_test(test_truncation_of_a_partly_read_message_resets_the_event_index),
        cmocka_unit_test(test_a_start_after_a_marker_detects_recreation),
        cmocka_unit_test(test_a_trailing_high_watermark_is_no_truncation),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
