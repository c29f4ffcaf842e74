/* The kind columns sort the rows into masks, and each loop covers rows of one type, so its branches are
 * predictable although the types come mixed.  A loop for each field was slower. */
#include "worker/decode/column_converter.h"

#include "worker/decode/fields/line_numbers.h"

/* Removes from `mask` each `row` for which `condition` is false. */
#define KEEP_ROWS(row, mask, condition)                                                                      \
    EACH_ROW (row, mask)                                                                                     \
        if (G_UNLIKELY(!(condition)))                                                                        \
    (mask) &= ~ROW_BIT(row)

bool column_converter_supports(const struct mapping *mapping)
{
    bool has_fast_time =
        mapping->has_default_time || (mapping->time_layout.size && mapping->slots[FIELD_DATE] == SLOT_EMPTY);
    return has_fast_time && !mapping->has_line_rules[false] && !mapping->skip_rule_count &&
           mapping->source->envelope != ENVELOPE_DEBEZIUM && !mapping->has_minor_scale &&
           !mapping->sharing_fields;
}

static row_mask find_kinds(struct slots page, uint8_t slot, uint8_t kind_min, uint8_t kind_max)
{
    return row_mask_find_bytes(&SLOT_KIND(page, slot), kind_min, kind_max);
}

static row_mask find_absent(struct slots page, uint8_t slot)
{
    return find_kinds(page, slot, KIND_ABSENT, KIND_NULL);
}

ALWAYS_INLINE bool convert_line(const struct field_reader *reader, struct slots row, enum event_type type,
                                struct event_line *line)
{
    /* Both names are always set, since the lines that no event uses are read too. */
    bool has_category = field_read_name_fast(row, FIELD_CATEGORY, &line->category);
    return field_read_name_fast(row, FIELD_SKU, &line->sku) && has_category &&
           line_read_numbers_fast(reader, row, type, line);
}

/* Converts every row of the line pages as a sale line, and appends it to `list`.  Returns whether all were
 * converted, and otherwise marks the others with the amount INT64_MIN. */
static bool convert_line_pages(const struct field_reader *reader, struct line_list *list)
{
    size_t count = reader->raw.line_row_count;
    struct event_line *lines = list->lines + list->count;
    list->count += count;
    bool is_complete = true;
    for (size_t first = 0; first < count; first += PAGE_ROW_COUNT) {
        struct slots page = raw_fields_get_line_row(&reader->raw, first);
        row_mask rows = row_mask_of_first(count - first);
        row_mask converted = rows;
        KEEP_ROWS(row, converted,
                  convert_line(reader, page_get_row(page, row), EVENT_SALE, &lines[first + row]));
        converted &= find_kinds(page, SLOT_INVALID_LINE, KIND_ABSENT, KIND_ABSENT);
        EACH_ROW (row, rows & ~converted) {
            lines[first + row].amount = INT64_MIN;
            is_complete = false;
        }
    }
    return is_complete;
}

/* The first row of the line pages is at `lines[first_index]`. */
static bool attach_lines(struct event *event, struct line_range range, const struct event_line *lines,
                         size_t first_index, bool are_all_converted)
{
    event->receipt = true;
    event->first_line = first_index + range.first;
    event->line_count = range.count;
    for (size_t i = 0; !are_all_converted && i < range.count; i++)
        if (lines[event->first_line + i].amount == INT64_MIN)
            return false;
    return true;
}

/* Starts each event of `rows` that has a plain type, and sets its bit in `by_type`. */
static void convert_types(struct field_reader *reader, struct slots page, row_mask rows, struct event *events,
                          row_mask by_type[static MEANING_UNKNOWN + 1])
{
    EACH_ROW (row, rows) {
        if (G_UNLIKELY(events[row].outcome != EVENT_READ))
            continue;
        enum meaning meaning = field_read_type(reader, page_get_row(page, row), FIELD_SLOT(FIELD_TYPE));
        by_type[meaning] |= ROW_BIT(row);
        memset(&events[row], 0, offsetof(struct event, reason));
        events[row].type = (enum event_type)meaning;
        events[row].kind = (enum event_kind)meaning;
    }
}

ALWAYS_INLINE bool convert_store_and_time(struct field_reader *reader, struct parsed_hour *hour,
                                          struct slots row, struct event *event)
{
    return field_read_name_fast(row, FIELD_STORE, &event->store) && event->store.size &&
           field_read_time_fast(reader, hour, row, &event->time);
}

static bool convert_version(struct field_reader *reader, struct slots row, struct event *event)
{
    enum value_kind kind = field_get_kind(row, FIELD_VERSION);
    return kind <= KIND_NUMBER &&
           field_read_version_fast(
               reader, kind <= KIND_NULL ? (struct text){} : field_get_value(row, FIELD_VERSION)->text,
               &event->version);
}

/* Returns those of `rows` that were converted.  Each is an event of `type` that is its own line. */
ALWAYS_INLINE row_mask convert_flat_events(struct field_reader *reader, row_mask rows, enum event_type type,
                                           struct line_list *list)
{
    struct slots page = reader->raw.event_page;
    struct parsed_hour hour = {};
    struct event_line *lines = list->lines;
    uint32_t line_count = list->count;
    EACH_ROW (row, rows) {
        struct event *event = &reader->raw.events[row];
        event->first_line = line_count;
        event->line_count = 1;
        if (G_UNLIKELY(!convert_line(reader, page_get_row(page, row), type, &lines[line_count++]) ||
                       !convert_store_and_time(reader, &hour, page_get_row(page, row), event)))
            rows &= ~ROW_BIT(row);
    }
    list->count = line_count;
    return rows;
}

[[gnu::hot]] row_mask column_converter_run(struct field_reader *reader, row_mask rows, struct line_list *list)
{
    const struct mapping *mapping = &reader->mapping;
    struct slots page = reader->raw.event_page;
    struct event *events = reader->raw.events;
    line_list_reserve(list, reader->raw.line_row_count + PAGE_ROW_COUNT);
    size_t first_line_index = list->count;
    bool are_all_lines_converted = !mapping->has_line_rules[true] && convert_line_pages(reader, list);
    if (mapping->where_slot != SLOT_EMPTY)
        rows &= find_kinds(page, mapping->where_slot, KIND_TRUE, KIND_TRUE);
    row_mask by_type[MEANING_UNKNOWN + 1] = {};
    convert_types(reader, page, rows & find_kinds(page, FIELD_SLOT(FIELD_TYPE), KIND_ABSENT, KIND_TEXT),
                  events, by_type);

    row_mask flat = find_absent(page, FIELD_SLOT(FIELD_LINES)), footfall = by_type[MEANING_FOOTFALL];
    row_mask receipts = by_type[MEANING_SALE] &
                        find_kinds(page, FIELD_SLOT(FIELD_LINES), KIND_ARRAY, KIND_ARRAY) &
                        find_kinds(page, SLOT_INVALID_LINE, KIND_ABSENT, KIND_ABSENT);
    if (mapping->has_line_rules[true])
        receipts = 0;
    KEEP_ROWS(row, footfall, field_read_count_fast(reader, page_get_row(page, row), &events[row].count));
    KEEP_ROWS(row, receipts,
              attach_lines(&events[row], reader->raw.line_ranges[row], list->lines, first_line_index,
                           are_all_lines_converted));
    rows = footfall | receipts;
    struct parsed_hour hour = {};
    KEEP_ROWS(row, rows, convert_store_and_time(reader, &hour, page_get_row(page, row), &events[row]));
    rows |= convert_flat_events(reader, by_type[MEANING_SALE] & flat, EVENT_SALE, list);
    rows |= convert_flat_events(reader, by_type[MEANING_INVENTORY] & flat, EVENT_INVENTORY, list);

    row_mask with_id = rows & ~find_absent(page, FIELD_SLOT(FIELD_ID));
    row_mask with_currency = rows & by_type[MEANING_SALE] & ~find_absent(page, FIELD_SLOT(FIELD_CURRENCY));
    EACH_ROW (row, with_id)
        if (G_UNLIKELY(!field_read_name_fast(page_get_row(page, row), FIELD_ID, &events[row].id)))
            rows &= ~ROW_BIT(row);
    if (mapping->has_updates)
        KEEP_ROWS(row, rows, convert_version(reader, page_get_row(page, row), &events[row]));
    reader->has_currency |= with_currency != 0;
    EACH_ROW (row, with_currency)
        if (G_UNLIKELY(!field_read_name_fast(page_get_row(page, row), FIELD_CURRENCY, &events[row].currency)))
            rows &= ~ROW_BIT(row);
    return rows;
}
