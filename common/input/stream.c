/* Each layer pulls from the one before: the descriptor, decompression, an Avro container, conversion, and the
 * first line, which is read ahead.  A layer with nothing to do reads straight into the caller's buffer. */
#include "common/input/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/buffer.h"
#include "common/base/log.h"
#include "common/input/file_type.h"
#include "common/serde/avro_container.h"

constexpr int INPUT_SIZE = 64 << 10;
constexpr int AHEAD_STEP = 512;
constexpr int AHEAD_MAX = 64 << 10;
constexpr int PIPE_SIZE = 1 << 20;

enum content_mode { MODE_TEXT, MODE_BINARY, MODE_VERBATIM };

/* A layer's input buffer, and how much of it is consumed. */
struct pending {
    struct buffer buffer;
    size_t used;
};

struct gunzip {
    enum { GZIP_BETWEEN_MEMBERS, GZIP_HEADER, GZIP_BODY } part;
    struct isal_gzip_header header;
    struct inflate_state state;
};

struct stream {
    char *path;
    int fd;
    struct stat status;
    enum content_mode content_mode;
    bool has_cr_newlines;
    int64_t file_offset, content_offset;
    size_t bom_size;
    struct gunzip *gunzip;
    ZSTD_DStream *zstd;
    bool is_in_zstd_frame;
    struct avro_container *avro;
    GIConv converter;
    size_t unit_size; /* the encoding's code unit: the bytes to skip after invalid input */
    struct pending raw, encoded, converted, ahead;
};

typedef ssize_t layer_read(struct stream *stream, char *out, size_t size, GError **error);

static size_t pending_size(const struct pending *pending)
{
    return pending->buffer.size - pending->used;
}

static char *pending_bytes(const struct pending *pending)
{
    return pending->buffer.bytes + pending->used;
}

static bool pending_starts_with(const struct pending *pending, const char *start)
{
    return pending_size(pending) >= strlen(start) &&
           memcmp(pending_bytes(pending), start, strlen(start)) == 0;
}

static ssize_t pending_take(struct pending *pending, char *out, size_t size)
{
    size = MIN(size, pending_size(pending));
    memcpy(out, pending_bytes(pending), size);
    pending->used += size;
    return (ssize_t)size;
}

static ssize_t pending_pull(struct pending *pending, layer_read *layer, struct stream *stream, size_t size,
                            GError **error)
{
    if (pending->used)
        memmove(pending->buffer.bytes, pending_bytes(pending), pending_size(pending));
    pending->buffer.size -= pending->used;
    pending->used = 0;
    ssize_t read_count = layer(stream, buffer_reserve(&pending->buffer, size), size, error);
    pending->buffer.size += MAX(read_count, 0);
    return read_count;
}

static ssize_t read_descriptor(struct stream *stream, char *out, size_t size, GError **error)
{
    bool regular = S_ISREG(stream->status.st_mode);
    if (regular)
        size = CLAMP(stream->status.st_size - stream->file_offset, 0, (int64_t)size);
    while (size) {
        ssize_t read_count =
            regular ? pread(stream->fd, out, size, stream->file_offset) : read(stream->fd, out, size);
        if (read_count >= 0) {
            stream->file_offset += read_count;
            return read_count;
        }
        if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = stream->fd, .events = POLLIN}, 1, -1);
        } else if (errno != EINTR) {
            error_set_errno(error, "could not read \"%s\"", stream->path);
            return -1;
        }
    }
    return 0;
}

/* Decompresses buffered input, up to the end of one header or body.  Returns the output size, or -1 for
 * corrupt data. */
static ssize_t gunzip_step(struct gunzip *gunzip, struct pending *in, char *out, size_t size)
{
    struct inflate_state *state = &gunzip->state;
    if (gunzip->part == GZIP_BETWEEN_MEMBERS) {
        while (pending_size(in) && *pending_bytes(in) == 0) /* padding, as tapes and tar leave */
            in->used++;
        if (!pending_size(in))
            return 0;
        isal_inflate_init(state);
        gunzip->header = (struct isal_gzip_header){};
        gunzip->part = GZIP_HEADER;
    }
    state->next_in = (uint8_t *)pending_bytes(in);
    state->avail_in = pending_size(in);
    state->next_out = (uint8_t *)out;
    state->avail_out = size;
    int code =
        gunzip->part == GZIP_HEADER ? isal_read_gzip_header(state, &gunzip->header) : isal_inflate(state);
    in->used = in->buffer.size - state->avail_in;
    if (gunzip->part == GZIP_HEADER && code == ISAL_DECOMP_OK) {
        state->crc_flag = ISAL_GZIP_NO_HDR_VER;
        gunzip->part = GZIP_BODY;
    } else if (state->block_state == ISAL_BLOCK_FINISH) {
        gunzip->part = GZIP_BETWEEN_MEMBERS;
    }
    return code < 0 ? -1 : (ssize_t)(size - state->avail_out);
}

/* As gunzip_step().  The window is limited to 32 MiB, which bounds memory and covers levels up to 20. */
static ssize_t zstd_step(struct stream *stream, char *out, size_t size, GError **error)
{
    ZSTD_inBuffer input = {stream->raw.buffer.bytes, stream->raw.buffer.size, stream->raw.used};
    ZSTD_outBuffer output = {out, size, 0};
    if (!stream->is_in_zstd_frame && input.pos == input.size)
        return 0;
    size_t code = ZSTD_decompressStream(stream->zstd, &output, &input);
    stream->raw.used = input.pos;
    stream->is_in_zstd_frame = code != 0;
    if (!ZSTD_isError(code))
        return (ssize_t)output.pos;
    if (ZSTD_getErrorCode(code) == ZSTD_error_frameParameter_windowTooLarge)
        error_set(error,
                  "cannot read \"%s\": its zstd window is over 32 MiB; decompress it with unzstd --long=31",
                  stream->path);
    else
        error_set(error, "cannot read \"%s\": its zstd data is damaged", stream->path);
    return -1;
}

static ssize_t set_truncation_error(const struct stream *stream, const char *format_name, GError **error)
{
    error_set(error, "could not read \"%s\": its %s data is cut short", stream->path, format_name);
    if (error)
        (*error)->code = ENODATA;
    return -1;
}

static bool is_between_frames(const struct stream *stream)
{
    return stream->zstd ? !stream->is_in_zstd_frame : stream->gunzip->part == GZIP_BETWEEN_MEMBERS;
}

static ssize_t read_decompressed(struct stream *stream, char *out, size_t size, GError **error)
{
    if (!stream->gunzip && !stream->zstd)
        return pending_size(&stream->raw) ? pending_take(&stream->raw, out, size)
                                          : read_descriptor(stream, out, size, error);
    for (;;) {
        ssize_t read_count = stream->zstd
                                 ? zstd_step(stream, out, size, error)
                                 : gunzip_step(stream->gunzip, &stream->raw, out, MIN(size, INT32_MAX));
        if (read_count < 0 && stream->gunzip)
            error_set(error, "cannot read \"%s\": its gzip data is damaged", stream->path);
        if (read_count)
            return read_count;
        if (pending_size(&stream->raw))
            continue;
        read_count = pending_pull(&stream->raw, read_descriptor, stream, INPUT_SIZE, error);
        if (read_count == 0 && !is_between_frames(stream))
            return set_truncation_error(stream, stream->zstd ? "zstd" : "gzip", error);
        if (read_count <= 0)
            return read_count;
    }
}

static ssize_t read_unpacked(struct stream *stream, char *out, size_t size, GError **error)
{
    if (!stream->avro)
        return read_decompressed(stream, out, size, error);
    for (;;) {
        ssize_t read_count = avro_container_read(stream->avro, out, size, error);
        if (read_count < 0)
            g_prefix_error(error, "cannot read \"%s\": ", stream->path);
        if (read_count)
            return read_count;
        /* The container copies its input, so `out` can hold that in the meantime. */
        read_count = read_decompressed(stream, out, size, error);
        if (read_count == 0 && !avro_container_is_complete(stream->avro))
            return set_truncation_error(stream, "Avro", error);
        if (read_count <= 0)
            return read_count;
        avro_container_feed(stream->avro, (struct text){out, read_count});
    }
}

/* Converts the buffered input, except for an incomplete last character. */
static void convert(struct stream *stream)
{
    constexpr int GROWTH_MAX = 4;
    struct pending *in = &stream->encoded;
    struct buffer *out = &stream->converted.buffer;
    out->size = stream->converted.used = 0;
    while (pending_size(in)) {
        size_t left = pending_size(in), capacity = (left + 4) * GROWTH_MAX;
        char *from = pending_bytes(in), *to = buffer_reserve(out, capacity + 1);
        int cause = g_iconv(stream->converter, &from, &left, &to, &capacity) == (gsize)-1 ? errno : 0;
        in->used = in->buffer.size - left;
        out->size = to - out->bytes;
        if (cause == EINVAL)
            break;
        if (cause == EILSEQ) {
            out->bytes[out->size++] = (char)STREAM_MISENCODED;
            in->used += MIN(left, stream->unit_size);
        }
    }
}

static ssize_t read_converted(struct stream *stream, char *out, size_t size, GError **error)
{
    if (!stream->converter)
        return read_unpacked(stream, out, size, error);
    while (!pending_size(&stream->converted)) {
        ssize_t read_count = pending_pull(&stream->encoded, read_unpacked, stream, INPUT_SIZE, error);
        if (read_count == 0 && pending_size(&stream->encoded)) {
            stream->encoded.used = stream->encoded.buffer.size;
            *out = (char)STREAM_MISENCODED;
            return 1;
        }
        if (read_count <= 0)
            return read_count;
        convert(stream);
    }
    return pending_take(&stream->converted, out, size);
}

/* Reads only far enough to see the first line ending, because a pipe may have no more data yet. */
static bool read_first_line(struct stream *stream, GError **error)
{
    struct pending *ahead = &stream->ahead;
    for (size_t at = 0; at < AHEAD_MAX && !stream->has_cr_newlines; at++) {
        ssize_t read_count =
            at < ahead->buffer.size ? 1 : pending_pull(ahead, read_converted, stream, AHEAD_STEP, error);
        if (read_count < 0)
            return false;
        const char *bytes = ahead->buffer.bytes;
        if (read_count == 0 || bytes[at] == '\n')
            break;
        stream->has_cr_newlines = at > 0 && bytes[at - 1] == '\r' && bytes[at] != '\r';
    }
    if (pending_starts_with(ahead, "\xff\xfe") || pending_starts_with(ahead, "\xfe\xff"))
        return error_set(error, "cannot read \"%s\" as UTF-8: it is UTF-16, so set encoding = UTF-16",
                         stream->path);
    ahead->used = stream->bom_size =
        ahead->buffer.size - text_strip_bom(buffer_get_text(&ahead->buffer)).size;
    return true;
}

static void drop_pending(struct stream *stream)
{
    struct pending *all[] = {&stream->raw, &stream->encoded, &stream->converted, &stream->ahead};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
        buffer_free(&all[i]->buffer);
        all[i]->used = 0;
    }
}

static void end_decompression(struct stream *stream)
{
    g_clear_pointer(&stream->gunzip, g_free);
    g_clear_pointer(&stream->avro, avro_container_free);
    ZSTD_freeDStream(g_steal_pointer(&stream->zstd));
    stream->is_in_zstd_frame = false;
}

/* Reads until `pending` can hold a magic number, and no further, so that a pipe does not block it. */
static bool read_magic(struct pending *pending, layer_read *layer, struct stream *stream, size_t size,
                       GError **error)
{
    constexpr size_t MAGIC_SIZE = 4;
    ssize_t read_count = 1;
    while (read_count > 0 && pending_size(pending) < MAGIC_SIZE)
        read_count = pending_pull(pending, layer, stream, size, error);
    return read_count >= 0;
}

/* Identifies the decompressed content.  Leaves the bytes that it reads in the next layer's buffer. */
static bool check_file_type(struct stream *stream, GError **error)
{
    struct pending *head = stream->converter ? &stream->encoded : &stream->ahead;
    if (!read_magic(head, read_decompressed, stream, FILE_TYPE_HEAD_SIZE, error))
        return false;
    if (!pending_starts_with(head, AVRO_CONTAINER_MAGIC))
        return file_type_check(buffer_get_text(&head->buffer), stream->path, error);
    stream->avro = avro_container_new();
    avro_container_feed(stream->avro, buffer_get_text(&head->buffer));
    head->buffer.size = 0;
    return true;
}

static bool restart_stream(struct stream *stream, GError **error)
{
    constexpr int ZSTD_WINDOW_LOG_MAX = 25;
    drop_pending(stream);
    end_decompression(stream);
    stream->file_offset = stream->content_offset = 0;
    stream->has_cr_newlines = false;
    if (stream->converter)
        g_iconv(stream->converter, nullptr, nullptr, nullptr, nullptr);

    if (!read_magic(&stream->raw, read_descriptor, stream, AHEAD_STEP, error))
        return false;
    if (stream->content_mode == MODE_VERBATIM)
        return true;
    if (pending_starts_with(&stream->raw, "\x1f\x8b"))
        stream->gunzip = g_new0(struct gunzip, 1);
    /* pzstd starts with a skippable frame. */
    if (pending_starts_with(&stream->raw, "\x28\xb5\x2f\xfd") ||
        pending_starts_with(&stream->raw, "\x50\x2a\x4d\x18")) {
        stream->zstd = ZSTD_createDStream();
        ZSTD_DCtx_setParameter(stream->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    }
    if (!check_file_type(stream, error))
        return false;
    if (stream->converter)
        convert(stream);
    return stream->content_mode != MODE_TEXT || read_first_line(stream, error);
}

static size_t measure_encoded(const char *text, const char *encoding)
{
    gsize size = 0;
    g_free(g_convert(text, -1, encoding, "UTF-8", nullptr, &size, nullptr));
    return size;
}

static bool choose_encoding(struct stream *stream, const char *encoding, GError **error)
{
    if (!encoding || g_ascii_strcasecmp(encoding, "UTF-8") == 0)
        return true;
    GIConv converter = g_iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return error_set(error, "encoding \"%s\" is not known; \"iconv -l\" lists those that are", encoding);
    stream->converter = converter;
    stream->unit_size = MAX(measure_encoded("aa", encoding) - measure_encoded("a", encoding), 1);
    return true;
}

static struct stream *open_as(const char *path, enum content_mode content_mode, const char *encoding,
                              GError **error)
{
    bool standard_input = strcmp(path, "-") == 0;
    g_autoptr(Stream) stream = g_new0(struct stream, 1);
    stream->path = g_strdup(path);
    stream->content_mode = content_mode;
    stream->fd = standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (stream->fd < 0 || fstat(stream->fd, &stream->status) != 0) {
        error_set_errno(error, "could not open \"%s\"", path);
        return nullptr;
    }
    if (S_ISFIFO(stream->status.st_mode))
        fcntl(stream->fd, F_SETPIPE_SZ, PIPE_SIZE); /* fewer wake-ups, where it is allowed */
    if (standard_input)
        stream->status.st_mode = S_IFIFO; /* even a file is read from where the shell left it */
    return choose_encoding(stream, encoding, error) && restart_stream(stream, error)
               ? g_steal_pointer(&stream)
               : nullptr;
}

struct stream *stream_open(const char *path, const char *encoding, GError **error)
{
    return open_as(path, MODE_TEXT, encoding, error);
}

struct stream *stream_open_binary(const char *path, GError **error)
{
    return open_as(path, MODE_BINARY, nullptr, error);
}

struct stream *stream_open_content(const char *path, GError **error)
{
    return open_as(path, MODE_VERBATIM, nullptr, error);
}

ssize_t stream_read(struct stream *stream, char *out, size_t size, GError **error)
{
    if (size == 0)
        return 0;
    ssize_t read_count = pending_size(&stream->ahead) ? pending_take(&stream->ahead, out, size)
                                                      : read_converted(stream, out, size, error);
    for (ssize_t i = 0; stream->has_cr_newlines && i < read_count; i++)
        if (out[i] == '\r')
            out[i] = '\n';
    stream->content_offset += MAX(read_count, 0);
    return read_count;
}

int64_t stream_seek(struct stream *stream, int64_t offset, GError **error)
{
    if (stream_get_seekable_size(stream) >= 0) {
        drop_pending(stream);
        stream->content_offset = offset;
        stream->file_offset = offset + (int64_t)stream->bom_size;
    } else if (offset < stream->content_offset && !restart_stream(stream, error)) {
        return -1;
    }
    return stream->content_offset;
}

int64_t stream_get_seekable_size(const struct stream *stream)
{
    bool plain = S_ISREG(stream->status.st_mode) && !stream_is_compressed(stream) && !stream->converter;
    return plain ? stream->status.st_size - (int64_t)stream->bom_size : -1;
}

int64_t stream_find_hole(const struct stream *stream, int64_t offset)
{
    /* tmpfs visits every page to answer, which would delay the start of a large file. */
    struct statfs filesystem;
    if (stream->status.st_blocks * S_BLKSIZE >= stream->status.st_size &&
        fstatfs(stream->fd, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC)
        return -1;
    off_t hole = lseek(stream->fd, stream->converter ? 0 : offset, SEEK_HOLE);
    return hole < stream->status.st_size ? hole : -1;
}

bool stream_is_compressed(const struct stream *stream)
{
    return stream->gunzip || stream->zstd || stream->avro;
}

bool stream_require_avro(const struct stream *stream, GError **error)
{
    /* A file that is being written may not have its whole magic number yet. */
    struct text head = buffer_get_text(&stream->ahead.buffer); /* reads do not shorten it */
    return stream->avro ||
           (head.size < strlen(AVRO_CONTAINER_MAGIC) &&
            memcmp(head.bytes, AVRO_CONTAINER_MAGIC, head.size) == 0) ||
           error_set(error,
                     "cannot read \"%s\" as Avro: it is not a container file, which starts with \"Obj\" and "
                     "holds its schema. Bare Avro messages can be read only from Kafka",
                     stream->path);
}

bool stream_is_converted(const struct stream *stream)
{
    return stream->converter != nullptr;
}

const struct stat *stream_get_stat(const struct stream *stream)
{
    return &stream->status;
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    if (stream->fd >= 0)
        close(stream->fd);
    if (stream->converter)
        g_iconv_close(stream->converter);
    drop_pending(stream);
    end_decompression(stream);
    g_free(stream->path);
    g_free(stream);
}
