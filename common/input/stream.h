/* A file's content from first byte to last: decompressed if it is gzip or zstd, converted to UTF-8 if an
 * encoding is named, and without a byte order mark.  If its first line ends in a lone CR, every CR reads as
 * LF.  Of a regular file, only what it held when opened is read. */
#pragma once

#include <glib.h>
#include <sys/stat.h>
#include <sys/types.h>

/* An Avro container file counts as compressed: its content is its records, as JSON lines. */

/* Stands for bytes that are not valid in the named encoding.  It is never valid UTF-8. */
constexpr int STREAM_MISENCODED = 0xff;

struct stream;

/* "-" is standard input.  A compressed file that is cut short gives an error with the code ENODATA.  Opening
 * fails for a type that file_type_check() refuses. */
struct stream *stream_open(const char *path, const char *encoding, GError **error);

/* For content that is not text: it is only decompressed. */
struct stream *stream_open_binary(const char *path, GError **error);

/* For content that a stream has already decoded: no decompression or conversion is applied. */
struct stream *stream_open_content(const char *path, GError **error);

/* Returns the bytes read, 0 at the end, or -1. */
ssize_t stream_read(struct stream *stream, char *out, size_t size, GError **error);
void stream_close(struct stream *stream);
typedef struct stream Stream;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_close)

/* Seeks to `offset` in the content of a regular file.  For compressed or converted content, it may stop at an
 * earlier offset, from which the caller must read forward.  Returns the offset reached, or -1. */
int64_t stream_seek(struct stream *stream, int64_t offset, GError **error);

/* The size of the content if seeking in it takes constant time, or else -1. */
int64_t stream_get_seekable_size(const struct stream *stream);

/* The file offset of the first hole at or after `offset`, or -1. */
int64_t stream_find_hole(const struct stream *stream, int64_t offset);

/* Fails unless the file is an Avro container or is empty.  Call it before any seek. */
[[nodiscard]] bool stream_require_avro(const struct stream *stream, GError **error);

bool stream_is_compressed(const struct stream *stream);
bool stream_is_converted(const struct stream *stream);
const struct stat *stream_get_stat(const struct stream *stream);
