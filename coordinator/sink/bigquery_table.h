/* Verifies and creates BigQuery tables through the REST API. */
#pragma once

#include "coordinator/google/credentials.h"
#include "coordinator/sink/sink.h"

/* A version grows by one a batch, so the label is rewritten about once for each start of the sink. */
constexpr int64_t RESERVED_VERSION_COUNT = 1'000'000;

struct bigquery_table {
    char *url; /* of its REST resource; the caller frees it */
    int64_t created_ms;
    int64_t version_limit; /* from a label: no row has a higher version.  0 if there is no label. */
    bool has_rows;         /* according to its metadata */
    int partition_column;  /* among the table's own columns, or -1 */
};

/* Fails for an existing table that is unsuitable for upserts, and for a missing table that cannot be created.
 * If `may_change`, creates the table and its dataset, adds missing columns, and applies max_staleness. */
[[nodiscard]] bool bigquery_table_ensure(struct credentials *credentials,
                                         const struct sink_settings *settings,
                                         const struct sink_table *target, bool may_change,
                                         struct bigquery_table *found, GError **error);

/* Raises the table's version_limit to cover `version`, before such a row is written.  Reading the label is
 * free, whereas a query for the highest version would scan the table. */
[[nodiscard]] bool bigquery_table_reserve_version(struct credentials *credentials,
                                                  struct bigquery_table *table, int64_t version,
                                                  GError **error);

/* Reads `version_limit` and `has_rows` again, which is free.  Fails if the table was dropped or replaced. */
[[nodiscard]] bool bigquery_table_refresh(struct credentials *credentials, struct bigquery_table *table,
                                          GError **error);

/* Implements sink_driver.list_rows with one query, which is billed.  Defined in bigquery_listing.c. */
[[nodiscard]] bool bigquery_table_list_rows(struct credentials *credentials,
                                            const struct sink_settings *settings,
                                            const struct sink_table *target, struct sink_listing *listing,
                                            GError **error);

/* Fails if `table` has been dropped or replaced since bigquery_table_ensure(). */
[[nodiscard]] bool bigquery_table_verify_identity(struct credentials *credentials,
                                                  const struct bigquery_table *table, GError **error);
