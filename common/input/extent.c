/* Extents and progress as MessagePack.  They pass between the processes of one run and are never stored. */
#include "common/input/extent.h"

#include "common/base/log.h"

GBytes *extent_pack(const struct extent *extent)
{
    SCOPED_BUFFER(out);
    pack_int(&out, extent->kind);
    pack_int(&out, extent->format);
    pack_text(&out, extent->name);
    pack_text(&out, extent->object);
    pack_int(&out, extent->number);
    pack_int(&out, extent->start);
    pack_int(&out, extent->end);
    pack_int(&out, (int64_t)extent->identity);
    pack_int(&out, (int64_t)extent->sample_rank_max);
    pack_int(&out, extent->sample_start);
    pack_int(&out, extent->amended_size);
    pack_int(&out, extent->prefix_size);
    pack_int(&out, (int64_t)extent->prefix_digest);
    pack_text(&out, extent->cursor);
    return g_bytes_new(out.bytes, out.size);
}

struct extent extent_unpack(GBytes *packed)
{
    struct unpacker in = unpacker_from_text(text_from_bytes(packed));
    struct extent extent;
    extent.kind = unpack_int(&in);
    extent.format = unpack_int(&in);
    extent.name = unpack_text(&in);
    extent.object = unpack_text(&in);
    extent.number = unpack_int(&in);
    extent.start = unpack_int(&in);
    extent.end = unpack_int(&in);
    extent.identity = unpack_int(&in);
    extent.sample_rank_max = unpack_int(&in);
    extent.sample_start = unpack_int(&in);
    extent.amended_size = unpack_int(&in);
    extent.prefix_size = unpack_int(&in);
    extent.prefix_digest = unpack_int(&in);
    extent.cursor = unpack_text(&in);
    INVARIANT(!in.failed);
    return extent;
}

void progress_pack(const struct progress *progress, struct buffer *out)
{
    pack_int(out, (int64_t)progress->split);
    pack_int(out, progress->state);
    pack_int(out, progress->from);
    pack_int(out, progress->to);
    pack_int(out, progress->newline_count);
    pack_int(out, progress->unterminated_start);
    pack_int(out, (int64_t)progress->digest);
    pack_text(out, progress->cursor);
    pack_text(out, progress->sample);
}

struct progress progress_unpack(struct unpacker *in)
{
    struct progress progress;
    progress.split = unpack_int(in);
    progress.state = unpack_int(in);
    progress.from = unpack_int(in);
    progress.to = unpack_int(in);
    progress.newline_count = unpack_int(in);
    progress.unterminated_start = unpack_int(in);
    progress.digest = unpack_int(in);
    progress.cursor = unpack_text(in);
    progress.sample = unpack_text(in);
    INVARIANT(!in->failed);
    return progress;
}
