/* The arena of struct raw_fields, and the rejection messages that all formats share. */
#include "worker/decode/fields/raw_fields.h"

#include <stdio.h>

constexpr int CHUNK_SIZE = 64 << 10;
constexpr int EXCERPT_SIZE_MAX = 60;
constexpr int MESSAGE_SIZE_MAX = 1000;

static void add_chunk(struct raw_fields *raw, size_t size)
{
    raw->arena_next = g_malloc0(size + RECORD_PADDING);
    raw->arena_free_size = size;
    g_ptr_array_add(raw->chunks, raw->arena_next);
}

static struct slots allocate_page(size_t slot_count)
{
    return (struct slots){g_new(union value, slot_count * COLUMN_STRIDE),
                          g_malloc(slot_count * COLUMN_STRIDE)};
}

static void free_page(struct slots page)
{
    g_free(page.values);
    g_free(page.kinds);
}

void raw_fields_init(struct raw_fields *raw, size_t slot_count)
{
    *raw = (struct raw_fields){.slot_count = slot_count,
                               .event_page = allocate_page(slot_count),
                               .chunks = g_ptr_array_new_with_free_func(g_free)};
    add_chunk(raw, CHUNK_SIZE);
}

void raw_fields_clear(struct raw_fields *raw)
{
    g_clear_pointer(&raw->chunks, g_ptr_array_unref);
    free_page(raw->event_page);
    for (size_t i = 0; i < raw->line_page_count; i++)
        free_page(raw->line_pages[i]);
    g_free(raw->line_pages);
}

void slots_clear_set(struct slots slots, const slot_set *set)
{
    for (unsigned first = 0; first < SLOTS_MAX; first += 64)
        for (uint64_t word = (uint64_t)(*set >> first); word; word &= word - 1)
            SLOT_KIND(slots, first + __builtin_ctzll(word)) = KIND_ABSENT;
}

void raw_fields_start_line_page(struct raw_fields *raw)
{
    size_t index = raw->line_row_count / PAGE_ROW_COUNT;
    if (index == raw->line_page_count) {
        raw->line_pages = g_renew(struct slots, raw->line_pages, ++raw->line_page_count);
        raw->line_pages[index] = allocate_page(raw->slot_count);
    }
    memset(raw->line_pages[index].kinds, KIND_ABSENT, raw->slot_count * COLUMN_STRIDE);
}

void raw_fields_start_batch(struct raw_fields *raw)
{
    memset(raw->event_page.kinds, KIND_ABSENT, raw->slot_count * COLUMN_STRIDE);
    raw->line_row_count = 0;
    raw->update_rows = 0;
}

void raw_fields_reset_arena(struct raw_fields *raw)
{
    g_ptr_array_set_size(raw->chunks, 1);
    raw->arena_next = raw->chunks->pdata[0];
    raw->arena_free_size = CHUNK_SIZE;
}

char *raw_fields_allocate(struct raw_fields *raw, size_t size)
{
    if (size > raw->arena_free_size)
        add_chunk(raw, MAX(size, CHUNK_SIZE));
    raw->arena_next += size;
    raw->arena_free_size -= size;
    return raw->arena_next - size;
}

struct text raw_fields_copy_text(struct raw_fields *raw, struct text text)
{
    char *copy = raw_fields_allocate(raw, text.size + 1);
    *(char *)mempcpy(copy, text.size ? text.bytes : "", text.size) = '\0';
    return (struct text){copy, text.size};
}

G_GNUC_PRINTF(2, 0)
static struct text keep_formatted(struct raw_fields *raw, const char *format, va_list arguments)
{
    char text[MESSAGE_SIZE_MAX];
    vsnprintf(text, sizeof text, format, arguments);
    const char *end;
    g_utf8_validate(text, -1, &end);
    return raw_fields_copy_text(raw, (struct text){text, end - text});
}

struct text raw_fields_printf(struct raw_fields *raw, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct text text = keep_formatted(raw, format, arguments);
    va_end(arguments);
    return text;
}

bool raw_fields_reject(struct raw_fields *raw, enum reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    raw->out->detail = keep_formatted(raw, format, arguments).bytes;
    va_end(arguments);
    raw->out->reason = reason;
    return raw_fields_set_outcome(raw, EVENT_REJECTED);
}

bool raw_fields_reject_nesting(struct raw_fields *raw)
{
    return raw_fields_reject(raw, REASON_TOO_LARGE, "the event is nested more than %d deep", NESTING_MAX);
}

const char *raw_fields_format_excerpt(struct raw_fields *raw, struct text text)
{
    g_autofree char *valid = g_utf8_make_valid(text.bytes, (gssize)MIN(text.size, EXCERPT_SIZE_MAX));
    for (char *at = valid; *at; at++)
        if (g_ascii_iscntrl(*at))
            *at = ' ';
    return raw_fields_printf(raw, "%s%s", valid, text.size > EXCERPT_SIZE_MAX ? "..." : "").bytes;
}

bool raw_fields_reject_line_count(struct raw_fields *raw)
{
    return raw_fields_reject(raw, REASON_TOO_LARGE, "the event has more than %d lines", EVENT_LINES_MAX);
}
