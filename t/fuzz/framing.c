/* A file, gzipped or not, cut into records; the first byte picks its format and encoding.  Read as two ranges
 * that meet at a record, it must give the same records and digest as it did whole. */
#include "common/base/digest.h"
#include "common/input/record_framer.h"
#include "t/fuzz/file.h"

struct input {
    const char *path, *encoding;
    enum format format;
};

struct range_summary {
    uint64_t records, digest; /* sums of hashes */
    int64_t last_start, end;
};

static bool read_range(struct input input, int64_t start, int64_t end, struct range_summary *found)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Stream) stream = framer_open_stream(input.path, input.format, input.encoding, &error);
    if (!stream)
        return false;
    g_autoptr(RecordFramer) framer = framer_new(stream, input.format, start, end, TAIL_READ);
    for (enum framer_outcome outcome = FRAMER_BUSY; outcome != FRAMER_END;) {
        struct record records[3];
        size_t count = G_N_ELEMENTS(records);
        if ((outcome = framer_next(framer, records, &count, &error)) == FRAMER_FAILED)
            return false;
        for (const struct record *record = records; record < records + count; record++) {
            g_assert(input.format == FORMAT_MSGPACK || (uint8_t)record->bytes[record->size] < ' ');
            (void)*(volatile const char *)&record->bytes[record->size + RECORD_PADDING - 1];
            found->records += digest_text((struct text){record->bytes, record->size}) ^ record->position;
            found->last_start = record->position;
        }
    }
    found->digest += framer_get_point(framer).digest;
    found->end = framer_get_position(framer);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const encodings[] = {nullptr, nullptr, "UTF-16LE", "CP1252"};
    if (size == 0)
        return 0;
    struct input input = {write_input_file(bytes + 1, size - 1), encodings[bytes[0] / 3 % 4],
                          FORMAT_JSON + bytes[0] % 3};
    struct range_summary whole = {}, parts = {};
    if (!read_range(input, 0, FRAMER_NO_END, &whole) || whole.last_start == 0)
        return 0;
    g_assert(read_range(input, 0, whole.last_start, &parts) &&
             read_range(input, whole.last_start, whole.end, &parts));
    g_assert(parts.records == whole.records && parts.digest == whole.digest);
    return 0;
}
