/* The rules of docs/events.md for fields, types, lines and limits, and wrong mappings, by example. */
#include "common/schema/limits.h"
#include "t/unit/decode_examples.h"

TEST(defaults_apply)
{
    JSON("", EVENT("`amount`:7.98"), "sale" AT "/ 1 for 7.98");
    JSON("", EVENT("`type`:` SALE `,`category`:` dairy `,`sku`:4011,`quantity`:2,`amount`:7.98"),
         "sale" AT "dairy/4011 2 for 7.98");
    JSON("", EVENT("`type`:``,`category`:null,`sku`:[],`quantity`:` `,`lines`:{ },`amount`:1"),
         "sale" AT "/ 1 for 1");
    JSON("", EVENT("`type`:`inventory`,`quantity`:-6,`amount`:`not read`"), "inventory" AT "/ -6 for 0");
    JSON("", EVENT("`type`:`footfall`") EVENT("`type`:`footfall`,`count`:`17.0`"),
         "footfall" AT "1\nfootfall" AT "17");
    JSON("type=footfall", EVENT("`count`:0"), "footfall" AT "0");
    JSON("", "\n \r\n{" WHEN ",`store_id`:`S1`,`amount`:1}\r\n\n", "sale" AT "/ 1 for 1");
}

TEST(rejects_name_the_field_and_the_value)
{
    JSON("", EVENT("`sku`:1"), "missing_field: amount is missing, and so is price (unit_price)");
    JSON("", EVENT("`type`:`inventory`"), "missing_field: quantity is missing");
    JSON("", "{" WHEN ",`store_id`:` `,`amount`:1}", "missing_field: store (store_id) is missing");
    JSON("", "{`store_id`:1,`amount`:1}", "missing_field: time (event_time) is missing");
    JSON("", EVENT("`type`:`refund`"), "unknown_type: type: `refund` is not a known type*");
    JSON("", EVENT("`lines`:[{`amount`:1},{`amount`:`ten`}]"),
         "bad_value: amount in line 2: `ten` is not a number");
    JSON("", EVENT("`amount`:{`net`:1}"), "bad_value: amount: an object is not a number");
    JSON("", EVENT("`type`:`footfall`,`count`:1.5") EVENT("`type`:`footfall`,`count`:-1"),
         "bad_value\nbad_value");
    JSON("", EVENT("`sku`:true,`amount`:1"), "bad_value");
    JSON("", "{`amount`:1,}",
         "malformed: invalid JSON at byte 13: expected a key in double quotes, found: }");
    JSON("", "{`amount`:`1", "malformed: the JSON is cut off after 12 bytes*");
}

TEST(a_store_is_text_or_an_integer)
{
    static const char *const spellings[] = {"42", "`42`", "` 42 `", "42.0", "4.2e1", "`\\u00342`"};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autofree char *event = g_strdup_printf("{" WHEN ",`amount`:1,`store_id`:%s}", spellings[i]);
        JSON("", event, "sale 42 2026*");
    }
    JSON("", EVENT("`amount`:1,`store_id`:`042`"), "sale 042 2026*");
    JSON("", EVENT("`amount`:1,`store_id`:42.5"), "bad_value");
}

TEST(fields_are_mapped)
{
    JSON("field.store=at.shop\nfield.amount=sum.gross",
         EVENT("`shop`:1,`at`:{`shop`:`X`},`sum`:{`gross`:2},`gross`:3"), "sale X * for 2");
    JSON("field.store=at.shop", EVENT("`at.shop`:`X`,`amount`:1"), "sale X *");
    JSON("field.store=at.shop", EVENT("`at`:{`shop`:`X`},`at`:{},`amount`:1"), "missing_field");
    JSON("field.category=sku", EVENT("`sku`:`P`,`amount`:1"), "sale" AT "P/P 1 for 1");
    JSON("field.price=amount", EVENT("`quantity`:3,`amount`:2"), "sale" AT "/ 3 for 6");
    JSON("field.category=type", EVENT("`type`:`tea`,`amount`:2"), "sale" AT "tea/ 1 for 2");
    JSON("field.type=", EVENT("`type`:`tea`,`amount`:2"), "sale" AT "/ 1 for 2");
    JSON("", EVENT("`event_id`:{`a`:1},`amount`:1"), "sale" AT "/ 1 for 1");
    JSON("pipeline.dedupe=1h", EVENT("`event_id`:7,`amount`:1"), "sale" AT "#7 / 1 for 1");
}

TEST(fields_can_share_a_path)
{
    JSON("field.category=sku", EVENT("`sku`:`4011`,`amount`:2"), "sale" AT "4011/4011 1 for 2");
    JSON("field.sku=category\nfield.amount=quantity",
         EVENT("`lines`:[{`category`:`a`,`quantity`:2},{`category`:`b`,`quantity`:3}]"),
         "receipt" AT "a/a 2 for 2, b/b 3 for 3");
    CSV("field.category=store_id", HEADER ROW "tea,2\n", "sale" AT "S1/ 1 for 2");
}

TEST(type_words_are_configurable)
{
    const char *keys =
        "type.sale=POS, 1, "
        "a_word_of_more_than_sixteen\ntype.return=Rückgabe\ntype.stock_out=waste\ntype.ignore=ping,footfall";
    JSON(keys, EVENT("`type`:`pos`,`amount`:-3") EVENT("`type`:1,`amount`:3"),
         "sale" AT "/ 1 for -3\nsale" AT "/ 1 for 3");
    JSON(keys, EVENT("`type`:`A_WORD_OF_MORE_THAN_SIXTEEN`,`amount`:3"), "sale" AT "/ 1 for 3");
    JSON(keys, EVENT("`type`:`RÜCKGABE`,`amount`:3.00"), "sale" AT "/ -1 for -3");
    JSON(keys, EVENT("`type`:`rückgabe`,`amount`:-3.00,`quantity`:-2"), "sale" AT "/ -2 for -3");
    JSON(keys, EVENT("`lines`:[{`unit_price`:-3,`quantity`:-2}],`type`:`Rückgabe`"),
         "receipt" AT "/ -2 for -6");
    JSON(keys, EVENT("`type`:`waste`,`quantity`:4"), "inventory" AT "/ -4 for 0");
    JSON(keys, "{`type`:`ping`}\n{`type`:`footfall`}", "ignored\nignored");
    JSON("type=return", EVENT("`amount`:3"), "sale" AT "/ -1 for -3");
}

TEST(a_receipt_counts_whole_or_not_at_all)
{
    JSON("",
         "{`lines`:[{`sku`:`a`,`amount`:1,`tax`:{`amount`:9},`store_id`:9},{`amount`:2}],`category`:`no`,`"
         "amount`:9," WHEN ",`store_id`:`S1`}",
         "receipt" AT "/a 1 for 1, / 1 for 2");
    JSON("field.lines=cart.items", EVENT("`cart`:{`items`:[{`amount`:1}]}"), "receipt" AT "/ 1 for 1");
    JSON("", EVENT("`lines`:[{`amount`:1},7],`lines`:[{`amount`:2}]"), "receipt" AT "/ 1 for 2");
    JSON("", EVENT("`amount`:9,`lines`:[{`amount`:1},{}]"), "missing_field");
    JSON("", EVENT("`lines`:[{`amount`:1},null]") EVENT("`lines`:[[]]") EVENT("`lines`:{`amount`:1}"),
         "bad_value\nbad_value\nreceipt" AT "/ 1 for 1");
}

TEST(skip_ignores_events_and_lines)
{
    const char *keys = "skip=voided=true, till.mode=TRAINING, lines.gift=1";
    JSON(keys, "{`voided`:true}\n{`till`:{`mode`:`training`}}", "ignored\nignored");
    JSON(keys, EVENT("`voided`:false,`lines`:[{`voided`:true},{`amount`:2},{`gift`:1}]"),
         "receipt" AT "/ 1 for 2");
    JSON(keys, EVENT("`lines`:[{`amount`:1,`voided`:`TRUE`}]"), "ignored");
    CSV(keys, "event_time,store_id,Voided,amount\n" ROW "TRUE,1\n" ROW "FALSE,2",
        "ignored\nsale" AT "/ 1 for 2");
}

static void check_repeated(const char *before, const char *fragment, int times, const char *closing,
                           const char *after, const char *expected)
{
    g_autoptr(GString) event = g_string_new("{" WHEN ",`store_id`:`S1`,`amount`:1,");
    g_string_append(event, before);
    for (int i = 0; i < 2 * times; i++)
        g_string_append(event, i < times ? fragment : closing);
    JSON("", g_string_append(event, after)->str, expected);
}

TEST(limits_are_exact)
{
    int overhead = (int)strlen("{" WHEN ",`store_id`:`S1`,`amount`:1,`x`:``}");
    for (int past = 0; past <= 1; past++) {
        check_repeated("`sku`:`", "a", NAME_SIZE_MAX + past, "", "`}", past ? "too_large" : "sale *");
        check_repeated("`x`:", "[", NESTING_MAX - 1 + past, "]", "}", past ? "too_large" : "sale *");
        check_repeated("`lines`:[", "{`amount`:1},", EVENT_LINES_MAX - 1 + past, "", "{`amount`:1}]}",
                       past ? "too_large" : "receipt *");
        check_repeated("`x`:`", "a", EVENT_SIZE_MAX - overhead + past, "", "`}",
                       past ? "too_large" : "sale *");
    }
}

TEST(record_errors_skip_the_scanner)
{
    SCOPED_FIXTURE(fixture, "");
    g_autoptr(GString) out = g_string_new(nullptr);
    for (enum record_error record_error = RECORD_TOMBSTONE; record_error <= RECORD_MISENCODED; record_error++)
        fixture_add(&fixture, FORMAT_JSON, (struct text){},
                    (struct record){.bytes = "", .error = record_error}, out);
    assert_string_equal(out->str, "ignored\ntoo_large\nmalformed");
}

TEST(a_json_document_is_refused_but_a_broken_line_is_not)
{
    JSON("", "[" EVENT("`amount`:1") "]", "refused: *jq -c '.[]'*");
    JSON("", "[\n" EVENT("`amount`:1") ",\n" EVENT("`amount`:1") "]\n", "refused: *jq -c '.[]'*");
    JSON("", "\n{\r\n  `amount`: 1\r\n}\r\n", "refused: *jq -c . *");
    JSON("", "{`data`:[\n" EVENT("`amount`:1") "]}", "refused: *jq -c . *");
    static const char *const broken[] = {"{",     "[", "{`a`:", "{`a`:1,", "[{`a`:1}]", "[INFO] started",
                                         "amount"};
    for (size_t i = 0; i < G_N_ELEMENTS(broken); i++) {
        g_autofree char *file = g_strconcat(broken[i], "\n" EVENT("`amount`:1"), nullptr);
        JSON("", file, "malformed\nsale" AT "/ 1 for 1");
    }
    SCOPED_FIXTURE(fixture, "");
    g_autofree char *pretty = replace_backticks("{\n  " WHEN ",\n  `store_id`: `S1`,\n  `amount`: 1\n}\n");
    g_autofree char *actual = fixture_read_message(&fixture, FORMAT_JSON, text_from_string(pretty));
    assert_string_equal(actual, "sale" AT "/ 1 for 1");
}

TEST(wrong_settings_are_named)
{
    static const char *const cases[][2] = {
        {"field.stor=shop", "*`field.stor` in [source tills]*did you mean `field.store`?"},
        {"field.discount=d", "*is not a field; the valid names are: type, time, *"},
        {"fill_down_key=order", "*needs `fill_down`"},
        {"field.time=", "*`field.time`*must name*"},
        {"type.retrun=R", "*did you mean `type.return`?"},
        {"type=sael", "*did you mean `sale`?"},
        {"type.sale=X\ntype.ignore=x", "*also under `type.sale`"},
        {"skip=voided", "*PATH=VALUE*"},
        {"skip=status!=OK", "*PATH=VALUE*"},
        {"amount_scale=0", "*`amount_scale`*"},
        {"time_format=dd/MM/yyyy", "*strptime*"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        SCOPED_FIXTURE(fixture, cases[i][0]);
        assert_null(fixture.decoder);
        assert_like(fixture.error->message, cases[i][1]);
    }
}

TEST(too_many_paths_are_refused)
{
    g_autoptr(GString) settings = g_string_new("skip=a=1");
    for (int i = 0; i < 241; i++)
        g_string_append_printf(settings, ",a%d=1", i);
    SCOPED_FIXTURE(fixture, settings->str);
    assert_null(fixture.decoder);
    assert_like(fixture.error->message, "*too many paths*");
}

static void check_validation(const char *keys, const char *file, const char *expected)
{
    SCOPED_FIXTURE(fixture, keys);
    decoder_start_validation(fixture.decoder);
    g_autofree char *content = replace_backticks(file);
    g_free(fixture_read_file(&fixture, FORMAT_JSON, text_from_string(content)));
    g_autofree char *problem = decoder_get_validation_error(fixture.decoder);
    assert_like(problem ? problem : "fits", expected);
}

TEST(wrong_mapping_fails_validation)
{
    check_validation("", "{`shop`:{`id`:1},`items`:[{`sum`:1}]}",
                     "none of *store (store_id) is missing*; the fields seen are: shop.id; "
                     "in each element of items: sum");
    check_validation("field.category=dept", EVENT("`amount`:1,`department`:`x`"),
                     "field.category = dept is in none *department");
    check_validation("field.category=dept", EVENT("`dept`:`x`,`lines`:[{`amount`:1}]"),
                     "field.category = dept *");
    check_validation("field.category=dept", EVENT("`amount`:1") EVENT("`lines`:[{`amount`:1,`dept`:null}]"),
                     "fits");
    check_validation("field.count=people\nfield.id=uuid\nfield.price=each", EVENT("`amount`:1"), "fits");
    check_validation("field.amount=sum\ntype.ignore=ping", "{`type`:`ping`}\nbroken", "fits");
    check_validation("", "broken\n" EVENT("`amount`:1"), "fits");
    check_validation("", "\n", "fits");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_apply),
        cmocka_unit_test(rejects_name_the_field_and_the_value),
        cmocka_unit_test(a_store_is_text_or_an_integer),
        cmocka_unit_test(fields_are_mapped),
        cmocka_unit_test(fields_can_share_a_path),
        cmocka_unit_test(type_words_are_configurable),
        cmocka_unit_test(a_receipt_counts_whole_or_not_at_all),
        cmocka_unit_test(skip_ignores_events_and_lines),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(record_errors_skip_the_scanner),
        cmocka_unit_test(a_json_document_is_refused_but_a_broken_line_is_not),
        cmocka_unit_test(wrong_settings_are_named),
        cmocka_unit_test(too_many_paths_are_refused),
        cmocka_unit_test(wrong_mapping_fails_validation),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
