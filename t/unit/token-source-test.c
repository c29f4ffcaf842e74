/* Reading a bearer token from a file or a command. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib/gstdio.h>

#include "common/base/timestamp.h"
#include "common/kafka/token_source.h"

static struct bearer_token token;
static atomic_bool cancelled;

/* Returns the token, or the error's message.  It is valid until the next call. */
static const char *fetch_token(struct token_source source)
{
    g_clear_pointer(&token.value, g_free);
    g_autoptr(GError) error = nullptr;
    if (!token_source_fetch(&source, &cancelled, &token, &error)) {
        assert_null(strstr(error->message, "SECRET"));
        token.value = g_strdup(error->message);
    }
    return token.value;
}

static const char *fetch_from_file(const char *content, gssize size)
{
    g_autofree char *path = nullptr;
    g_close(g_file_open_tmp(nullptr, &path, nullptr), nullptr);
    assert_true(g_file_set_contents_full(path, content, size, G_FILE_SET_CONTENTS_NONE, 0600, nullptr));
    fetch_token((struct token_source){.file = path});
    g_unlink(path);
    return token.value;
}

static const char *fetch_from_command(const char *command)
{
    return fetch_token((struct token_source){.command = command});
}

#define assert_contains(text, expected) assert_non_null(strstr(text, expected))

static void test_accepted_files(void **)
{
    const char *contents[] = {"a-b_c/d+e==", " a-b_c/d+e==\n\n", "\357\273\277a-b_c/d+e==\r\n",
                              "Bearer a-b_c/d+e==\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(contents); i++) {
        assert_string_equal(fetch_from_file(contents[i], -1), "a-b_c/d+e==");
        assert_int_equal(token.expiry_us, TIME_NEVER);
    }
    g_autofree char *longest = g_strnfill(64 << 10, 'x');
    assert_string_equal(fetch_from_file(longest, -1), longest);
}

static void test_refused_files(void **)
{
    const char *contents[] = {"{\"access_token\":\"SECRET\"}", "\"SECRET\"", "SECRET\nSECRET",
                              "SECRET\001a=b"};
    for (size_t i = 0; i < G_N_ELEMENTS(contents); i++)
        assert_contains(fetch_from_file(contents[i], -1), "expected the token alone");
    assert_contains(fetch_from_file("a\0b\0", 4), "expected the token alone");
    assert_contains(fetch_from_file("\n", -1), "the token is empty");
    g_autofree char *too_long = g_strnfill((64 << 10) + 1, 'x');
    assert_contains(fetch_from_file(too_long, -1), "longer than 65536 bytes");
    assert_contains(fetch_token((struct token_source){.file = "/nonexistent/SECRET"}), "No such file");
}

static void test_jwt_expiry(void **)
{
    fetch_from_file("e30.eyJleHAiOjQxMDI0NDQ4MDB9.", -1); /* {"exp":4102444800} */
    assert_int_equal(token.expiry_us, 4102444800 * SECOND_US);
    fetch_from_file("e30.eyJleHAiOjQxMDI0NDQ4MDAuNX0.c2ln", -1); /* {"exp":4102444800.5} */
    assert_int_equal(token.expiry_us, 4102444800 * SECOND_US + SECOND_US / 2);
    assert_contains(fetch_from_file("e30.eyJleHAiOjYwfQ.SECRET", -1), "expired at 1970-01-01T00:01:00Z");
    assert_string_equal(fetch_from_file("a..c", -1), "a..c");
    assert_int_equal(token.expiry_us, TIME_NEVER);
}

static void test_commands(void **)
{
    assert_string_equal(fetch_from_command("echo noise >&2; echo abc | tr a x"), "xbc");
    assert_string_equal(fetch_from_command("echo SECRET; echo SECRET >&2; exit 7"),
                        "token_command: it exited with status 7");
    assert_contains(fetch_from_command("kill -TERM $$"), "killed by signal 15");
    assert_contains(fetch_from_command("yes SECRET"), "printed more than");
    cancelled = true;
    assert_contains(fetch_from_command("sleep 600"), "did not finish");
    cancelled = false;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_accepted_files),
        cmocka_unit_test(test_refused_files),
        cmocka_unit_test(test_jwt_expiry),
        cmocka_unit_test(test_commands),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
