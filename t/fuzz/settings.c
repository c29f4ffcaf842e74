/* A settings file.  An error must have a message, and a child process must get the same settings as its
 * parent. */
#include "t/fuzz/file.h"
#include "worker/decode/decoder.h"

static struct settings *parse_settings(GPtrArray *ini)
{
    g_autoptr(GError) error = nullptr;
    struct settings *settings = settings_parse(ini, &error);
    g_assert(settings ? !error : error && *error->message);
    return settings;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GPtrArray) ini = ini_new();
    if (!ini_read(ini, write_input_file(bytes, size), nullptr))
        return 0;
    g_autoptr(Settings) settings = parse_settings(g_steal_pointer(&ini));
    if (!settings)
        return 0;

    SCOPED_BUFFER(packed);
    ini_pack(settings->ini, &packed);
    struct unpacker in = unpacker_from_text(buffer_get_text(&packed));
    g_autoptr(Settings) inherited = parse_settings(ini_unpack(&in));
    g_assert(inherited && !in.failed && inherited->sources->len == settings->sources->len);
    for (guint i = 0; i < settings->sources->len; i++) {
        g_assert(settings_get_source_fingerprint(settings, settings->sources->pdata[i]) ==
                 settings_get_source_fingerprint(inherited, inherited->sources->pdata[i]));
        g_autoptr(GError) error = nullptr;
        decoder_free(decoder_new(settings, settings->sources->pdata[i], &error));
    }
    return 0;
}
