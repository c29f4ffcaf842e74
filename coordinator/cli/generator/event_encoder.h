/* Encodes a simulated event as JSON, MessagePack, CSV, Avro or Protobuf.  Every encoding adds the same
 * amounts to the totals. */
#pragma once

#include "common/base/buffer.h"
#include "coordinator/cli/generator/chain.h"

constexpr int SIMULATED_LINES_MAX = 32;

enum simulated_kind { SIMULATED_SALE, SIMULATED_INVENTORY, SIMULATED_FOOTFALL, SIMULATED_RECEIPT };

struct simulated_line {
    int product;
    int quantity; /* or the count of a footfall event */
    int price_cents;
};

struct simulated_event {
    enum simulated_kind kind;
    uint64_t id; /* also seeds the fields that affect no total, such as the till and the customer */
    int64_t time_us;
    int store;
    int line_count; /* 1 unless the event is a receipt */
    struct simulated_line lines[SIMULATED_LINES_MAX];
};

enum encoding_format { ENCODING_JSON, ENCODING_MSGPACK, ENCODING_CSV, ENCODING_AVRO, ENCODING_PROTOBUF };

struct event_encoding {
    enum encoding_format format;
    bool mixed;       /* key order and spacing vary by store, and optional fields vary by event */
    bool local_times; /* the store's local time, without an offset */
    bool skus_only;   /* no category */
    bool has_tender;  /* with `brief`: receipts also have skus and a tender */
    bool brief;       /* only the fields that affect totals */

    /* Only for Avro and Protobuf, which cannot be `brief`. */
    bool receipts;      /* selects the schema */
    uint32_t schema_id; /* for a registry prefix, or 0 */
};

/* Appends the event, with no newline.  CSV cannot hold a receipt. */
void event_encode(struct buffer *out, const struct event_encoding *encoding, const struct chain *chain,
                  const struct simulated_event *event);

#define EVENT_CSV_HEADER "event_id,type,event_time,store_id,category,sku,quantity,amount,count"
