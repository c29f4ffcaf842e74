/* Samples a file before it is read.  A large file is probed in chunks, and workers then sample all of it as
 * they count it, so that it is decoded only once. */
#pragma once

#include "coordinator/daemon/catalog/file/content.h"
#include "coordinator/daemon/catalog/file/sampler_client.h"

struct file_probe {
    struct event_sample sample;
    int64_t scanned_bytes, skipped_bytes; /* of the unread part; every event was ranked if none is skipped */
    bool is_newer; /* too few of its events can be as old as a known one for the file to be a repeat */
};

enum probe_depth {
    PROBE_SHORT, /* a few hundred lines, or a few dozen receipts */
    PROBE_LONG,  /* 4 MiB */
    PROBE_WHOLE,
};

/* Replaces `probe` with a sample of the content outside `excluded`, which are in order.  A small or
 * compressed content is always sampled whole. */
[[nodiscard]] bool file_probe_sample(struct file_probe *probe, struct sampler_client *sampler,
                                     const struct content *content, struct span_list excluded,
                                     enum probe_depth depth, GError **error);

/* Samples only those events of `content` that have the rank of an event in `sought`. */
[[nodiscard]] bool file_probe_search(struct sampler_client *sampler, const struct content *content,
                                     const struct event_sample *sought, struct event_sample *found);

/* Whether a short probe of all of `content` shows it to be later than `newest_us`, apart from its ends. */
bool file_probe_is_newer(const struct file_probe *probe, const struct content *content, int64_t newest_us);

/* The rank up to which workers sample a file that was probed in chunks; or 0 for any other file. */
uint64_t file_probe_choose_rank_max(const struct file_probe *probe);
