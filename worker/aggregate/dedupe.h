/* Duplicate detection.  An event with an id is sent uncombined, with a fingerprint, to the writer of its
 * store's shard.  The writer drops the event if the shard or the batch already has that fingerprint, and
 * otherwise combines it.  New fingerprints are rows of the same batch, so they are exactly as durable as the
 * totals. */
#pragma once

#include "worker/aggregate/contribution_apply.h"
#include "worker/decode/fields/event.h"
#include "worker/exchange/exchange.h"
#include "worker/runtime/row_sources.h"

/* An event is encoded as this header, the store name and its contribution.  The writer makes two passes over
 * the events, and the first reads only the header and the name. */
struct [[gnu::packed]] dedupe_header {
    uint32_t size; /* of the whole event */
    int32_t span_from_window;
    uint64_t fingerprint_low;
    uint32_t fingerprint_high;
    struct window_key window;
};

/* The reader's side: the events of one batch, for each shard. */
struct dedupe_outbox {
    struct buffer events[SHARDS_MAX];
    struct buffer scratch;
    size_t event_start;
};

/* Starts an event.  Append its contribution to the returned buffer, then call
 * dedupe_end_event().  Unless it is nullptr, `original_amounts` has each line's amount before a currency
 * conversion, so that the fingerprint does not depend on a rate. */
struct buffer *dedupe_begin_event(struct dedupe_outbox *outbox, unsigned shard, const struct event *event,
                                  const struct event_line *lines, const int64_t *original_amounts,
                                  int64_t time_us, struct text window);

static inline void dedupe_end_event(const struct dedupe_outbox *outbox, struct buffer *out)
{
    ((struct dedupe_header *)(out->bytes + outbox->event_start))->size = out->size - outbox->event_start;
}

size_t dedupe_get_buffered_bytes(const struct dedupe_outbox *outbox, unsigned shard_count);

/* The writer's side.  Replaces the shard's ROW_FINGERPRINTS events in `inbox` with rows of new fingerprints,
 * and with the combined rows of the events that are not duplicates. */
[[nodiscard]] bool dedupe_filter_shard(struct row_sources *seen, struct inbox *inbox,
                                       const struct contribution_target *target, int64_t batch,
                                       int64_t *duplicate_count, GError **error);
