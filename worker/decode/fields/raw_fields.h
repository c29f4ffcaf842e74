/* The column batch, which is the interface between the scanners and all later steps: the mapped values of one
 * block, located but not parsed.  It has two levels, a page of events and pages of their lines. */
#pragma once

#include "common/schema/limits.h"
#include "worker/decode/fields/columns.h"
#include "worker/decode/fields/event.h"

/* Rows of the line pages.  They count only if the event's `lines` is a KIND_ARRAY. */
struct line_range {
    uint32_t first, count;
};

struct raw_fields {
    size_t slot_count;
    struct slots event_page;
    struct event events[PAGE_ROW_COUNT]; /* the outcomes, and later the converted values */
    struct line_range line_ranges[PAGE_ROW_COUNT];
    uint64_t update_rows; /* a bit for each event that must replace an earlier one, and so needs an id */

    struct slots *line_pages;
    size_t line_page_count;
    uint32_t line_row_count; /* in use */
    uint8_t list_id;         /* of the rows that raw_fields_add_line() adds */

    /* The selected event, for code that handles one record at a time. */
    struct slots event;
    struct line_range *lines;
    struct event *out;

    /* An arena for unescaped and formatted text, which is reset for each block. */
    GPtrArray *chunks;
    char *arena_next;
    size_t arena_free_size;
};

void raw_fields_init(struct raw_fields *raw, size_t slot_count);
void raw_fields_clear(struct raw_fields *raw);

void raw_fields_reset_arena(struct raw_fields *raw);

/* Makes every value absent. */
void raw_fields_start_batch(struct raw_fields *raw);

static inline void raw_fields_select(struct raw_fields *raw, size_t row)
{
    raw->event = page_get_row(raw->event_page, row);
    raw->lines = &raw->line_ranges[row];
    raw->out = &raw->events[row];
}

static inline bool record_is_scannable(const struct record *record)
{
    return record->error == RECORD_OK && record->size - 1 < EVENT_SIZE_MAX;
}

/* Selects a row for a scanner to fill.  For a deleted row, the scanner then sets the outcome EVENT_REMOVAL;
 * of the values that it fills, only the id is read. */
static inline void raw_fields_begin_event(struct raw_fields *raw, size_t row)
{
    raw_fields_select(raw, row);
    raw->out->outcome = EVENT_READ;
}

static inline void raw_fields_mark_update(struct raw_fields *raw)
{
    raw->update_rows |= UINT64_C(1) << (raw->out - raw->events);
}

static inline bool raw_fields_is_update(const struct raw_fields *raw)
{
    return raw->update_rows && raw->update_rows >> (raw->out - raw->events) & 1;
}

/* Allocates `size` bytes from the arena, with RECORD_PADDING readable bytes after them. */
char *raw_fields_allocate(struct raw_fields *raw, size_t size);
struct text raw_fields_copy_text(struct raw_fields *raw, struct text text); /* a NUL follows the copy */
struct text raw_fields_printf(struct raw_fields *raw, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Each sets the record's outcome and returns false, so that a scanner can return the result. */
[[gnu::cold]] bool raw_fields_reject(struct raw_fields *raw, enum reason reason, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
[[gnu::cold]] bool raw_fields_reject_nesting(struct raw_fields *raw);

static inline bool raw_fields_set_outcome(struct raw_fields *raw, enum event_outcome outcome)
{
    raw->out->outcome = outcome;
    return false;
}

/* The start of `text`, for a message: short, on one line and valid UTF-8. */
const char *raw_fields_format_excerpt(struct raw_fields *raw, struct text text);

static inline struct slots raw_fields_get_line_row(const struct raw_fields *raw, size_t row)
{
    return page_get_row(raw->line_pages[row / PAGE_ROW_COUNT], row % PAGE_ROW_COUNT);
}

/* Of the selected event. */
static inline struct slots raw_fields_get_line(const struct raw_fields *raw, size_t index)
{
    return raw_fields_get_line_row(raw, raw->lines->first + index);
}

void raw_fields_start_line_page(struct raw_fields *raw);
[[gnu::cold]] bool raw_fields_reject_line_count(struct raw_fields *raw);

/* Fails, after rejecting the selected event, if it has more than EVENT_LINES_MAX lines. */
[[nodiscard]] static inline bool raw_fields_add_line(struct raw_fields *raw, struct slots *line)
{
    if (G_UNLIKELY(raw->lines->count++ == EVENT_LINES_MAX))
        return raw_fields_reject_line_count(raw);
    if (G_UNLIKELY(raw->line_row_count % PAGE_ROW_COUNT == 0))
        raw_fields_start_line_page(raw);
    *line = raw_fields_get_line_row(raw, raw->line_row_count++);
    SLOT_KIND(*line, SLOT_LIST) = raw->list_id;
    return true;
}
