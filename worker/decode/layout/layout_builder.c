/* Starts from the ranges that keep a record's JSON structure, and narrows those of the mapped values until
 * layout_converter.c need not check them. */
#include "worker/decode/layout/layout.h"

struct builder {
    const struct field_reader *reader;
    const char *record;
    uint8_t min[STRIPES_MAX * STRIPE_SIZE], max[STRIPES_MAX * STRIPE_SIZE];
};

static void set_range(struct builder *builder, const char *at, uint8_t min, uint8_t max)
{
    builder->min[at - builder->record] = min;
    builder->max[at - builder->record] = max;
}

/* `at` is at the opening quote.  Returns the closing quote.  Keys and escapes stay exact. */
static const char *widen_string(struct builder *builder, const char *at)
{
    const char *end = ++at;
    while (*end != '"')
        end += *end == '\\' ? 2 : 1;
    if (end[1 + strspn(end + 1, " \t\r\n")] == ':')
        return end;
    for (; at < end; at++) {
        if (*at == '\\')
            at += at[1] == 'u' ? 5 : 1;
        else
            set_range(builder, at, ' ', UINT8_MAX);
    }
    return end;
}

static void widen_values(struct builder *builder, size_t size)
{
    for (const char *at = builder->record, *end = at + size; at < end; at++) {
        if (*at == '"') {
            at = widen_string(builder, at);
        } else if (g_ascii_isdigit(*at)) {
            bool is_leading = !g_ascii_isdigit(at[-1]) && at[-1] != '.' && g_ascii_isdigit(at[1]);
            set_range(builder, at, is_leading && *at != '0' ? '1' : '0',
                      is_leading && *at == '0' ? '0' : '9');
        }
    }
}

/* Keeps the byte at `at` on its side of `excluded`. */
static void exclude_byte(struct builder *builder, const char *at, uint8_t excluded)
{
    size_t index = at - builder->record;
    if ((uint8_t)*at > excluded)
        builder->min[index] = MAX(builder->min[index], excluded + 1);
    else
        builder->max[index] = MIN(builder->max[index], excluded - 1);
}

static struct layout_text locate_text(const struct builder *builder, struct text text)
{
    return (struct layout_text){text.size ? text.bytes - builder->record : 0, text.size};
}

/* The conditions are those of field_read_name_fast().  layout_cache.c checks the ends that are not ASCII. */
static struct layout_text pin_name(struct builder *builder, enum field field, struct text name)
{
    if (name.size) {
        const char *end = name.bytes + name.size;
        exclude_byte(builder, name.bytes, '#');
        exclude_byte(builder, end - 1, '#');
        if (field_is_identifier(field) && name.size >= 3)
            exclude_byte(builder, end - 2, '.');
        if (field == FIELD_ID && name.size >= 3)
            exclude_byte(builder, end - 3, '+');
    }
    return locate_text(builder, name);
}

/* Returns the text of a field that is a string or a number, and otherwise an empty text. */
static struct text get_field_text(const struct builder *builder, enum field field)
{
    struct slots event = builder->reader->raw.event;
    enum value_kind kind = field_get_kind(event, field);
    return kind >= KIND_TEXT && kind <= KIND_NUMBER ? field_get_value(event, field)->text : (struct text){};
}

static void pin_word(struct builder *builder, struct text word)
{
    for (const char *at = word.bytes; at < word.bytes + word.size; at++)
        set_range(builder, at, *at, *at);
}

/* `unit` is the value of 1.  The number is one that number_parse_fast() has accepted. */
static bool pin_number(struct builder *builder, enum field field, int32_t unit, struct layout_number *number)
{
    struct text text = get_field_text(builder, field);
    if (text.size == 0)
        return true;
    const char *end = text.bytes + text.size, *word = end - sizeof(uint64_t);
    const char *point = memchr(text.bytes, '.', text.size);
    bool is_string = field_get_kind(builder->reader->raw.event, field) == KIND_TEXT;
    /* What a comma, or a point before three digits, means in a string depends on other records. */
    if (end - builder->record < (ptrdiff_t)sizeof(uint64_t) || memchr(text.bytes, ',', text.size) ||
        (is_string && point && end - point == 4))
        return false;
    *number =
        (struct layout_number){.unit = *text.bytes == '-' ? -unit : unit, .offset = word - builder->record};
    for (const char *at = text.bytes; at < end; at++) {
        if (!g_ascii_isdigit(*at)) {
            set_range(builder, at, *at, *at);
            continue;
        }
        if (is_string)
            set_range(builder, at, '0', '9');
        *(point && at < point ? &number->whole_mask : &number->fraction_mask) |= UINT64_C(0x0f)
                                                                                 << 8 * (at - word);
        if (point && at > point)
            number->unit /= 10;
    }
    return number->unit != 0;
}

/* A count must be whole and not negative, whatever its digits. */
static bool pin_count(struct builder *builder, struct layout *layout)
{
    return pin_number(builder, FIELD_COUNT, 1, &layout->quantity) && layout->quantity.unit == 1;
}

static bool pin_line(struct builder *builder, struct layout *layout)
{
    layout->category = pin_name(builder, FIELD_CATEGORY, get_field_text(builder, FIELD_CATEGORY));
    layout->sku = pin_name(builder, FIELD_SKU, get_field_text(builder, FIELD_SKU));
    layout->quantity.default_value = DECIMAL_ONE;
    if (!pin_number(builder, FIELD_QUANTITY, DECIMAL_ONE, &layout->quantity))
        return false;
    if (layout->type != EVENT_SALE)
        return true;
    layout->is_price = get_field_text(builder, FIELD_AMOUNT).size == 0;
    return pin_number(builder, layout->is_price ? FIELD_PRICE : FIELD_AMOUNT, DECIMAL_ONE, &layout->amount);
}

bool layout_build(struct layout *layout, const struct record *record, const struct field_reader *reader)
{
    const struct event *event = reader->raw.out;
    const struct mapping *mapping = &reader->mapping;
    struct builder builder = {reader, record->bytes, {}, {}};
    memcpy(builder.min, record->bytes, record->size);
    memcpy(memset(builder.max, UINT8_MAX, sizeof builder.max), record->bytes, record->size);
    widen_values(&builder, record->size);

    *layout = (struct layout){.key = layout->key,
                              .time = locate_text(&builder, get_field_text(&builder, FIELD_TIME)),
                              .store = pin_name(&builder, FIELD_STORE, event->store),
                              .id = pin_name(&builder, FIELD_ID, event->id),
                              .currency = pin_name(&builder, FIELD_CURRENCY, event->currency),
                              .version = locate_text(&builder, get_field_text(&builder, FIELD_VERSION)),
                              .type = event->type,
                              .presence = field_presence_describe(reader, UINT32_MAX)};
    pin_word(&builder, get_field_text(&builder, FIELD_TYPE));
    if (!(event->type == EVENT_FOOTFALL ? pin_count(&builder, layout) : pin_line(&builder, layout)))
        return false;
    layout->is_ordinary = !layout->is_price && !mapping->is_scaled && !mapping->has_updates &&
                          !layout->id.size && !layout->currency.size;

    for (size_t i = 0; i < layout_count_stripes(record->size) * STRIPE_SIZE; i++) {
        struct simd256_range *range = &layout->ranges[i / SIMD256_SIZE];
        ((uint8_t *)range->min)[i % SIMD256_SIZE] = builder.min[i];
        ((uint8_t *)range->span)[i % SIMD256_SIZE] = builder.max[i] - builder.min[i];
    }
    return true;
}
