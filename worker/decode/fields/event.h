/* An event as the engine sees it, whatever format and names it came in. */
#pragma once

#include "common/base/timestamp.h"
#include "common/schema/reason.h"

enum event_type { EVENT_SALE, EVENT_INVENTORY, EVENT_FOOTFALL };

/* Part of a transaction's identity under `updates`.  Stored: never renumber. */
enum event_kind : uint8_t {
    EVENT_KIND_SALE = EVENT_SALE,
    EVENT_KIND_INVENTORY = EVENT_INVENTORY,
    EVENT_KIND_FOOTFALL = EVENT_FOOTFALL,
    EVENT_KIND_RETURN = 3,
    EVENT_KIND_VOID =
        4, /* its lines are already negated; it also subtracts from `sale_lines` and `receipts` */
    EVENT_KIND_ANY = 5, /* only of a removal: a tombstone or a Debezium delete */
};

enum event_outcome {
    EVENT_READ,
    EVENT_IGNORED, /* a tombstone, or excluded by `where`, `skip` or `type.ignore` */
    EVENT_REJECTED,
    EVENT_NONE, /* a blank line or row, a header, or a title row */

    /* Only if source_has_updates(): a tombstone, a delete, a `type.cancel` word, or a version that `where` or
     * `skip` drops.  It has `id`, `kind` and `version`, and no lines.  Where the record does not give them,
     * `store` is empty and `time.us` is TIME_NONE. */
    EVENT_REMOVAL,
};

/* A number in units of 10^-9, or a time in nanoseconds since 1970. */
typedef __int128 event_version;
constexpr int VERSION_PLACES = 9;
constexpr event_version VERSION_NONE = -((event_version)1 << 126); /* below every version */

/* Names are trimmed, valid UTF-8 and NAME_SIZE_MAX at most; empty means absent.  Sixteen bytes can be read
 * from the start of each name that is not empty.  Numbers are in units of 1 / DECIMAL_ONE and above
 * INT64_MIN, with every default, scale and sign applied. */
struct event_line {
    struct text category, sku;
    int64_t amount, quantity;
};

struct event {
    enum event_outcome outcome;
    enum event_type type;
    enum event_kind kind;
    bool receipt; /* the event has `lines` */

    /* `amount_scale = minor`, and the event names no currency.  Each amount must go through
     * currency_scale_minor_amount() once the store's currency is known. */
    bool has_minor_amounts;

    struct timestamp time;
    struct text store;
    struct text currency; /* as written, in any case */

    /* Only with `dedupe` or source_has_updates(); of any length.  A tombstone's is its Kafka key.  With
     * `envelope = debezium`, that of every Kafka message with a key is its topic, a NUL and its key. */
    struct text id;

    int64_t count; /* of footfall: a whole number, not scaled */

    /* Only a receipt may have no lines. */
    uint32_t first_line, line_count;

    enum reason reason;
    const char *detail; /* names the field and the value, in UTF-8 */

    event_version version; /* set only if source_has_updates() */
};
