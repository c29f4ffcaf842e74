/* The column converter and the layouts must give exactly the assembler's events.  A decoder under validation
 * uses neither, so each random block is decoded by one such decoder and by an ordinary one. */
#include <inttypes.h>

#include "t/unit/decode_examples.h"

constexpr int BLOCKS_PER_DECODER = 6; /* a decoder remembers a decimal comma, so it is replaced often */

/* Each list starts with USUAL_COUNT values that mostly take the fast paths.  nullptr omits the key. */
constexpr uint32_t USUAL_COUNT = 4;

/* clang-format off */
static const char *const types[] = {
    "\"sale\"", nullptr, "\"inventory\"", "\"footfall\"",
    "\"SALE\"", "\" sale \"", "\"\"", "null", "\"REFUND\"", "\"VOID\"", "\"PING\"", "\"other\"", "7", "{\"a\":1}",
    "\"#N/A\"", "\"s\\u0061le\""};
static const char *const times[] = {
    "\"2026-10-31T10:14:22.418Z\"", "\"2026-10-31T10:59:59.999Z\"", "\"2026-10-31T11:00:00.001Z\"",
    "\"2026-10-31 10:15:00\"",
    "\"2025-10-31T10:14:22.418Z\"", "\"2026-11-31T10:14:22.418Z\"", "\"2026-10-31T24:14:22.418Z\"",
    "\"2026-10-31T10:14:22.418+05:30\"", "\"2026-10-31\"", "\"2026-10-31 10:15\"", "1793441664", "\"\"", nullptr};
static const char *const names[] = {
    "\"S1\"", "\"4010\"", "42", "\"dairy\"",
    "\" S1\"", "\"4011.0\"", "42.0", "4.5", "\"#N/A\"", "\"\"", "null", "true", "[]", "[1]", "\"caf\\u00e9\"",
    "\"4.00638E+12\"", "\"4.00638E012\"", "\"AN/A\"", nullptr};
static const char *const numbers[] = {
    "1", "7.98", "\"12\"", "\"1.299\"",
    "0", "-3", "0.454", "0.00005", "1e2", "\"3,86\"", "\"1,234\"", "\"$4.50\"", "\"ten\"", "\"\"", "null", "false",
    "99999999", "922337203685478", nullptr, nullptr};
static const char *const currencies[] = {nullptr, nullptr, nullptr, "\"USD\"", "\" eur\"", "\"\"", "{\"a\":1}"};
static const char *const line_arrays[] = {"null", "[]", "{}", "\"\"", "3", "[3]", "{\"amount\":2}"};
/* clang-format on */

/* `rarity` is the number of usual values for each other one. */
#define PICK_VALUE(values, rarity)                                                                           \
    (random_below(rarity) ? (values)[random_below(USUAL_COUNT)] : RANDOM_OF(values))

static void append_member(GString *out, const char *key, const char *value)
{
    if (value)
        g_string_append_printf(out, "%s\"%s\":%s", out->str[out->len - 1] == '{' ? "" : ",", key, value);
}

static void append_line_members(GString *out, uint32_t rarity)
{
    append_member(out, "category", PICK_VALUE(names, rarity));
    append_member(out, "sku", PICK_VALUE(names, rarity));
    append_member(out, "quantity", PICK_VALUE(numbers, rarity));
    append_member(out, "amount", random_below(3) ? PICK_VALUE(numbers, rarity) : nullptr);
    append_member(out, "unit_price", PICK_VALUE(numbers, rarity));
}

static void append_lines(GString *out, uint32_t rarity)
{
    append_member(out, "lines", "[");
    for (uint32_t count = 1 + random_below(random_below(50) ? 4 : 100); count > 0; count--) {
        g_string_append_c(out, '{');
        append_member(out, "type", random_below(rarity) ? nullptr : RANDOM_OF(types));
        append_line_members(out, rarity);
        g_string_append(out, count > 1 ? "}," : "}]");
    }
}

static GString *make_random_event(uint32_t rarity)
{
    GString *out = g_string_new("{");
    append_member(out, "type", PICK_VALUE(types, rarity));
    append_member(out, "event_time", PICK_VALUE(times, rarity));
    append_member(out, "store_id", PICK_VALUE(names, rarity));
    append_member(out, "event_id", PICK_VALUE(names, rarity));
    append_member(out, "currency", PICK_VALUE(currencies, rarity));
    append_member(out, "version", random_below(2) ? PICK_VALUE(times, rarity) : PICK_VALUE(numbers, rarity));
    append_member(out, "count", random_below(2) ? "17" : PICK_VALUE(numbers, rarity));
    append_line_members(out, rarity);
    if (random_below(3) == 0)
        append_lines(out, rarity);
    if (random_below(rarity) == 0)
        append_member(out, "lines", RANDOM_OF(line_arrays));
    g_string_append(out, random_below(100) ? "}" : "");
    return out;
}

/* Replaces up to two bytes, so that the event mostly keeps its layout's key.  Half of them are near the end
 * of a value, where names and numbers have the most rules. */
static GString *make_variant(const GString *event)
{
    static const char replacements[] = "0000123456789 ....,-+e#\"\\\n\x7f\xc3\xa9}:Z";
    GString *out = g_string_new(event->str);
    for (uint32_t count = random_below(3); count > 0; count--) {
        size_t index = random_below(out->len);
        const char *comma = strchr(out->str + index, ',');
        if (comma && comma - out->str > 4 && random_below(2))
            index = comma - out->str - 1 - random_below(4);
        out->str[index] = replacements[random_below(sizeof replacements - 1)];
    }
    return out;
}

static char *describe_event(const struct decoder_fixture *fixture, struct decoded decoded, size_t index)
{
    GString *out = g_string_new(nullptr);
    const struct event *event = decoded.events += index;
    append_event(out, fixture, &decoded);
    if (event->outcome == EVENT_READ) {
        g_string_append_printf(out, " type %d kind %d", event->type, event->kind);
        if (source_has_updates(fixture->settings->sources->pdata[0]))
            g_string_append_printf(out, " version %" PRIx64 ":%" PRIx64, (uint64_t)(event->version >> 64),
                                   (uint64_t)event->version);
        append_text(out, " currency ", event->currency);
        assert_true(decoded.has_currency || event->currency.size == 0);
        assert_true(event->first_line + event->line_count <= decoded.line_count);
    }
    return g_string_free(out, false);
}

/* The events are variants of `model` unless that is nullptr.  Returns the number of events that were read. */
static size_t compare_random_block(struct decoder_fixture *converting, struct decoder_fixture *assembling,
                                   const GString *model)
{
    struct record records[BLOCK_RECORDS_MAX];
    struct block block = {
        .format = FORMAT_JSON, .records = records, .count = 1 + random_below(BLOCK_RECORDS_MAX)};
    uint32_t rarity = random_below(2) ? 8 : 60;
    for (size_t i = 0; i < block.count; i++) {
        g_autoptr(GString) event = model ? make_variant(model) : make_random_event(rarity);
        records[i] = (struct record){.bytes = copy_with_padding((struct text){event->str, event->len}),
                                     .size = event->len};
    }
    struct decoded converted, assembled;
    assert_true(decoder_decode(converting->decoder, &block, &converted, nullptr));
    assert_true(decoder_decode(assembling->decoder, &block, &assembled, nullptr));

    size_t read_count = 0;
    for (size_t i = 0; i < block.count; i++) {
        g_autofree char *actual = describe_event(converting, converted, i);
        g_autofree char *expected = describe_event(assembling, assembled, i);
        if (strcmp(actual, expected) != 0)
            fail_msg("%.*s gives \"%s\", expected \"%s\"", (int)records[i].size, records[i].bytes, actual,
                     expected);
        read_count += assembled.events[i].outcome == EVENT_READ;
    }
    struct text field_name;
    assert_int_equal(decoder_get_longest_absence(converting->decoder, &field_name),
                     decoder_get_longest_absence(assembling->decoder, &field_name));
    for (size_t i = 0; i < block.count; i++)
        g_free((char *)records[i].bytes);
    return read_count;
}

static void compare_mappings(int round_count, bool uses_model)
{
    static const char *const mappings[] = {
        "",
        "pipeline.dedupe=1h\ndecimal=.\ntype.void=VOID",
        "decimal=,\ntype=inventory",
        "amount_scale=0.01\nfield.quantity=quantity\nfield.currency=currency",
        "type.return=REFUND\ntype.ignore=PING, *",
        "where=count > 5\nexpr.amount=quantity * unit_price / 3\nexpr.store=coalesce(store_id, 'WEB')",
        "updates=on\nfield.version=version",
        "time_format=%Y-%m-%d %H:%M:%S\nfield.price=unit_price\nfield.sku=sku",
        "field.category=$.store_id\nexpr.type=lower(type)",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(mappings); i++) {
        size_t read_count = 0;
        for (int round = 0; round < round_count; round++) {
            SCOPED_FIXTURE(converting, mappings[i]);
            SCOPED_FIXTURE(assembling, mappings[i]);
            assert_non_null(converting.decoder);
            converting.details = assembling.details = true;
            decoder_start_validation(assembling.decoder);
            g_autoptr(GString) model = uses_model ? make_random_event(30) : nullptr;
            for (int block = 0; block < BLOCKS_PER_DECODER; block++)
                read_count += compare_random_block(&converting, &assembling, model);
        }
        assert_true(read_count > (size_t)round_count * BLOCKS_PER_DECODER);
    }
}

TEST(random_blocks_give_the_events_of_the_assembler)
{
    compare_mappings(20, false);
}

TEST(variants_of_one_event_give_the_events_of_the_assembler)
{
    compare_mappings(100, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_blocks_give_the_events_of_the_assembler),
        cmocka_unit_test(variants_of_one_event_give_the_events_of_the_assembler)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
