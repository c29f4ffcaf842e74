/* How numbers, times, null values and CSV rows may be written, as docs/events.md gives it, by example. */
#include <glib/gstdio.h>

#include "common/input/stream.h"
#include "t/unit/decode_examples.h"

static void check_amount(const char *keys, const char *members, const char *amount)
{
    g_autofree char *event = g_strdup_printf(EVENT("%s"), members);
    g_autofree char *expected = amount ? g_strconcat("sale * for ", amount, nullptr) : g_strdup("bad_value");
    JSON(keys, event, expected);
}

TEST(numbers_are_exact)
{
    static const char *const cases[][2] = {
        {"0.00005", "0.0001"},
        {"-0.00005", "-0.0001"},
        {"0.000049999999999999999999", "0"},
        {"798E-2", "7.98"},
        {"1e-999999999999", "0"},
        {"0e999999999999", "0"},
        {"1e999999999999", nullptr},
        {"922337203685477.5807", "922337203685477.5807"},
        {"-922337203685477.5807", "-922337203685477.5807"},
        {"922337203685477.58075", nullptr},
        {"-922337203685477.5808", nullptr},
        {"` +.5 `", "0.5"},
        {"`5.`", "5"},
        {"`3,86`", "3.86"},
        {"`0,454`", "0.454"},
        {"`1234,567`", "1234.567"},
        {"`1.234`", "1.234"},
        {"`1,234.5`", "1234.5"},
        {"`1.234,5`", "1234.5"},
        {"`1,234,567`", "1234567"},
        {"`1 234,5`", "1234.5"},
        {"`1,23,456.7`", "123456.7"},
        {"`1,234`", nullptr},
        {"`1,2.5`", nullptr},
        {"`1.2.3`", nullptr},
        {"`1 2`", nullptr},
        {"`-`", nullptr},
        {"`.`", nullptr},
        {"`1e`", nullptr},
        {"`NaN`", nullptr},
        {"`0x10`", nullptr},
        {"true", nullptr},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *member = g_strconcat("`amount`:", cases[i][0], nullptr);
        check_amount("", member, cases[i][1]);
    }
    JSON("", EVENT("`amount`:`1,234`"), "bad_value: amount: `1,234` could have * set decimal*");
    check_amount("decimal=.", "`amount`:`1,234`", "1234");
    check_amount("decimal=.", "`amount`:`3,86`", nullptr);
    check_amount("decimal=,", "`amount`:`1,234`", "1.234");
    check_amount("decimal=,", "`amount`:`1.234`", "1234");
    check_amount("decimal=,", "`amount`:1.234", "1.234");
    check_amount("amount_scale=0.01", "`amount`:798", "7.98");
    check_amount("amount_scale=0.01", "`amount`:92233720368547758", "922337203685477.58");
    check_amount("amount_scale=0.01", "`unit_price`:0.0099,`quantity`:0.5", "0");
    check_amount("", "`unit_price`:0.12345,`quantity`:100", "12.345");
    check_amount("", "`unit_price`:`not read`,`amount`:1", "1");
    check_amount("", "`unit_price`:1e10,`quantity`:1e10", nullptr);
}

static void check_time(const char *keys, const char *value, const char *time)
{
    g_autofree char *event = g_strdup_printf("{`store_id`:`S1`,`amount`:1,`event_time`:%s}", value);
    g_autofree char *expected = time ? g_strdup_printf("sale S1 %s / 1 for 1", time) : g_strdup("bad_value");
    JSON(keys, event, expected);
}

TEST(times_are_read_and_never_guessed)
{
    static const char *const cases[][3] = {
        {"", "`2026-10-31 10:15`", "2026-10-31T10:15:00"},
        {"", "` 2026-10-31T10:14:22.4189999+05:30`", "2026-10-31T04:44:22.418999Z"},
        {"", "`20261031T101422.5Z`", "2026-10-31T10:14:22.500Z"},
        {"", "1793441664", "2026-10-31T10:14:24Z"},
        {"", "`1793441664001`", "2026-10-31T10:14:24.001Z"},
        {"", "1793441664000001", "2026-10-31T10:14:24.000001Z"},
        {"", "1793441664999999999", "2026-10-31T10:14:24.999999Z"},
        {"", "1.793441664418E9", "2026-10-31T10:14:24.418Z"},
        {"", "631151999"},
        {"", "-1793441664"},
        {"", "300000000000"},
        {"", "`03/04/2026 10:00`"},
        {"", "`2026-02-29T10:00:00Z`"},
        {"", "`1899-12-31T23:59:59Z`"},
        {"", "`9999-12-31T23:59:59-01:00`"},
        {"", "`2026-10-31`"},
        {"pipeline.window=1d", "`2026-10-31`", "2026-10-31T00:00:00"},
        {"time_format=%d/%m/%Y %H:%M", "`03/04/2026 9:05`", "2026-04-03T09:05:00"},
        {"time_format=%d/%m/%Y %H:%M", "`31/04/2026 09:05`"},
        {"time_format=%d/%m/%Y %H:%M", "`03/04/26 09:05`"},
        {"time_format=%d/%m %H:%M", "`03/04 09:05`"},
        {"time_format=%m/%d/%y %I:%M:%S.%f %p", "`04/03/26 01:05:06.25 PM`", "2026-04-03T13:05:06.250"},
        {"time_format=%d.%m.%Y %T %z", "`03.04.2026 10:00:00,5 -0230`", "2026-04-03T12:30:00.500Z"},
        {"time_format=%d %b %Y %T %Z", "`3 Apr 2026 10:00:00 GMT`", "2026-04-03T10:00:00Z"},
        {"time_format=%d %b %Y %T %Z", "`3 Apr 2026 10:00:00 IST`"},
        {"time_format=%Y%m%d%H%M%S", "20261031101422", "2026-10-31T10:14:22"},
        {"time_format=%Y%m%d%H%M%S", "20261331101422"},
        {"field.date=day", "`10:15`,`day`:`2026-10-31`", "2026-10-31T10:15:00"},
        {"field.date=day\ntime_format=%Y%m%d %H%M", "115,`day`:20261031", "2026-10-31T01:15:00"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        check_time(cases[i][0], cases[i][1], cases[i][2]);
    JSON("field.date=day", "{`store_id`:1,`amount`:1,`event_time`:`10:15`}",
         "missing_field: date (day) is missing");
}

TEST(csv_is_read_as_people_save_it)
{
    static const char *const files[] = {
        HEADER ROW "tea,3.86",
        HEADER ROW "tea,`3,86`\n,,,\n\n , \n``,``,``,``\n",
        "Sales; October\r\n;;;\r\n AMOUNT "
        ";Category;`Store_ID`;Event_Time\r\n3,86;tea;S1;2026-10-31T10:14:22Z\r\n",
        "sep=|\nevent_time|store_id|category|amount|a,b,c,d,e,f\n2026-10-31T10:14:22Z|S1|tea|3.86|12` "
        "pizza\n",
        "event_time\tstore_id\tnote\tcategory\tamount\t\n2026-10-31T10:14:22Z\tS1\t`two\n``lines```\t "
        "tea\t3.86\n",
        HEADER "\xef\xbb\xbf"
               "EVENT_TIME,store_id,category,amount\n" ROW " `tea` ,3.86\n" HEADER,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        CSV("", files[i], "sale" AT "tea/ 1 for 3.86");
    CSV("", HEADER ROW "`café, ``bio```,1\n" ROW "café,1",
        "sale" AT "café, `bio`/ 1 for 1\nsale" AT "café/ 1 for 1");
    CSV("columns=event_time,store_id,amount\nskip_rows=1",
        "Zeit;Filiale;Betrag\n2026-10-31T10:14:22Z;S1;3,86", "sale" AT "/ 1 for 3.86");

    SCOPED_FIXTURE(fixture, "columns=event_time,store_id,amount");
    g_autofree char *actual =
        fixture_read_message(&fixture, FORMAT_CSV, text_from_string("2026-10-31T10:14:22Z;S1;3,86\n"));
    assert_string_equal(actual, "sale" AT "/ 1 for 3.86");
}

TEST(padded_cells_are_trimmed_for_expressions)
{
    CSV("where=category = 'tea'", HEADER ROW " tea ,1\n" ROW "` tea`,2\n", "sale" AT "tea/ 1 for 1\nignored");
}

TEST(csv_is_never_misread)
{
    CSV("", HEADER ROW "tea,3,86", "malformed: the row has 5 fields for 4 columns; *decimal comma*");
    CSV("", "event_time,store_id,amount,note\n" ROW "3,86,\n" ROW "3", "malformed\nmalformed");
    CSV("", "event_time,store_id,amount,\n" ROW "3,86\n" ROW "3,\n" ROW "3",
        "malformed\nsale" AT "/ 1 for 3\nsale" AT "/ 1 for 3");
    CSV("", HEADER ROW "`tea`s,1\n" ROW "caf\xe9,1\n" ROW "`tea,1", "malformed\nmalformed\nmalformed");
    CSV("", HEADER "event_time,store_id,amount,category\n", "refused: *second header*at byte 36*");
    CSV("field.sku=product", HEADER, "refused: *no column `product`*event_time, store_id, category, amount");
    CSV("", "event_time,store_id,amount,Amount\n", "refused: *two columns called `amount`*");
    CSV("", "event_time,store_id,amount\r" ROW "1\r", "refused: *carriage return*");
}

/* Checks one CSV cell in the amount column.  `expected` is its value, or nullptr if it is rejected. */
static void check_amount_cell(const char *cell, const char *expected)
{
    g_autofree char *file = g_strdup_printf(HEADER ROW "tea,`%s`", cell);
    g_autofree char *event = expected ? g_strconcat("sale" AT "tea/ 1 for ", expected, nullptr) : nullptr;
    CSV("", file, event ?: "bad_value");
}

TEST(formatted_money_is_read)
{
    static const char *const cases[][2] = {
        {"$1,200.00", "1200"},
        {"-$4.50", "-4.5"},
        {"$-4.50", "-4.5"},
        {"€ 3,86", "3.86"},
        {"3,86\u00a0€", "3.86"},
        {"3.86 USD", "3.86"},
        {"EUR 3.86", "3.86"},
        {"R$ 1.200,50", "1200.5"},
        {"12,50 zł", "12.5"},
        {"(2.00)", "-2"},
        {"$ (2.00)", "-2"},
        {"($2.00)", "-2"},
        {"1.00-", "-1"},
        {"'-3.00", "-3"},
        {"\u22124.00", "-4"},
        {"$.50", "0.5"},
        {"$ -", "0"},
        {"50¢"},
        {"2K€"},
        {"$2M"},
        {"3 LBS"},
        {"5%"},
        {"(2.00"},
        {"(-2.00)"},
        {"-1.00-"},
        {"1-2"},
        {"$1 $2"},
        {"$"},
        {"-"},
        {"2.00 CR"},
        {"$1,200"},
        {"#N/A"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        check_amount_cell(cases[i][0], cases[i][1]);
    JSON("", EVENT("`quantity`:`(2)`,`unit_price`:`$1.50`"), "sale" AT "/ -2 for -3");
    JSON("", EVENT("`quantity`:`$2`,`amount`:1"), "bad_value");
}

static struct stream *reopen_file(void *path, GError **error)
{
    return stream_open(path, nullptr, error);
}

/* Decodes `row` as a block of one record and expects a reject, which a new decoder must reject again. */
static void check_ambiguous(const char *keys, struct decoder *decoder, struct block block, const char *row)
{
    g_autofree char *bytes = copy_with_padding(text_from_string(row));
    struct record record = {.bytes = bytes, .size = strlen(row), .position = 100'000};
    block.records = &record;
    block.count = 1;
    struct decoded decoded;
    assert_true(decoder_decode(decoder, &block, &decoded, nullptr));
    assert_int_equal(decoded.events->outcome, EVENT_REJECTED);

    SCOPED_FIXTURE(retry, keys);
    retry.details = true;
    g_autoptr(GString) actual = g_string_new(nullptr);
    fixture_add(&retry, block.format, decoder_get_reject_header(decoder, &block, &record), record, actual);
    assert_like(actual->str, "bad_value: *is ambiguous*");
}

TEST(amount_is_ambiguous_if_a_comma_follows_many_points)
{
    g_autoptr(GString) content = g_string_new(HEADER);
    while (content->len < 200'000)
        g_string_append(content, ROW "a,2.50\n");
    g_string_append(content, ROW "a,\"3,50\"\n");
    g_autofree char *path = nullptr;
    g_close(g_file_open_tmp(nullptr, &path, nullptr), nullptr);
    assert_true(g_file_set_contents(path, content->str, -1, nullptr));
    SCOPED_FIXTURE(fixture, "");
    _Atomic int64_t heartbeat_us = 0;
    struct block block = {.format = FORMAT_CSV,
                          .heartbeat_us = &heartbeat_us,
                          .head = {content->str, 64 << 10},
                          .reopen_content = reopen_file,
                          .reopen_context = path};
    check_ambiguous("", fixture.decoder, block, ROW "a,1.299");
    assert_true(heartbeat_us > 0);
    g_unlink(path);
}

TEST(message_is_ambiguous_after_a_decimal_comma)
{
    static const char keys[] = "columns=event_time,store_id,quantity,amount";
    static const struct {
        enum format format;
        const char *with_comma, *ambiguous;
    } cases[] = {
        {FORMAT_CSV, "1793441664;S1;1;3,50", "1793441664;S1;1;1.299"},
        {FORMAT_CSV, "1793441664;S1;1;1.000,50", "1793441664;S1;1.299;5"},
        {FORMAT_JSON, "{\"event_time\":1793441664,\"store_id\":1,\"amount\":\"3,50\"}",
         "{\"event_time\":1793441664,\"store_id\":1,\"amount\":\"1.299\"}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        SCOPED_FIXTURE(fixture, keys);
        g_autofree char *before =
            fixture_read_message(&fixture, cases[i].format, text_from_string(cases[i].ambiguous));
        assert_like(before, "sale*1.299*");
        g_free(fixture_read_message(&fixture, cases[i].format, text_from_string(cases[i].with_comma)));
        check_ambiguous(keys, fixture.decoder,
                        (struct block){.split = fixture.split, .format = cases[i].format},
                        cases[i].ambiguous);
    }
}

TEST(point_is_ambiguous_among_decimal_commas)
{
    CSV("", HEADER ROW "a,1.299\n" ROW "a,`899,99`\n" ROW "a,0.125\n",
        "bad_value: *`1.299` is ambiguous*set decimal*\nsale" AT "a/ 1 for 899.99\nsale" AT "a/ 1 for 0.125");
    CSV("", HEADER ROW "a,1.299\n" ROW "a,3.50\n", "sale" AT "a/ 1 for 1.299\nsale" AT "a/ 1 for 3.5");
    CSV("", HEADER ROW "a,$09.100\n" ROW "a,`3,5`\n", "sale" AT "a/ 1 for 9.1\nsale" AT "a/ 1 for 3.5");
    CSV("decimal=,", HEADER ROW "a,1.299\n", "sale" AT "a/ 1 for 1299");
    JSON("", EVENT("`amount`:`€1.290`") EVENT("`amount`:1.299") EVENT("`amount`:`1,5`"),
         "bad_value\nsale" AT "/ 1 for 1.299\nsale" AT "/ 1 for 1.5");
}

TEST(null_values_are_absent)
{
    CSV("",
        HEADER ROW "\\N,1\n" ROW " NULL ,1\n" ROW "null,1\n" ROW "`#N/A`,1\n" ROW "`NULL`,1\n" ROW "Null,1",
        "sale" AT "/ 1 for 1\nsale" AT "/ 1 for 1\nsale" AT "/ 1 for 1\nsale" AT "/ 1 for 1\n"
        "sale" AT "NULL/ 1 for 1\nsale" AT "Null/ 1 for 1");
    CSV("", "event_time,store_id,type,quantity,amount\n" ROW "NULL,\\N,2\n" ROW "#N/A,1,2\n" ROW ",#N/A,2",
        "sale" AT "/ 1 for 2\nbad_value\nbad_value");
    CSV("null_values=NA, -1", HEADER ROW "NA,1\n" ROW "NULL,1\n" ROW "#N/A,1\n" ROW "a,-1",
        "sale" AT "/ 1 for 1\nsale" AT "NULL/ 1 for 1\nsale" AT "#N/A/ 1 for 1\nmissing_field");
    CSV("null_values=none", HEADER ROW "NULL,1", "sale" AT "NULL/ 1 for 1");
    CSV("skip=category=null", HEADER ROW "NULL,1", "ignored");
}

TEST(float_identifiers_are_integers)
{
    CSV("",
        "event_time,store_id,sku,amount\n2026-10-31T10:14:22Z,7.0,4011.0,1\n" ROW "042.0,1\n" ROW "v1.0,1",
        "sale 7 2026-10-31T10:14:22Z /4011 1 for 1\nsale" AT "/042.0 1 for 1\nsale" AT "/v1.0 1 for 1");
}

TEST(names_lose_formula_quotes_and_unicode_spaces)
{
    static const char *const cases[][2] = {
        {"=`004011`", "004011"},  {"`=``004011```", "004011"},
        {"4011\u00a0", "4011"},   {"\u3000 \ufeff4011.0\u202f\u200b ", "4011"},
        {"\u00a0", ""},           {"a\u00a0b", "a\u00a0b"},
        {"voilà", "voilà"},       {"お茶", "お茶"},
        {"=`a`&`b`", "=`a`&`b`"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *file = g_strdup_printf("event_time,store_id,sku,amount\n" ROW "%s,1", cases[i][0]);
        g_autofree char *expected = g_strdup_printf("sale" AT "/%s 1 for 1", cases[i][1]);
        CSV("", file, expected);
    }
    CSV("where=category = '01'", HEADER ROW "=`01`,1\n" ROW "01\u00a0,2",
        "sale" AT "01/ 1 for 1\nsale" AT "01/ 1 for 2");

    /* The second event has the layout of the first. */
    JSON("", EVENT("`category`:`café`,`amount`:1") EVENT("`category`:`tea\u00a0`,`amount`:2"),
         "sale" AT "café/ 1 for 1\nsale" AT "tea/ 1 for 2");
}

TEST(unbalanced_quote_rejects_one_row)
{
    static const char file[] = HEADER ROW "`pizza 12\\``,1\n" ROW "tea,2\n" ROW "`a, b`,3\n";
    CSV("", file, "malformed: *set escape = backslash*\nsale" AT "tea/ 1 for 2\nsale" AT "a, b/ 1 for 3");
    CSV("escape=backslash", file,
        "sale" AT "pizza 12`/ 1 for 1\nsale" AT "tea/ 1 for 2\nsale" AT "a, b/ 1 for 3");
    CSV("", HEADER ROW "`pizza,1\n" ROW "tea,2\n" ROW "`a`,3\n",
        "malformed\nsale" AT "tea/ 1 for 2\nsale" AT "a/ 1 for 3");
    CSV("", HEADER ROW "`C:\\`,1\n", "sale" AT "C:\\/ 1 for 1");
    CSV("escape=backslash", HEADER ROW "`a\\`,\nb\\\\`,1\n", "sale" AT "a`,\nb\\/ 1 for 1");
}

static void check_time_cell(const char *keys, const char *cell, const char *expected)
{
    g_autofree char *file = g_strdup_printf(HEADER "`%s`,S1,tea,1", cell);
    g_autofree char *event = g_strdup_printf("sale S1 %s tea/ 1 for 1", expected);
    CSV(keys, file, g_str_has_prefix(expected, "bad_value") ? expected : event);
}

TEST(time_spellings_are_read)
{
    static const char *const cases[][3] = {
        {"", "2026-10-31T11:05:00+01:00[Europe/Paris]", "2026-10-31T10:05:00Z"},
        {"", "2026-10-31\u00a011:05\u2009", "2026-10-31T11:05:00"},
        {"", "20261031100500", "bad_value: *time_format*"},
        {"", "01102026100500", "bad_value: *time_format*"},
        {"time_format=%F %H:%M %p", "2026-10-31 7:05\u202fPM", "2026-10-31T19:05:00"},
        {"time_format=%F %H:%M %p", "2026-10-31 12:05 am", "2026-10-31T00:05:00"},
        {"time_format=%F %H:%M %p", "2026-10-31 19:05 PM", "2026-10-31T19:05:00"},
        {"time_format=%F %H:%M %p", "2026-10-31 19:05 AM", "bad_value"},
        {"time_format=%F %I:%M %p", "2026-10-31 12:05 PM", "2026-10-31T12:05:00"},
        {"time_format=%Y-%m-%dT%H:%M:%SZ", "2026-10-31T10:05:00Z", "2026-10-31T10:05:00Z"},
        {"time_format=%d %b %Y %T GMT", "31 Oct 2026 10:05:00 GMT", "2026-10-31T10:05:00Z"},
        {"time_format=excel", "46326,458333", "2026-10-31T11:00:00"},
        {"time_format=excel", "46326 0.25", "2026-10-31T06:00:00"},
        {"time_format=excel", "46326 9:15", "2026-10-31T09:15:00"},
        {"time_format=excel", "1793441664", "bad_value"},
        {"time_format=epoch_days", "20757", "2026-10-31T00:00:00"},
        {"time_format=local_epoch", "1793441664000", "2026-10-31T10:14:24"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        check_time_cell(cases[i][0], cases[i][1], cases[i][2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_exact),
        cmocka_unit_test(times_are_read_and_never_guessed),
        cmocka_unit_test(csv_is_read_as_people_save_it),
        cmocka_unit_test(padded_cells_are_trimmed_for_expressions),
        cmocka_unit_test(csv_is_never_misread),
        cmocka_unit_test(formatted_money_is_read),
        cmocka_unit_test(amount_is_ambiguous_if_a_comma_follows_many_points),
        cmocka_unit_test(message_is_ambiguous_after_a_decimal_comma),
        cmocka_unit_test(point_is_ambiguous_among_decimal_commas),
        cmocka_unit_test(null_values_are_absent),
        cmocka_unit_test(float_identifiers_are_integers),
        cmocka_unit_test(names_lose_formula_quotes_and_unicode_spaces),
        cmocka_unit_test(unbalanced_quote_rejects_one_row),
        cmocka_unit_test(time_spellings_are_read),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
