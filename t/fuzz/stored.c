/* The cursor of common/base/pack.h, which must agree with msgpack-c; and a commit record with a valid
 * checksum and invalid fields. */
#include "common/state/commit.h"

#include <xxhash.h>

static void compare_first_value(struct text input)
{
    struct unpacker number = unpacker_from_text(input), text = number;
    int64_t integer = unpack_int(&number);
    struct text bytes = unpack_text(&text);
    if (number.failed && text.failed)
        return;
    msgpack_unpacked reference;
    size_t size = 0;
    msgpack_unpacked_init(&reference);
    g_assert(msgpack_unpack_next(&reference, input.bytes, input.size, &size) == MSGPACK_UNPACK_SUCCESS);
    g_assert(size == input.size - unpacker_get_remaining(text.failed ? &number : &text).size);
    g_assert(text.failed
                 ? reference.data.via.i64 == integer
                 : text_equal(bytes, (struct text){reference.data.via.bin.ptr, reference.data.via.bin.size}));
    msgpack_unpacked_destroy(&reference);
}

/* Overwrites a valid record with the input, whose first byte is the offset to write at. */
static void read_commit(struct text input)
{
    static struct buffer valid_commit;
    if (!valid_commit.size) {
        g_autoptr(Commit) commit = commit_new(&(struct pipeline_settings){.shards = 1, .timezone = "UTC"});
        commit->head.generation = commit->head.time_us = 1;
        commit_add_store(commit, text_from_string("A"));
        intern_table_add(&commit->categories, text_from_string("tea"));
        commit_pack(commit, &valid_commit);
    }
    size_t fields_size = valid_commit.size - sizeof(uint64_t), offset = (uint8_t)input.bytes[0] % fields_size;
    size_t size = MAX(fields_size, offset + input.size - 1);
    g_autofree char *record = g_malloc(size + sizeof(uint64_t));
    memcpy(record, valid_commit.bytes, fields_size);
    memcpy(record + offset, input.bytes + 1, input.size - 1);
    big_endian_put(record + size, XXH3_64bits(record, size), sizeof(uint64_t));

    g_autoptr(GError) error = nullptr;
    g_autoptr(Commit) commit =
        commit_unpack((struct text){record, size + sizeof(uint64_t)}, "commit", &error);
    g_assert(commit || (input.size > 1 && state_error_is_permanent(error)));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct text input = {(const char *)bytes, size};
    compare_first_value(input);
    if (size)
        read_commit(input);
    return 0;
}

/* Zone names are interned, and GLib leaks its old table on purpose whenever there are 2,048 more. */
const char *__asan_default_options(void) /* NOLINT(*-reserved-identifier,cert-dcl*,*-identifier-naming) */
{
    return "detect_leaks=0";
}
