/* Seeded properties of decoding: numbers against wide integers, times against libc, CSV against libcsv, and
 * the three formats against each other. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <csv.h>
#include <time.h>

#include "common/schema/limits.h"
#include "t/unit/decode.h"
#include "worker/decode/fields/timestamp_parser.h"

#define WHEN "2026-10-31T10:14:22Z"

/* digits / 10^places */
struct fraction {
    total digits;
    int places;
};

static total power_of_ten(int exponent)
{
    return exponent ? 10 * power_of_ten(exponent - 1) : 1;
}

static struct fraction random_fraction(int digits_max, int places_max)
{
    total digits = 0;
    for (uint32_t count = 1 + random_below(digits_max); count > 0; count--)
        digits = digits * 10 + (random_below(4) ? random_below(10) : 5);
    return (struct fraction){random_below(4) ? digits : -digits, (int)random_below(places_max + 1)};
}

static void write_fraction(GString *out, struct fraction number, bool exponent)
{
    g_string_append_printf(out, "%s%0*lld", number.digits < 0 ? "-" : "", exponent ? 1 : number.places + 1,
                           (long long)ABS(number.digits));
    if (exponent)
        g_string_append_printf(out, "e-%d", number.places);
    else if (number.places)
        g_string_insert_c(out, (gssize)out->len - number.places, '.');
}

static void write_member(GString *out, const char *key, struct fraction number)
{
    const char *quote = random_below(3) ? "" : "\"";
    g_string_append_printf(out, ",\"%s\":%s", key, quote);
    write_fraction(out, number, random_below(5) == 0);
    g_string_append(out, quote);
}

static total rounded(struct fraction number)
{
    if (number.places <= 4)
        return number.digits * power_of_ten(4 - number.places);
    total with_fifth_place = ABS(number.digits) / power_of_ten(number.places - 5);
    return (with_fifth_place + 5) / 10 * (number.digits < 0 ? -1 : 1);
}

static struct fraction product(struct fraction a, struct fraction b)
{
    return (struct fraction){a.digits * b.digits, a.places + b.places};
}

TEST(amounts_are_rounded_once)
{
    static const struct {
        const char *setting;
        struct fraction value;
    } scales[] = {{"", {1, 0}},
                  {"amount_scale=0.01", {1, 2}},
                  {"amount_scale=1e-6", {1, 6}},
                  {"amount_scale=2.5", {25, 1}}};
    for (size_t s = 0; s < G_N_ELEMENTS(scales); s++) {
        SCOPED_FIXTURE(fixture, scales[s].setting);
        for (int i = 0; i < 30000; i++) {
            struct fraction quantity = random_fraction(i % 2 ? 4 : 12, 6),
                            money = random_fraction(i % 3 ? 7 : 18, 7);
            bool priced = random_below(2);
            g_autoptr(GString) event = g_string_new("{\"store_id\":1,\"event_time\":\"" WHEN "\"");
            write_member(event, "quantity", quantity);
            write_member(event, priced ? "unit_price" : "amount", money);

            total amount = rounded(product(priced ? product(money, quantity) : money, scales[s].value));
            g_autoptr(GString) expected = g_string_new("sale 1 " WHEN " /");
            append_decimal(expected, " ", (int64_t)rounded(quantity));
            append_decimal(expected, " for ", (int64_t)amount);
            g_autofree char *actual = fixture_read_message(
                &fixture, FORMAT_JSON, text_from_string(g_string_append_c(event, '}')->str));
            assert_string_equal(actual, ABS(amount) > INT64_MAX ? "bad_value" : expected->str);
        }
    }
}

TEST(iso_times_agree_with_libc_and_with_each_other)
{
    static const struct {
        const char *text;
        int64_t us;
    } fractions[] = {{"", 0}, {".4", 400000}, {".418", 418000}, {".000001", 1}, {".999999999", 999999}},
      zones[] = {{"", 0}, {"Z", 0}, {"Z", 0}, {"+05:30", -330 * MINUTE_US}, {"-08:00", 8 * HOUR_US}};
    static struct month_cache cache;
    for (int i = 0; i < 200000; i++) {
        time_t seconds = ((time_t)random_below(100000) - 24000) * 86400 + random_below(86400);
        size_t fraction = random_below(G_N_ELEMENTS(fractions)), zone = random_below(G_N_ELEMENTS(zones));
        char text[64 + RECORD_PADDING] = {};
        size_t size = strftime(text, 64, random_below(4) ? "%FT%T" : "%F %T", gmtime(&seconds));
        size = g_stpcpy(g_stpcpy(text + size, fractions[fraction].text), zones[zone].text) - text;

        struct timestamp fast = {}, general = {};
        assert_true(time_parse_iso(&cache, (struct text){text, size}, &fast));
        assert_int_equal(fast.us, seconds * SECOND_US + fractions[fraction].us + zones[zone].us);
        assert_int_equal(fast.is_local, zone == 0);

        text[random_below(size)] = "0123456789 :-+.,TZ/!"[random_below(20)];
        size -= random_below(4) ? 0 : random_below(8);
        if (time_parse_iso(&cache, (struct text){text, size}, &fast)) {
            assert_null(time_parse((struct text){text, size}, nullptr, &general));
            assert_true(fast.us == general.us && fast.is_local == general.is_local);
        }
    }
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* strftime() gets each of `formats` */
TEST(formatted_times_agree_with_strptime)
{
    static const char *const formats[] = {"%d/%m/%Y %H:%M", "%m-%d-%Y %T", "%Y%m%d%H%M%S",
                                          "%H.%M on %d.%m.%Y"};
    static struct month_cache cache;
    for (int i = 0; i < 50000; i++) {
        const char *format = RANDOM_OF(formats);
        struct time_layout layout;
        time_layout_compile(&layout, format);
        char bytes[64 + RECORD_PADDING] = {};
        struct text text = {bytes, strftime(bytes, 64, format, gmtime(&(time_t){random_below(UINT32_MAX)}))};
        bool damaged = random_below(2);
        if (damaged)
            bytes[random_below(text.size)] = "0123456789 :/"[random_below(13)];
        struct timestamp fast = {}, general = {};
        if (time_parse_with_layout(&cache, &layout, text, &fast)) {
            assert_null(time_parse(text, format, &general));
            assert_true(fast.us == general.us && fast.is_local == general.is_local);
        } else {
            assert_true(damaged);
        }
    }
}
#pragma GCC diagnostic pop

static void add_libcsv_field(void *bytes, size_t size, void *fields)
{
    append_text(fields, "<", (struct text){bytes, size});
}

static int is_never_space(unsigned char)
{
    return false;
}

static void write_csv_field(GString *row, const char *field, bool quoted)
{
    char cell[1024];
    if (quoted)
        g_string_append_len(row, cell, (gssize)csv_write(cell, sizeof cell, field, strlen(field)));
    else
        g_string_append(row, field);
}

TEST(csv_fields_agree_with_libcsv)
{
    static const char *const fragments[] = {"a", "12", "é", " x", "a\"", "\"", ",", ";", "\n", "\r\n"};
    for (int i = 0; i < 30000; i++) {
        g_autoptr(GString) row = g_string_new("first"), expected = g_string_new(nullptr),
                           actual = g_string_new(nullptr);
        char separator = ",;\t|"[random_below(4)];
        for (uint32_t cells = random_below(6); cells > 0; cells--) {
            bool quoted = random_below(2);
            g_autoptr(GString) field = g_string_new(nullptr);
            for (uint32_t count = random_below(5); count > 0; count--)
                g_string_append(field, fragments[random_below(quoted ? G_N_ELEMENTS(fragments) : 5)]);
            write_csv_field(g_string_append_c(row, separator), field->str, quoted);
        }
        size_t size = g_string_append(row, i % 2 ? "\n" : "\r\n")->len;

        struct csv_parser parser;
        csv_init(&parser, 0);
        csv_set_delim(&parser, separator);
        csv_set_space_func(&parser, is_never_space);
        csv_parse(&parser, row->str, size, add_libcsv_field, nullptr, expected);
        csv_free(&parser);

        struct text fields[8];
        char scratch[1024];
        int count = csv_split(text_from_string(row->str), (struct csv_dialect){.separator = separator},
                              fields, G_N_ELEMENTS(fields), scratch);
        for (int field = 0; field < count; field++)
            append_text(actual, "<", fields[field]);
        assert_string_equal(actual->str, expected->str);
        assert_int_equal(csv_get_row_size((struct text){row->str, size - 1}, ESCAPE_DOUBLE), 0);
        assert_int_equal(
            csv_get_row_size(text_from_string(g_string_append(row, "next,\"row\"\n")->str), ESCAPE_DOUBLE),
            size);
    }
}

/* One event, being written in all three formats. */
struct spellings {
    GString *json, *csv;
    struct buffer packed;
};

static void add_key(struct spellings *it, const char *key)
{
    g_string_append_printf(it->json, "%c\"%s\":", it->json->len ? ',' : '{', key);
    g_string_append(it->csv, it->json->str[it->json->len - strlen(key) - 4] == '{' ? "" : ",");
    if (random_below(4))
        msgpack_pack_str_with_body(PACKER(&it->packed), key, strlen(key));
    else
        pack_text(&it->packed, text_from_string(key));
}

static void add_text(struct spellings *it, const char *key, const char *text)
{
    add_key(it, key);
    g_autoptr(GString) escaped = g_string_new(text);
    g_string_replace(escaped, "\"", "\\\"", 0);
    g_string_append_printf(it->json, "\"%s\"", escaped->str);
    write_csv_field(it->csv, text, strpbrk(text, ",\"") || random_below(8) == 0);
    msgpack_pack_str_with_body(PACKER(&it->packed), text, strlen(text));
}

static void add_number(struct spellings *it, const char *key, struct fraction number)
{
    add_key(it, key);
    g_autoptr(GString) text = g_string_new(nullptr);
    write_fraction(text, number, false);
    g_string_append(it->json, text->str);
    g_string_append(it->csv, text->str);
    if (number.places == 0)
        pack_int(&it->packed, (int64_t)number.digits);
    else if (ABS(number.digits) < 1000000 && random_below(2))
        msgpack_pack_float(PACKER(&it->packed), strtof(text->str, nullptr));
    else
        msgpack_pack_double(PACKER(&it->packed), strtod(text->str, nullptr));
}

static void add_time(struct spellings *it)
{
    static const int64_t units_ms[] = {1, 1000};
    int64_t unit = RANDOM_OF(units_ms), ms = (1793441664000 + random_below(1 << 30)) / unit * unit;
    char iso[TIMESTAMP_STRING_SIZE];
    timestamp_format(ms * 1000, iso);
    uint32_t how = random_below(3);
    if (how == 0) {
        add_number(it, "event_time", (struct fraction){ms / unit, 0});
    } else if (how == 1) {
        add_text(it, "event_time", iso);
    } else {
        add_key(it, "event_time");
        g_string_append_printf(it->json, "\"%s\"", iso);
        g_string_append(it->csv, iso);
        msgpack_pack_timestamp(PACKER(&it->packed), &(msgpack_timestamp){ms / 1000, ms % 1000 * 1000000});
    }
}

TEST(the_formats_give_the_same_events)
{
    static const char *const types[] = {"sale", "Sale", "", "inventory", "footfall", "back", "ping", "what"};
    static const char *const names[] = {
        "S1", " S2 ", "", "café", "12\" pizza", "a,b", "a name of more than thirty-one bytes, é"};
    SCOPED_FIXTURE(fixture,
                   "type.return=back\ntype.ignore=ping\ncolumns=type,event_time,store_id,note,category,sku,"
                   "quantity,amount,unit_price,count");
    int read = 0;
    for (int i = 0; i < 30000; i++) {
        g_autoptr(GString) json = g_string_new(nullptr), csv = g_string_new(nullptr);
        struct spellings it = {json, csv, {}};
        msgpack_pack_map(PACKER(&it.packed), 10);
        add_text(&it, "type", RANDOM_OF(types));
        add_time(&it);
        add_text(&it, "store_id", RANDOM_OF(names));
        add_text(&it, "note", RANDOM_OF(names));
        add_text(&it, "category", RANDOM_OF(names));
        add_number(&it, "sku", random_fraction(18, 0));
        add_number(&it, "quantity", random_fraction(6, 5));
        if (random_below(3))
            add_number(&it, "amount", random_fraction(i % 2 ? 6 : 15, 6));
        else
            add_text(&it, "amount", "");
        add_number(&it, "unit_price", random_fraction(7, 5));
        add_number(&it, "count", random_fraction(3, i % 2));

        g_autofree char *from_json =
            fixture_read_message(&fixture, FORMAT_JSON, text_from_string(g_string_append_c(json, '}')->str));
        g_autofree char *from_csv = fixture_read_message(&fixture, FORMAT_CSV, text_from_string(csv->str));
        g_autofree char *from_packed =
            fixture_read_message(&fixture, FORMAT_MSGPACK, buffer_get_text(&it.packed));
        g_autofree char *cut = fixture_read_message(
            &fixture, FORMAT_MSGPACK, (struct text){it.packed.bytes, 1 + random_below(it.packed.size - 1)});
        assert_string_equal(from_csv, from_json);
        assert_string_equal(from_packed, from_json);
        assert_string_equal(cut, "malformed");
        read += strchr(from_json, ' ') != nullptr;
        buffer_free(&it.packed);
    }
    assert_true(read > 15000);
}

/* `members` holds two encoded map members, which follow a time and a store. */
static void check_packed(struct text members, const char *expected)
{
    SCOPED_FIXTURE(fixture, "skip=void=true\nfield.category=of.a_key_of_more_than_16");
    SCOPED_BUFFER(event);
    buffer_append_text(&event, text_from_string("\x84\252event_time\xb4" WHEN "\250store_id\x01"));
    buffer_append_text(&event, members);
    g_autofree char *actual = fixture_read_message(&fixture, FORMAT_MSGPACK, buffer_get_text(&event));
    assert_string_equal(actual, expected);
}

#define PACKED(members, expected) check_packed((struct text){members, sizeof members - 1}, expected)

TEST(msgpack_nests_as_json_does)
{
    PACKED("\245lines\x93\x82\246amount\x02\243tax\x81\246amount\x09\x81\244void\xc3\x82\246amount\xff\242of"
           "\x81\265a_key_of_more_than_16\241c"
           "\x92\x01\xc0\xd4\x05\x00",
           "receipt 1 " WHEN " / 1 for 2, c/ 1 for -1");
    PACKED("\245lines\x91\x07\245lines\xdc\x00\x01\xde\x00\x01\246amount\x02",
           "receipt 1 " WHEN " / 1 for 2");
    PACKED("\246amount\x01\243sku\xcf\xff\xff\xff\xff\xff\xff\xff\xff",
           "sale 1 " WHEN " /18446744073709551615 1 for 1");
    PACKED("\246amount\x01\245lines\x91\x07", "bad_value");
    PACKED("\246amount\x01\243sku\241\xff", "bad_value");
    PACKED("\246amount\xca\x7f\xc0\x00\x00\241x\xc0", "bad_value");
    PACKED("\246amount\x01\241x\xc1", "malformed");
    PACKED("\246amount\x01\241x\xc0\xc0", "malformed");
    PACKED("\246amount\x01\241x\xdd\xff\xff\xff\xff\x01", "malformed");
    for (int past = 0; past <= 1; past++) {
        g_autofree char *arrays = g_strnfill(NESTING_MAX - 1 + past, '\x91');
        g_autofree char *members = g_strconcat("\246amount\x01\241x", arrays, "\x01", nullptr);
        check_packed(text_from_string(members), past ? "too_large" : "sale 1 " WHEN " / 1 for 1");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amounts_are_rounded_once),
        cmocka_unit_test(iso_times_agree_with_libc_and_with_each_other),
        cmocka_unit_test(formatted_times_agree_with_strptime),
        cmocka_unit_test(csv_fields_agree_with_libcsv),
        cmocka_unit_test(the_formats_give_the_same_events),
        cmocka_unit_test(msgpack_nests_as_json_does),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
