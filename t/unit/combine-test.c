/* Tests partial sums, through the combiner, the row encoder and the merge, against arrays of 128-bit sums. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/state/run.h"
#include "worker/aggregate/row_encoder.h"

constexpr int SEED = 20270102;
constexpr int STORES = 40;
constexpr int WINDOWS = 30;
constexpr int CATEGORIES = 25;
constexpr int BATCHES = 4;
constexpr int SHARDS = 3;
constexpr int HOUR_S = 3600;

static total expected[STORES][WINDOWS][CATEGORIES][MEASURE_COUNT];

static void collect_window_runs(void *runs, unsigned, enum row_kind kind, struct text run)
{
    if (kind == ROW_WINDOW)
        g_array_append_val(runs, ((struct text){g_memdup2(run.bytes, run.size), run.size}));
}

/* Names end in their number, and some are too long to be held inline. */
static uint32_t intern_numbered_name(struct intern_table *names, int number)
{
    g_autofree char *name = g_strdup_printf("%*s%d", number % 3 * 12, "", number);
    return intern_table_add(names, text_from_string(name));
}

static int parse_name_number(struct text name)
{
    g_autofree char *string = g_strndup(name.bytes, name.size);
    return (int)g_ascii_strtoll(string, nullptr, 10);
}

static int64_t make_random_value(GRand *random)
{
    int64_t bits = (int64_t)((uint64_t)g_rand_int(random) << 32 | g_rand_int(random));
    return bits >> g_rand_int_range(random, 0, 64);
}

static void add_random_sum(struct combiner *combiner, GRand *random)
{
    int store = g_rand_int_range(random, 0, STORES), window = g_rand_int_range(random, 0, WINDOWS),
        category = g_rand_int_range(random, 0, CATEGORIES);
    int64_t a = make_random_value(random), b = make_random_value(random);
    bool is_sale = g_rand_boolean(random);
    struct window_key name = {(int64_t)(window - 5) * HOUR_S, HOUR_S, 0};
    combiner_add(combiner, intern_numbered_name(&combiner->stores, store),
                 combiner_intern_window(combiner, &name),
                 intern_numbered_name(&combiner->categories, category), is_sale ? SUM_SALE : SUM_STOCK, a, b);
    total *sums = expected[store][window][category];
    sums[is_sale ? MEASURE_SALES : MEASURE_STOCK_IN] += a;
    sums[is_sale ? MEASURE_UNITS : MEASURE_STOCK_OUT] += b;
    sums[MEASURE_LINES] += is_sale;
}

static void assert_messagepack(struct text bytes)
{
    msgpack_unpacked value;
    msgpack_unpacked_init(&value);
    for (size_t at = 0; at < bytes.size;)
        assert_int_equal(msgpack_unpack_next(&value, bytes.bytes, bytes.size, &at), MSGPACK_UNPACK_SUCCESS);
    msgpack_unpacked_destroy(&value);
}

static void subtract_row(struct row row)
{
    assert_messagepack(row.body);
    struct cells cells = cells_from_body(row.body);
    struct text last = {};
    for (struct cell cell; cells_next(&cells, &cell); last = cell.name) {
        assert_true(text_compare(last, cell.name) < 0);
        assert_in_range(cell.batch, 1, cells.batch);
        for (size_t i = 0; i < MEASURE_COUNT; i++)
            expected[parse_name_number(key_get_store(row.key))][key_get_time_s(row.key) / HOUR_S + 5]
                    [parse_name_number(cell.name)][i] -= cell.measures[i];
    }
}

static void test_sums_are_exact(void **)
{
    static struct combiner combiner;
    combiner_init(&combiner, SHARDS, 1, 1 << 20);
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct text));
    for (int batch = 1; batch <= BATCHES; batch++) {
        for (int count = batch % 2 ? 200000 : 50; count > 0; count--)
            add_random_sum(&combiner, random);
        struct row_encoder *encoder = row_encoder_begin(&combiner, batch);
        for (unsigned shard = 0; shard < SHARDS; shard++)
            row_encoder_encode_shard(encoder, shard, collect_window_runs, runs);
        row_encoder_end(encoder);
    }

    SCOPED_BUFFER(merged);
    g_autofree struct run_cursor *cursors = g_new(struct run_cursor, runs->len);
    for (guint i = 0; i < runs->len; i++)
        cursors[i] = run_cursor_open(g_array_index(runs, struct text, i));
    for (bool has_more = true; has_more;)
        has_more = run_merge(cursors, runs->len, &merged, merged.size + 1000);
    assert_messagepack(buffer_get_text(&merged));
    struct unpacker in = unpacker_from_text(buffer_get_text(&merged));
    struct text last = {};
    for (struct row row; run_next(&in, &row); last = row.key) {
        assert_true(text_compare(last, row.key) < 0);
        subtract_row(row);
    }
    static const total zeros[STORES][WINDOWS][CATEGORIES][MEASURE_COUNT];
    assert_true(memcmp(expected, zeros, sizeof zeros) == 0);
    for (guint i = 0; i < runs->len; i++)
        g_free((char *)g_array_index(runs, struct text, i).bytes);
}

static void test_integers_are_packed_as_msgpack_c_does(void **)
{
    SCOPED_BUFFER(actual);
    SCOPED_BUFFER(reference);
    for (int bit = 0; bit < 64; bit++) {
        for (int delta = -2; delta <= 2; delta++) {
            uint64_t bits = (UINT64_C(1) << bit) + delta;
            for (int negated = 0; negated < 2; negated++, bits = -bits) {
                pack_int(&actual, (int64_t)bits);
                msgpack_pack_int64(PACKER(&reference), (int64_t)bits);
            }
        }
    }
    assert_true(text_equal(buffer_get_text(&actual), buffer_get_text(&reference)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_sums_are_exact),
                                       cmocka_unit_test(test_integers_are_packed_as_msgpack_c_does)};
    print_message("# seed %d\n", SEED);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
