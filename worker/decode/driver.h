/* The operations that differ between record formats.  A format is added with a scanner and a row in driver.c.
 */
#pragma once

#include "worker/decode/csv/scanner.h"
#include "worker/decode/json/scanner.h"
#include "worker/decode/mapping_validator.h"
#include "worker/decode/message/scanner.h"

/* The scanning state of one source, whose files may have different formats. */
struct scanner {
    const struct mapping *mapping;
    const struct decoder_driver *driver; /* of the current block */
    struct json_scanner *json;
    struct csv_scanner csv;
    struct message_scanner *messages; /* nullptr unless source_needs_message_scanner() */
};

/* A driver has either `scan_record` or `scan_run`.  Every other operation may be nullptr. */
struct decoder_driver {
    bool is_binary;   /* records do not end at newlines */
    bool has_layouts; /* records are plain JSON, which layout_cache.h may decode instead */
    bool has_columns; /* records are rows, whose layout `open_block` stores in `scanner->csv` */

    /* Prepares for a block.  Fails if the whole file cannot be read. */
    bool (*open_block)(struct scanner *scanner, const struct block *block, GError **error);

    /* Fills the selected row of `raw` from a record_is_scannable(), or sets its outcome and returns false. */
    bool (*scan_record)(struct scanner *scanner, const struct record *record, struct raw_fields *raw);

    /* As `scan_record`, for rows from `first` up to `end` or a record that is not scannable, which it
     * returns. */
    size_t (*scan_run)(struct scanner *scanner, const struct record *records, size_t first, size_t end,
                       struct raw_fields *raw);

    /* May change the outcome of a RECORD_OK record that was not read.  Fails if the whole file cannot be
     * read. */
    bool (*review_record)(struct scanner *scanner, const struct record *record, struct raw_fields *raw,
                          GError **error);

    /* Reports the keys of a scanned record, for validation errors. */
    validator_key_lister *list_keys;
};

/* Call it once `mapping` and `json` are set.  The error names the setting that is wrong. */
[[nodiscard]] bool scanner_load_schemas(struct scanner *scanner, const struct settings *settings,
                                        GError **error);

/* Returns the text that shows a record of the current block, valid until the next call.  A message with a
 * schema is shown as JSON, which decodes to the same event; then `*format` becomes FORMAT_JSON, unless
 * `format` is nullptr. */
struct text scanner_show_record(struct scanner *scanner, const struct record *record, enum format *format);

/* Sets `scanner->driver` for the block's format, and opens the block. */
[[nodiscard]] bool scanner_open_block(struct scanner *scanner, const struct block *block, GError **error);

/* Starts a batch in `raw` and scans the records of `rows`.  Such a row is filled if its outcome is
 * EVENT_READ. */
void scanner_scan_records(struct scanner *scanner, const struct record *records, row_mask rows,
                          struct raw_fields *raw);
