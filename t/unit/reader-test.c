/* Seeded random files, cut into ranges anywhere between records, give the records that were written and
 * digests that add up, however they are compressed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>
#include <zlib.h>

#include "common/base/digest.h"
#include "common/base/pack.h"
#include "common/input/record_framer.h"
#include "common/schema/limits.h"

constexpr int SEED = 20270102;
constexpr int ROUNDS = 40;
constexpr int MEMBER_SIZE_MAX = 100000;

struct record_span {
    size_t start, size;
};

struct sample_file {
    enum format format;
    struct buffer content;
    GArray *records;
    char *path;
};

static GRand *generator;

static size_t random_below(size_t limit)
{
    return g_rand_int_range(generator, 0, (int32_t)limit);
}

static void add_letters(struct buffer *out, size_t count, const char *letters)
{
    for (size_t choices = strlen(letters); count; count--)
        buffer_append(out, &letters[random_below(choices)], 1);
}

static void add_value(struct buffer *out, size_t size, int depth)
{
    SCOPED_BUFFER(text);
    add_letters(&text, size, "ab\n\xc1\xdd");
    size_t count = depth < 3 ? random_below(20) : 0;
    msgpack_pack_map(PACKER(out), count + 1);
    pack_text(out, buffer_get_text(&text));
    msgpack_pack_double(PACKER(out), 0.5);
    for (; count; count--) {
        pack_int(out, (int64_t)random_below(1000) << random_below(50));
        if (random_below(10))
            msgpack_pack_ext_with_body(PACKER(out), "seventeen bytes !", random_below(18), 7);
        else
            add_value(out, random_below(40), depth + 1);
    }
}

static void add_record(struct sample_file *sample, size_t size, bool last)
{
    struct buffer *out = &sample->content;
    struct record_span record = {.start = out->size};
    if (sample->format == FORMAT_MSGPACK)
        add_value(out, size, 0);
    else
        add_letters(out, size, "abc,");
    if (sample->format == FORMAT_CSV && size < EVENT_SIZE_MAX / 2 && random_below(3) == 0)
        buffer_append_text(out,
                           text_from_string(random_below(2) ? ",\"two\n\"\"lines\"\"\n\",x" : ",a 12\" pan"));
    record.size = out->size - record.start;
    g_array_append_val(sample->records, record);
    static const char *const endings[] = {"\n", "\r\n", "\n\n", "\n \t\r\n", ""};
    if (sample->format != FORMAT_MSGPACK)
        buffer_append_text(out, text_from_string(endings[random_below(G_N_ELEMENTS(endings) - !last)]));
}

static void write_sample(struct sample_file *sample, bool gzipped)
{
    close(g_file_open_tmp("reader-test-XXXXXX", &sample->path, nullptr));
    for (size_t at = 0, size; at < sample->content.size; at += size) {
        size = 1 + random_below(MEMBER_SIZE_MAX);
        size = MIN(size, sample->content.size - at);
        gzFile member = gzopen(sample->path, gzipped ? "a1" : "aT");
        assert_int_equal(gzwrite(member, sample->content.bytes + at, size), size);
        gzclose(member);
    }
}

/* Reads the records from `first` up to `after` as one range, and returns its digest. */
static uint64_t check_range(const struct sample_file *sample, guint first, guint after)
{
    const struct record_span *written = (const struct record_span *)sample->records->data;
    size_t end = after < sample->records->len ? written[after].start : sample->content.size;
    g_autoptr(Stream) stream = framer_open_stream(sample->path, sample->format, nullptr, nullptr);
    g_autoptr(RecordFramer) framer =
        framer_new(stream, sample->format, (int64_t)written[first].start, (int64_t)end, TAIL_READ);
    for (enum framer_outcome outcome = FRAMER_BUSY; outcome != FRAMER_END;) {
        struct record records[BLOCK_RECORDS_MAX];
        size_t count = 1 + random_below(BLOCK_RECORDS_MAX);
        assert_int_not_equal(outcome = framer_next(framer, records, &count, nullptr), FRAMER_FAILED);
        for (size_t i = 0; i < count; i++, first++) {
            assert_true(first < after);
            assert_int_equal(records[i].position, written[first].start);
            assert_int_equal(records[i].error,
                             written[first].size > EVENT_SIZE_MAX ? RECORD_OVERSIZE : RECORD_OK);
            assert_int_equal(records[i].size, MIN(written[first].size, EVENT_SIZE_MAX));
            assert_int_equal(
                memcmp(records[i].bytes, sample->content.bytes + written[first].start, records[i].size), 0);
            assert_true(sample->format == FORMAT_MSGPACK || (uint8_t)records[i].bytes[records[i].size] < ' ');
        }
    }
    assert_int_equal(first, after);
    assert_int_equal(framer_get_position(framer), end);
    return framer_get_point(framer).digest;
}

static void check_sample(struct sample_file *sample, bool gzipped)
{
    write_sample(sample, gzipped);
    uint64_t sum = 0, whole;
    for (guint first = 0, after; first < sample->records->len; first = after) {
        after = first + 1 + random_below(sample->records->len - first);
        sum += check_range(sample, first, after);
    }
    assert_int_equal(sum, digest_pages(buffer_get_text(&sample->content), 0));
    g_autoptr(Stream) stream = framer_open_stream(sample->path, sample->format, nullptr, nullptr);
    assert_true(framer_digest_range(stream, 0, (int64_t)sample->content.size, &whole, nullptr));
    assert_int_equal(whole, sum);
    assert_false(framer_digest_range(stream, 0, (int64_t)sample->content.size + 1, &whole, nullptr));
    unlink(sample->path);
    g_free(sample->path);
    g_array_unref(sample->records);
    buffer_free(&sample->content);
}

static struct sample_file sample_new(int round)
{
    return (struct sample_file){.format = FORMAT_JSON + round % 3,
                                .records = g_array_new(false, false, sizeof(struct record_span))};
}

static void test_ranges_add_up(void **)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct sample_file sample = sample_new(round);
        for (size_t left = 1 + random_below(2000); left; left--)
            add_record(&sample, 1 + random_below(random_below(500) ? 300 : 300000), left == 1);
        check_sample(&sample, round % 2);
    }
}

static void test_records_at_the_size_limit(void **)
{
    for (int round = 0; round < 3; round++) {
        struct sample_file sample = sample_new(round);
        const size_t sizes[] = {9, EVENT_SIZE_MAX,          EVENT_SIZE_MAX + 1,
                                9, EVENT_SIZE_MAX + 500000, EVENT_SIZE_MAX + 2};
        for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
            add_record(&sample, sizes[i], i + 1 == G_N_ELEMENTS(sizes));
        check_sample(&sample, false);
    }
}

static void test_digest_sees_swapped_pages(void **)
{
    static char pages[3 * DIGEST_PAGE_SIZE];
    pages[DIGEST_PAGE_SIZE] = 1;
    assert_int_not_equal(digest_pages((struct text){pages, 2UL * DIGEST_PAGE_SIZE}, 0),
                         digest_pages((struct text){pages + DIGEST_PAGE_SIZE, 2UL * DIGEST_PAGE_SIZE}, 0));
}

int main(void)
{
    print_message("# seed %d\n", SEED);
    generator = g_rand_new_with_seed(SEED);
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_ranges_add_up),
                                       cmocka_unit_test(test_records_at_the_size_limit),
                                       cmocka_unit_test(test_digest_sees_swapped_pages)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
