/* Builds a small tree of members for an event, then writes the tree in the selected format. */
#include "coordinator/cli/generator/event_encoder.h"

#include <time.h>

#include "common/base/pack.h"
#include "coordinator/cli/generator/prng.h"
#include "coordinator/cli/generator/schema_encoder.h"

constexpr int MEMBERS_MAX = 14;
constexpr int DIALECT_COUNT = 8;
constexpr int TAX_PERCENT = 8;
constexpr int NUMBER_SIZE = 24;

#define MEMBER(key, ...) ((struct event_member){{key, sizeof key - 1}, __VA_ARGS__})
#define TEXT(key, value) MEMBER(key, MEMBER_TEXT, .text = value)
#define INTEGER(key, value) MEMBER(key, MEMBER_INTEGER, .number = value)
#define CENTS(key, value) MEMBER(key, MEMBER_CENTS, .number = value)
#define BOOLEAN(key, value) MEMBER(key, MEMBER_BOOLEAN, .number = value)
#define OBJECT(key, members, count) MEMBER(key, MEMBER_OBJECT, .number = count, .children = members)
#define ARRAY(key, members, count) MEMBER(key, MEMBER_ARRAY, .number = count, .children = members)

/* Fills `width` bytes with the value's last digits, and terminates them. */
static char *format_fixed_digits(char *out, uint64_t value, int width, unsigned base)
{
    out[width] = '\0';
    for (int i = width; i-- > 0; value /= base)
        out[i] = "0123456789abcdef"[value % base];
    return out;
}

static void append_byte(struct buffer *out, char byte)
{
    *buffer_reserve(out, 1) = byte;
    out->size++;
}

static void append_number(struct buffer *out, int64_t value, int places)
{
    char digits[NUMBER_SIZE], *end = digits + sizeof digits, *at = end;
    for (int64_t remaining = ABS(value); remaining > 0 || places >= 0; remaining /= 10) {
        *--at = (char)('0' + remaining % 10);
        if (--places == 0)
            *--at = '.';
    }
    if (value < 0)
        *--at = '-';
    buffer_append(out, at, end - at);
}

/* The double quote is the only character in generated text that JSON must escape. */
static void append_quoted(struct buffer *out, const char *text)
{
    char *start = buffer_reserve(out, 2 * strlen(text) + 2), *at = start;
    for (*at++ = '"'; *text; *at++ = *text++)
        if (*text == '"')
            *at++ = '\\';
    *at++ = '"';
    out->size += at - start;
}

static void write_json(struct buffer *out, const struct event_member *member, bool is_spaced)
{
    switch (member->type) {
    case MEMBER_TEXT:
        append_quoted(out, member->text);
        return;
    case MEMBER_INTEGER:
    case MEMBER_CENTS:
        append_number(out, member->number, member->type == MEMBER_CENTS ? 2 : 0);
        return;
    case MEMBER_BOOLEAN:
        buffer_append_text(out, text_from_string(member->number ? "true" : "false"));
        return;
    case MEMBER_NULL:
        buffer_append_text(out, text_from_string("null"));
        return;
    case MEMBER_OBJECT:
    case MEMBER_ARRAY:
        break;
    }
    bool is_object = member->type == MEMBER_OBJECT;
    append_byte(out, is_object ? '{' : '[');
    for (const struct event_member *child = member->children; child < member->children + member->number;
         child++) {
        if (child > member->children)
            buffer_append_text(out, text_from_string(is_spaced ? ", " : ","));
        if (is_object) {
            append_byte(out, '"');
            buffer_append_text(out, child->key);
            buffer_append_text(out, text_from_string(is_spaced ? "\": " : "\":"));
        }
        write_json(out, child, is_spaced);
    }
    append_byte(out, is_object ? '}' : ']');
}

static void write_msgpack_text(struct buffer *out, struct text text)
{
    msgpack_pack_str(PACKER(out), text.size);
    buffer_append_text(out, text);
}

static void write_msgpack(struct buffer *out, const struct event_member *member)
{
    switch (member->type) {
    case MEMBER_TEXT:
        write_msgpack_text(out, text_from_string(member->text));
        return;
    case MEMBER_INTEGER:
        pack_int(out, member->number);
        return;
    case MEMBER_CENTS:
        msgpack_pack_double(PACKER(out), (double)member->number / 100);
        return;
    case MEMBER_BOOLEAN:
        (member->number ? msgpack_pack_true : msgpack_pack_false)(PACKER(out));
        return;
    case MEMBER_NULL:
        msgpack_pack_nil(PACKER(out));
        return;
    case MEMBER_OBJECT:
    case MEMBER_ARRAY:
        break;
    }
    (member->type == MEMBER_OBJECT ? msgpack_pack_map : msgpack_pack_array)(PACKER(out), member->number);
    for (const struct event_member *child = member->children; child < member->children + member->number;
         child++) {
        if (member->type == MEMBER_OBJECT)
            write_msgpack_text(out, child->key);
        write_msgpack(out, child);
    }
}

/* The members are in the header's order, with gaps.  None needs quoting. */
static void write_csv(struct buffer *out, const struct event_member *row)
{
    const struct event_member *cell = row->children, *end = cell + row->number;
    for (const char *column = EVENT_CSV_HEADER;; column++) {
        struct text name = {column, strcspn(column, ",")};
        if (cell < end && text_equal(cell->key, name)) {
            if (cell->type == MEMBER_TEXT)
                buffer_append_text(out, text_from_string(cell->text));
            else
                write_json(out, cell, false);
            cell++;
        }
        column += name.size;
        if (!*column)
            return;
        append_byte(out, ',');
    }
}

static void shuffle_keys(struct event_member *member, int dialect)
{
    if (member->type != MEMBER_OBJECT && member->type != MEMBER_ARRAY)
        return;
    struct prng prng = prng_for_stream(dialect, 0);
    for (int i = 0; i < member->number; i++) {
        struct event_member next = member->children[i];
        shuffle_keys(&next, dialect);
        int swap_index = member->type == MEMBER_OBJECT ? prng_next_between(&prng, 0, i) : i;
        member->children[i] = member->children[swap_index];
        member->children[swap_index] = next;
    }
}

/* Storage for the text and children that an event's members point to. */
struct event_layout {
    const struct event_encoding *encoding;
    const struct chain *chain;
    const struct simulated_event *event;
    struct prng prng;
    char id[NUMBER_SIZE], time[sizeof "2026-10-31T10:14:22.418Z"];
    char cashier[NUMBER_SIZE], loyalty_id[NUMBER_SIZE], authorisation[NUMBER_SIZE];
    struct event_member customer[3], payment[3], lines[SIMULATED_LINES_MAX];
    struct line_layout {
        char sku[NUMBER_SIZE];
        struct event_member members[MEMBERS_MAX], tax[3], promotion[2], promotions[1];
    } line[SIMULATED_LINES_MAX];
};

static const char *format_event_time(struct event_layout *layout)
{
    bool is_local = layout->encoding->local_times;
    int64_t us = layout->event->time_us;
    if (is_local)
        us = chain_get_local_us(&layout->chain->stores[layout->event->store], us);
    struct tm civil;
    gmtime_r(&(time_t){us / G_USEC_PER_SEC}, &civil);
    const struct {
        int value, width;
        char after;
    } parts[] = {
        {civil.tm_year + 1900, 4, '-'},
        {civil.tm_mon + 1, 2, '-'},
        {civil.tm_mday, 2, is_local ? ' ' : 'T'},
        {civil.tm_hour, 2, ':'},
        {civil.tm_min, 2, ':'},
        {civil.tm_sec, 2, '.'},
        {(int)(us / 1000 % 1000), 3, is_local ? '\0' : 'Z'},
    };
    char *at = layout->time;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        at = format_fixed_digits(at, parts[i].value, parts[i].width, 10) + parts[i].width;
        *at++ = parts[i].after;
    }
    *at = '\0';
    return layout->time;
}

static bool draw_one_in(struct event_layout *layout, int denominator)
{
    return prng_next_below(&layout->prng, denominator) == 0;
}

static struct event_member build_sku_member(struct event_layout *layout, int index)
{
    return TEXT("sku", format_fixed_digits(layout->line[index].sku,
                                           chain_get_sku(layout->event->lines[index].product), 8, 10));
}

/* Each function named add_... appends members at `at`, and returns the new end. */
static struct event_member *add_category(struct event_member *at, const struct event_layout *layout,
                                         const struct simulated_line *line)
{
    if (!layout->encoding->skus_only)
        *at++ = TEXT("category",
                     layout->chain->categories[chain_get_category(layout->chain, line->product)].name);
    return at;
}

static struct event_member *add_quantity(struct event_member *at, struct event_layout *layout,
                                         const struct simulated_line *line)
{
    bool is_implied = line->quantity == 1 && layout->event->kind != SIMULATED_INVENTORY;
    if (!(is_implied && layout->encoding->mixed && draw_one_in(layout, 2)))
        *at++ = INTEGER("quantity", line->quantity);
    return at;
}

static int64_t get_amount_cents(const struct simulated_line *line)
{
    return (int64_t)line->quantity * line->price_cents;
}

static struct event_member *add_single_line(struct event_member *at, struct event_layout *layout)
{
    const struct simulated_line *line = layout->event->lines;
    at = add_category(at, layout, line);
    if (!layout->encoding->brief || layout->encoding->skus_only)
        *at++ = build_sku_member(layout, 0);
    at = add_quantity(at, layout, line);
    if (layout->event->kind == SIMULATED_SALE)
        *at++ = CENTS("amount", get_amount_cents(line));
    return at;
}

static struct event_member build_receipt_line(struct event_layout *layout, int index)
{
    static const char *const names[] = {
        "Organic whole milk 1L", "Sourdough loaf, sliced",    "Bananas",
        "Crème fraîche 200g",    "Sparkling water 6 x 500ml", "12\" stone-baked pizza",
    };
    const struct simulated_line *line = &layout->event->lines[index];
    struct line_layout *storage = &layout->line[index];
    struct event_member *at = storage->members;
    bool is_detailed = !layout->encoding->brief;
    if (is_detailed)
        *at++ = INTEGER("line", index + 1);
    if (is_detailed || layout->encoding->skus_only || layout->encoding->has_tender)
        *at++ = build_sku_member(layout, index);
    if (is_detailed)
        *at++ = TEXT("name", names[prng_next_below(&layout->prng, G_N_ELEMENTS(names))]);
    at = add_quantity(add_category(at, layout, line), layout, line);
    if (is_detailed)
        *at++ = CENTS("unit_price", line->price_cents);
    *at++ = CENTS("amount", get_amount_cents(line));
    if (is_detailed) {
        storage->tax[0] = TEXT("code", "STD");
        storage->tax[1] = CENTS("rate", TAX_PERCENT);
        storage->tax[2] = CENTS("amount", get_amount_cents(line) * TAX_PERCENT / 100);
        storage->promotion[0] = TEXT("id", "P-2210");
        storage->promotion[1] = TEXT("kind", "multibuy");
        storage->promotions[0] = OBJECT("", storage->promotion, 2);
        *at++ = OBJECT("tax", storage->tax, 3);
        *at++ = ARRAY("promotions", storage->promotions, draw_one_in(layout, 5));
        *at++ = BOOLEAN("voided", false);
    }
    return OBJECT("", storage->members, at - storage->members);
}

static const char *format_random_code(struct event_layout *layout, char *out, char prefix, int width)
{
    out[0] = prefix;
    format_fixed_digits(out + 1, prng_next(&layout->prng), width, 10);
    return out;
}

static struct event_member *add_receipt(struct event_member *at, struct event_layout *layout)
{
    int64_t total_cents = 0;
    for (int i = 0; i < layout->event->line_count; i++) {
        layout->lines[i] = build_receipt_line(layout, i);
        total_cents += get_amount_cents(&layout->event->lines[i]);
    }
    struct event_member lines = ARRAY("lines", layout->lines, layout->event->line_count);
    if (layout->encoding->brief) {
        static const char *const tenders[] = {"card", "card", "card", "mobile", "mobile", "cash", "voucher"};
        if (layout->encoding->has_tender)
            *at++ = TEXT("tender", tenders[(uint64_t)layout->event->time_us % G_N_ELEMENTS(tenders)]);
        *at++ = lines;
        return at;
    }
    layout->customer[0] = TEXT("loyalty_id", format_random_code(layout, layout->loyalty_id, 'L', 9));
    layout->customer[1] = TEXT("tier", "silver");
    layout->customer[2] = BOOLEAN("opt_in", draw_one_in(layout, 2));
    layout->payment[0] = TEXT("method", "card");
    layout->payment[1] = CENTS("total", total_cents);
    layout->payment[2] = TEXT("auth", format_random_code(layout, layout->authorisation, 'A', 5));
    *at++ = INTEGER("till", prng_next_between(&layout->prng, 1, 24));
    *at++ = TEXT("cashier", format_random_code(layout, layout->cashier, 'C', 5));
    *at++ = TEXT("currency", "USD");
    *at++ = OBJECT("customer", layout->customer, 3);
    *at++ = lines;
    *at++ = OBJECT("payment", layout->payment, 3);
    return at;
}

static struct event_member *add_optional(struct event_member *at, struct event_layout *layout)
{
    if (draw_one_in(layout, 3))
        *at++ = TEXT("channel", "self-checkout");
    if (draw_one_in(layout, 5))
        *at++ = MEMBER("coupon", MEMBER_NULL, .number = 0);
    if (draw_one_in(layout, 7))
        *at++ = BOOLEAN("offline", true);
    return at;
}

void event_encode(struct buffer *out, const struct event_encoding *encoding, const struct chain *chain,
                  const struct simulated_event *event)
{
    static const char *const types[] = {"sale", "inventory", "footfall", [SIMULATED_RECEIPT] = "sale"};
    struct event_layout layout; /* too large to clear for each event */
    layout.encoding = encoding;
    layout.chain = chain;
    layout.event = event;
    layout.prng = (struct prng){event->id};

    struct event_member members[MEMBERS_MAX], *at = members;
    if (!encoding->brief)
        *at++ = TEXT("event_id", format_fixed_digits(layout.id, event->id, 16, 16));
    *at++ = TEXT("type", types[event->kind]);
    *at++ = MEMBER("event_time", MEMBER_TEXT, .number = event->time_us, .text = format_event_time(&layout));
    *at++ = TEXT("store_id", chain->stores[event->store].id);
    if (event->kind == SIMULATED_FOOTFALL)
        *at++ = INTEGER("count", event->lines[0].quantity);
    else
        at = event->kind == SIMULATED_RECEIPT ? add_receipt(at, &layout) : add_single_line(at, &layout);
    if (encoding->mixed)
        at = add_optional(at, &layout);

    struct event_member root = OBJECT("", members, at - members);
    int dialect = event->store % DIALECT_COUNT;
    if (encoding->mixed)
        shuffle_keys(&root, dialect);
    if (encoding->format == ENCODING_JSON)
        write_json(out, &root, encoding->mixed && dialect % 2);
    else if (encoding_has_schema(encoding))
        schema_encoder_write_event(out, encoding, &root);
    else
        (encoding->format == ENCODING_CSV ? write_csv : write_msgpack)(out, &root);
}
