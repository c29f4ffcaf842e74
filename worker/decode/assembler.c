/* Converts a record's raw fields to an event.  A function that returns false has set the event's outcome. */
#include "worker/decode/assembler.h"

#include "common/input/spelling.h"
#include "worker/decode/fields/line_numbers.h"
#include "worker/decode/fields/lists.h"

static const char out_of_range[] = "is beyond 922337203685477.5807";

static bool is_skipped(struct field_reader *reader, struct slots slots)
{
    for (size_t i = 0; i < reader->mapping.skip_rule_count; i++) {
        const struct skip_rule *rule = &reader->mapping.skip_rules[i];
        struct text text;
        if (SLOT_KIND(slots, rule->slot) > KIND_NULL &&
            slot_format_text(&reader->raw, slots, rule->slot, &text) && skip_rule_matches(rule, text))
            return true;
    }
    return false;
}

enum filter_result { FILTER_REJECTED, FILTER_DROPPED, FILTER_KEPT };

/* Applies `skip` and the condition in `slot`, which is the setting `key`, to an event or a line. */
ALWAYS_INLINE enum filter_result filter_row(struct field_reader *reader, struct slots slots, uint8_t slot,
                                            const char *key)
{
    if (reader->mapping.skip_rule_count && is_skipped(reader, slots))
        return FILTER_DROPPED;
    if (slot == SLOT_EMPTY || SLOT_KIND(slots, slot) == KIND_TRUE)
        return FILTER_KEPT;
    if (SLOT_KIND(slots, slot) != KIND_ERROR)
        return FILTER_DROPPED;
    slot_reject_error(reader, slots, slot, key);
    return FILTER_REJECTED;
}

[[gnu::noinline]] static bool read_numbers_exact(struct field_reader *reader, struct slots slots,
                                                 enum event_type type, struct event_line *line)
{
    struct number quantity = {.count = 1, .digits = {1}}, amount;
    enum field_status status = field_read_exact(reader, slots, FIELD_QUANTITY, &quantity);
    if (status == FIELD_REJECTED)
        return false;
    bool has_quantity = status == FIELD_READ;
    if (!has_quantity && type != EVENT_SALE)
        return field_reject_missing(reader, slots, FIELD_QUANTITY);
    if (!number_round(&quantity, DECIMAL_PLACES, &line->quantity))
        return field_reject(reader, slots, FIELD_QUANTITY, REASON_BAD_VALUE, out_of_range);
    line->amount = 0;
    if (type != EVENT_SALE)
        return true;

    enum field money_field = FIELD_AMOUNT;
    if ((status = field_read_exact(reader, slots, money_field, &amount)) == FIELD_ABSENT)
        status = field_read_exact(reader, slots, money_field = FIELD_PRICE, &amount);
    if (status != FIELD_READ)
        return status == FIELD_ABSENT && field_reject_missing(reader, slots, FIELD_AMOUNT);
    /* A mapped quantity that is absent has probably been renamed, and 1 would give a wrong amount. */
    if (money_field == FIELD_PRICE && !has_quantity && reader->mapping.is_explicit[FIELD_QUANTITY])
        return field_reject_missing(reader, slots, FIELD_QUANTITY);
    if (money_field == FIELD_PRICE)
        number_multiply(&amount, &quantity);
    if (reader->mapping.is_scaled)
        number_multiply(&amount, &reader->scale->factor);
    if (reader->scale->truncates)
        number_truncate(&amount, DECIMAL_PLACES);
    return number_round(&amount, DECIMAL_PLACES, &line->amount) ||
           field_reject(reader, slots, money_field, REASON_BAD_VALUE,
                        raw_fields_printf(&reader->raw, "makes an amount that %s", out_of_range).bytes);
}

ALWAYS_INLINE bool read_line(struct field_reader *reader, struct slots slots, enum event_type type,
                             struct event_line *line)
{
    return field_read_name(reader, slots, FIELD_CATEGORY, &line->category) &&
           field_read_name(reader, slots, FIELD_SKU, &line->sku) &&
           (G_LIKELY(line_read_numbers_fast(reader, slots, type, line)) ||
            read_numbers_exact(reader, slots, type, line));
}

static bool reject_lines(struct field_reader *reader)
{
    struct slots event = reader->raw.event;
    if (field_get_kind(event, FIELD_LINES) == KIND_ARRAY)
        return field_reject(reader, event, FIELD_LINES, REASON_BAD_VALUE,
                            "holds an item that is not an object");
    return field_reject(reader, event, FIELD_LINES, REASON_BAD_VALUE, "is not an array of lines");
}

static bool is_blank(struct field_reader *reader, struct slots slots, enum field field)
{
    struct text text;
    return slot_format_text(&reader->raw, slots, reader->mapping.slots[field], &text) && text.size == 0;
}

/* Negates the returned lines if they sum to more than 0, so that a coupon among them keeps its effect.
 * Without `origins`, every line is returned. */
static void apply_return_sign(struct event_line *lines, const struct line_origin *origins, size_t count)
{
    total amount = 0, quantity = 0;
    for (size_t i = 0; i < count; i++) {
        if (!origins || origins[i].is_returned) {
            amount += lines[i].amount;
            quantity += lines[i].quantity;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (!origins || origins[i].is_returned) {
            lines[i].amount *= amount > 0 ? -1 : 1;
            lines[i].quantity *= quantity > 0 ? -1 : 1;
        }
    }
}

[[gnu::noinline]] static void apply_event_sign(enum meaning meaning, struct event_line *lines, size_t count)
{
    if (meaning == MEANING_RETURN)
        apply_return_sign(lines, nullptr, count);
    for (size_t i = 0; meaning != MEANING_RETURN && i < count; i++) {
        lines[i].amount = -lines[i].amount;
        lines[i].quantity = meaning == MEANING_VOID ? -lines[i].quantity : -ABS(lines[i].quantity);
    }
}

/* Reads the id, which `key_id` replaces, and under `updates` the version. */
ALWAYS_INLINE bool read_identity(struct field_reader *reader, struct text key_id, struct event *event)
{
    event->id = key_id;
    return (key_id.size || field_read_name(reader, reader->raw.event, FIELD_ID, &event->id)) &&
           (G_LIKELY(!reader->mapping.has_updates) || field_read_version(reader, &event->version));
}

/* A removal needs only its id.  A store or a time that is absent is left so, but a store that cannot be read
 * must not widen the removal to every store. */
static bool read_removal(struct field_reader *reader, struct text key_id, struct event *event)
{
    struct raw_fields *raw = &reader->raw;
    event->line_count = 0;
    if (!field_read_time(reader, &event->time))
        event->time = (struct timestamp){.us = TIME_NONE};
    if (!field_read_name(reader, raw->event, FIELD_STORE, &event->store) ||
        !read_identity(reader, key_id, event))
        return false;
    return event->id.size ? raw_fields_set_outcome(raw, EVENT_REMOVAL)
                          : field_reject_missing(reader, raw->event, FIELD_ID);
}

/* Under `updates`, a dropped version removes the earlier ones. */
[[gnu::noinline]] static bool drop_event(struct field_reader *reader, struct text key_id, struct event *event)
{
    if (reader->mapping.has_updates && (key_id.size || !is_blank(reader, reader->raw.event, FIELD_ID)))
        return read_removal(reader, key_id, event);
    return raw_fields_set_outcome(&reader->raw, EVENT_IGNORED);
}

/* Only an explicit `line_type` applies to an event that is its own line, whose `type` is the event's. */
static enum meaning read_line_type(struct field_reader *reader, struct slots slots)
{
    uint8_t slot = reader->mapping.slots[FIELD_LINE_TYPE];
    if (SLOT_KIND(slots, slot) <= KIND_NULL ||
        (slots.kinds == reader->raw.event.kinds && !reader->mapping.is_explicit[FIELD_LINE_TYPE]))
        return MEANING_UNKNOWN;
    enum meaning meaning = field_read_type(reader, slots, slot);
    return meaning == reader->mapping.default_meaning && meaning != MEANING_SALE &&
                   is_blank(reader, slots, FIELD_LINE_TYPE)
               ? MEANING_UNKNOWN
               : meaning;
}

/* Reads the rows of an event whose mapping `has_line_rules`, and sets `line_count`. */
[[gnu::noinline]] static bool read_filtered_lines(struct field_reader *reader, struct line_list *list,
                                                  struct event *event)
{
    const struct mapping *mapping = &reader->mapping;
    struct raw_fields *raw = &reader->raw;
    size_t row_count = event->receipt ? raw->lines->count : 1;
    struct event_line *lines = line_list_reserve(list, row_count);
    struct line_origin *origins = list->origins + list->count;
    bool has_returned = false, has_dropped = false;
    for (size_t i = 0; i < row_count; i++) {
        struct slots row = event->receipt ? raw_fields_get_line(raw, i) : raw->event;
        enum list_role role = event->receipt ? lists_get_role(mapping, row) : LIST_LINES;
        if (role == LIST_UNREAD)
            continue;
        if (G_UNLIKELY(event->receipt && SLOT_KIND(row, SLOT_INVALID_LINE)))
            return reject_lines(reader);
        enum meaning meaning = read_line_type(reader, row);
        enum filter_result result = meaning == MEANING_IGNORE
                                        ? FILTER_DROPPED
                                        : filter_row(reader, row, mapping->line_where_slot, "line_where");
        if (result == FILTER_REJECTED)
            return false;
        has_dropped |= result == FILTER_DROPPED;
        if (result == FILTER_DROPPED)
            continue;
        if (G_UNLIKELY(field_get_kind(row, FIELD_LINE_TYPE) == KIND_ERROR))
            return slot_reject_error(reader, row, FIELD_SLOT(FIELD_LINE_TYPE), "expr.line_type");
        bool is_returned =
            role == LIST_RETURN_LINES || (meaning == MEANING_RETURN && event->type == EVENT_SALE);
        has_returned |= is_returned;
        origins[event->line_count] = (struct line_origin){row, is_returned};
        if (!read_line(reader, row, event->type, &lines[event->line_count++]))
            return false;
    }
    if (has_dropped && event->line_count == 0)
        return drop_event(reader, event->id, event);
    if (has_returned && event->kind != EVENT_KIND_RETURN)
        apply_return_sign(lines, origins, event->line_count);
    return true;
}

[[gnu::noinline]] static bool read_receipt(struct field_reader *reader, struct line_list *list,
                                           struct event *event)
{
    struct raw_fields *raw = &reader->raw;
    struct event_line *lines = line_list_reserve(list, raw->lines->count);
    event->line_count = raw->lines->count;
    for (size_t i = 0; i < event->line_count; i++) {
        struct slots slots = raw_fields_get_line(raw, i);
        if (G_UNLIKELY(SLOT_KIND(slots, SLOT_INVALID_LINE)))
            return reject_lines(reader);
        if (!read_line(reader, slots, event->type, &lines[i]))
            return false;
    }
    return true;
}

/* An event without `lines` is its own one line.  So is an inventory event with an empty array and a quantity,
 * which a schema that all types share gives. */
ALWAYS_INLINE bool read_lines(struct field_reader *reader, struct line_list *list, struct event *event)
{
    struct raw_fields *raw = &reader->raw;
    enum value_kind kind = field_get_kind(raw->event, FIELD_LINES);
    if (kind == KIND_ARRAY) {
        if (SLOT_KIND(raw->event, SLOT_INVALID_LINE))
            return reject_lines(reader);
        event->receipt =
            raw->lines->count || event->type == EVENT_SALE || is_blank(reader, raw->event, FIELD_QUANTITY);
    } else if (G_UNLIKELY(kind > KIND_NULL) && !is_blank(reader, raw->event, FIELD_LINES)) {
        return reject_lines(reader);
    }
    if (reader->mapping.has_line_rules[event->receipt])
        return read_filtered_lines(reader, list, event);
    if (event->receipt)
        return read_receipt(reader, list, event);
    event->line_count = 1;
    return read_line(reader, raw->event, event->type, line_list_reserve(list, 1));
}

[[gnu::noinline]] static bool read_count(struct field_reader *reader, int64_t *count)
{
    struct slots event = reader->raw.event;
    if (field_read_count_fast(reader, event, count))
        return true;
    struct number number = {.count = 1, .digits = {1}};
    if (field_read_exact(reader, event, FIELD_COUNT, &number) == FIELD_REJECTED)
        return false;
    if (!number_round(&number, DECIMAL_PLACES, count))
        return field_reject(reader, event, FIELD_COUNT, REASON_BAD_VALUE, out_of_range);
    if (*count < 0 || *count % DECIMAL_ONE)
        return field_reject(reader, event, FIELD_COUNT, REASON_BAD_VALUE,
                            "is not a whole number of visitors");
    *count /= DECIMAL_ONE;
    return true;
}

/* Whether the type is an error of an expression or a spreadsheet, rather than a word. */
static bool is_type_invalid(struct field_reader *reader)
{
    struct slots event = reader->raw.event;
    struct text word;
    return field_get_kind(event, FIELD_TYPE) == KIND_ERROR ||
           (slot_format_text(&reader->raw, event, reader->mapping.slots[FIELD_TYPE], &word) &&
            text_is_lookup_error(word));
}

static bool reject_type(struct field_reader *reader)
{
    struct slots event = reader->raw.event;
    if (is_type_invalid(reader))
        return field_reject(reader, event, FIELD_TYPE, REASON_BAD_VALUE,
                            "is a spreadsheet error, not a type");
    return field_reject(reader, event, FIELD_TYPE, REASON_UNKNOWN_TYPE,
                        "is not a known type; add it to type.sale, type.ignore or the like");
}

/* Also selects the scale of a minor unit.  An object at the default path is some other data, not an error. */
[[gnu::noinline]] static bool read_currency(struct field_reader *reader, struct event *event)
{
    const struct mapping *mapping = &reader->mapping;
    struct slots slots = reader->raw.event;
    bool is_needed = mapping->is_explicit[FIELD_CURRENCY] || mapping->has_minor_scale;
    if (!field_read_name(reader, slots, FIELD_CURRENCY, &event->currency)) {
        if (is_needed)
            return false;
        event->outcome = EVENT_READ;
        event->currency = (struct text){};
    }
    reader->has_currency = true;
    if (!mapping->has_minor_scale)
        return true;
    event->has_minor_amounts = event->currency.size == 0;
    int places = event->has_minor_amounts ? 0 : currency_get_minor_places(event->currency);
    if (places < 0)
        return field_reject(reader, slots, FIELD_CURRENCY, REASON_BAD_VALUE,
                            "is not a code of three letters, which amount_scale = minor needs");
    reader->scale = event->has_minor_amounts ? &mapping->scale : &mapping->minor_scales[places];
    return true;
}

[[gnu::cold]] static bool reject_update_without_id(struct field_reader *reader)
{
    reader->lacks_update_id = true;
    return raw_fields_reject(&reader->raw, REASON_MISSING_FIELD,
                             "a Debezium update has neither a Kafka key nor an id, so it would be counted as "
                             "a new event; set field.id to the table's primary key");
}

ALWAYS_INLINE void set_event_type(struct event *event, enum meaning meaning)
{
    /* A cancellation, and a dropped version of an unknown type, remove a sale. */
    enum meaning kind = meaning == MEANING_STOCK_OUT ? MEANING_INVENTORY
                        : meaning > MEANING_VOID     ? MEANING_SALE
                                                     : meaning;
    event->kind = (enum event_kind)kind;
    event->type = kind > MEANING_FOOTFALL ? EVENT_SALE : (enum event_type)kind;
}

ALWAYS_INLINE bool read_event(struct field_reader *reader, enum meaning meaning, struct text key_id,
                              struct line_list *list)
{
    struct raw_fields *raw = &reader->raw;
    struct event *event = raw->out;
    if (meaning == MEANING_IGNORE)
        return raw_fields_set_outcome(raw, EVENT_IGNORED);
    if (G_UNLIKELY(raw_fields_is_update(raw)) && !key_id.size && is_blank(reader, raw->event, FIELD_ID))
        return reject_update_without_id(reader);
    set_event_type(event, meaning);
    if (!reader->mapping.is_plain) {
        enum filter_result result = filter_row(reader, raw->event, reader->mapping.where_slot, "where");
        if (result != FILTER_KEPT)
            return result == FILTER_DROPPED && drop_event(reader, key_id, event);
    }
    if (G_UNLIKELY(meaning >= MEANING_CANCEL))
        return meaning == MEANING_CANCEL ? read_removal(reader, key_id, event) : reject_type(reader);
    event->first_line = (uint32_t)list->count;

    if (!field_read_name(reader, raw->event, FIELD_STORE, &event->store))
        return false;
    if (event->store.size == 0)
        return field_reject_missing(reader, raw->event, FIELD_STORE);
    if (!field_read_time(reader, &event->time) || !read_identity(reader, key_id, event))
        return false;
    if (event->type == EVENT_FOOTFALL)
        return read_count(reader, &event->count);
    if ((field_get_kind(raw->event, FIELD_CURRENCY) > KIND_NULL || reader->mapping.has_minor_scale) &&
        event->type == EVENT_SALE && !read_currency(reader, event))
        return false;
    if (!read_lines(reader, list, event))
        return false;
    if (meaning >= MEANING_RETURN)
        apply_event_sign(meaning, list->lines + list->count, event->line_count);
    list->count += event->line_count;
    return true;
}

static void copy_shared_values(const struct mapping *mapping, struct slots slots)
{
    for (uint32_t fields = mapping->sharing_fields; fields; fields &= fields - 1) {
        int field = __builtin_ctz(fields);
        SLOT_KIND(slots, FIELD_SLOT(field)) = SLOT_KIND(slots, mapping->slots[field]);
        SLOT_VALUE(slots, FIELD_SLOT(field)) = SLOT_VALUE(slots, mapping->slots[field]);
    }
}

[[gnu::noinline]] static void copy_all_shared_values(const struct mapping *mapping, struct raw_fields *raw)
{
    copy_shared_values(mapping, raw->event);
    for (uint32_t i = 0; field_get_kind(raw->event, FIELD_LINES) == KIND_ARRAY && i < raw->lines->count; i++)
        copy_shared_values(mapping, raw_fields_get_line(raw, i));
}

ALWAYS_INLINE void begin_event(struct field_reader *reader)
{
    static const struct event blank = {.outcome = EVENT_READ};
    memcpy(reader->raw.out, &blank, offsetof(struct event, reason));
    if (G_UNLIKELY(reader->mapping.sharing_fields))
        copy_all_shared_values(&reader->mapping, &reader->raw);
}

enum meaning assemble_event(struct field_reader *reader, struct text key_id, struct line_list *list)
{
    begin_event(reader);
    enum meaning meaning = field_read_type(reader, reader->raw.event, FIELD_SLOT(FIELD_TYPE));
    if (G_UNLIKELY(meaning == MEANING_UNKNOWN) && reader->mapping.ignores_unknown_types &&
        !is_type_invalid(reader))
        meaning = MEANING_IGNORE;
    read_event(reader, meaning, key_id, list);
    return meaning;
}

void assemble_deletion(struct field_reader *reader, struct text key_id)
{
    struct raw_fields *raw = &reader->raw;
    begin_event(reader);
    *raw->out = (struct event){.outcome = EVENT_REMOVAL,
                               .kind = EVENT_KIND_ANY,
                               .time.us = TIME_NONE,
                               .id = key_id,
                               .version = VERSION_NONE};
    if (!key_id.size && field_read_name(reader, raw->event, FIELD_ID, &raw->out->id) && !raw->out->id.size)
        field_reject_missing(reader, raw->event, FIELD_ID);
}
