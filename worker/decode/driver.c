/* Binds each format's scanner to struct decoder_driver. */
#include "worker/decode/driver.h"

#include "common/base/log.h"
#include "common/input/json_lines.h"
#include "common/registry/message_reader.h"
#include "worker/decode/msgpack/scanner.h"

static bool open_json(struct scanner *, const struct block *block, GError **error)
{
    return json_lines_check(block->head, error);
}

static size_t scan_json(struct scanner *scanner, const struct record *records, size_t first, size_t end,
                        struct raw_fields *raw)
{
    return json_scan(scanner->json, records, first, end, raw);
}

static bool review_json(struct scanner *, const struct record *record, struct raw_fields *raw, GError **)
{
    /* Only Kafka messages have a timestamp. */
    if (registry_get_prefix_size((struct text){record->bytes, record->size}) && record->timestamp_us)
        raw_fields_reject(raw, REASON_MALFORMED, MESSAGE_NEEDS_REGISTRY);
    return true;
}

static bool open_messages(struct scanner *scanner, const struct block *block, GError **error)
{
    message_scanner_open_block(scanner->messages, block);
    return block->format != FORMAT_JSON || open_json(scanner, block, error);
}

static size_t scan_messages(struct scanner *scanner, const struct record *records, size_t first, size_t end,
                            struct raw_fields *raw)
{
    return message_scanner_scan_records(scanner->messages, records, first, end, raw);
}

static bool scan_msgpack(struct scanner *scanner, const struct record *record, struct raw_fields *raw)
{
    return msgpack_scan(scanner->mapping->root, (struct text){record->bytes, record->size}, raw);
}

static bool open_csv(struct scanner *scanner, const struct block *block, GError **error)
{
    return block->count == 0 || csv_scanner_open(&scanner->csv, scanner->mapping, block, error);
}

static bool scan_csv(struct scanner *scanner, const struct record *record, struct raw_fields *raw)
{
    return csv_scan(&scanner->csv, record, raw);
}

static bool review_csv(struct scanner *scanner, const struct record *record, struct raw_fields *raw,
                       GError **error)
{
    return csv_scanner_review_row(&scanner->csv, scanner->mapping, record, raw, error);
}

static const struct decoder_driver drivers[] = {
    [FORMAT_JSON] = {.has_layouts = true,
                     .open_block = open_json,
                     .scan_run = scan_json,
                     .review_record = review_json,
                     .list_keys = validator_list_json_keys},
    [FORMAT_MSGPACK] = {.is_binary = true,
                        .scan_record = scan_msgpack,
                        .list_keys = validator_list_msgpack_keys},
    [FORMAT_CSV] = {.has_columns = true,
                    .open_block = open_csv,
                    .scan_record = scan_csv,
                    .review_record = review_csv},
};

static const struct decoder_driver message_driver = {
    .open_block = open_messages, .scan_run = scan_messages, .list_keys = validator_list_json_keys};

bool scanner_load_schemas(struct scanner *scanner, const struct settings *settings, GError **error)
{
    return !source_needs_message_scanner(scanner->mapping->source) ||
           (scanner->messages = message_scanner_new(settings, scanner->mapping, scanner->json, error));
}

struct text scanner_show_record(struct scanner *scanner, const struct record *record, enum format *format)
{
    struct text json = scanner->driver == &message_driver
                           ? message_scanner_format_json(scanner->messages, record)
                           : (struct text){};
    if (json.bytes && format)
        *format = FORMAT_JSON;
    return json.bytes ? json : (struct text){record->bytes, record->size};
}

bool scanner_open_block(struct scanner *scanner, const struct block *block, GError **error)
{
    enum format format = block->format;
    if (scanner->messages && (format == FORMAT_JSON || format == FORMAT_AVRO || format == FORMAT_PROTOBUF))
        scanner->driver = &message_driver;
    else if (scanner->mapping->source->envelope)
        return error_set(error, "\"envelope\" does not apply to CSV or MessagePack");
    /* The format of a retried reject comes from the state directory. */
    else if (format == FORMAT_AUTO || (size_t)format >= G_N_ELEMENTS(drivers))
        return error_set(error, "record format %d is not supported", (int)format);
    else
        scanner->driver = &drivers[format];
    return !scanner->driver->open_block || scanner->driver->open_block(scanner, block, error);
}

static void set_unscannable_outcome(const struct scanner *scanner, const struct record *record,
                                    struct raw_fields *raw)
{
    const char *encoding = scanner->mapping->source->encoding;
    if (record->error == RECORD_TOMBSTONE)
        raw_fields_set_outcome(raw, EVENT_IGNORED);
    else if (record->error == RECORD_MISENCODED && scanner->messages && !encoding)
        raw_fields_reject(raw, REASON_MALFORMED, "the Protobuf message is shorter than its length prefix");
    else if (record->error == RECORD_MISENCODED)
        raw_fields_reject(raw, REASON_MALFORMED, "the text is not valid %s", encoding ? encoding : "UTF-8");
    else if (record->error == RECORD_OK && record->size == 0)
        raw_fields_set_outcome(raw, EVENT_NONE);
    else
        raw_fields_reject(raw, REASON_TOO_LARGE, "the event is longer than %d bytes", EVENT_SIZE_MAX);
}

static void scan_run(struct scanner *scanner, const struct record *records, size_t first, size_t end,
                     struct raw_fields *raw)
{
    const struct decoder_driver *driver = scanner->driver;
    for (size_t row = first; row < end; row++) {
        if (driver->scan_run && (row = driver->scan_run(scanner, records, row, end, raw)) == end)
            break;
        raw_fields_begin_event(raw, row);
        if (G_LIKELY(record_is_scannable(&records[row])))
            driver->scan_record(scanner, &records[row], raw);
        else
            set_unscannable_outcome(scanner, &records[row], raw);
    }
}

void scanner_scan_records(struct scanner *scanner, const struct record *records, row_mask rows,
                          struct raw_fields *raw)
{
    raw_fields_start_batch(raw);
    while (rows) {
        /* Adding its lowest bit clears the first run of rows, and sets the bit after it. */
        row_mask carried = rows + (rows & -rows);
        scan_run(scanner, records, __builtin_ctzll(rows), carried ? __builtin_ctzll(carried) : PAGE_ROW_COUNT,
                 raw);
        rows &= carried;
    }
}
