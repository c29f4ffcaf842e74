/* The operations on text.  Positions count UTF-8 characters, and invalid bytes pass through unchanged. */
#include "common/schema/expression_program.h"

constexpr size_t ARENA_CHUNK_SIZE = 8 << 10;

char *text_arena_allocate(struct text_arena *arena, size_t size)
{
    if (G_UNLIKELY(size >= arena->free_size)) {
        if (!arena->chunks)
            arena->chunks = g_ptr_array_new_with_free_func(g_free);
        arena->free_size = MAX(size, ARENA_CHUNK_SIZE);
        arena->next = g_malloc(arena->free_size + EXPRESSION_TEXT_PADDING);
        g_ptr_array_add(arena->chunks, arena->next);
    }
    arena->free_size -= size;
    return (arena->next += size) - size;
}

struct text text_arena_copy(struct text_arena *arena, struct text text)
{
    return (struct text){memcpy(text_arena_allocate(arena, text.size), text.bytes, text.size), text.size};
}

void text_arena_clear(struct text_arena *arena)
{
    g_clear_pointer(&arena->chunks, g_ptr_array_unref);
    *arena = (struct text_arena){};
}

static bool is_continuation_byte(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Returns the offset of the character after the one at `offset`, which is less than `text.size`. */
static size_t skip_character(struct text text, size_t offset)
{
    while (++offset < text.size && is_continuation_byte(text.bytes[offset]))
        ;
    return offset;
}

static size_t skip_characters(struct text text, size_t offset, int64_t count)
{
    for (; count > 0 && offset < text.size; count--)
        offset = skip_character(text, offset);
    return offset;
}

static struct text slice_text(struct text text, size_t start, size_t end)
{
    return (struct text){text.bytes + start, end - start};
}

static struct sql_value concatenate_texts(struct text_arena *arena, struct text left, struct text right)
{
    size_t size = left.size + right.size;
    if (size > SQL_TEXT_SIZE_MAX)
        return sql_make_error(SQL_ERROR_TEXT_TOO_LONG, (struct text){});
    char *bytes = text_arena_allocate(arena, size);
    memcpy(mempcpy(bytes, left.bytes, left.size), right.bytes, right.size);
    return sql_make_text((struct text){bytes, size});
}

static struct sql_value convert_case(struct text_arena *arena, struct text text, bool is_upper)
{
    if (text.size > SQL_TEXT_SIZE_MAX)
        return sql_make_error(SQL_ERROR_TEXT_TOO_LONG, (struct text){});
    /* At worst, a two-byte character maps to a three-byte one. */
    char *start = text_arena_allocate(arena, text.size + text.size / 2), *out = start;
    for (const char *at = text.bytes, *end = at + text.size; at < end;) {
        gunichar character = *at & 0x80 ? g_utf8_get_char_validated(at, end - at) : 0;
        if (character && g_unichar_validate(character)) {
            out += g_unichar_to_utf8(is_upper ? g_unichar_toupper(character) : g_unichar_tolower(character),
                                     out);
            at = g_utf8_next_char(at);
        } else {
            char byte = *at++;
            *out++ = (char)((uint8_t)(byte - (is_upper ? 'a' : 'A')) < 26 ? byte ^ 0x20 : byte);
        }
    }
    return sql_make_text((struct text){start, out - start});
}

static struct text trim_characters(struct text text, struct text characters)
{
    size_t start = text.size, end = text.size;
    for (size_t offset = 0, next; offset < text.size; offset = next) {
        next = skip_character(text, offset);
        if (!memmem(characters.bytes, characters.size, text.bytes + offset, next - offset)) {
            start = MIN(start, offset);
            end = next;
        }
    }
    return slice_text(text, start, end);
}

/* `position` counts from 1, or from the end if negative.  A negative `length` extends to the left. */
static struct text get_substring(struct text text, int64_t position, int64_t length)
{
    int64_t start = position - 1;
    if (position < 0) {
        start = position;
        for (size_t offset = 0; offset < text.size; offset = skip_character(text, offset))
            start++;
    }
    int64_t first = MAX(MIN(start, start + length), 0), end = MAX(start, start + length);
    size_t offset = skip_characters(text, 0, first);
    return slice_text(text, offset, skip_characters(text, offset, end - first));
}

/* Returns the end of the part that starts at `offset`.  An empty delimiter splits into characters. */
static size_t find_part_end(struct text text, size_t offset, struct text delimiter)
{
    if (delimiter.size == 0)
        return skip_characters(text, offset, 1);
    const char *found = memmem(text.bytes + offset, text.size - offset, delimiter.bytes, delimiter.size);
    return found ? (size_t)(found - text.bytes) : text.size;
}

/* `part_number` counts from 1, or from the end if negative. */
static struct text get_part(struct text text, struct text delimiter, int64_t part_number)
{
    if (part_number < 0) {
        part_number += 2;
        for (size_t end, offset = 0; (end = find_part_end(text, offset, delimiter)) < text.size;
             part_number++)
            offset = end + delimiter.size;
    }
    for (size_t offset = 0; part_number > 0; part_number--) {
        size_t end = find_part_end(text, offset, delimiter);
        if (part_number == 1)
            return slice_text(text, offset, end);
        if (end == text.size)
            break;
        offset = end + delimiter.size;
    }
    return slice_text(text, 0, 0);
}

/* Backtracks only to the last %, so the time is at most the product of the two sizes. */
static bool match_pattern(struct text text, struct text pattern, struct text escape)
{
    size_t offset = 0, pattern_offset = 0, retry_offset = 0, retry_pattern_offset = 0;
    while (offset < text.size || pattern_offset < pattern.size) {
        const char *symbol = pattern.bytes + pattern_offset;
        bool has_symbol = pattern_offset < pattern.size, can_match = has_symbol && offset < text.size;
        bool is_escaped = escape.size && pattern_offset + 1 < pattern.size && *symbol == *escape.bytes;
        if (has_symbol && !is_escaped && *symbol == '%') {
            if (++pattern_offset == pattern.size)
                return true;
            retry_pattern_offset = pattern_offset;
            retry_offset = offset;
        } else if (can_match && !is_escaped && *symbol == '_') {
            offset = skip_character(text, offset);
            pattern_offset++;
        } else if (can_match && symbol[is_escaped] == text.bytes[offset]) {
            offset++;
            pattern_offset += 1 + is_escaped;
        } else if (retry_pattern_offset && retry_offset < text.size) {
            offset = retry_offset = skip_character(text, retry_offset);
            pattern_offset = retry_pattern_offset;
        } else {
            return false;
        }
    }
    return true;
}

/* The result is SQL_TEXT with padding, SQL_NULL or SQL_ERROR. */
static struct sql_value convert_to_text(struct text_arena *arena, const struct sql_value *value)
{
    char buffer[SQL_FORMAT_SIZE];
    struct sql_value result = sql_convert_to_text(value, buffer);
    if (result.type == SQL_TEXT && result.text.bytes == buffer)
        result.text = text_arena_copy(arena, result.text);
    return result;
}

static struct sql_value apply_text_function(struct text_arena *arena, enum opcode opcode,
                                            const struct sql_value *operands, size_t count)
{
    struct text text = operands[0].text;
    switch (opcode) {
    case OP_CONCATENATE:
        return concatenate_texts(arena, text, operands[1].text);
    case OP_LIKE:
        return sql_make_boolean(match_pattern(text, operands[1].text, operands[2].text));
    case OP_TRIM:
        return sql_make_text(
            trim_characters(text, count > 1 ? operands[1].text : text_from_string(" \u00a0")));
    case OP_SUBSTR:
        return sql_make_text(get_substring(text, (int64_t)operands[1].units,
                                           count > 2 ? (int64_t)operands[2].units : UINT32_MAX));
    case OP_SPLIT_PART:
        return sql_make_text(get_part(text, operands[1].text, (int64_t)operands[2].units));
    default:
        return convert_case(arena, text, opcode == OP_UPPER);
    }
}

void evaluate_text_operation(struct expression *expression, struct operation *operation, row_mask rows)
{
    enum opcode opcode = operation->opcode;
    struct text_arena *arena = &expression->computed_texts;
    size_t text_count = opcode == OP_SUBSTR ? 1 : opcode == OP_SPLIT_PART ? 2 : OPERANDS_MAX;
    struct sql_value empty = sql_make_text(text_from_string(""));
    struct sql_value operands[OPERANDS_MAX] = {empty, empty, empty}; /* so LIKE has no escape by default */
    EACH_ROW (row, rows) {
        size_t count = 0;
        for (; count < OPERANDS_MAX && operation->operands[count]; count++) {
            struct sql_value value = sql_column_get_value(&operation->operands[count]->column, row);
            operands[count] = count >= text_count      ? convert_to_integer(expression, &value)
                              : value.type == SQL_TEXT ? value
                                                       : convert_to_text(arena, &value);
        }
        struct sql_value result = {};
        if (!propagate_error_or_null(operands, count, &result))
            result = apply_text_function(arena, opcode, operands, count);
        operation_set_result(operation, row, result);
    }
}
