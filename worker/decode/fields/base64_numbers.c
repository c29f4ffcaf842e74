#include "worker/decode/fields/base64_numbers.h"

#include "common/serde/envelope.h"

constexpr size_t BASE64_GROUP_SIZE = 4;

bool base64_numbers_are_possible(const struct field_reader *reader, const struct block *block)
{
    const struct mapping *mapping = &reader->mapping;
    if (mapping->mark != MARK_AUTO || mapping->source->schema_registry || block->format != FORMAT_JSON)
        return false;
    for (const struct record *record = block->records; record < block->records + block->count; record++)
        if (record_is_scannable(record) && !envelope_has_schema((struct text){record->bytes, record->size}))
            return true;
    return false;
}

static bool is_base64(struct text text)
{
    if (text.size == 0 || text.size % BASE64_GROUP_SIZE)
        return false;
    for (int i = 0; i < 2; i++)
        text.size -= text.bytes[text.size - 1] == '=';
    for (size_t i = 0; i < text.size; i++)
        if (!g_ascii_isalnum(text.bytes[i]) && text.bytes[i] != '+' && text.bytes[i] != '/')
            return false;
    return true;
}

static void mark_row(const struct mapping *mapping, struct slots row)
{
    for (size_t i = 0; i <= mapping->number_slot_count; i++) {
        uint8_t slot =
            i < mapping->number_slot_count ? mapping->number_slots[i] : mapping->slots[FIELD_COUNT];
        if (SLOT_KIND(row, slot) == KIND_TEXT && is_base64(SLOT_VALUE(row, slot).text))
            SLOT_KIND(row, slot) = KIND_UNCHECKED_TEXT;
    }
}

void base64_numbers_mark_candidates(struct field_reader *reader, size_t event_count)
{
    for (size_t row = 0; row < event_count; row++)
        mark_row(&reader->mapping, page_get_row(reader->raw.event_page, row));
    for (size_t row = 0; row < reader->raw.line_row_count; row++)
        mark_row(&reader->mapping, raw_fields_get_line_row(&reader->raw, row));
}

/* Such as "none", "Free" or "VOID". */
static bool is_word(struct text text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!g_ascii_isalpha(text.bytes[i]) ||
            (i > 1 && g_ascii_isupper(text.bytes[i]) != g_ascii_isupper(text.bytes[1])))
            return false;
    return true;
}

bool base64_numbers_check_text(struct field_reader *reader, struct text text, bool is_number)
{
    if ((is_number && !reader->rejects_base64) || !is_base64(text) || is_word(text))
        return false;
    reader->base64_number_count += !is_number;
    return reader->rejects_base64;
}
