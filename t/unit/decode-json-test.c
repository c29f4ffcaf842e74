/* The JSON scanner against jansson, on seeded events and their mutations: both must call the same ones
 * valid, and find the same value at every mapped path. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>

#include "t/unit/decode.h"
#include "worker/decode/fields/mapping.h"
#include "worker/decode/json/scanner.h"

#define LONG_KEY "a_key_that_is_longer_than_one_stripe"

static const char *const keys[] = {
    "type",
    "event_time",
    "store_id",
    "lines",
    "lines",
    "amount",
    "quantity",
    "sku",
    "at",
    "at",
    "shop",
    "void",
    "x",
    "",
    "\\u0061mount",
    "amoun",
    "amounts",
    "größe",
    "gr\\u00f6\\u00DFe",
    "a:b",
    "a}b",
    "\\\"",
    LONG_KEY,
    (LONG_KEY "2"),
    (LONG_KEY LONG_KEY),
};
static const char *const scalars[] = {"true",
                                      "false",
                                      "null",
                                      "0",
                                      "-0",
                                      "7",
                                      "42",
                                      "-6",
                                      "7.98",
                                      "0.454",
                                      "-0.5",
                                      "1e3",
                                      "1.5E-2",
                                      "2e+1",
                                      "1793441664000",
                                      "123456789012345.6",
                                      "12345678901234567890123"};
static const char *const fragments[] = {"a",
                                        "S0042",
                                        " ",
                                        "é",
                                        "€",
                                        "😀",
                                        "\\n",
                                        "\\\"",
                                        "\\\\",
                                        "\\/",
                                        "\\u00e9",
                                        "\\ud83d\\ude00",
                                        "\\u0000",
                                        "\x7f",
                                        "{",
                                        ":",
                                        ",",
                                        "]",
                                        "\\\"amount\\\":1",
                                        "2026-10-31T10:14:22.418Z"};
static const char *const spaces[] = {
    "", "", "", " ", "\t", "\r\n", "\n                                        "};
static const char *const invalid_tokens[] = {"\"",
                                             "\\",
                                             "{",
                                             "}",
                                             "[",
                                             "]",
                                             ",",
                                             ":",
                                             "0",
                                             "-",
                                             ".",
                                             "e",
                                             "+",
                                             " ",
                                             "\n",
                                             "\x01",
                                             "/",
                                             "\\u12",
                                             "\\ud800",
                                             "\\udc00",
                                             "\\x",
                                             "\x80",
                                             "\xc3",
                                             "\xc0\xaf",
                                             "\xe0\x9f\xbf",
                                             "\xed\xa0\x80",
                                             "\xf4\x90\x80\x80",
                                             "\xf0\x8f\xbf\xbf",
                                             "nul",
                                             "1"};

/* `shape` decides keys and spacing, so that events can share them, as one producer's do, and differ in
 * values. */
struct json_writer {
    GString *out;
    uint64_t shape;
    bool spaced;
};

static uint32_t choose(struct json_writer *writer, uint32_t limit)
{
    writer->shape = writer->shape * 6364136223846793005U + 1442695040888963407U;
    return (writer->shape >> 33) % limit;
}

static void write_token(struct json_writer *writer, const char *token)
{
    g_string_append(writer->out, token);
    g_string_append(writer->out, writer->spaced ? spaces[choose(writer, G_N_ELEMENTS(spaces))] : "");
}

static void write_value(struct json_writer *writer, int depth, bool object);

static void write_items(struct json_writer *writer, int depth, bool object)
{
    write_token(writer, object ? "{" : "[");
    for (uint32_t i = 0, count = choose(writer, depth ? 4 : 10); i < count; i++) {
        write_token(writer, i ? "," : "");
        if (object) {
            g_string_append_printf(writer->out, "\"%s", keys[choose(writer, G_N_ELEMENTS(keys))]);
            write_token(writer, "\"");
            write_token(writer, ":");
        }
        write_value(writer, depth + 1, !object && choose(writer, 4));
    }
    write_token(writer, object ? "}" : "]");
}

static void write_value(struct json_writer *writer, int depth, bool object)
{
    uint32_t kind = object ? 0 : depth > 4 ? 2 + choose(writer, 4) : choose(writer, 6);
    if (kind < 2) {
        write_items(writer, depth, kind == 0);
    } else if (kind < 4) {
        write_token(writer, RANDOM_OF(scalars));
    } else {
        g_string_append(writer->out, kind == 4 ? "\"steady" : "\"");
        for (uint32_t count = kind == 4 ? random_below(100) == 0 : random_below(6); count > 0; count--)
            g_string_append(writer->out, RANDOM_OF(fragments));
        write_token(writer, "\"");
    }
}

static void mutate(GString *event)
{
    gssize at = random_below(event->len);
    uint32_t how = random_below(8);
    if (how == 0)
        g_string_truncate(event, at + 1);
    else if (how < 5 && event->len > 1)
        g_string_erase(event, at, 1);
    if (how > 2)
        g_string_insert(event, at, RANDOM_OF(invalid_tokens));
}

static json_t *look_up(json_t *value, const char *dotted)
{
    g_auto(GStrv) steps = g_strsplit(dotted, ".", -1);
    for (char **step = steps; *step; step++)
        value = json_object_get(value, *step);
    return value;
}

static bool value_agrees(json_t *expected, enum value_kind kind, struct text text)
{
    if (!expected)
        return kind == KIND_ABSENT;
    switch (json_typeof(expected)) {
    case JSON_OBJECT:
        return kind == (json_object_size(expected) ? KIND_OBJECT : KIND_NULL);
    case JSON_ARRAY:
        return kind == (json_array_size(expected) ? KIND_ARRAY : KIND_NULL);
    case JSON_STRING:
        return (kind == KIND_TEXT || kind == KIND_UNCHECKED_TEXT) &&
               text_equal(text, (struct text){json_string_value(expected), json_string_length(expected)});
    case JSON_REAL: {
        if (kind != KIND_DIGITS && kind != KIND_NUMBER)
            return false;
        g_autofree char *number = g_strndup(text.bytes, text.size);
        return g_ascii_strtod(number, nullptr) == json_real_value(expected) &&
               (kind == KIND_DIGITS) == !strpbrk(number, ".eE");
    }
    default:
        return kind == (json_is_null(expected) ? KIND_NULL : json_is_true(expected) ? KIND_TRUE : KIND_FALSE);
    }
}

static bool slots_agree(const struct mapping *mapping, json_t *object, struct slots slots, bool is_line)
{
    bool agree = true;
    for (int field = 0; field <= FIELDS_COUNT; field++) {
        uint8_t slot = field < FIELDS_COUNT ? mapping->slots[field] : mapping->skip_rules[0].slot;
        if (slot != SLOT_EMPTY && field != FIELD_LINES &&
            (!is_line || field == FIELDS_COUNT || field_is_in_lines(field)))
            agree &= value_agrees(look_up(object, mapping->slot_paths[slot]), SLOT_KIND(slots, slot),
                                  SLOT_VALUE(slots, slot).text);
    }
    return agree;
}

static bool raw_fields_agree(const struct mapping *mapping, json_t *event, const struct raw_fields *raw)
{
    bool agree = slots_agree(mapping, event, raw->event, false);
    json_t *lines = look_up(event, mapping->paths[FIELD_LINES]), *line;
    uint8_t slot = mapping->slots[FIELD_LINES];
    if (!json_is_array(lines) && json_object_size(lines) == 0)
        return agree && value_agrees(lines, SLOT_KIND(raw->event, slot), SLOT_VALUE(raw->event, slot).text);
    agree &= SLOT_KIND(raw->event, slot) == KIND_ARRAY;
    json_auto_t *array = json_pack(json_is_array(lines) ? "O" : "[O]", lines);
    size_t index, count = 0;
    bool has_invalid_line = false, is_invalid_line_flagged = SLOT_KIND(raw->event, SLOT_INVALID_LINE);
    json_array_foreach (array, index, line) {
        has_invalid_line |= !json_is_object(line);
        if (!json_is_object(line))
            continue;
        if (count == raw->lines->count)
            return false;
        is_invalid_line_flagged |= SLOT_KIND(raw_fields_get_line(raw, count), SLOT_INVALID_LINE);
        agree &= slots_agree(mapping, line, raw_fields_get_line(raw, count++), true);
    }
    return agree && count == raw->lines->count && has_invalid_line == is_invalid_line_flagged;
}

struct comparison {
    struct mapping mapping;
    struct json_scanner *scanners[2]; /* baseline, and AVX2 where there is any */
    struct raw_fields raw;
    int valid, invalid;
};

static void compare(struct comparison *it, const GString *text)
{
    json_error_t error;
    json_t *expected = json_loadb(text->str, text->len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    /* These two limits are jansson's, not JSON's. */
    if (!expected && (json_error_code(&error) == json_error_numeric_overflow ||
                      json_error_code(&error) == json_error_null_byte_in_key))
        return;
    g_autofree char *record = copy_with_padding((struct text){text->str, text->len});
    for (size_t i = 0; i < G_N_ELEMENTS(it->scanners); i++) {
        raw_fields_reset_arena(&it->raw);
        raw_fields_start_batch(&it->raw);
        bool valid = json_scan(it->scanners[i], &(struct record){.bytes = record, .size = text->len}, 0, 1,
                               &it->raw) &&
                     it->raw.out->outcome == EVENT_READ;
        if (valid != json_is_object(expected) ||
            (valid && !raw_fields_agree(&it->mapping, expected, &it->raw)))
            fail_msg("scanner %zu and jansson disagree on: %s", i, text->str);
    }
    ++*(expected ? &it->valid : &it->invalid);
    json_decref(expected);
}

static void comparison_init(struct comparison *it, const struct settings *settings)
{
    *it = (struct comparison){};
    assert_true(mapping_compile(&it->mapping, settings, settings->sources->pdata[0], nullptr));
    raw_fields_init(&it->raw, it->mapping.slot_count);
    for (int use_avx2 = 0; use_avx2 <= 1; use_avx2++)
        it->scanners[use_avx2] = json_scanner_new(it->mapping.root, use_avx2);
}

static void comparison_clear(struct comparison *it)
{
    for (int use_avx2 = 0; use_avx2 <= 1; use_avx2++)
        json_scanner_free(it->scanners[use_avx2]);
    raw_fields_clear(&it->raw);
    mapping_clear(&it->mapping);
}

static void compare_many(const char *settings, int producers, int events_each, int wrapping)
{
    SCOPED_FIXTURE(fixture, settings);
    struct comparison it;
    comparison_init(&it, fixture.settings);
    g_autoptr(GString) text = g_string_new(nullptr);
    for (int i = 0; i < producers * events_each; i++) {
        int producer = i / events_each + (random_below(10) == 0);
        struct json_writer writer = {g_string_truncate(text, 0), producer, producer % 2};
        write_items(&writer, 0, true);
        for (int level = 0; level < wrapping; level++) {
            bool array = level < wrapping - 1 && random_below(2);
            g_string_append(g_string_prepend(text, array ? "[1," : "{\"at\":"),
                            array ? ",2]" : ",\"sku\":3}");
        }
        compare(&it, text);
        for (int round = 0; round < 2 && i % events_each >= events_each / 2; round++) {
            mutate(text);
            compare(&it, text);
        }
    }
    assert_true(it.valid > producers * events_each && it.invalid > producers * events_each / 4);
    comparison_clear(&it);
}

/* Mutations are rare enough that the scanner keeps the segments that it compiles for `layout`, in which each
 * # stands for a random digit. */
static void compare_fixed_layout(const char *settings, const char *layout)
{
    constexpr int MUTATION_COUNT = 2000;
    constexpr int EVENTS_PER_MUTATION = 14;
    SCOPED_FIXTURE(fixture, settings);
    struct comparison it;
    comparison_init(&it, fixture.settings);
    g_autoptr(GString) text = g_string_new(nullptr);
    for (int i = 1; i <= MUTATION_COUNT * EVENTS_PER_MUTATION; i++) {
        for (char *at = g_string_assign(text, layout)->str; (at = strchr(at, '#'));)
            *at = (char)('1' + random_below(9));
        static const char replacements[] = "\"\\0.-e, \n\x7f\xc3}";
        if (i % (2 * EVENTS_PER_MUTATION) == 0)
            text->str[random_below(text->len)] = replacements[random_below(sizeof replacements - 1)];
        else if (i % EVENTS_PER_MUTATION == 0)
            mutate(text);
        compare(&it, text);
    }
    assert_true(it.invalid > MUTATION_COUNT / 4);
    comparison_clear(&it);
}

#define FLAT "skip=void=true\nfield.category=größe\nfield.count=" LONG_KEY
#define NESTED                                                                                               \
    "skip=at.void=true\nfield.store=at.shop\nfield.lines=at.lines\nfield.amount=x.at.amount\nfield.sku=at"

TEST(a_few_producers_agree)
{
    compare_many(FLAT, 12, 1000, 0);
    compare_many(NESTED, 12, 1000, 0);
}

TEST(constant_size_strings_agree)
{
    compare_many(FLAT, 200, 150, 0);
    compare_many(NESTED, 200, 150, 0);
}

TEST(mutations_of_a_fixed_layout_agree)
{
    compare_fixed_layout(FLAT,
                         "{\"id\":\"########\",\"store_id\":\"S###\",\"void\":false,\"n\":##.##,"
                         "\"lines\":[{\"sku\":#####,\"amount\":#.##},{\"sku\":#####,\"amount\":#.##}]}");
    compare_fixed_layout(NESTED,
                         "{\"at\": {\"shop\": \"##\", \"void\": true}, \"x\": {\"at\": {\"amount\": ##}}, "
                         "\"at\": {\"lines\": [{\"at\": \"##\"}]}, \"quantity\": #}");
}

TEST(events_that_share_no_shape_agree)
{
    compare_many(FLAT, 15000, 2, 0);
    compare_many(NESTED, 15000, 2, 0);
}

TEST(deep_events_agree)
{
    compare_many(NESTED, 200, 10, 18);
    compare_many(NESTED, 100, 10, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_producers_agree),
        cmocka_unit_test(constant_size_strings_agree),
        cmocka_unit_test(mutations_of_a_fixed_layout_agree),
        cmocka_unit_test(events_that_share_no_shape_agree),
        cmocka_unit_test(deep_events_agree),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
