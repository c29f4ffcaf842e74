/* Every type of event takes the same instructions, since a branch on the type would be unpredictable. */
#include "worker/decode/fields/line_numbers.h"
#include "worker/decode/layout/layout.h"

ALWAYS_INLINE struct text get_text(const char *record, struct layout_text text)
{
    return (struct text){record + text.offset, text.size};
}

ALWAYS_INLINE int64_t read_number(const char *record, const struct layout_number *number)
{
    uint64_t word = word_load(record + number->offset);
    uint64_t digits = (word & number->whole_mask) << 8 | (word & number->fraction_mask);
    return (int64_t)word_parse_digits(digits) * number->unit + number->default_value;
}

ALWAYS_INLINE bool convert_other_fields(struct field_reader *reader, const char *record,
                                        const struct layout *layout, struct event *event,
                                        struct event_line *line)
{
    event->id = get_text(record, layout->id);
    event->currency = get_text(record, layout->currency);
    reader->has_currency |= event->currency.size != 0;
    return (!reader->mapping.has_updates ||
            field_read_version_fast(reader, get_text(record, layout->version), &event->version)) &&
           line_compute_amount_fast(reader, layout->is_price, line);
}

[[gnu::hot]] row_mask layout_convert_rows(struct field_reader *reader, const struct record *records,
                                          const struct layout *const *layouts, row_mask rows,
                                          struct event_line *lines)
{
    struct event *events = reader->raw.events;
    row_mask converted = rows;
    EACH_ROW (row, rows) {
        const struct layout *layout = layouts[row];
        const char *record = records[row].bytes;
        struct event *event = &events[row];
        int64_t quantity = read_number(record, &layout->quantity);
        bool is_footfall = layout->type == EVENT_FOOTFALL;
        lines[row] = (struct event_line){get_text(record, layout->category), get_text(record, layout->sku),
                                         read_number(record, &layout->amount), quantity};
        event->outcome = EVENT_READ;
        event->type = layout->type;
        event->kind = layout->type;
        event->receipt = event->has_minor_amounts = false;
        event->store = get_text(record, layout->store);
        event->currency = event->id = (struct text){};
        event->count = quantity & -(int64_t)is_footfall;
        event->first_line = row;
        event->line_count = !is_footfall;
        if (!layout->is_ordinary && !convert_other_fields(reader, record, layout, event, &lines[row]))
            converted &= ~ROW_BIT(row);
    }
    struct parsed_hour hour = {};
    EACH_ROW (row, rows)
        if (G_UNLIKELY(!field_read_time_text_fast(
                reader, &hour, get_text(records[row].bytes, layouts[row]->time), &events[row].time)))
            converted &= ~ROW_BIT(row);
    return converted;
}
