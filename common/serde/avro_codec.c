#include "common/serde/avro_codec.h"

#include <bzlib.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <snappy-c.h>
#include <zstd.h>
#include <zstd_errors.h>

constexpr size_t OUTPUT_STEP = 256 << 10;

static bool copy_block(struct text block, struct buffer *out)
{
    buffer_append_text(out, block);
    return true;
}

static bool decompress_deflate(struct text block, struct buffer *out)
{
    g_autofree struct inflate_state *state = g_new(struct inflate_state, 1);
    isal_inflate_init(state);
    state->next_in = (uint8_t *)block.bytes;
    state->avail_in = block.size;
    int code;
    do {
        state->next_out = (uint8_t *)buffer_reserve(out, state->avail_out = OUTPUT_STEP);
        code = isal_inflate(state);
        out->size += OUTPUT_STEP - state->avail_out;
    } while (code >= 0 && state->block_state != ISAL_BLOCK_FINISH && !state->avail_out &&
             out->size <= AVRO_BLOCK_SIZE_MAX);
    return code >= 0 && state->block_state == ISAL_BLOCK_FINISH;
}

/* The block ends with the CRC-32 of its content. */
static bool decompress_snappy(struct text block, struct buffer *out)
{
    uint32_t checksum;
    size_t size;
    if (block.size < sizeof checksum)
        return false;
    block.size -= sizeof checksum;
    memcpy(&checksum, block.bytes + block.size, sizeof checksum);
    if (snappy_uncompressed_length(block.bytes, block.size, &size) != SNAPPY_OK || size > AVRO_BLOCK_SIZE_MAX)
        return false;
    char *content = buffer_reserve(out, size);
    out->size += size;
    return snappy_uncompress(block.bytes, block.size, content, &size) == SNAPPY_OK &&
           crc32_gzip_refl(0, (const uint8_t *)content, size) == be32toh(checksum);
}

/* The other libraries decompress in one call, which is repeated with twice the capacity until the output
 * fits. */
enum attempt { ATTEMPT_DONE, ATTEMPT_FULL, ATTEMPT_FAILED };
typedef enum attempt attempt_function(struct text block, char *out, size_t *size);

static bool decompress_growing(attempt_function *attempt, struct text block, struct buffer *out)
{
    for (size_t capacity = OUTPUT_STEP; capacity <= AVRO_BLOCK_SIZE_MAX; capacity *= 2) {
        size_t size = capacity;
        enum attempt result = attempt(block, buffer_reserve(out, capacity), &size);
        out->size += result == ATTEMPT_DONE ? size : 0;
        if (result != ATTEMPT_FULL)
            return result == ATTEMPT_DONE;
    }
    return false;
}

static enum attempt attempt_zstd(struct text block, char *out, size_t *size)
{
    *size = ZSTD_decompress(out, *size, block.bytes, block.size);
    return !ZSTD_isError(*size)                                      ? ATTEMPT_DONE
           : ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall ? ATTEMPT_FULL
                                                                     : ATTEMPT_FAILED;
}

static enum attempt attempt_bzip2(struct text block, char *out, size_t *size)
{
    unsigned narrow_size = *size;
    int code = BZ2_bzBuffToBuffDecompress(out, &narrow_size, (char *)block.bytes, block.size, false, 0);
    *size = narrow_size;
    return code == BZ_OK ? ATTEMPT_DONE : code == BZ_OUTBUFF_FULL ? ATTEMPT_FULL : ATTEMPT_FAILED;
}

static enum attempt attempt_xz(struct text block, char *out, size_t *size)
{
    size_t capacity = *size;
    *size = 0;
    lzma_ret code = lzma_stream_buffer_decode(&(uint64_t){2 * AVRO_BLOCK_SIZE_MAX}, 0, nullptr,
                                              (const uint8_t *)block.bytes, &(size_t){}, block.size,
                                              (uint8_t *)out, size, capacity);
    return code == LZMA_OK ? ATTEMPT_DONE : code == LZMA_BUF_ERROR ? ATTEMPT_FULL : ATTEMPT_FAILED;
}

static bool decompress_zstd(struct text block, struct buffer *out)
{
    return decompress_growing(attempt_zstd, block, out);
}

static bool decompress_bzip2(struct text block, struct buffer *out)
{
    return decompress_growing(attempt_bzip2, block, out);
}

static bool decompress_xz(struct text block, struct buffer *out)
{
    return decompress_growing(attempt_xz, block, out);
}

avro_codec *avro_find_codec(struct text name)
{
    static const struct {
        const char *name;
        avro_codec *decompress;
    } codecs[] = {{"null", copy_block},          {"deflate", decompress_deflate},
                  {"snappy", decompress_snappy}, {"zstandard", decompress_zstd},
                  {"bzip2", decompress_bzip2},   {"xz", decompress_xz}};
    for (size_t i = 0; i < G_N_ELEMENTS(codecs); i++)
        if (text_equal(name, text_from_string(codecs[i].name)))
            return codecs[i].decompress;
    return nullptr;
}
