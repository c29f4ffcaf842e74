/* Which URLs may receive secrets.  The URLs are only parsed; the network is not used. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "coordinator/google/endpoint.h"

static void assert_refused(const char *url, const char *expected_error)
{
    g_autoptr(GError) error = nullptr;
    if (endpoint_parse_secure(url, &(struct endpoint){}, &error) || !strstr(error->message, expected_error))
        fail_msg("%s was not refused with \"%s\"", url, expected_error);
    assert_null(strstr(error->message, "secret"));
}

static void test_accepts_tls_and_loopback(void **)
{
    static const char *const cases[][2] = {
        {"https://host.invalid/path", "host.invalid:443"},
        {"http://127.0.0.1:9050/", "127.0.0.1:9050"},
        {"HTTP://localhost", "localhost:80"},
        {"http://[::1]:9060", "[::1]:9060"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct endpoint endpoint;
        assert_true(endpoint_parse_secure(cases[i][0], &endpoint, nullptr));
        assert_string_equal(endpoint.address, cases[i][1]);
        assert_int_equal(endpoint.encrypted, i == 0);
        assert_int_equal(endpoint.loopback, i != 0);
    }
}

static void test_refuses_remote_plaintext(void **)
{
    assert_refused("http://host.invalid/?secret", "plaintext");
    assert_refused("http://192.0.2.1", "plaintext");
    assert_refused("http://[2001:db8::1]", "plaintext");
    assert_refused("http://127.0.0.1.invalid", "plaintext");
    assert_refused("http://localhost.invalid", "plaintext");
}

static void test_refuses_malformed_urls(void **)
{
    assert_refused("", "expected a URL");
    assert_refused("localhost:9060", "expected a URL");
    assert_refused("file:///key.json", "expected a URL");
    assert_refused("https://user:secret@host.invalid", "expected a URL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_accepts_tls_and_loopback),
        cmocka_unit_test(test_refuses_remote_plaintext),
        cmocka_unit_test(test_refuses_malformed_urls),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
