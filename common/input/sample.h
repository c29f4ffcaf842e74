/* A sample of a file's events, by which a repeat of those events is recognised however it was saved.
 *
 * Events are ranked by a hash of their mapped values, and a sample holds those of lowest rank.  Two files
 * that share events therefore sample the same ones. */
#pragma once

#include "common/base/pack.h"

constexpr size_t SAMPLE_EVENTS_MAX = 512;

/* It crosses process boundaries as raw bytes, and is never stored in this layout. */
struct sampled_event {
    uint64_t rank;
    uint64_t fingerprint; /* of every value in the record, mapped or not */
    int64_t time_us;      /* as written: a local time is not converted */
    int64_t offset;       /* of its first occurrence in the file's content */
    int32_t count;        /* of equal events */
    bool has_id, is_local_time;
};

static inline int sampled_event_compare_ranks(const void *left, const void *right)
{
    const struct sampled_event *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static inline int sampled_event_compare(const void *left, const void *right)
{
    const struct sampled_event *a = left, *b = right;
    return sampled_event_compare_ranks(a, b)
               ?: (a->fingerprint > b->fingerprint) - (a->fingerprint < b->fingerprint);
}

struct event_sample {
    int64_t event_count; /* of all valid events that were ranked */
    int64_t time_min_us, time_max_us;
    struct buffer events; /* of struct sampled_event; distinct and in order of rank if the sampler took it */
};

static inline void event_sample_clear(struct event_sample *sample)
{
    buffer_free(&sample->events);
    *sample = (struct event_sample){};
}
typedef struct event_sample EventSample;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(EventSample, event_sample_clear)

static inline size_t event_sample_get_size(const struct event_sample *sample)
{
    return sample->events.size / sizeof(struct sampled_event);
}

static inline struct sampled_event *event_sample_get_events(const struct event_sample *sample)
{
    return (struct sampled_event *)sample->events.bytes;
}

static inline void event_sample_pack(const struct event_sample *sample, struct buffer *out)
{
    pack_ints(out, sample, offsetof(struct event_sample, events));
    pack_text(out, buffer_get_text(&sample->events));
}

static inline struct event_sample event_sample_unpack(struct unpacker *in)
{
    struct event_sample sample = {};
    unpack_ints(in, &sample, offsetof(struct event_sample, events));
    buffer_append_text(&sample.events, unpack_text(in));
    return sample;
}

/* A worker's sample of a split's records, from where its last one ended up to the offset `end`. */
struct range_sample {
    uint64_t split;
    int64_t end;
    struct event_sample sample;
};

static inline void range_sample_pack(const struct range_sample *range, struct buffer *out)
{
    pack_ints(out, range, offsetof(struct range_sample, sample));
    event_sample_pack(&range->sample, out);
}

static inline struct range_sample range_sample_unpack(struct unpacker *in)
{
    struct range_sample range;
    unpack_ints(in, &range, offsetof(struct range_sample, sample));
    range.sample = event_sample_unpack(in);
    return range;
}
