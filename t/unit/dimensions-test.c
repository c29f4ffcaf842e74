/* Snapshots, from the builder to the lookups, against a plain list of rows; and the loader around them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib/gstdio.h>
#include <utime.h>

#include "common/state/dimensions.h"
#include "coordinator/daemon/dimension/builder.h"
#include "coordinator/daemon/dimension/loader.h"

enum { SEED = 20261031, KEY_SIZE = 48, VERSIONS_MAX = 4, TIMES = 8 };

/* Version i holds from from_us[i], in rising order.  Value 0 is the empty one. */
struct model_key {
    char name[KEY_SIZE];
    int version_count;
    int64_t from_us[VERSIONS_MAX];
    int values[VERSIONS_MAX];
};

static char *state, *directory;

static int state_make(void **unused)
{
    (void)unused;
    state = g_dir_make_tmp("tillring-XXXXXX", nullptr);
    directory = g_build_filename(state, "dimensions", nullptr);
    return g_mkdir(directory, 0700);
}

static int state_remove(void **unused)
{
    (void)unused;
    int status;
    g_spawn_sync(nullptr, (char *[]){"rm", "-r", state, nullptr}, nullptr, G_SPAWN_SEARCH_PATH, nullptr,
                 nullptr, nullptr, nullptr, &status, nullptr);
    g_free(state);
    g_free(directory);
    return status;
}

/* Names of every size around that of a slot, many of which start alike. */
static struct model_key *model_make(GRand *random, int key_count, int value_count)
{
    struct model_key *keys = g_new0(struct model_key, key_count + 1);
    for (int i = 0; i < key_count; i++) {
        struct model_key *key = &keys[i];
        g_snprintf(key->name, KEY_SIZE, "%s%0*d", i % 7 ? "" : "é", g_rand_int_range(random, 1, 24), i);
        int64_t from_us = g_rand_boolean(random) ? TIME_NONE : g_rand_int_range(random, 0, 3);
        do {
            key->from_us[key->version_count] = from_us;
            key->values[key->version_count++] = g_rand_int_range(random, 0, value_count);
            from_us = MAX(from_us, 0) + g_rand_int_range(random, 1, 3);
        } while (key->version_count < VERSIONS_MAX && g_rand_int_range(random, 0, 3) == 0);
    }
    return keys;
}

static char *format_value(int value)
{
    return value ? g_strdup_printf("value %d", value) : g_strdup("");
}

static char *find_model_value(const struct model_key *key, int64_t at_us)
{
    int value = 0;
    for (int i = 0; i < key->version_count && key->from_us[i] <= at_us; i++)
        value = key->values[i];
    return format_value(value);
}

static char *describe_row(const void *, uint64_t row_index)
{
    return g_strdup_printf("row %d", (int)row_index);
}

/* Adds the rows in an order, and with repeats, that `random` picks. */
static uint64_t save_model(const struct model_key *keys, int key_count, GRand *random)
{
    struct dimension_table tables[DIMENSION_KINDS];
    for (int kind = 0; kind < DIMENSION_KINDS; kind++) {
        struct dimension_schema schema = {.kind = kind,
                                          .attribute_count = kind == DIMENSION_STORES ? ATTRIBUTES_MAX : 1};
        g_autoptr(TableBuilder) builder =
            table_builder_new(&schema, directory, describe_row, nullptr, nullptr);
        int first = g_rand_int_range(random, 0, key_count + 1);
        for (int i = 0; key_count && i < key_count + first / 2; i++) {
            const struct model_key *key = &keys[(first + i) % key_count];
            for (int version = 0; version < key->version_count; version++) {
                int picked = (version + first) % key->version_count;
                g_autofree char *value = format_value(key->values[picked]);
                struct dimension_row row = {
                    text_from_string(key->name),
                    {text_from_string(value), text_from_string(key->name), text_from_string("UTC")},
                    key->from_us[picked],
                    true};
                assert_true(table_builder_add_row(builder, &row, i, nullptr));
            }
        }
        assert_true(table_builder_finish(builder, &tables[kind], nullptr));
        assert_int_equal(tables[kind].key_count, key_count);
    }
    uint64_t id = dimension_tables_save(state, tables, nullptr);
    for (int kind = 0; kind < DIMENSION_KINDS; kind++)
        scratch_file_free(tables[kind].bytes);
    return id;
}

static uint64_t small_save(guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autofree struct model_key *keys = model_make(random, 5, 5);
    return save_model(keys, 5, random);
}

static void assert_text(struct text text, const char *expected)
{
    g_autofree char *string = g_strndup(text.size ? text.bytes : "", text.size);
    assert_string_equal(string, expected);
}

static void key_check(const struct dimensions *dimensions, const struct model_key *key)
{
    struct text name = text_from_string(key->name);
    for (int64_t at_us = -1; at_us < TIMES; at_us++) {
        g_autofree char *expected = find_model_value(key, at_us);
        int32_t number =
            dimensions_find_product(dimensions, name, dimensions_prefetch_product(dimensions, name), at_us);
        assert_true(number < (int32_t)dimensions_count_categories(dimensions));
        assert_int_equal(number == -1, !*expected);
        assert_text(dimensions_get_category(dimensions, number), expected);
        assert_text(dimensions_find_department(dimensions, name, at_us), expected);
        struct store_attributes store = dimensions_find_store(dimensions, name, at_us);
        assert_text(store.name, expected);
        assert_text(store.region, key->version_count && key->from_us[0] <= at_us ? key->name : "");
    }
    assert_text(text_from_string(dimensions_find_zone(dimensions, name)), key->version_count ? "UTC" : "");
}

static void lookups_agree_with_the_model(void **unused)
{
    (void)unused;
    static const int key_counts[] = {0, 1, 2, 3, 4, 5, 9, 17, 100, 1000, 70000};
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (size_t round = 0; round < G_N_ELEMENTS(key_counts); round++) {
        int count = key_counts[round];
        g_autofree struct model_key *keys = model_make(random, count, count + 2);
        uint64_t id = save_model(keys, count, random);
        assert_int_equal(save_model(keys, count, random), id);

        struct dimensions *dimensions = dimensions_open(state, id, nullptr);
        assert_non_null(dimensions);
        for (int i = 0; i <= count; i++) {
            struct model_key longer = {};
            g_snprintf(longer.name, KEY_SIZE, "%sx", keys[i].name);
            key_check(dimensions, &keys[i]);
            key_check(dimensions, &longer);
        }
        dimensions_close(dimensions);
    }
}

static void no_snapshot_knows_no_key(void **unused)
{
    (void)unused;
    assert_text(dimensions_find_store(nullptr, text_from_string("A"), 0).name, "");
    assert_text(dimensions_find_department(nullptr, text_from_string("A"), 0), "");
    assert_null(dimensions_find_zone(nullptr, text_from_string("A")));
}

static void assert_refused(uint64_t id)
{
    g_autoptr(GError) error = nullptr;
    assert_null(dimensions_open(state, id, &error));
    assert_non_null(strstr(error->message, "tillring restore"));
}

static void damage_is_refused(void **unused)
{
    (void)unused;
    uint64_t id = small_save(SEED);
    g_autofree char *path = dimensions_get_path(state, id), *content = nullptr;
    size_t size;
    assert_true(g_file_get_contents(path, &content, &size, nullptr));
    for (size_t at = 0; at < size; at += 7) {
        content[at] ^= 1;
        assert_true(g_file_set_contents_full(path, content, (gssize)size, 0, 0600, nullptr));
        assert_refused(id);
        content[at] ^= 1;
        assert_true(g_file_set_contents_full(path, content, (gssize)at, 0, 0600, nullptr));
        assert_refused(id);
    }
    g_unlink(path);
    assert_refused(id);
}

static void a_newer_format_is_refused_by_name(void **unused)
{
    (void)unused;
    struct dimension_header header = {.magic = DIMENSION_MAGIC, .format = 99};
    uint64_t id = dimension_get_file_id((struct text){(const char *)&header, sizeof header});
    g_autofree char *path = dimensions_get_path(state, id);
    g_autoptr(GError) error = nullptr;
    assert_true(g_file_set_contents(path, (const char *)&header, sizeof header, nullptr));
    assert_null(dimensions_open(state, id, &error));
    assert_non_null(strstr(error->message, "has format 99"));
}

static bool snapshot_exists(uint64_t id)
{
    g_autofree char *path = dimensions_get_path(state, id);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static void pruning_spares_what_is_kept_or_being_written(void **unused)
{
    (void)unused;
    uint64_t kept = small_save(SEED), dropped = small_save(SEED + 1);
    g_autofree char *draft = g_build_filename(directory, ".0123456789abcdef.new", nullptr);
    assert_true(g_file_set_contents(draft, "", 0, nullptr));
    dimensions_prune(state, &kept, 1);
    assert_true(snapshot_exists(kept));
    assert_false(snapshot_exists(dropped));
    assert_true(g_file_test(draft, G_FILE_TEST_EXISTS));

    assert_int_equal(g_utime(draft, &(struct utimbuf){}), 0);
    dimensions_prune(state, &kept, 1);
    assert_false(g_file_test(draft, G_FILE_TEST_EXISTS));
}

static void record_id(void *id, const struct dimension_load *load)
{
    assert_null(load->problem);
    *(uint64_t *)id = load->id;
}

static void a_snapshot_pruned_before_delivery_is_written_again(void **unused)
{
    (void)unused;
    g_autofree char *path = g_build_filename(state, "products.csv", nullptr);
    assert_true(g_file_set_contents(path, "sku,category\nP,Tea\n", -1, nullptr));
    GPtrArray *ini = ini_new();
    ini_set(ini, "dimension products", "path", path, "test");
    g_autoptr(Settings) settings = settings_parse(ini, nullptr);

    uint64_t id = 0;
    struct dimension_loader *loader = dimension_loader_start(settings, state, record_id, &id);
    while (!g_main_context_pending(nullptr))
        g_usleep(1000);
    dimensions_prune(state, nullptr, 0);
    while (!id)
        g_main_context_iteration(nullptr, true);
    dimension_loader_stop(loader);
    assert_true(snapshot_exists(id));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, state_make, state_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(lookups_agree_with_the_model),
        TEST(no_snapshot_knows_no_key),
        TEST(damage_is_refused),
        TEST(a_newer_format_is_refused_by_name),
        TEST(pruning_spares_what_is_kept_or_being_written),
        TEST(a_snapshot_pruned_before_delivery_is_written_again),
    };
    print_message("# seed %d\n", SEED);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
