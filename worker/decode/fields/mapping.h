/* A source's settings, validated and compiled into the lookup tables of the scanners and the assembler. */
#pragma once

#include "common/schema/table_names.h"
#include "worker/decode/fields/bindings.h"
#include "worker/decode/fields/currency.h"
#include "worker/decode/fields/number.h"
#include "worker/decode/fields/timestamp_parser.h"

/* The name, the default path, and whether it is read from each line. */
#define FIELDS(FIELD)                                                                                        \
    FIELD(TYPE, "type", "type", false)                                                                       \
    FIELD(TIME, "time", "event_time", false)                                                                 \
    FIELD(DATE, "date", nullptr, false)                                                                      \
    FIELD(STORE, "store", "store_id", false)                                                                 \
    FIELD(LINES, "lines", "lines", false)                                                                    \
    FIELD(CATEGORY, "category", "category", true)                                                            \
    FIELD(SKU, "sku", "sku", true)                                                                           \
    FIELD(QUANTITY, "quantity", "quantity", true)                                                            \
    FIELD(AMOUNT, "amount", "amount", true)                                                                  \
    FIELD(PRICE, "price", "unit_price", true)                                                                \
    FIELD(COUNT, "count", "count", false)                                                                    \
    FIELD(ID, "id", "event_id", false)                                                                       \
    FIELD(RETURN_LINES, "return_lines", nullptr, false)                                                      \
    FIELD(LINE_TYPE, "line_type", "type", true)                                                              \
    FIELD(CURRENCY, "currency", "currency", false)                                                           \
    FIELD(VERSION, "version", nullptr, false)

enum field {
#define FIELD(NAME, ...) FIELD_##NAME,
    FIELDS(FIELD)
#undef FIELD
        FIELDS_COUNT
};

/* Each field has a fixed slot, so the assembler needs no lookup. */
#define FIELD_SLOT(field) (SLOT_FIRST_MAPPED + (field))

extern const char *const field_names[FIELDS_COUNT + 1]; /* ends with nullptr */

bool field_is_in_lines(enum field field);

/* What a type word stands for.  The first five are the event kinds. */
enum meaning {
    MEANING_SALE = EVENT_SALE,
    MEANING_INVENTORY = EVENT_INVENTORY,
    MEANING_FOOTFALL = EVENT_FOOTFALL,
    MEANING_RETURN = EVENT_KIND_RETURN,
    MEANING_VOID = EVENT_KIND_VOID,
    MEANING_STOCK_OUT,
    MEANING_CANCEL,
    MEANING_IGNORE,
    MEANING_UNKNOWN,
};

struct skip_rule {
    uint8_t slot;
    struct text value;
};

static inline bool skip_rule_matches(const struct skip_rule *rule, struct text text)
{
    return text.size == rule->value.size &&
           g_ascii_strncasecmp(text.bytes, rule->value.bytes, text.size) == 0;
}

struct amount_scale {
    struct number factor;
    int64_t fixed_point_factor; /* in units of 1 / DECIMAL_ONE, or 0 if that is inexact */
    bool truncates;             /* see MINOR_GUARD_PLACES */
};

struct custom_binding {
    uint8_t slot;
    bool is_in_line;   /* it has a value for each line */
    bool is_event_row; /* the value is read from the event's row */
};

struct mapping {
    const struct source_settings *source;

    /* Each line is read as it was scanned: there is one list at most, and no link, expression, line type,
     * `skip`, custom field, minor unit or `updates`. */
    bool is_plain;
    bool has_updates;
    bool has_several_lists; /* or only `return_lines` */

    /* A line may be dropped or returned by itself, or has custom fields.  Indexed by whether it is a
     * receipt's line, since `skip` and the default `line_type` add nothing for an event that is its own line.
     */
    bool has_line_rules[2];

    /* The slot of the first field with that path, the field's own if it is computed, or SLOT_EMPTY. */
    uint8_t slots[FIELDS_COUNT];
    uint32_t sharing_fields;         /* a bit set of the fields that use another field's slot */
    bool is_explicit[FIELDS_COUNT];  /* the settings map or compute the field, and events should have it */
    const char *paths[FIELDS_COUNT]; /* as written; nullptr for a field that is computed or not read */
    char *slot_paths[SLOTS_MAX];     /* nullptr for a slot that is not scanned */
    size_t slot_count;               /* every slot in use is below this */
    struct path *root;
    struct bindings bindings;

    uint8_t where_slot, line_where_slot; /* or SLOT_EMPTY */
    uint8_t number_slots[SLOTS_MAX];     /* those whose text shows the decimal mark of the input */
    size_t number_slot_count;

    struct custom_binding *custom_fields; /* in the order of table_names_list_custom_fields() */
    size_t custom_field_count;

    GHashTable *meanings; /* by case-folded word */
    enum meaning default_meaning;
    bool ignores_unknown_types; /* `type.ignore = *` */

    struct skip_rule *skip_rules;
    size_t skip_rule_count;

    bool may_start_null[UINT8_MAX + 1]; /* by a CSV cell's first byte: the cell may be in `null_values` */

    enum decimal_mark mark;
    bool is_scaled, has_minor_scale;
    struct amount_scale scale; /* with `has_minor_scale`, for an event that names no currency */
    struct amount_scale minor_scales[MINOR_PLACES_MAX + 1];

    struct time_layout time_layout;
    bool has_default_time;  /* there is no `date` and no `time_format` */
    bool has_daily_windows; /* windows are whole days, so a date needs no time of day */
};

/* The mapping must be cleared even if this fails. */
[[nodiscard]] bool mapping_compile(struct mapping *mapping, const struct settings *settings,
                                   const struct source_settings *source, GError **error);
void mapping_clear(struct mapping *mapping);

/* Whether scanned events need lists_resolve_event(). */
static inline bool mapping_needs_resolution(const struct mapping *mapping)
{
    return mapping->has_several_lists || mapping->bindings.links->len;
}

/* The CSV column that a field is mapped to, or nullptr if the field is computed or not read. */
const char *mapping_get_column(const struct mapping *mapping, enum field field);

/* Whether `text` is "#N/A" and `null_values` lists it. */
bool mapping_is_lookup_error(const struct mapping *mapping, struct text text);

/* Whether a CSV cell that is bound to `slot` is absent under `null_values`. */
bool mapping_is_null_cell(const struct mapping *mapping, uint8_t slot, struct text cell);

/* `word` is trimmed and in UTF-8. */
enum meaning mapping_find_meaning(const struct mapping *mapping, struct text word);
