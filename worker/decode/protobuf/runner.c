/* Handles messages as serializers write them: each field once, and a repeated field's items together. Merging
 * is left to the conversion to JSON.  Unless the mapping has a list, each field is read for all of a block's
 * messages before the next, which dispatches once and lets the processor overlap the messages. */
#include "common/serde/protobuf.h"
#include "worker/decode/fields/typed_value.h"
#include "worker/decode/protobuf/action.h"

/* An absent string has no bytes of its own to point to. */
ALWAYS_INLINE void store_string(struct slots slots, uint8_t slot, struct text text)
{
    static const char padding[RECORD_PADDING];
    text.bytes = text.bytes ?: padding;
    /* Most columns hold only short ASCII texts, for which one vector is enough. */
    uint32_t unprintable = lanes_to_bitmask(vector_find_unprintable(vector_load(text.bytes)));
    SLOT_VALUE(slots, slot).text = text;
    SLOT_KIND(slots, slot) = KIND_TEXT;
    if (G_UNLIKELY(text.size > (size_t)__builtin_ctz(unprintable | 1U << sizeof(vector))))
        slot_store_text(slots, slot, text);
}

ALWAYS_INLINE bool store_scalar(enum protobuf_operation operation, const struct schema_type *type,
                                const struct protobuf_field *value, struct slots slots, uint8_t slot)
{
    if (operation == ACTION_STRING) {
        store_string(slots, slot, value->bytes);
    } else if (operation == ACTION_INTEGER) {
        total integer = protobuf_decode_integer(type->kind, value->bits);
        if (G_UNLIKELY(type->logical))
            return slot_store_time(slots, slot, type->logical, logical_time_to_us(type, (int64_t)integer));
        slot_store_integer(slots, slot, KIND_INTEGER, (int64_t)integer);
        return integer <= INT64_MAX;
    } else if (operation == ACTION_DOUBLE || operation == ACTION_FLOAT) {
        slot_store_real(slots, slot, operation == ACTION_FLOAT ? KIND_FLOAT : KIND_DOUBLE,
                        wire_decode_real(value->bits, operation == ACTION_FLOAT));
    } else {
        SLOT_KIND(slots, slot) = value->bits ? KIND_TRUE : KIND_FALSE;
        return operation == ACTION_BOOLEAN;
    }
    return true;
}

static bool store_well_known(const struct action *action, struct text message, struct slots slots)
{
    /* Unlike protobuf_read_fields(), this keeps the fields in registers. */
    struct protobuf_field fields[4] = {};
    struct wire_cursor in = wire_open_padded(message);
    for (struct protobuf_field field; protobuf_read_field(&in, &field);) {
        if (field.number == 1)
            fields[1] = field;
        else if (field.number == 2)
            fields[2].bits = field.bits;
        else if (field.number == 3)
            fields[3].bits = field.bits;
    }
    if (in.error)
        return false;
    switch (action->type->logical) {
    case LOGICAL_MONEY: {
        constexpr int NANOS_PER_UNIT = 1'000'000'000 / DECIMAL_ONE;
        int32_t nanos = (int32_t)fields[3].bits;
        store_string(slots, action->currency_slot, fields[1].bytes);
        return nanos % NANOS_PER_UNIT
                   ? slot_store_decimal(slots, action->slot, protobuf_decode_money(fields), 9)
                   : slot_store_decimal(slots, action->slot,
                                        (total)(int64_t)fields[2].bits * DECIMAL_ONE + nanos / NANOS_PER_UNIT,
                                        DECIMAL_PLACES);
    }
    case LOGICAL_TIMESTAMP_MESSAGE:
        return slot_store_time(slots, action->slot, LOGICAL_INSTANT, protobuf_decode_timestamp(fields));
    case LOGICAL_CONFLUENT_DECIMAL:
        return slot_store_decimal_bytes(slots, action->slot, fields[1].bytes, (int32_t)fields[3].bits);
    case LOGICAL_WRAPPER:
        return store_scalar(choose_scalar_operation(action->type->item), action->type->item, &fields[1],
                            slots, action->slot);
    default:
        return false;
    }
}

/* As store_well_known(), and faster if the seconds come first and nothing but the nanoseconds follows. */
ALWAYS_INLINE bool store_timestamp(const struct action *action, struct text message, struct slots slots)
{
    struct protobuf_field fields[3] = {};
    struct wire_cursor in = wire_open_padded(message);
#pragma GCC unroll 2
    for (int number = 1; number <= 2; number++) {
        if (in.at < in.end && *in.at == (number << 3 | WIRE_VARINT)) {
            in.at++;
            fields[number].bits = wire_read_varint(&in);
        }
    }
    return G_LIKELY(in.at == in.end && !in.error)
               ? slot_store_time(slots, action->slot, LOGICAL_INSTANT, protobuf_decode_timestamp(fields))
               : store_well_known(action, message, slots);
}

static bool run_message(const struct protobuf_plan *plan, struct text message, struct slots slots,
                        struct raw_fields *raw);

/* `operation` is the action's, as a constant where the caller knows it. */
ALWAYS_INLINE bool run_action(enum protobuf_operation operation, const struct action *action,
                              const struct protobuf_field *value, struct slots slots, struct raw_fields *raw)
{
    const struct schema_field *symbol;
    struct slots element;
    switch (operation) {
    case ACTION_SKIP:
        return true;
    case ACTION_ENUM:
        if ((symbol = protobuf_find_symbol(action->type, (int32_t)value->bits)))
            slot_store_text(slots, action->slot, action->symbols[symbol - action->type->fields]);
        return symbol != nullptr;
    case ACTION_TIMESTAMP:
        return store_timestamp(action, value->bytes, slots);
    case ACTION_WELL_KNOWN:
        return store_well_known(action, value->bytes, slots);
    case ACTION_MESSAGE:
        SLOT_KIND(slots, action->slot) = KIND_OBJECT;
        /* In JSON, an empty message may be an empty object, which counts as null. */
        return (value->bytes.size || action->slot == SLOT_UNMAPPED) &&
               run_message(action->plan, value->bytes, slots, raw);
    case ACTION_ELEMENT:
        return path_add_element(action->path, raw, &element) &&
               run_message(action->plan, value->bytes, element, raw);
    default:
        return store_scalar(operation, action->type, value, slots, action->slot);
    }
}

static bool store_unset_fields(const struct protobuf_plan *plan, uint64_t unset_actions, struct slots slots,
                               struct raw_fields *raw)
{
    for (; unset_actions; unset_actions &= unset_actions - 1) {
        const struct action *action = &plan->actions[__builtin_ctzll(unset_actions)];
        if (action->operation == ACTION_ELEMENT)
            path_begin_list(action->path, raw, slots);
        else if (!run_action(action->operation, action, &(struct protobuf_field){}, slots, raw))
            return false;
    }
    return true;
}

/* Returns 0 for a field that is skipped. */
static inline unsigned get_action_number(const struct protobuf_plan *plan, uint64_t tag)
{
    return tag >> 3 < plan->number_limit ? plan->action_numbers[tag >> 3] : 0;
}

static bool run_message(const struct protobuf_plan *plan, struct text message, struct slots slots,
                        struct raw_fields *raw)
{
    uint64_t seen_actions = 0;
    const struct action *previous = nullptr;
    struct wire_cursor in = wire_open_padded(message);
    while (in.at < in.end) {
        uint64_t tag = wire_read_varint(&in);
        struct protobuf_field value = {.wire_type = tag & 7};
        unsigned action_number = get_action_number(plan, tag);
        if (!action_number) {
            if (G_UNLIKELY(!protobuf_is_valid_tag(tag)))
                return false;
            protobuf_read_value(&in, &value);
            continue;
        }
        const struct action *action = &plan->actions[action_number - 1];
        if (G_UNLIKELY(value.wire_type != action->wire_type))
            return false;
        bool is_first = !(seen_actions & action->conflicts);
        if (!is_first && (action != previous || !action->is_repeated))
            return false;
        seen_actions |= UINT64_C(1) << (action_number - 1);
        previous = action;
        if (action->operation == ACTION_STRING) {
            slot_store_text(slots, action->slot, wire_read_bytes(&in, wire_read_varint(&in)));
            continue;
        }
        if (action->operation == ACTION_ELEMENT && is_first)
            path_begin_list(action->path, raw, slots);
        protobuf_read_value(&in, &value);
        if (!run_action(action->operation, action, &value, slots, raw))
            return false;
    }
    uint64_t unset_actions = plan->implicit_actions & ~seen_actions;
    return !in.error && plan->is_supported &&
           (!unset_actions || store_unset_fields(plan, unset_actions, slots, raw));
}

/* No tag starts with this byte, whose wire type is invalid. */
constexpr uint8_t NO_TAG = UINT8_MAX;

struct batch {
    const uint8_t *at[PAGE_ROW_COUNT], *end[PAGE_ROW_COUNT];
    uint8_t tag_bytes[PAGE_ROW_COUNT]; /* the first byte of each row's next tag, or NO_TAG */
    struct raw_fields *raw;
    row_mask failed_rows;
    row_mask seen_rows[ACTION_COUNT_MAX]; /* by action */
};

ALWAYS_INLINE void move_to_tag(struct batch *batch, size_t row, const uint8_t *at, const uint8_t *end)
{
    batch->at[row] = at;
    batch->tag_bytes[row] = *at | -(at == end);
}

[[gnu::cold]] static void fail_rows(struct batch *batch, row_mask rows)
{
    batch->failed_rows |= rows;
    EACH_ROW (row, rows)
        batch->tag_bytes[row] = NO_TAG;
}

/* `action` is a copy, since a store to a slot could alias the original. */
ALWAYS_INLINE void read_values(enum protobuf_operation operation, enum wire_type wire_type,
                               struct action action, size_t tag_size, struct batch *batch, row_mask rows)
{
    struct raw_fields *raw = batch->raw;
    struct slots page = raw->event_page;
    EACH_ROW (row, rows) {
        struct wire_cursor in = {.at = batch->at[row] + tag_size, .end = batch->end[row], .is_padded = true};
        struct protobuf_field value = {.wire_type = wire_type};
        protobuf_read_value(&in, &value);
        move_to_tag(batch, row, in.at, in.end);
        if (G_UNLIKELY(in.error || !run_action(operation, &action, &value, page_get_row(page, row), raw)))
            fail_rows(batch, ROW_BIT(row));
    }
}

/* Reads a field of `rows`, which all have `tag` next.  The commonest kinds of field have loops of their own.
 */
[[gnu::hot, gnu::noinline]] static void read_column(const struct protobuf_plan *plan, uint64_t tag,
                                                    size_t tag_size, struct batch *batch, row_mask rows)
{
    unsigned action_number = get_action_number(plan, tag);
    struct action action = action_number ? plan->actions[action_number - 1]
                                         : (struct action){.operation = ACTION_SKIP, .wire_type = tag & 7};
    row_mask invalid_rows = protobuf_is_valid_tag(tag) && action.wire_type == (tag & 7) ? 0 : rows;
    for (uint64_t conflicts = action.conflicts; conflicts; conflicts &= conflicts - 1)
        invalid_rows |= rows & batch->seen_rows[__builtin_ctzll(conflicts)];
    if (G_UNLIKELY(invalid_rows))
        fail_rows(batch, invalid_rows);
    rows &= ~invalid_rows;
    if (action_number)
        batch->seen_rows[action_number - 1] |= rows;

    if (action.operation == ACTION_STRING)
        read_values(ACTION_STRING, WIRE_LENGTH, action, tag_size, batch, rows);
    else if (action.operation == ACTION_INTEGER && action.wire_type == WIRE_VARINT)
        read_values(ACTION_INTEGER, WIRE_VARINT, action, tag_size, batch, rows);
    else if (action.operation == ACTION_DOUBLE)
        read_values(ACTION_DOUBLE, WIRE_FIXED64, action, tag_size, batch, rows);
    else if (action.operation == ACTION_TIMESTAMP)
        read_values(ACTION_TIMESTAMP, WIRE_LENGTH, action, tag_size, batch, rows);
    else if (action.operation == ACTION_SKIP)
        read_values(ACTION_SKIP, action.wire_type, action, tag_size, batch, rows);
    else
        read_values(action.operation, action.wire_type, action, tag_size, batch, rows);
}

/* Serializers write fields in order of number, so taking the lowest tag first keeps the rows together.
 * Returns false if no row has a field left. */
static bool read_next_column(const struct protobuf_plan *plan, struct batch *batch)
{
    uint8_t tag_byte = NO_TAG;
    for (size_t row = 0; row < PAGE_ROW_COUNT; row++)
        tag_byte = MIN(tag_byte, batch->tag_bytes[row]);
    if (tag_byte == NO_TAG)
        return false;
    row_mask rows = row_mask_find_bytes(batch->tag_bytes, tag_byte, tag_byte);
    size_t first_row = __builtin_ctzll(rows);
    const uint8_t *tag_start = batch->at[first_row];
    struct wire_cursor in = {.at = tag_start, .end = batch->end[first_row]};
    uint64_t tag = wire_read_varint(&in);
    size_t tag_size = in.at - tag_start;
    if (in.error || tag_size > sizeof(uint64_t)) {
        fail_rows(batch, ROW_BIT(first_row));
        return true;
    }
    EACH_ROW (row, tag_size > 1 ? rows : 0)
        if ((size_t)(batch->end[row] - batch->at[row]) < tag_size ||
            word_load_prefix(batch->at[row], tag_size) != word_load_prefix(tag_start, tag_size))
            rows &= ~ROW_BIT(row);
    read_column(plan, tag, tag_size, batch, rows);
    return true;
}

static row_mask run_columns(const struct protobuf_plan *plan, const struct record *records,
                            size_t header_size, row_mask rows, struct raw_fields *raw)
{
    struct batch batch;
    batch.raw = raw;
    batch.failed_rows = 0;
    memset(batch.tag_bytes, NO_TAG, sizeof batch.tag_bytes);
    memset(batch.seen_rows, 0, plan->action_count * sizeof *batch.seen_rows);
    EACH_ROW (row, rows) {
        const uint8_t *bytes = (const uint8_t *)records[row].bytes;
        batch.end[row] = bytes + records[row].size;
        move_to_tag(&batch, row, bytes + header_size, batch.end[row]);
    }
    while (read_next_column(plan, &batch))
        continue;
    EACH_ROW (row, rows)
        batch.failed_rows |= (row_mask)(batch.at[row] != batch.end[row]) << row;
    for (uint64_t actions = plan->implicit_actions; actions; actions &= actions - 1)
        EACH_ROW (row, rows & ~batch.seen_rows[__builtin_ctzll(actions)])
            if (!store_unset_fields(plan, actions & -actions, page_get_row(raw->event_page, row), raw))
                batch.failed_rows |= ROW_BIT(row);
    return rows & ~batch.failed_rows;
}

row_mask protobuf_run_plan(const struct protobuf_plan *plan, const struct record *records, size_t header_size,
                           row_mask rows, struct raw_fields *raw)
{
    if (!plan->is_supported)
        return 0;
    if (!plan->has_lists)
        return run_columns(plan, records, header_size, rows, raw);
    EACH_ROW (row, rows) {
        struct text message = {records[row].bytes + header_size, records[row].size - header_size};
        raw_fields_select(raw, row);
        if (!run_message(plan, message, raw->event, raw))
            rows &= ~ROW_BIT(row);
    }
    return rows;
}
