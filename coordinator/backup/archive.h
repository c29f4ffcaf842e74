/* The backup file format: a magic line, a version byte, and blocks.
 *
 * A block is its type (1 byte), its compressed size (4 bytes), a zstd frame, and an XXH3 of those three (8
 * bytes) seeded with the previous block's checksum.  A reader therefore detects a changed, missing or
 * reordered block, and a file that ends before BLOCK_END. */
#pragma once

#include <zstd.h>

#include "common/state/fields.h"

constexpr int ARCHIVE_FORMAT = 2;
constexpr size_t BLOCK_BYTES = 1 << 20; /* the target size; one large row may exceed it */

/* BLOCK_COMMIT is first and BLOCK_END last.  Each is MessagePack. */
enum block_type : uint8_t {
    BLOCK_COMMIT = 0, /* struct archive_head, and the commit record as text */
    BLOCK_FILE = 1,   /* a subdirectory of the state, a file name, and the next chunk of that file */
    BLOCK_ROWS = 2,   /* a sorted run that continues the previous block's */
    BLOCK_END = 3,
    BLOCK_FILE_INDEX = 4, /* rows of the index store; since format 2 */
};

struct archive_head {
    int64_t origin; /* the generation with which this state began; a restore keeps it */
    int64_t time_us;
    int64_t slice_index, slice_count; /* only for the name; the commit record stores them */
};
#define ARCHIVE_HEAD_FIELDS(it) &(it)->origin, &(it)->time_us

/* Initially zeroed except for `fd` and `name`, which the caller owns. */
struct archive {
    int fd;
    const char *name; /* for errors */
    int64_t bytes;    /* read or written so far */
    uint64_t checksum;
    struct buffer packed;
    ZSTD_CCtx *compressor;
};

void archive_clear(struct archive *archive);
typedef struct archive Archive;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Archive, archive_clear)

[[nodiscard]] bool archive_write(struct archive *archive, enum block_type type, struct text block,
                                 GError **error);

/* Reads the next block into `block`.  Fails if any data follows BLOCK_END. */
[[nodiscard]] bool archive_read(struct archive *archive, enum block_type *type, struct buffer *block,
                                GError **error);

/* Sets `*error` to say that the backup is damaged, and returns false.  `predicate` follows the word "it". */
[[nodiscard]] bool archive_set_damaged_error(const struct archive *archive, const char *predicate,
                                             GError **error);
