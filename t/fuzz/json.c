/* JSON as a message and as a file.  jansson must agree on what is malformed, and a scanner that has seen the
 * event must read it as it did the first time.  So must a decoder that has learned the layout of a similar
 * event. */
#include <jansson.h>

#include "t/unit/decode.h"

/* Compares the input, and a valid event of which the input's first pairs of bytes each replace one byte. */
static void check_layout(struct text input)
{
    static const char model[] =
        "{\"event_id\":\"e-101\",\"type\":\"sale\",\"event_time\":\"2026-10-31T10:14:22.418Z\","
        "\"store_id\":\"S101\",\"note\":\"a\\\"\\u00e9 é\",\"category\":\"dairy\",\"sku\":4011,"
        "\"quantity\":\"-12\",\"amount\":17.98}";
    static struct decoder_fixture learning, scanning;
    if (!learning.decoder) {
        learning = fixture_open("pipeline.dedupe=1h\ndecimal=.");
        scanning = fixture_open("pipeline.dedupe=1h\ndecimal=.");
        g_free(fixture_read_message(&learning, FORMAT_JSON, text_from_string(model)));
    }
    decoder_start_validation(scanning.decoder); /* which turns layouts off */
    char variant[sizeof model];
    memcpy(variant, model, sizeof model);
    for (size_t i = 0; i + 1 < MIN(input.size, 6); i += 2)
        variant[(uint8_t)input.bytes[i] % (sizeof model - 1)] = input.bytes[i + 1];
    struct text texts[] = {{variant, sizeof model - 1}, input};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *actual = fixture_read_message(&learning, FORMAT_JSON, texts[i]);
        g_autofree char *expected = fixture_read_message(&scanning, FORMAT_JSON, texts[i]);
        g_assert(strcmp(actual, expected) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct decoder_fixture fixture;
    if (!fixture.decoder)
        fixture = fixture_open(
            "field.sku=item.code\nskip=void=true\ntype.return=back\npipeline.dedupe=1h\ndecimal=.\n"
            "field.return_lines=item[1], lines[].lines\nexpr.category=$.lines[].category || sku[0]");
    struct text text = {(const char *)bytes, size};
    g_autofree char *first = fixture_read_message(&fixture, FORMAT_JSON, text);
    g_autofree char *again = fixture_read_message(&fixture, FORMAT_JSON, text);
    g_assert(strcmp(first, again) == 0);
    check_layout(text);
    g_free(fixture_read_file(&fixture, FORMAT_JSON, text));

    json_error_t error;
    json_t *event = json_loadb(text.bytes, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    /* jansson has limits of its own, refuses a byte order mark, and overlooks a NUL after a number or word.
     */
    bool comparable = *first && strcmp(first, "too_large") != 0 && bytes[0] != 0xef &&
                      !memchr(bytes, 0, size) &&
                      (event || (json_error_code(&error) != json_error_numeric_overflow &&
                                 json_error_code(&error) != json_error_null_byte_in_key));
    g_assert(!comparable || json_is_object(event) == (strcmp(first, "malformed") != 0));
    json_decref(event);
    return 0;
}
