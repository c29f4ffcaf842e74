/* Checks the decoder against examples.  To spare the backslashes, a backtick stands for a double quote. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "t/unit/decode.h"

#define WHEN "`event_time`:`2026-10-31T10:14:22Z`"
#define EVENT(rest) "{" WHEN ",`store_id`:`S1`," rest "}\n"
#define AT " S1 2026-10-31T10:14:22Z "
#define HEADER "event_time,store_id,category,amount\n"
#define ROW "2026-10-31T10:14:22Z,S1,"

static inline char *replace_backticks(const char *text)
{
    return g_strdelimit(g_strdup(text), "`", '"');
}

/* `expected` may hold a * for any text.  It is matched against details too if it holds ": ". */
static inline void assert_like(const char *actual, const char *expected)
{
    g_autofree char *pattern = replace_backticks(expected);
    assert_non_null(actual);
    if (!g_pattern_match_simple(pattern, actual))
        assert_string_equal(actual, pattern);
}

static inline void check_decoded(enum format format, const char *keys, const char *file, const char *expected)
{
    SCOPED_FIXTURE(fixture, keys);
    assert_non_null(fixture.decoder);
    fixture.details = strstr(expected, ": ");
    g_autofree char *content = replace_backticks(file);
    /* In the second pass, the JSON scanner uses its cached patterns. */
    for (int pass = 0; pass < 2; pass++) {
        g_autofree char *actual = fixture_read_file(&fixture, format, text_from_string(content));
        assert_like(actual, expected);
    }
}

#define JSON(...) check_decoded(FORMAT_JSON, __VA_ARGS__)
#define CSV(...) check_decoded(FORMAT_CSV, __VA_ARGS__)
