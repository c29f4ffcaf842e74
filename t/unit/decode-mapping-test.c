/* The rules of docs/events.md for arrays, lines, signs, expressions, metadata and updates, by example. */
#include <jansson.h>
#include <msgpack.h>

#include "t/unit/decode_examples.h"
#include "worker/decode/fields/currency.h"

#define RECEIPT "receipt" AT

static void pack_json(msgpack_packer *packer, json_t *value)
{
    const char *key;
    size_t index;
    json_t *item;
    if (json_is_object(value)) {
        msgpack_pack_map(packer, json_object_size(value));
        json_object_foreach (value, key, item) {
            msgpack_pack_str_with_body(packer, key, strlen(key));
            pack_json(packer, item);
        }
    } else if (json_is_array(value)) {
        msgpack_pack_array(packer, json_array_size(value));
        json_array_foreach (value, index, item)
            pack_json(packer, item);
    } else if (json_is_string(value)) {
        msgpack_pack_str_with_body(packer, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        msgpack_pack_int64(packer, json_integer_value(value));
    } else if (json_is_real(value)) {
        msgpack_pack_double(packer, json_real_value(value));
    } else {
        (json_is_null(value)   ? msgpack_pack_nil
         : json_is_true(value) ? msgpack_pack_true
                               : msgpack_pack_false)(packer);
    }
}

static char *read_as_msgpack(struct decoder_fixture *fixture, json_t *event)
{
    msgpack_sbuffer buffer = {};
    pack_json(&(msgpack_packer){&buffer, msgpack_sbuffer_write}, event);
    char *actual = fixture_read_message(fixture, FORMAT_MSGPACK, (struct text){buffer.data, buffer.size});
    msgpack_sbuffer_destroy(&buffer);
    return actual;
}

/* Checks one event as JSON and as MessagePack. */
static void check_event(const char *keys, const char *event, const char *expected)
{
    JSON(keys, event, expected);
    SCOPED_FIXTURE(fixture, keys);
    fixture.details = strstr(expected, ": ");
    g_autofree char *text = replace_backticks(event);
    json_auto_t *value = json_loads(text, 0, nullptr);
    assert_non_null(value);
    g_autofree char *actual = read_as_msgpack(&fixture, value);
    assert_like(actual, expected);
}

static void check_refused(const char *keys, const char *expected)
{
    SCOPED_FIXTURE(fixture, keys);
    assert_null(fixture.decoder);
    assert_like(fixture.error->message, expected);
}

TEST(an_index_takes_one_element)
{
    check_event("field.amount=pay[1].sum\nfield.sku=codes[0]\nfield.category=grid[1][1]",
                EVENT("`pay`:[{`sum`:1},{`x`:[5],`sum`:2},{`sum`:3}],`codes`:[`a`,`b`],`grid`:[[1,2],[3,4]]"),
                "sale" AT "4/a 1 for 2");
    check_event("field.amount=pay[1].sum", EVENT("`pay`:[{`sum`:1}]"), "missing_field");
    check_event("field.amount=pay[0]", EVENT("`pay[0]`:4"), "sale * for 4");
    check_event("field.category=tags[0].name",
                EVENT("`lines`:[{`tags`:[{`name`:`a`},{`name`:`b`}],`amount`:1}]"), RECEIPT "a/ 1 for 1");
    check_event("field.store=lines[1].shop",
                EVENT("`lines`:[{`shop`:`A`,`amount`:1},{`shop`:`B`,`amount`:2}]"),
                "receipt B * for 1, / 1 for 2");
    check_event("field.lines=groups[1]\nfield.sku=$.groups[2]",
                EVENT("`groups`:[{`amount`:1},{`amount`:2},`x`]"), RECEIPT "/x 1 for 2");
    CSV("field.amount=Sales[2026]", "event_time,store_id,Sales[2026]\n" ROW "3\n", "sale * for 3");
}

TEST(lines_come_from_nested_arrays)
{
    const char *keys = "field.lines=checks[].selections\nfield.category=$.checks[].room\nfield.sku=$.till";
    check_event(keys,
                EVENT("`checks`:[{`room`:`a`,`selections`:[{`amount`:1},{`amount`:2}]},{`selections`:null},"
                      "{`selections`:{`amount`:3,`till`:0},`room`:`b`}],`till`:7,`amount`:9"),
                RECEIPT "a/7 1 for 1, a/7 1 for 2, b/7 1 for 3");
    check_event(keys, EVENT("`checks`:{`selections`:{`amount`:1},`room`:`a`}"), RECEIPT "a/ 1 for 1");
    check_event(keys, EVENT("`amount`:1,`till`:7"), "sale" AT "/7 1 for 1");
    check_event(keys, EVENT("`checks`:[{`selections`:[{`amount`:1}]},{`selections`:[{`amount`:`x`}]}]"),
                "bad_value: amount in line 2: *");
    check_event(keys, EVENT("`checks`:[{`selections`:`x`}]"),
                "bad_value: lines *`x` is not an array of lines");
    check_event(keys, EVENT("`checks`:[{`selections`:[1]}]"), "bad_value: *an item that is not an object");
    check_event("field.lines=items[], items[].extras, fees",
                EVENT("`fees`:[{`amount`:4}],`items`:[{`extras`:[{`amount`:2}],`amount`:1},{`amount`:3}]"),
                RECEIPT "/ 1 for 4, / 1 for 1, / 1 for 2, / 1 for 3");
    check_event("field.lines=a, b", EVENT("`a`:[1],`b`:[{`amount`:1}]"), "bad_value");
    check_event("field.lines=items\nfield.amount=items[].sum", EVENT("`items`:[{`sum`:1},{`sum`:2}]"),
                RECEIPT "/ 1 for 1, / 1 for 2");
}

TEST(the_last_of_a_repeated_list_counts)
{
    JSON("field.lines=a, x.b", EVENT("`a`:[{`amount`:1}],`x`:{`b`:[{`amount`:2}]},`a`:[{`amount`:3}],`x`:{}"),
         RECEIPT "/ 1 for 3");
    JSON("field.lines=a[].b", EVENT("`a`:[{`b`:[{`amount`:1}],`b`:{`amount`:2}}]"), RECEIPT "/ 1 for 2");
    JSON("field.lines=a[].b", EVENT("`a`:[{`b`:[{`amount`:1}]}],`a`:null,`amount`:5"), "sale * for 5");
}

TEST(an_empty_array_is_a_receipt_without_lines)
{
    check_event("", EVENT("`lines`:[],`amount`:250"), "receipt S1 2026-10-31T10:14:22Z");
    check_event("field.lines=a[].b", EVENT("`a`:[],`amount`:250"), "receipt S1 2026-10-31T10:14:22Z");
    check_event("field.return_lines=back", EVENT("`back`:[],`amount`:2"), "sale * for 2");
    check_event("", EVENT("`type`:`inventory`,`lines`:[],`quantity`:6"), "inventory" AT "/ 6 for 0");
    check_event("expr.quantity=n * 2", EVENT("`type`:`inventory`,`lines`:[],`n`:6"),
                "inventory" AT "/ 12 for 0");
}

TEST(returned_lines_share_one_sign)
{
    const char *keys =
        "type.return=RETURN\ntype.void=VOID\ntype.ignore=TENDER\nfield.return_lines=back[].items";
#define COUPON "`lines`:[{`amount`:10},{`amount`:-2}]"
    check_event(keys, EVENT("`type`:`return`," COUPON), RECEIPT "/ -1 for -10, / -1 for 2");
    check_event(keys, EVENT("`type`:`void`," COUPON), RECEIPT "/ -1 for -10, / -1 for 2");
    check_event(keys, EVENT("`type`:`return`,`lines`:[{`amount`:-10},{`amount`:2}]"),
                RECEIPT "/ -1 for -10, / -1 for 2");
    check_event(keys, EVENT("`type`:`void`,`amount`:-3,`quantity`:-1"), "sale" AT "/ 1 for 3");
#define MIXED                                                                                                \
    "`lines`:[{`type`:`SALE`,`amount`:100},{`type`:`Return`,`amount`:30},{`type`:`tender`},"                 \
    "{`type`:`VOID`,`amount`:1}],`back`:[{`items`:[{`amount`:-5}]}]"
    check_event(keys, EVENT(MIXED), RECEIPT "/ 1 for 100, / -1 for -30, / 1 for 1, / -1 for 5");
    check_event(keys, EVENT("`type`:`void`," MIXED),
                RECEIPT "/ -1 for -100, / 1 for 30, / -1 for -1, / 1 for -5");
    check_event(keys, EVENT("`back`:[{`items`:[{`amount`:5}]}],`amount`:9"), RECEIPT "/ -1 for -5");
    check_event(keys, EVENT("`lines`:[{`type`:`tender`}]"), "ignored");
    check_event("type.return=R\nfield.line_type=kind", EVENT("`kind`:`R`,`amount`:2"), "sale * -1 for -2");
    check_event("type.return=R\nfield.type=kind", EVENT("`type`:`R`,`amount`:2"), "sale * 1 for 2");
    check_event("type.return=R\nexpr.line_type=CASE WHEN back THEN 'R' END",
                EVENT("`lines`:[{`back`:true,`amount`:2},{`amount`:3}]"), RECEIPT "/ -1 for -2, / 1 for 3");
}

TEST(an_asterisk_ignores_unknown_events_but_no_line)
{
    const char *keys = "type.ignore=*, tender\ntype.sale=POS";
    check_event(keys, "{`type`:`ping`}", "ignored");
    check_event(keys, EVENT("`type`:`pos`,`lines`:[{`type`:`item`,`amount`:1},{`type`:`tender`}]"),
                RECEIPT "/ 1 for 1");
    check_event(keys, EVENT("`type`:`footfall`"), "footfall *");
    check_event(keys, EVENT("`amount`:1"), "sale *");
    check_event(keys, EVENT("`type`:`#N/A`"), "bad_value");
}

TEST(a_price_needs_the_mapped_quantity)
{
    check_event("field.quantity=qty", EVENT("`unit_price`:2"), "missing_field: quantity (qty) is missing");
    check_event("field.quantity=qty", EVENT("`amount`:2"), "sale * 1 for 2");
    check_event("", EVENT("`unit_price`:2"), "sale * 1 for 2");
}

TEST(expressions_compute_fields)
{
    check_event("expr.store=coalesce(shop, 'WEB')\nexpr.amount=quantity * price - coalesce(off, 0)\n"
                "expr.sku=$.brand || '-' || code",
                EVENT("`shop`:` `,`brand`:`b`,`lines`:[{`quantity`:2,`price`:`$20.00`,`off`:5,`code`:1},"
                      "{`quantity`:0.5,`price`:0.0003}]"),
                "receipt WEB * /b-1 2 for 35, / 0.5 for 0.0002");
    check_event("expr.price=amount / 3\namount_scale=100", EVENT("`amount`:100,`quantity`:3"),
                "sale * for 10000");
    check_event("expr.amount=amount / 3", EVENT("`amount`:200"), "sale * for 66.6667");
    check_event("expr.time=day || 'T' || hour || ':00Z'", EVENT("`day`:`2026-01-02`,`hour`:11,`amount`:1"),
                "sale S1 2026-01-02T11:00:00Z *");
    check_event("expr.amount=1 / n", EVENT("`lines`:[{`n`:1},{`n`:0}]"),
                "bad_value: expr.amount in line 2: division by zero");
    check_event("expr.amount=1 / n", EVENT("`type`:`inventory`,`quantity`:1,`n`:0"), "inventory *");
    check_event("expr.amount=n", EVENT("`n`:`ten`"), "bad_value: expr.amount: `ten` is not a number");
    check_event("expr.amount=n * 1000000", EVENT("`n`:1000000000000000"), "bad_value");
    check_event("expr.store=shop", EVENT("`amount`:1"), "missing_field: expr.store is missing");
    check_event("expr.type=1 / n\ntype.ignore=*", EVENT("`n`:0"), "bad_value: expr.type: division by zero");
}

TEST(text_computed_for_each_line_is_bounded)
{
    g_autofree char *event = g_strdup_printf(EVENT("`brand`:`%0*d`,`lines`:[{`amount`:1}]"), 60'000, 0);
    check_event("expr.sku=$.brand || '-'", event,
                "bad_value: expr.sku in line 1: the result is longer than 255 bytes");
    check_event("expr.sku=substr($.brand || '-', 60000)", event, RECEIPT "/0- 1 for 1");
}

TEST(conditions_drop_events_and_lines)
{
    const char *keys = "field.lines=checks[].items\nwhere=status IN ('paid') AND 1 / n > 0\n"
                       "line_where=NOT coalesce($.checks[].voided, false) AND amount <> 0";
    check_event(keys,
                EVENT("`status`:`paid`,`n`:1,`checks`:[{`items`:[{`amount`:1}],`voided`:true},"
                      "{`items`:[{`amount`:0},{`amount`:2}]}]"),
                RECEIPT "/ 1 for 2");
    check_event(keys, EVENT("`status`:`paid`,`n`:1,`amount`:0"), "ignored");
    check_event(keys, "{`n`:1}", "ignored");
    check_event(keys, EVENT("`status`:`paid`,`n`:0"), "bad_value: where: division by zero");
    check_event(keys, EVENT("`status`:`paid`,`n`:1,`checks`:{`items`:{`amount`:`x`}}"),
                "bad_value: line_where in line 1: *");
    check_event("field.lines=checks[].items\nskip=checks[].voided=true",
                EVENT("`checks`:[{`items`:[{`amount`:1}],`voided`:true},{`items`:[{`amount`:2}]}]"),
                RECEIPT "/ 1 for 2");
    check_event("where=lines[1] IS NULL", EVENT("`lines`:[{`amount`:1},{`amount`:1}]"), "ignored");
}

TEST(expressions_read_csv_as_fields_do)
{
#define COLUMNS "When;Shop;Unit Price;n\n"
    const char *keys =
        "expr.time=\"when\"\nexpr.store=shop\nexpr.amount=\"unit price\" * n\nwhere=shop <> 'Shop'";
    CSV(keys, COLUMNS "2026-10-31 10:15;S1;1.299;2\n" COLUMNS, "sale * for 2.598");
    CSV(keys, COLUMNS "2026-10-31 10:15;S1;1.299;2\n2026-10-31 10:15;S1;3,50;2\n", "bad_value\nsale * for 7");
    CSV(keys, "Shop,S1\n\n" COLUMNS "2026-10-31 10:15;S1;1.5;2\n", "sale * for 3");
    CSV("expr.store=coalesce(shop, store_id)", HEADER ROW "tea,2\n", "sale" AT "tea/ 1 for 2");
    CSV("expr.amount=n * 2\ndecimal=,", "event_time;store_id;n\n2026-10-31 10:15;S1;1.299\n",
        "sale * for 2598");
    CSV("field.sku=$.category", HEADER ROW "tea,2\n", "sale" AT "tea/tea 1 for 2");
}

TEST(wrong_paths_and_expressions_are_refused)
{
    check_refused("expr.amount=a * (b", "*expr.amount*has an error at column 7*");
    check_refused("where=a = 1 AND items[].b = 2", "*where*at column 11 has `items[].b`*");
    check_refused("field.sku=tags[].name", "*field.sku*can only follow an array that holds the line*");
    check_refused("field.lines=a, a.b", "*write a[].b");
    check_refused("field.return_lines=a\nfield.lines=a[]", "*already read as lines");
    check_refused("field.lines=a[].b[].c[].d[].e", "*more than 4 arrays");
    check_refused("field.lines=a,,b", "*empty path");
    check_refused("expr.lines=a", "*cannot be computed*");
    check_refused("expr.amuont=1", "*did you mean `expr.amount`?");
    check_refused("type.cancel=X", "*needs updates = on*");
}

/* One decoded record, which is valid for as long as this struct and its fixture. */
struct message {
    struct record_metadata metadata;
    struct record record;
    struct block block;
    struct decoded decoded;
    char bytes[1024];
};

static void copy_metadata(void *context, size_t, struct record_metadata *out)
{
    *out = *(const struct record_metadata *)context;
}

/* `value` is nullptr for a tombstone. */
static const struct event *decode_message(struct decoder_fixture *fixture, struct message *message,
                                          const char *key, const char *value)
{
    static const struct record_header headers[] = {{{"till", 4}, {"1", 1}}, {{"till", 4}, {"2", 1}}};
    g_autofree char *text = replace_backticks(value ?: "");
    *message = (struct message){.metadata = {.topic = text_from_string("sales"),
                                             .key = text_from_string(key),
                                             .headers = headers,
                                             .header_count = G_N_ELEMENTS(headers)},
                                .record = {.bytes = message->bytes,
                                           .size = strlen(text),
                                           .error = value ? RECORD_OK : RECORD_TOMBSTONE,
                                           .timestamp_us = 1793441664 * SECOND_US},
                                .block = {.format = FORMAT_JSON,
                                          .records = &message->record,
                                          .count = 1,
                                          .get_metadata = copy_metadata,
                                          .metadata_context = &message->metadata}};
    g_strlcpy(message->bytes, text, sizeof message->bytes - RECORD_PADDING);
    assert_true(decoder_decode(fixture->decoder, &message->block, &message->decoded, nullptr));
    return message->decoded.events;
}

static void assert_text(struct text actual, const char *expected)
{
    g_autofree char *string = text_to_printable_string(actual.size ? actual : text_from_string(""));
    assert_string_equal(string, expected);
}

TEST(a_retried_reject_has_its_metadata)
{
    SCOPED_FIXTURE(before, "");
    struct message message;
    assert_int_equal(
        decode_message(&before, &message, "{\"shop\":{\"id\":42}}", "{`lines`:[{`amount`:1}]}")->outcome,
        EVENT_REJECTED);
    struct text head = decoder_get_reject_header(before.decoder, &message.block, &message.record);

    SCOPED_FIXTURE(
        after,
        "expr.store=kafka_key('shop.id')\nexpr.time=kafka_timestamp()\n"
        "expr.sku=kafka_topic() || kafka_header('till') || coalesce(kafka_header('x'), file_path(), '.')");
    g_autoptr(GString) actual = g_string_new(nullptr);
    message.record.position = (int64_t)head.size;
    fixture_add(&after, FORMAT_JSON, head, message.record, actual);
    assert_like(actual->str, "receipt 42 2026-10-31T10:14:24Z /sales2. 1 for 1");
}

TEST(a_key_may_be_a_json_string)
{
    SCOPED_FIXTURE(fixture, "expr.store=coalesce(kafka_key('id'), kafka_key())");
    struct message message;
    assert_text(decode_message(&fixture, &message, "S7", EVENT("`amount`:1"))->store, "S7");
    assert_text(decode_message(&fixture, &message, "\"S\\u0037\"", EVENT("`amount`:1"))->store, "S7");
    assert_int_equal(decode_message(&fixture, &message, "", EVENT("`amount`:1"))->reason,
                     REASON_MISSING_FIELD);
}

TEST(updates_have_versions_and_removals)
{
    SCOPED_FIXTURE(
        fixture, "updates=on\nfield.version=v\ntype.cancel=X\ntype.return=R\nwhere=test IS NULL\nskip=off=1");
    struct message message;
    const struct event *event =
        decode_message(&fixture, &message, "", EVENT("`event_id`:7,`v`:1.5,`amount`:1"));
    assert_true(event->outcome == EVENT_READ && event->version == 1'500'000'000);
    assert_text(event->id, "7");
    event = decode_message(&fixture, &message, "", EVENT("`v`:`1970-01-01T01:00:02+01:00`,`amount`:1"));
    assert_true(event->version == 2'000'000'000);
    assert_true(decode_message(&fixture, &message, "", EVENT("`amount`:1"))->version == VERSION_NONE);
    assert_int_equal(decode_message(&fixture, &message, "", EVENT("`v`:`new`"))->reason, REASON_BAD_VALUE);

    event = decode_message(&fixture, &message, "", "{`type`:`X`,`event_id`:7}");
    assert_true(event->outcome == EVENT_REMOVAL && event->kind == EVENT_KIND_SALE && event->store.size == 0 &&
                event->time.us == TIME_NONE);
    assert_int_equal(decode_message(&fixture, &message, "", "{`type`:`X`}")->outcome, EVENT_REJECTED);
    event = decode_message(&fixture, &message, "", EVENT("`type`:`R`,`event_id`:7,`v`:2,`test`:1"));
    assert_true(event->outcome == EVENT_REMOVAL && event->kind == EVENT_KIND_RETURN &&
                event->version == 2'000'000'000);
    assert_text(event->store, "S1");
    assert_int_equal(
        decode_message(&fixture, &message, "", EVENT("`event_id`:7,`lines`:[{`off`:1}]"))->outcome,
        EVENT_REMOVAL);
    assert_int_equal(decode_message(&fixture, &message, "", EVENT("`test`:1"))->outcome, EVENT_IGNORED);

    event = decode_message(&fixture, &message, "7", nullptr);
    assert_true(event->outcome == EVENT_REMOVAL && event->kind == EVENT_KIND_ANY);
    assert_text(event->id, "7");
    assert_int_equal(decode_message(&fixture, &message, "", nullptr)->outcome, EVENT_IGNORED);
}

TEST(minor_units_follow_the_currency)
{
    const char *keys = "amount_scale=minor";
    check_event(keys, EVENT("`currency`:`usd`,`amount`:972"), "sale * for 9.72");
    check_event(keys, EVENT("`currency`:`JPY`,`amount`:1200"), "sale * for 1200");
    check_event(keys, EVENT("`currency`:`KWD`,`unit_price`:1200,`quantity`:0.33333"), "sale * for 0.4");
    check_event(keys, EVENT("`currency`:`$`,`amount`:1"), "bad_value: currency: `$` is not a code*");
    check_event("", EVENT("`currency`:{`code`:`USD`},`amount`:1"), "sale * for 1");

    /* Rounded twice, 0.004999999 cents would become 0.0001. */
    SCOPED_FIXTURE(fixture, keys);
    struct message message;
    assert_true(decode_message(&fixture, &message, "", EVENT("`amount`:100.004999999"))->has_minor_amounts);
    assert_int_equal(currency_scale_minor_amount(message.decoded.lines->amount, 2), DECIMAL_ONE);
    assert_int_equal(currency_scale_minor_amount(message.decoded.lines->amount, 0), 1'000'050);
}

TEST(custom_fields_follow_the_kept_lines)
{
    SCOPED_FIXTURE(fixture, "table.group_by=size, channel, id\nfield.channel=$.via\nline_where=amount > 1");
    assert_non_null(fixture.decoder);
    struct message message;
    decode_message(&fixture, &message, "",
                   EVENT("`via`:`web`,`event_id`:`e`,`lines`:[{`amount`:1,`size`:`S`},{`amount`:2,`size`:`M`}"
                         ",{`amount`:3}]"));
    const struct sql_value *const *columns = message.decoded.custom_columns;
    assert_text(columns[0][0].text, "M");
    assert_int_equal(columns[0][1].type, SQL_NULL);
    assert_text(columns[1][1].text, "web");
    assert_text(columns[2][1].text, "e");
    check_refused("field.channel=via", "*is not a field*");
}

/* An array of up to three items, or a lone one. */
static json_t *make_list(json_t *(*make_item)(GString *, int), GString *expected, int check_number)
{
    if (random_below(4) == 0)
        return make_item(expected, check_number);
    json_t *list = json_array();
    for (uint32_t count = random_below(4); count > 0; count--)
        json_array_append_new(list, make_item(expected, check_number));
    return list;
}

static json_t *make_line(GString *expected, int check_number)
{
    int amount = (int)random_below(90) + 10, code = (int)random_below(9);
    g_string_append_printf(expected, "%s %d/%d 1 for %d", g_str_has_suffix(expected->str, "Z") ? "" : ",",
                           check_number, code, amount);
    return json_pack("{s[[i]{si}{s[i]}]si}", "codes", 0, "id", code, "id", 0, "amount", amount);
}

static json_t *make_check(GString *expected, int)
{
    int number = (int)random_below(9);
    json_t *lines = make_list(make_line, expected, number);
    return random_below(2) ? json_pack("{sosi}", "items", lines, "number", number)
                           : json_pack("{siso}", "number", number, "items", lines);
}

/* Enough events for the JSON scanner to compile segments across the nested lists. */
TEST(random_nested_receipts_are_read_whole)
{
    SCOPED_FIXTURE(fixture, "field.lines=order.checks[].items\nfield.category=$.order.checks[].number\n"
                            "field.sku=codes[1].id");
    for (int round = 0; round < 5000; round++) {
        g_autoptr(GString) expected = g_string_new("receipt S1 2026-10-31T10:14:22Z");
        json_auto_t *event = json_pack("{s{so}ssss}", "order", "checks", make_list(make_check, expected, 0),
                                       "store_id", "S1", "event_time", "2026-10-31T10:14:22Z");
        g_autofree char *text = json_dumps(event, JSON_COMPACT);
        g_autofree char *from_json = fixture_read_message(&fixture, FORMAT_JSON, text_from_string(text));
        g_autofree char *from_msgpack = read_as_msgpack(&fixture, event);
        assert_string_equal(from_json, expected->str);
        assert_string_equal(from_msgpack, expected->str);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_index_takes_one_element),
        cmocka_unit_test(lines_come_from_nested_arrays),
        cmocka_unit_test(the_last_of_a_repeated_list_counts),
        cmocka_unit_test(an_empty_array_is_a_receipt_without_lines),
        cmocka_unit_test(returned_lines_share_one_sign),
        cmocka_unit_test(an_asterisk_ignores_unknown_events_but_no_line),
        cmocka_unit_test(a_price_needs_the_mapped_quantity),
        cmocka_unit_test(expressions_compute_fields),
        cmocka_unit_test(text_computed_for_each_line_is_bounded),
        cmocka_unit_test(conditions_drop_events_and_lines),
        cmocka_unit_test(expressions_read_csv_as_fields_do),
        cmocka_unit_test(wrong_paths_and_expressions_are_refused),
        cmocka_unit_test(a_retried_reject_has_its_metadata),
        cmocka_unit_test(a_key_may_be_a_json_string),
        cmocka_unit_test(updates_have_versions_and_removals),
        cmocka_unit_test(minor_units_follow_the_currency),
        cmocka_unit_test(custom_fields_follow_the_kept_lines),
        cmocka_unit_test(random_nested_receipts_are_read_whole),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
