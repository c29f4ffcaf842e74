/* MessagePack as a message, with validation on, so that its keys are listed too. */
#include "t/unit/decode.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct decoder_fixture fixture;
    if (!fixture.decoder)
        fixture =
            fixture_open("field.sku=item.code\nskip=void=true\namount_scale=0.01\npipeline.dedupe=1h\n"
                         "field.return_lines=lines[].lines\nexpr.category=$.lines[].category || sku[0]");
    decoder_start_validation(fixture.decoder);
    g_free(fixture_read_message(&fixture, FORMAT_MSGPACK, (struct text){(const char *)bytes, size}));
    g_free(decoder_get_validation_error(fixture.decoder));
    return 0;
}
