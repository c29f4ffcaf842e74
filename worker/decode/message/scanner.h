/* Scans messages that have a schema or an envelope.  Avro and Protobuf go through a compiled plan.  Whatever
 * a plan does not handle, and every envelope, is converted to JSON for the JSON scanner, which defines the
 * result. */
#pragma once

#include "common/base/buffer.h"
#include "worker/decode/fields/mapping.h"
#include "worker/decode/json/scanner.h"

struct message_scanner;

static inline bool source_needs_message_scanner(const struct source_settings *source)
{
    return source->envelope || source->schema || source->message || source->schema_registry ||
           source->format == FORMAT_AVRO || source->format == FORMAT_PROTOBUF;
}

/* Borrows `mapping` and `json`.  The error names the setting that is wrong. */
struct message_scanner *message_scanner_new(const struct settings *settings, const struct mapping *mapping,
                                            struct json_scanner *json, GError **error);
void message_scanner_free(struct message_scanner *scanner);

void message_scanner_open_block(struct message_scanner *scanner, const struct block *block);

/* Fills the rows of `raw`, or sets their outcomes, from `first` up to `end` or a record that is not
 * scannable. Returns the row at which it stopped. */
size_t message_scanner_scan_records(struct message_scanner *scanner, const struct record *records,
                                    size_t first, size_t end, struct raw_fields *raw);

/* Returns a record of the current block as JSON, with its envelope, valid until the next call.  `bytes` is
 * nullptr if the record cannot be converted. */
struct text message_scanner_format_json(struct message_scanner *scanner, const struct record *record);
