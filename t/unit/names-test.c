/* Tests the intern table against GLib's hash table, through both lookup functions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/intern_table.h"

constexpr int SEED = 20270102;
constexpr int ITERATION_COUNT = 60000;
constexpr int TESTED_SIZE_MAX = 300;

/* With only two bytes, and one of them zero, many names differ in nothing but their size. */
static struct text make_random_name(GRand *random, char bytes[static TESTED_SIZE_MAX])
{
    size_t size =
        g_rand_int_range(random, 0, g_rand_int_range(random, 0, 4) ? 2 * NAME_INLINE_SIZE : TESTED_SIZE_MAX);
    for (size_t i = 0; i < TESTED_SIZE_MAX; i++)
        bytes[i] = (char)(g_rand_int_range(random, 0, i < size ? 12 : 2) == 0);
    return (struct text){bytes, size};
}

static void test_names_keep_their_indexes(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    g_autoptr(GHashTable) indexes =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, nullptr);
    struct intern_table names = {};
    for (int i = 0; i < ITERATION_COUNT; i++) {
        char bytes[TESTED_SIZE_MAX];
        struct text name = make_random_name(random, bytes);
        GBytes *key = g_bytes_new(name.bytes, name.size);
        int32_t index = GPOINTER_TO_INT(g_hash_table_lookup(indexes, key)) - 1;
        assert_int_equal(intern_table_find(&names, name), index);
        assert_int_equal(intern_table_find_padded(&names, name), index);

        index = index == NAME_NOT_FOUND ? (int32_t)g_hash_table_size(indexes) : index;
        assert_int_equal(intern_table_add_padded(&names, name), index);
        assert_true(names.texts && text_equal(names.texts[index], name));
        g_hash_table_insert(indexes, key, GINT_TO_POINTER(index + 1));
    }
    intern_table_update_ranks(&names);
    for (uint32_t rank = 1; rank < names.count; rank++)
        assert_true(text_compare(names.texts[names.by_rank[rank - 1]], names.texts[names.by_rank[rank]]) < 0);
    intern_table_clear(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_names_keep_their_indexes)};
    print_message("# seed %d\n", SEED);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
