/* The rows of one table that the destination has refused.  Each stays listed, and is retried, until the
 * destination accepts it. */
#pragma once

#include <jansson.h>

#include "coordinator/sink/page.h"

constexpr int FAILED_ROWS_LISTED_MAX = 1000;

struct failed_rows {
    GTree *listed;          /* by the row's key in JSON */
    int64_t unlisted_count; /* rows beyond the limit, which only a full pass retries */
};

void failed_rows_init(struct failed_rows *failed_rows);
void failed_rows_clear(struct failed_rows *failed_rows);
void failed_rows_pack(const struct failed_rows *failed_rows, struct buffer *out);
void failed_rows_unpack(struct failed_rows *failed_rows, struct unpacker *in);

/* Lists and logs the refused rows of a written page, and unlists its accepted rows.  Returns the number
 * accepted. */
size_t failed_rows_update(struct failed_rows *failed_rows, const struct page_buffer *page);

/* Fills `page` with the listed rows after the key `*after`, which starts as "" and becomes nullptr after the
 * last row.  Rows that no longer exist are unlisted. */
[[nodiscard]] bool failed_rows_read(struct failed_rows *failed_rows, struct snapshot *snapshot, char **after,
                                    struct page_buffer *page, GError **error);

/* Appends the first few rows to `examples`, for `status`.  Returns the number of refused rows. */
int64_t failed_rows_describe(const struct failed_rows *failed_rows, const struct table *table,
                             json_t *examples);
