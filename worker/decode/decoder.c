/* Scans a block's records into a column batch, and converts the batch to events. */
#include "worker/decode/decoder.h"

#include "common/base/log.h"
#include "common/schema/limits.h"
#include "worker/decode/column_converter.h"
#include "worker/decode/comma_marker.h"
#include "worker/decode/fields/base64_numbers.h"
#include "worker/decode/fields/computed_columns.h"
#include "worker/decode/fields/lists.h"
#include "worker/decode/file_context.h"
#include "worker/decode/layout/layout_cache.h"
#include "worker/decode/mapping_validator.h"
#include "worker/decode/metadata.h"
#include "worker/decode/validation/field_presence.h"

struct decoder {
    struct field_reader reader;
    struct scanner scanner;
    struct layout_cache *layouts; /* nullptr if the mapping cannot use them */
    struct file_context *file_context;
    struct metadata_reader *metadata;
    uint64_t split;                      /* of the current block */
    const struct record *records;        /* the current block's, or `filled_records` */
    struct mapping_validator *validator; /* nullptr unless the source is being validated */
    struct absence_tracker absences;

    char *comma_marker_path; /* nullptr unless the decimal mark is shared */
    bool has_shared_comma;
    bool has_assumed_point; /* for a number such as 1.299, in input that cannot be searched */

    struct line_list lines;
    struct sql_value **custom_columns;
    size_t custom_row_capacity;
    struct record filled_records[BLOCK_RECORDS_MAX]; /* with `fill_down` applied */
};

struct decoder *decoder_new(const struct settings *settings, const struct source_settings *source,
                            GError **error)
{
    struct decoder *decoder = g_new0(struct decoder, 1);
    if (!mapping_compile(&decoder->reader.mapping, settings, source, error)) {
        decoder_free(decoder);
        return nullptr;
    }
    raw_fields_init(&decoder->reader.raw, decoder->reader.mapping.slot_count);
    decoder->scanner.json = json_scanner_new(decoder->reader.mapping.root, true);
    decoder->scanner.mapping = &decoder->reader.mapping;
    if (!scanner_load_schemas(&decoder->scanner, settings, error)) {
        decoder_free(decoder);
        return nullptr;
    }
    if (column_converter_supports(&decoder->reader.mapping) &&
        !decoder->reader.mapping.bindings.expressions->len)
        decoder->layouts = layout_cache_new(&decoder->reader.mapping);
    decoder->file_context = file_context_new(&decoder->scanner);
    decoder->metadata = metadata_reader_new(&decoder->reader.mapping);
    decoder->reader.scale = &decoder->reader.mapping.scale;
    decoder->custom_columns = g_new0(struct sql_value *, decoder->reader.mapping.custom_field_count + 1);
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    for (struct sql_value **column = decoder->custom_columns; column && *column; column++)
        g_free(*column);
    g_free(decoder->custom_columns);
    metadata_reader_free(decoder->metadata);
    mapping_clear(&decoder->reader.mapping);
    raw_fields_clear(&decoder->reader.raw);
    message_scanner_free(decoder->scanner.messages);
    json_scanner_free(decoder->scanner.json);
    csv_scanner_clear(&decoder->scanner.csv);
    layout_cache_free(decoder->layouts);
    file_context_free(decoder->file_context);
    validator_free(decoder->validator);
    g_free(decoder->comma_marker_path);
    g_free(decoder->lines.lines);
    g_free(decoder->lines.origins);
    g_free(decoder);
}

/* Opens the scanner, and sets `decoder->records`. */
static bool open_block(struct decoder *decoder, const struct block *block, GError **error)
{
    struct scanner *scanner = &decoder->scanner;
    decoder->records = block->records;
    if (!scanner_open_block(scanner, block, error))
        return false;
    if (!scanner->driver->has_columns || block->count == 0)
        return true;
    if (decoder->validator)
        validator_add_columns(decoder->validator, scanner->csv.layout.columns);
    if (!scanner->csv.fill_down)
        return true;
    decoder->records = decoder->filled_records;
    return file_context_fill_down(decoder->file_context, block, &decoder->reader.raw, decoder->filled_records,
                                  error);
}

static void adopt_shared_comma(struct decoder *decoder)
{
    if (!decoder->reader.has_seen_comma && comma_marker_exists(decoder->comma_marker_path)) {
        decoder->has_shared_comma = true;
        field_reader_note_comma(&decoder->reader);
    }
}

void decoder_share_decimal_mark(struct decoder *decoder, const struct settings *settings)
{
    if (decoder->reader.mapping.mark != MARK_AUTO)
        return;
    decoder->comma_marker_path = comma_marker_get_path(settings, decoder->reader.mapping.source);
    adopt_shared_comma(decoder);
}

/* A failure is only logged, since this decoder still knows of the comma. */
[[gnu::cold]] static void share_comma(struct decoder *decoder)
{
    const struct source_settings *source = decoder->reader.mapping.source;
    g_autoptr(GError) error = nullptr;
    decoder->has_shared_comma = true;
    if (decoder->comma_marker_path && !comma_marker_create(decoder->comma_marker_path, source, &error))
        log_warning("source %s: %s", source->section.name, error->message);
    if (decoder->comma_marker_path && decoder->has_assumed_point && !decoder->validator)
        log_warning("source %s has a decimal comma, but earlier numbers such as 1.299 were read with a "
                    "decimal point; if they group thousands, set decimal = , and run \"tillring recount\"",
                    source->section.name);
}

static void enable_ambiguity_checks(struct decoder *decoder, const struct block *block)
{
    struct field_reader *reader = &decoder->reader;
    if (reader->mapping.mark != MARK_AUTO)
        return;
    bool is_new_split = block->split != decoder->split || !decoder->records;
    if (is_new_split)
        reader->rejects_ambiguous[false] = block->head.size || reader->has_seen_comma;
    reader->rejects_ambiguous[true] |= is_new_split || !block->reopen_content;
    reader->watches_for_comma = !block->reopen_content && !reader->has_seen_comma;
}

/* A number such as 1.299 was rejected.  Unless the input has decimal commas, this sets `*is_resolved`, and
 * numbers of that kind are from then on read with a decimal point.
 *
 * Only an amount or price justifies a search of the whole file: weights such as 1.299 are common, and every
 * worker would read every file of them twice.  Validation commits nothing, and has a timeout to meet. */
static bool resolve_decimal_mark(struct decoder *decoder, const struct block *block, bool *is_resolved,
                                 GError **error)
{
    struct field_reader *reader = &decoder->reader;
    reader->has_rejected_ambiguous = false;
    if (!block->reopen_content)
        adopt_shared_comma(decoder);
    bool has_comma = !block->reopen_content && reader->has_seen_comma;
    bool is_exhaustive = reader->is_ambiguous_money && !(decoder->validator && block->reopen_content);
    if (!has_comma &&
        !file_context_find_comma(decoder->file_context, block, is_exhaustive, &has_comma, error))
        return false;
    *is_resolved = !has_comma;
    reader->rejects_ambiguous[reader->is_ambiguous_money] = has_comma;
    if (!block->reopen_content && has_comma)
        field_reader_note_comma(reader);
    decoder->has_assumed_point |= !block->reopen_content && !has_comma;
    return true;
}

/* The id that the Kafka key gives each event of a Debezium topic, and otherwise an empty text. */
ALWAYS_INLINE struct text get_key_id(struct decoder *decoder, const struct block *block, size_t index)
{
    return G_UNLIKELY(decoder->reader.mapping.source->envelope == ENVELOPE_DEBEZIUM)
               ? metadata_get_key_id(decoder->metadata, block, index, &decoder->reader.raw)
               : (struct text){};
}

/* Assembles the current event again, for as long as its ambiguous numbers can be resolved. */
static bool resolve_ambiguous_number(struct decoder *decoder, const struct block *block, size_t index,
                                     GError **error)
{
    for (bool is_resolved = true; is_resolved && decoder->reader.has_rejected_ambiguous;) {
        if (!resolve_decimal_mark(decoder, block, &is_resolved, error))
            return false;
        if (is_resolved)
            assemble_event(&decoder->reader, get_key_id(decoder, block, index), &decoder->lines);
    }
    return true;
}

/* Fills the slots that are not scanned: metadata, linked values and the results of expressions. */
static bool complete_columns(struct decoder *decoder, const struct block *block, GError **error)
{
    struct field_reader *reader = &decoder->reader;
    metadata_fill_columns(decoder->metadata, block, &reader->raw);
    for (size_t i = 0; mapping_needs_resolution(&reader->mapping) && i < block->count; i++) {
        raw_fields_select(&reader->raw, i);
        if (reader->raw.out->outcome == EVENT_READ || reader->raw.out->outcome == EVENT_REMOVAL)
            lists_resolve_event(&reader->mapping, &reader->raw);
    }
    if (reader->rejects_base64)
        base64_numbers_mark_candidates(reader, block->count);
    for (bool needs_evaluation = reader->mapping.bindings.expressions->len; needs_evaluation;) {
        computed_columns_evaluate(reader, block->count);
        needs_evaluation = false;
        if (reader->has_rejected_ambiguous && !resolve_decimal_mark(decoder, block, &needs_evaluation, error))
            return false;
    }
    return true;
}

/* Under `updates`, turns a tombstone or a deleted row into a removal. */
static void read_deletion(struct decoder *decoder, const struct block *block, size_t index)
{
    struct field_reader *reader = &decoder->reader;
    if (reader->raw.out->outcome == EVENT_REMOVAL) {
        assemble_deletion(reader, get_key_id(decoder, block, index));
    } else if (block->records[index].error == RECORD_TOMBSTONE) {
        struct text key_id = metadata_get_key_id(decoder->metadata, block, index, &reader->raw);
        if (key_id.size)
            assemble_deletion(reader, key_id);
    }
}

/* Fills a custom field's column.  Text such as 1.299 sets `has_rejected_ambiguous`, as it would in a table.
 */
static void fill_custom_column(struct decoder *decoder, const struct custom_binding *binding,
                               size_t event_count, struct sql_value *column)
{
    struct field_reader *reader = &decoder->reader;
    for (size_t i = 0; i < event_count; i++) {
        const struct event *event = &reader->raw.events[i];
        struct slots event_row = page_get_row(reader->raw.event_page, i);
        size_t first = binding->is_in_line ? event->first_line : i;
        size_t end = first + (binding->is_in_line ? event->line_count : 1);
        for (size_t row = first; event->outcome == EVENT_READ && row < end; row++) {
            column[row] = slot_get_sql_value(
                reader, binding->is_event_row ? event_row : decoder->lines.origins[row].row, binding->slot);
            reader->has_rejected_ambiguous |= reader->rejects_ambiguous[true] &&
                                              column[row].type == SQL_TEXT &&
                                              money_get_mark_evidence(column[row].text) == EVIDENCE_AMBIGUOUS;
        }
    }
}

static bool fill_custom_columns(struct decoder *decoder, const struct block *block, GError **error)
{
    struct field_reader *reader = &decoder->reader;
    const struct mapping *mapping = &reader->mapping;
    size_t capacity = MAX(decoder->lines.capacity, BLOCK_RECORDS_MAX);
    for (size_t i = 0; i < mapping->custom_field_count; i++) {
        if (capacity > decoder->custom_row_capacity)
            decoder->custom_columns[i] = g_renew(struct sql_value, decoder->custom_columns[i], capacity);
        fill_custom_column(decoder, &mapping->custom_fields[i], block->count, decoder->custom_columns[i]);
    }
    decoder->custom_row_capacity = capacity;
    reader->is_ambiguous_money = true;
    bool is_resolved;
    return !reader->has_rejected_ambiguous || resolve_decimal_mark(decoder, block, &is_resolved, error);
}

/* Re-examines a record whose outcome is not EVENT_READ.  Fails if the whole file cannot be read. */
static bool review_record(struct decoder *decoder, const struct block *block, const struct record *record,
                          GError **error)
{
    struct field_reader *reader = &decoder->reader;
    if (reader->has_rejected_ambiguous)
        return resolve_ambiguous_number(decoder, block, record - decoder->records, error);
    const struct decoder_driver *driver = decoder->scanner.driver;
    return !driver->review_record || record->error != RECORD_OK ||
           driver->review_record(&decoder->scanner, record, &reader->raw, error);
}

static bool assemble_row(struct decoder *decoder, const struct block *block, size_t index, GError **error)
{
    struct field_reader *reader = &decoder->reader;
    const struct record *record = &decoder->records[index];
    raw_fields_select(&reader->raw, index);
    struct event *event = reader->raw.out;
    bool scanned = event->outcome == EVENT_READ;
    enum meaning meaning = MEANING_UNKNOWN;
    if (G_LIKELY(scanned))
        meaning = assemble_event(reader, get_key_id(decoder, block, index), &decoder->lines);
    else if (reader->mapping.has_updates)
        read_deletion(decoder, block, index);

    if (G_UNLIKELY(event->outcome != EVENT_READ) && !review_record(decoder, block, record, error))
        return false;
    if (G_UNLIKELY(decoder->validator)) {
        validator_add_record(decoder->validator, reader, scanned, meaning);
        if (scanned)
            validator_add_keys(decoder->validator, decoder->scanner.driver->list_keys,
                               decoder_show_record(decoder, record, nullptr));
    }
    return true;
}

static bool uses_layouts(const struct decoder *decoder)
{
    return decoder->layouts && decoder->scanner.driver->has_layouts && !decoder->validator;
}

static bool convert_batch(struct decoder *decoder, const struct block *block, row_mask rows, GError **error)
{
    row_mask pending = rows;
    if (rows && !decoder->validator && column_converter_supports(&decoder->reader.mapping))
        pending &= ~column_converter_run(&decoder->reader, rows, &decoder->lines);
    if (uses_layouts(decoder))
        layout_cache_learn(decoder->layouts, &decoder->reader, decoder->records, rows & ~pending);
    for (; pending; pending &= pending - 1) {
        size_t row = __builtin_ctzll(pending);
        bool had_seen_comma = decoder->reader.has_seen_comma;
        if (!assemble_row(decoder, block, row, error))
            return false;
        /* The first decimal comma makes 1.299 ambiguous in the later rows, which may be converted already. */
        if (G_UNLIKELY(decoder->reader.has_seen_comma != had_seen_comma))
            pending = rows & ~row_mask_of_first(row);
    }
    return true;
}

bool decoder_decode(struct decoder *decoder, const struct block *block, struct decoded *out, GError **error)
{
    INVARIANT(block->count <= BLOCK_RECORDS_MAX);
    struct field_reader *reader = &decoder->reader;
    raw_fields_reset_arena(&reader->raw);
    decoder->lines.count = 0;
    reader->has_rejected_ambiguous = reader->has_currency = false;
    bool is_retried_reject = !block->get_metadata;
    block = metadata_unwrap_block(decoder->metadata, block);
    reader->rejects_base64 = reader->mapping.source->envelope && base64_numbers_are_possible(reader, block);
    enable_ambiguity_checks(decoder, block);
    decoder->split = block->split;
    if (!open_block(decoder, block, error))
        return false;

    row_mask unscanned_rows =
        uses_layouts(decoder)
            ? layout_cache_decode(decoder->layouts, reader, decoder->records, block->count, &decoder->lines)
            : 0;
    row_mask rows = row_mask_of_first(block->count) & ~unscanned_rows;
    scanner_scan_records(&decoder->scanner, decoder->records, rows, &reader->raw);
    if ((!reader->mapping.is_plain || reader->rejects_base64) && !complete_columns(decoder, block, error))
        return false;
    if (!convert_batch(decoder, block, rows, error))
        return false;
    if (G_UNLIKELY(reader->has_seen_comma && !decoder->has_shared_comma) && !block->reopen_content &&
        !is_retried_reject)
        share_comma(decoder);
    absence_tracker_add_block(&decoder->absences, reader, block->count, unscanned_rows,
                              unscanned_rows ? layout_cache_get_presences(decoder->layouts) : nullptr);
    *out = (struct decoded){.events = reader->raw.events,
                            .lines = decoder->lines.lines,
                            .line_count = decoder->lines.count,
                            .has_currency = reader->has_currency,
                            .custom_columns = (const struct sql_value *const *)decoder->custom_columns,
                            .number_parser = computed_columns_get_number_parser(reader)};
    return !reader->mapping.custom_field_count || fill_custom_columns(decoder, block, error);
}

struct text decoder_show_record(struct decoder *decoder, const struct record *record, enum format *format)
{
    return scanner_show_record(&decoder->scanner, record, format);
}

struct text decoder_get_reject_header(struct decoder *decoder, const struct block *block,
                                      const struct record *record)
{
    size_t index = record - block->records;
    struct text head = file_context_build_head(decoder->file_context, block, &decoder->records[index],
                                               !block->reopen_content && decoder->reader.has_seen_comma);
    return metadata_wrap_head(decoder->metadata, block, index, head);
}

int64_t decoder_get_longest_absence(const struct decoder *decoder, struct text *field_name)
{
    return absence_tracker_get_longest(&decoder->absences, field_name);
}

struct mapping_validator *decoder_start_validation(struct decoder *decoder)
{
    validator_free(decoder->validator);
    return decoder->validator = validator_new();
}

char *decoder_get_validation_error(const struct decoder *decoder)
{
    return decoder->validator ? validator_get_error(decoder->validator, &decoder->reader.mapping) : nullptr;
}

char *decoder_get_validation_warning(const struct decoder *decoder)
{
    return validator_get_warning(decoder->validator, &decoder->reader.mapping);
}

bool decoder_is_validated(const struct decoder *decoder)
{
    return validator_has_passed(decoder->validator, &decoder->reader.mapping) &&
           (!decoder->has_assumed_point || decoder->reader.has_seen_comma);
}
