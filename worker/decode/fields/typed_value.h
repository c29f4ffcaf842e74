/* Stores the values of Avro and Protobuf messages in slots.  A function that returns false has met a value
 * that only the conversion to JSON handles. */
#pragma once

#include "common/serde/json_writer.h"
#include "worker/decode/fields/path.h"

/* RECORD_PADDING bytes past the text can be read. */
ALWAYS_INLINE void slot_store_text(struct slots slots, uint8_t slot, struct text text)
{
    uint32_t unprintable = lanes_to_bitmask(vector_find_unprintable(vector_load(text.bytes))) |
                           lanes_to_bitmask(vector_find_unprintable(vector_load(text.bytes + sizeof(vector))))
                               << 16;
    SLOT_VALUE(slots, slot).text = text;
    SLOT_KIND(slots, slot) =
        text.size <= (size_t)__builtin_ctz(unprintable | 1U << 31) ? KIND_TEXT : KIND_UNCHECKED_TEXT;
}

ALWAYS_INLINE void slot_store_integer(struct slots slots, uint8_t slot, enum value_kind kind, int64_t integer)
{
    SLOT_KIND(slots, slot) = kind;
    SLOT_VALUE(slots, slot).integer = integer;
}

ALWAYS_INLINE void slot_store_real(struct slots slots, uint8_t slot, enum value_kind kind, double real)
{
    SLOT_KIND(slots, slot) = kind;
    SLOT_VALUE(slots, slot).real = real;
}

ALWAYS_INLINE bool slot_store_decimal(struct slots slots, uint8_t slot, total units, int32_t scale)
{
    SLOT_KIND(slots, slot) = KIND_DECIMAL;
    SLOT_VALUE(slots, slot).decimal.coefficient = (int64_t)units;
    SLOT_VALUE(slots, slot).decimal.scale = scale;
    return units == (int64_t)units && scale >= 0 && scale <= 18;
}

/* `units` is big-endian two's complement. */
ALWAYS_INLINE bool slot_store_decimal_bytes(struct slots slots, uint8_t slot, struct text units,
                                            int32_t scale)
{
    if (G_LIKELY(units.size - 1 < sizeof(int64_t)))
        return slot_store_decimal(
            slots, slot, (int64_t)__builtin_bswap64(word_load(units.bytes)) >> (64 - 8 * units.size), scale);
    total value = units.size ? (int8_t)units.bytes[0] : 0;
    for (size_t i = 1; i < MIN(units.size, sizeof value); i++)
        value = value * 256 + (uint8_t)units.bytes[i];
    return units.size <= sizeof value && slot_store_decimal(slots, slot, value, scale);
}

ALWAYS_INLINE bool slot_store_time(struct slots slots, uint8_t slot, enum logical_type logical, total us)
{
    if (logical == LOGICAL_DATE)
        slot_store_integer(slots, slot, KIND_DATE, (int64_t)us / DAY_US);
    else
        slot_store_integer(slots, slot, logical == LOGICAL_INSTANT ? KIND_INSTANT : KIND_LOCAL_TIME,
                           (int64_t)us);
    return logical != LOGICAL_TIME_OF_DAY && logical_time_is_in_range(us);
}

/* Owns the memory of a compiled plan. */
static inline void *plan_allocate(GPtrArray *allocations, size_t size)
{
    g_ptr_array_add(allocations, g_malloc0(size + RECORD_PADDING));
    return allocations->pdata[allocations->len - 1];
}

static inline struct text plan_copy_padded(GPtrArray *allocations, const char *string)
{
    size_t size = strlen(string);
    return (struct text){memcpy(plan_allocate(allocations, size), string, size), size};
}

/* Returns the padded names of an enum's symbols. */
static inline const struct text *plan_copy_symbols(GPtrArray *allocations, const struct schema_type *type)
{
    struct text *symbols = plan_allocate(allocations, type->field_count * sizeof *symbols);
    for (size_t i = 0; i < type->field_count; i++)
        symbols[i] = plan_copy_padded(allocations, type->fields[i].name);
    return symbols;
}

/* As path_find_child(), for a name without padding.  `path` may be nullptr. */
static inline const struct path *plan_find_child(const struct path *path, const char *name)
{
    size_t size = strlen(name);
    g_autofree char *padded = memcpy(g_malloc0(size + RECORD_PADDING), name, size);
    return path ? path_find_child(path, (struct text){padded, size}) : nullptr;
}
