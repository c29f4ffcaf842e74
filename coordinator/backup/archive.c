#include "coordinator/backup/archive.h"

#include <xxhash.h>

#include "common/base/log.h"
#include "common/state/durable.h"
#include "common/state/row.h"

constexpr int SIZE_BYTES = 4;
constexpr int PREFIX_BYTES = 1 + SIZE_BYTES;
constexpr int CHECKSUM_BYTES = 8;
constexpr int BLOCK_BYTES_MAX = 256 << 20;

static const char magic[] = "tillring backup\n"; /* in the file, the version byte replaces the NUL */

void archive_clear(struct archive *archive)
{
    buffer_free(&archive->packed);
    ZSTD_freeCCtx(archive->compressor);
}

bool archive_set_damaged_error(const struct archive *archive, const char *predicate, GError **error)
{
    return error_set(error, "the backup \"%s\" is damaged: it %s", archive->name, predicate);
}

static bool write_bytes(struct archive *archive, struct text bytes, GError **error)
{
    archive->bytes += (int64_t)bytes.size;
    return write_all(archive->fd, bytes) || error_set_errno(error, "could not write \"%s\"", archive->name);
}

bool archive_write(struct archive *archive, enum block_type type, struct text block, GError **error)
{
    INVARIANT(ZSTD_compressBound(block.size) <= BLOCK_BYTES_MAX);
    if (!archive->compressor) {
        archive->compressor = ZSTD_createCCtx();
        if (!write_bytes(archive, text_from_string(magic), error) ||
            !write_bytes(archive, (struct text){&(char){ARCHIVE_FORMAT}, 1}, error))
            return false;
    }
    size_t capacity = ZSTD_compressBound(block.size);
    char *out = buffer_reserve(&archive->packed, PREFIX_BYTES + capacity + CHECKSUM_BYTES);
    size_t size =
        ZSTD_compressCCtx(archive->compressor, out + PREFIX_BYTES, capacity, block.bytes, block.size, 1);
    if (ZSTD_isError(size))
        return error_set(error, "could not compress \"%s\": %s", archive->name, ZSTD_getErrorName(size));
    out[0] = (char)type;
    big_endian_put(out + 1, size, SIZE_BYTES);
    archive->checksum = XXH3_64bits_withSeed(out, PREFIX_BYTES + size, archive->checksum);
    big_endian_put(out + PREFIX_BYTES + size, archive->checksum, CHECKSUM_BYTES);
    return write_bytes(archive, (struct text){out, PREFIX_BYTES + size + CHECKSUM_BYTES}, error);
}

/* Appends `size` bytes of the file to `archive->packed`. */
static bool read_bytes(struct archive *archive, size_t size, GError **error)
{
    while (size > 0) {
        ssize_t read_size =
            TEMP_FAILURE_RETRY(read(archive->fd, buffer_reserve(&archive->packed, size), size));
        if (read_size < 0)
            return error_set_errno(error, "could not read \"%s\"", archive->name);
        if (read_size == 0)
            return archive_set_damaged_error(archive, "is incomplete", error);
        archive->packed.size += read_size;
        archive->bytes += read_size;
        size -= read_size;
    }
    return true;
}

static bool read_version(struct archive *archive, GError **error)
{
    if (!read_bytes(archive, sizeof magic, error))
        return false;
    if (memcmp(archive->packed.bytes, magic, strlen(magic)) != 0)
        return error_set(error, "\"%s\" is not a tillring backup, or its start is damaged", archive->name);
    int format = (uint8_t)archive->packed.bytes[strlen(magic)];
    return (format >= 1 && format <= ARCHIVE_FORMAT) ||
           error_set(error, "the backup \"%s\" has format %d, and this tillring reads formats up to %d",
                     archive->name, format, ARCHIVE_FORMAT);
}

static bool read_frame(struct archive *archive, struct text *frame, GError **error)
{
    struct buffer *packed = &archive->packed;
    packed->size = 0;
    if (!read_bytes(archive, PREFIX_BYTES, error))
        return false;
    size_t size = big_endian_get(packed->bytes + 1, SIZE_BYTES);
    if (size > BLOCK_BYTES_MAX)
        return archive_set_damaged_error(archive, "fails its checksum", error);
    if (!read_bytes(archive, size + CHECKSUM_BYTES, error))
        return false;
    *frame = (struct text){packed->bytes + PREFIX_BYTES, size};
    archive->checksum = XXH3_64bits_withSeed(packed->bytes, PREFIX_BYTES + size, archive->checksum);
    return archive->checksum == big_endian_get(frame->bytes + size, CHECKSUM_BYTES) ||
           archive_set_damaged_error(archive, "fails its checksum", error);
}

bool archive_read(struct archive *archive, enum block_type *type, struct buffer *block, GError **error)
{
    struct text frame = {};
    if ((archive->bytes == 0 && !read_version(archive, error)) || !read_frame(archive, &frame, error))
        return false;
    *type = (uint8_t)archive->packed.bytes[0];
    size_t size = ZSTD_getFrameContentSize(frame.bytes, frame.size);
    block->size = 0;
    if (*type > BLOCK_FILE_INDEX || size > BLOCK_BYTES_MAX ||
        ZSTD_decompress(buffer_reserve(block, size), size, frame.bytes, frame.size) != size)
        return archive_set_damaged_error(archive, "has a block that cannot be read", error);
    block->size = size;
    return *type != BLOCK_END || !read_bytes(archive, 1, nullptr) ||
           archive_set_damaged_error(archive, "goes on past its end", error);
}
