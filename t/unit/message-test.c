/* Tests IPC message decoding on complete and truncated bodies, and the cache of the commit record. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/ipc/message.h"

#include <unistd.h>

static void test_report_round_trips_and_truncation_fails(void **)
{
    [[gnu::cleanup(report_message_clear)]] struct report_message report = report_message_new();
    g_array_append_val(report.sources, ((struct source_report){70'000, 3, 200, {"sku", 3}}));
    g_array_append_val(report.stores, ((struct store_report){
                                          text_from_string("S1"), text_from_string("UTC"), {.events = 9}}));
    g_array_append_val(report.categories, ((struct text){"tea", 3}));
    g_array_append_val(report.splits, ((struct split_report){UINT64_MAX, 512}));
    report.counters.read = 70'000;
    report.positions = text_from_string("positions");
    SCOPED_BUFFER(body);
    report_message_encode(&report, &body);

    for (size_t size = 0; size <= body.size; size++) {
        struct unpacker in = unpacker_from_text((struct text){body.bytes, size});
        [[gnu::cleanup(report_message_clear)]] struct report_message decoded = report_message_decode(&in);
        assert_int_equal(in.failed, size < body.size);
        SCOPED_BUFFER(encoded);
        report_message_encode(&decoded, &encoded);
        if (!in.failed)
            assert_memory_equal(encoded.bytes, body.bytes, MAX(encoded.size, body.size));
    }
}

static void test_shard_index_out_of_range_fails(void **)
{
    for (int index = SHARDS_MAX - 1; index <= SHARDS_MAX; index++) {
        SCOPED_BUFFER(body);
        pack_int(&body, index);
        pack_ints(&body, &(struct shard_usage){.rows = 5}, sizeof(struct shard_usage));
        struct unpacker in = unpacker_from_text(buffer_get_text(&body));
        struct applied_message message = applied_message_decode(&in);
        assert_int_equal(in.failed, index == SHARDS_MAX);
        assert_int_equal(message.shards[SHARDS_MAX - 1].rows, in.failed ? 0 : 5);
    }
}

static void test_commit_is_parsed_only_after_a_change(void **)
{
    g_autofree char *directory = g_dir_make_tmp(nullptr, nullptr);
    g_autofree char *path = g_build_filename(directory, "commit", nullptr);
    g_autoptr(Commit) written = commit_new(&(struct pipeline_settings){.shards = 1, .timezone = "UTC"});
    assert_true(commit_write(written, directory, nullptr));
    g_autoptr(Commit) first = commit_read_shared(directory, nullptr);
    g_autoptr(Commit) unchanged = commit_read_shared(directory, nullptr);
    assert_non_null(first);
    assert_ptr_equal(unchanged, first);

    written->head.batch = 1;
    assert_true(commit_write(written, directory, nullptr));
    g_autoptr(Commit) changed = commit_read_shared(directory, nullptr);
    assert_int_equal(changed->head.batch, 1);
    assert_int_equal(first->head.batch, 0);

    assert_int_equal(unlink(path), 0);
    assert_null(commit_read_shared(directory, nullptr));
    assert_int_equal(rmdir(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_report_round_trips_and_truncation_fails),
                                       cmocka_unit_test(test_shard_index_out_of_range_fails),
                                       cmocka_unit_test(test_commit_is_parsed_only_after_a_change)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
