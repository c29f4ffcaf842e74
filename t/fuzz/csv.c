/* CSV as a file with a header to find, as one with `columns`, as one with `escape` and `fill_down`, and as a
 * message. */
#include "t/unit/decode.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct decoder_fixture with_header, without_header, filled;
    if (!with_header.decoder) {
        with_header = fixture_open("field.time=t\nfield.store=s\nskip=v=1");
        without_header = fixture_open("columns=event_time,store_id,category,amount");
        filled =
            fixture_open("field.time=t\nfield.store=s\nescape=backslash\nfill_down=t,s\nfill_down_key=s");
    }
    struct text text = {(const char *)bytes, size};
    g_free(fixture_read_file(&with_header, FORMAT_CSV, text));
    g_free(fixture_read_file(&without_header, FORMAT_CSV, text));
    g_free(fixture_read_file(&filled, FORMAT_CSV, text));
    g_free(fixture_read_message(&without_header, FORMAT_CSV, text));
    return 0;
}
