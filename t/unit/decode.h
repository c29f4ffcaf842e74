/* Runs a decoder as a source would, and writes what comes out as text that a test can compare. */
#pragma once

#include "common/base/decimal.h"
#include "common/input/csv.h"
#include "worker/decode/decoder.h"

struct decoder_fixture {
    struct settings *settings;
    struct decoder *decoder; /* nullptr if the settings are refused */
    GError *error;
    uint64_t split; /* incremented for each file and message */
    bool details;   /* show the detail after a reject's reason */
};

/* `keys` are lines of KEY=VALUE for the source; those of [pipeline] start with "pipeline.", and those of a
 * declared table with "table.". */
static inline struct decoder_fixture fixture_open(const char *keys)
{
    GPtrArray *ini = ini_new();
    ini_set(ini, "source tills", "kind", "file", "test");
    ini_set(ini, "source tills", "path", "/events", "test");
    g_auto(GStrv) lines = g_strsplit(keys, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) pair = g_strsplit(*line, "=", 2);
        if (g_str_has_prefix(*line, "pipeline.")) {
            ini_set(ini, "pipeline", pair[0] + strlen("pipeline."), pair[1], "test");
        } else if (g_str_has_prefix(*line, "table.")) {
            ini_set(ini, "table items", pair[0] + strlen("table."), pair[1], "test");
            ini_set(ini, "table items", "measure.line_count", "count(*)", "test");
        } else {
            ini_set(ini, "source tills", pair[0], pair[1], "test");
        }
    }
    struct decoder_fixture fixture = {};
    if ((fixture.settings = settings_parse(ini, &fixture.error)))
        fixture.decoder = decoder_new(fixture.settings, fixture.settings->sources->pdata[0], &fixture.error);
    return fixture;
}

static inline void fixture_close(struct decoder_fixture *fixture)
{
    decoder_free(fixture->decoder);
    if (fixture->settings)
        settings_free(fixture->settings);
    g_clear_error(&fixture->error);
}

#define SCOPED_FIXTURE(name, keys)                                                                           \
    [[gnu::cleanup(fixture_close)]] struct decoder_fixture name = fixture_open(keys)

/* Copies `text` with exactly RECORD_PADDING bytes after it, chosen to look like the continuation of a token
 * or an event. */
static inline char *copy_with_padding(struct text text)
{
    static const char next[] = "\n}]\"1,\"amount\":1}";
    char *copy = g_malloc(text.size + RECORD_PADDING);
    memset(mempcpy(copy, text.size ? text.bytes : "", text.size), '7', RECORD_PADDING);
    memcpy(copy + text.size, next, sizeof next - 1);
    return copy;
}

static inline void append_decimal(GString *out, const char *before, int64_t value)
{
    char text[DECIMAL_STRING_SIZE];
    size_t size = decimal_format(value, text);
    while (text[size - 1] == '0')
        size--;
    g_string_append_printf(out, "%s%.*s", before, (int)(size - (text[size - 1] == '.')), text);
}

static inline void append_text(GString *out, const char *before, struct text text)
{
    g_string_append_len(g_string_append(out, before), text.size ? text.bytes : "", (gssize)text.size);
}

/* Such as: sale S1 2026-10-31T10:14:22Z dairy/4011 2 for 7.98 */
static inline void append_event(GString *out, const struct decoder_fixture *fixture,
                                const struct decoded *decoded)
{
    static const char *const types[] = {"sale", "inventory", "footfall"};
    const struct event *event = decoded->events;
    if (event->outcome == EVENT_REJECTED) {
        g_assert(g_utf8_validate(event->detail, -1, nullptr));
        g_string_append(out, reason_get_name(event->reason));
        if (fixture->details)
            g_string_append_printf(out, ": %s", event->detail);
    }
    if (event->outcome != EVENT_READ) {
        g_string_append(out, event->outcome == EVENT_IGNORED ? "ignored" : "");
        return;
    }
    char time[TIMESTAMP_STRING_SIZE];
    size_t time_size = timestamp_format(event->time.us, time) - event->time.is_local;
    g_string_append(out, event->receipt ? "receipt" : types[event->type]);
    append_text(out, " ", event->store);
    append_text(out, " ", (struct text){time, time_size});
    if (event->id.size)
        append_text(out, " #", event->id);
    if (event->type == EVENT_FOOTFALL)
        g_string_append_printf(out, " %" G_GINT64_FORMAT, event->count);
    for (uint32_t i = 0; i < event->line_count; i++) {
        const struct event_line *line = &decoded->lines[event->first_line + i];
        append_text(out, i ? ", " : " ", line->category);
        append_text(out, "/", line->sku);
        append_decimal(out, " ", line->quantity);
        append_decimal(out, " for ", line->amount);
    }
}

/* Returns false if the whole file is refused. */
static inline bool fixture_add(struct decoder_fixture *fixture, enum format format, struct text head,
                               struct record record, GString *out)
{
    g_autofree char *bytes = copy_with_padding((struct text){record.bytes, record.size});
    record.bytes = bytes;
    struct block block = {
        .split = fixture->split, .format = format, .head = head, .records = &record, .count = 1};
    struct decoded decoded;
    g_autoptr(GError) error = nullptr;
    if (!decoder_decode(fixture->decoder, &block, &decoded, &error)) {
        g_string_printf(out, "refused: %s", error->message);
        return false;
    }
    if (out->len && decoded.events->outcome != EVENT_NONE)
        g_string_append_c(out, '\n');
    append_event(out, fixture, &decoded);
    return true;
}

static inline char *fixture_read_message(struct decoder_fixture *fixture, enum format format,
                                         struct text message)
{
    GString *out = g_string_new(nullptr);
    fixture->split++;
    fixture_add(fixture, format, (struct text){},
                (struct record){.bytes = message.bytes, .size = message.size}, out);
    return g_string_free(out, false);
}

/* One line of text for each event. */
static inline char *fixture_read_file(struct decoder_fixture *fixture, enum format format, struct text file)
{
    GString *out = g_string_new(nullptr);
    const struct source_settings *source = fixture->settings->sources->pdata[0];
    fixture->split++;
    for (size_t at = 0, size; at < file.size; at += size) {
        struct text rest = {file.bytes + at, file.size - at};
        const char *newline = memchr(rest.bytes, '\n', rest.size);
        size = format == FORMAT_CSV ? csv_get_row_size(rest, source->escape)
               : newline            ? (size_t)(newline + 1 - rest.bytes)
                                    : 0;
        struct record record = {
            .bytes = rest.bytes, .size = size ? size - 1 : rest.size, .position = (int64_t)at};
        size = size ? size : rest.size;
        if (!fixture_add(fixture, format, (struct text){file.bytes, MIN(file.size, 64 << 10)}, record, out))
            break;
    }
    return g_string_free(out, false);
}

/* The same sequence on every run. */
static inline uint32_t random_below(uint32_t limit)
{
    static GRand *source;
    source = source ? source : g_rand_new_with_seed(20261031);
    return g_rand_int(source) % limit;
}

#define RANDOM_OF(array) (array)[random_below(G_N_ELEMENTS(array))]
#define TEST(name) static void name(void **)
