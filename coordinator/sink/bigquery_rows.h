/* Rows as the protocol buffers that AppendRows takes, each an upsert with its version as sequence number. */
#pragma once

#include "coordinator/sink/bigquery.pb-c.h"
#include "coordinator/sink/sink.h"

/* The struct contains pointers to itself, so it must not be moved. */
struct row_layout {
    Wire__Schema schema;
    Wire__Layout layout;
    Wire__Field fields[COLUMNS_MAX + 3], *pointers[COLUMNS_MAX + 3];
};

void row_layout_init(struct row_layout *layout, const struct table *table);

/* What all the rows of a page share. */
struct row_encoder {
    const struct table *table;
    int partition_column;
    int64_t now_us;
    char tail[64]; /* the version and the two pseudo-columns */
    size_t tail_size;
};

void row_encoder_init(struct row_encoder *encoder, const struct sink_page *page, int partition_column,
                      int64_t now_us);

/* Appends the row and returns nullptr, or returns why BigQuery would refuse the row.  The caller frees the
 * reason. */
char *row_encode(const struct row_encoder *encoder, const struct value *values, struct buffer *out);
