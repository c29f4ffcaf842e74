/* Reads a file's earlier rows a second time, and caches how far it has read, so that a worker reads each row
 * once more at most however many ranges of the file it is assigned. */
#include "worker/decode/file_context.h"

#include "common/base/log.h"
#include "common/input/extent.h"
#include "common/input/record_framer.h"
#include "common/schema/limits.h"
#include "worker/decode/fields/lists.h"

/* Past this many files the cache is cleared, which costs only a second reading. */
constexpr size_t CACHED_FILES_MAX = 256;

/* Stored in a reject's head, so that a retry still knows that the input had decimal commas. */
static const char comma_marker[] = "#tillring: decimal comma\n";

struct file_state {
    uint64_t content_id;

    struct buffer previous_row;    /* the state of fill_down_apply() */
    int64_t previous_row_position; /* of the last row that was applied */
    uint64_t filled_split;         /* the split that this row belongs to, if `has_filled_split` */
    bool has_filled_split;

    enum mark_evidence evidence;
    int64_t examined_position; /* of the last row that was examined for evidence */
    uint64_t examined_split;   /* the split for which the search ran to its end, if `has_examined_split` */
    bool has_examined_split;
};

struct file_context {
    struct scanner *scanner;
    GHashTable *files;                /* struct file_state by content_id */
    struct file_state head_only_file; /* of the current split, if its content cannot be reopened */
    struct raw_fields raw;            /* separate from the decoder's, whose events are still in use */
    struct buffer head;
    bool is_exhaustive; /* of the current search for a decimal comma */
};

static void clear_file_state(struct file_state *file)
{
    buffer_free(&file->previous_row);
    *file = (struct file_state){};
}

static void free_file_state(void *file)
{
    clear_file_state(file);
    g_free(file);
}

struct file_context *file_context_new(struct scanner *scanner)
{
    struct file_context *context = g_new0(struct file_context, 1);
    context->scanner = scanner;
    context->files = g_hash_table_new_full(g_int64_hash, g_int64_equal, nullptr, free_file_state);
    raw_fields_init(&context->raw, scanner->mapping->slot_count);
    return context;
}

void file_context_free(struct file_context *context)
{
    if (!context)
        return;
    g_hash_table_unref(context->files);
    clear_file_state(&context->head_only_file);
    raw_fields_clear(&context->raw);
    buffer_free(&context->head);
    g_free(context);
}

static struct file_state *get_file_state(struct file_context *context, const struct block *block)
{
    struct file_state *file = &context->head_only_file;
    if (!block->reopen_content) {
        if (file->content_id != block->split)
            clear_file_state(file);
        file->content_id = block->split;
    } else if (!(file = g_hash_table_lookup(context->files, &block->content_id))) {
        if (g_hash_table_size(context->files) == CACHED_FILES_MAX)
            g_hash_table_remove_all(context->files);
        file = g_new0(struct file_state, 1);
        file->content_id = block->content_id;
        g_hash_table_insert(context->files, &file->content_id, file);
    }
    return file;
}

/* Returns false to stop the iteration. */
typedef bool record_visitor(struct file_context *context, struct file_state *file,
                            const struct record *record);

/* Visits the complete lines or rows of the block's head from `start`. */
static void visit_head(struct file_context *context, const struct block *block, int64_t start,
                       record_visitor *visit)
{
    struct file_state *file = get_file_state(context, block);
    SCOPED_BUFFER(padded);
    for (size_t position = start, size; position < block->head.size; position += size) {
        struct text rest = {block->head.bytes + position, block->head.size - position};
        const char *newline = memchr(rest.bytes, '\n', rest.size);
        if (!newline)
            return;
        size = context->scanner->driver->has_columns
                   ? csv_get_row_size(rest, context->scanner->mapping->source->escape)
                   : 0;
        size = size ?: (size_t)(newline + 1 - rest.bytes);
        padded.size = 0;
        buffer_append(&padded, rest.bytes, size - 1);
        memset(buffer_reserve(&padded, RECORD_PADDING), 0, RECORD_PADDING);
        struct record record = {.bytes = padded.bytes, .size = padded.size, .position = (int64_t)position};
        if (record.size && !visit(context, file, &record))
            return;
    }
}

/* Visits the records of the block's file from `start`, which is a record boundary, up to `end`. */
static bool visit_records(struct file_context *context, const struct block *block, int64_t start, int64_t end,
                          record_visitor *visit, GError **error)
{
    if (!block->reopen_content) {
        struct block prefix = *block;
        prefix.head.size = context->scanner->driver->is_binary ? 0 : MIN((int64_t)block->head.size, end);
        visit_head(context, &prefix, start, visit);
        return true;
    }
    if (start >= end)
        return true;
    g_autoptr(Stream) stream = block->reopen_content(block->reopen_context, error);
    SCOPED_BUFFER(head);
    if (!stream || !framer_copy_range(stream, 0, block->head.size, &head, error))
        return false;
    if (!text_equal(buffer_get_text(&head), block->head))
        return error_set(error, "the file was replaced while it was read");

    struct file_state *file = get_file_state(context, block);
    g_autoptr(RecordFramer) framer = framer_new(stream, block->format, start, end, TAIL_READ);
    framer_set_escape(framer, context->scanner->mapping->source->escape);
    for (;;) {
        struct record records[BLOCK_RECORDS_MAX];
        size_t count = G_N_ELEMENTS(records);
        enum framer_outcome outcome = framer_next(framer, records, &count, error);
        if (outcome == FRAMER_END || outcome == FRAMER_FAILED)
            return outcome == FRAMER_END;
        if (block->heartbeat_us)
            *block->heartbeat_us = g_get_monotonic_time();
        for (size_t i = 0; i < count; i++)
            if (!visit(context, file, &records[i]))
                return true;
    }
}

/* Returns whether `file->previous_row` is now the filled record. */
static bool fill_record(struct file_context *context, struct file_state *file, const struct record *record)
{
    struct csv_scanner *csv = &context->scanner->csv;
    file->previous_row_position = record->position;
    if (record->error == RECORD_OVERSIZE)
        file->previous_row.size = 0;
    return record->error != RECORD_OVERSIZE && !csv_scanner_is_preamble_row(csv, record) &&
           fill_down_apply(csv->fill_down, (struct text){record->bytes, record->size}, &file->previous_row);
}

static bool replay_record(struct file_context *context, struct file_state *file, const struct record *record)
{
    /* In a retried reject's head, only the last row is one that precedes the record. */
    if (file == &context->head_only_file)
        file->previous_row.size = 0;
    fill_record(context, file, record);
    return true;
}

bool file_context_fill_down(struct file_context *context, const struct block *block, struct raw_fields *raw,
                            struct record *filled_records, GError **error)
{
    struct file_state *file = get_file_state(context, block);
    int64_t start = block->records[0].position;
    if (!file->has_filled_split || file->filled_split != block->split) {
        if (file->previous_row_position >= start) {
            file->previous_row.size = 0;
            file->previous_row_position = 0;
        }
        if (!visit_records(context, block, file->previous_row_position, start, replay_record, error))
            return false;
        file->filled_split = block->split;
        file->has_filled_split = true;
    }
    for (size_t i = 0; i < block->count; i++) {
        struct record *record = &filled_records[i];
        *record = block->records[i];
        if (fill_record(context, file, record)) {
            record->size = file->previous_row.size;
            record->bytes = memcpy(raw_fields_allocate(raw, record->size + 1), file->previous_row.bytes,
                                   record->size + 1);
        }
    }
    return true;
}

static enum mark_evidence get_slots_evidence(const struct mapping *mapping, struct slots slots)
{
    enum mark_evidence strongest = EVIDENCE_NONE;
    for (size_t i = 0; i < mapping->number_slot_count; i++) {
        uint8_t slot = mapping->number_slots[i];
        enum value_kind kind = SLOT_KIND(slots, slot);
        enum mark_evidence evidence = EVIDENCE_NONE;
        if (kind == KIND_TEXT || kind == KIND_UNCHECKED_TEXT)
            evidence = money_get_mark_evidence(text_trim(SLOT_VALUE(slots, slot).text));
        strongest = MAX(strongest, evidence);
    }
    return strongest;
}

static enum mark_evidence get_event_evidence(const struct mapping *mapping, struct raw_fields *raw)
{
    if (mapping_needs_resolution(mapping))
        lists_resolve_event(mapping, raw);
    enum mark_evidence strongest = get_slots_evidence(mapping, raw->event);
    bool has_lines = SLOT_KIND(raw->event, mapping->slots[FIELD_LINES]) == KIND_ARRAY;
    for (uint32_t i = 0; has_lines && i < raw->lines->count; i++) {
        enum mark_evidence evidence = get_slots_evidence(mapping, raw_fields_get_line(raw, i));
        strongest = MAX(strongest, evidence);
    }
    return strongest;
}

static enum mark_evidence get_record_evidence(struct file_context *context, const struct record *record)
{
    struct raw_fields *raw = &context->raw;
    raw_fields_reset_arena(raw);
    scanner_scan_records(context->scanner, record, ROW_BIT(0), raw);
    return raw->out->outcome == EVENT_READ ? get_event_evidence(context->scanner->mapping, raw)
                                           : EVIDENCE_NONE;
}

static bool is_conclusive(const struct file_context *context, const struct file_state *file)
{
    return file->evidence == EVIDENCE_COMMA || (!context->is_exhaustive && file->evidence == EVIDENCE_POINT &&
                                                file->examined_position >= EXTENT_HEAD_SIZE);
}

static bool examine_record(struct file_context *context, struct file_state *file, const struct record *record)
{
    enum mark_evidence evidence = get_record_evidence(context, record);
    file->evidence = MAX(file->evidence, evidence);
    file->examined_position = record->position;
    return !is_conclusive(context, file);
}

bool file_context_find_comma(struct file_context *context, const struct block *block, bool is_exhaustive,
                             bool *has_comma, GError **error)
{
    struct file_state *file = get_file_state(context, block);
    context->is_exhaustive = is_exhaustive;
    if (!block->reopen_content && block->head.size &&
        memmem(block->head.bytes, block->head.size, comma_marker, strlen(comma_marker)))
        file->evidence = EVIDENCE_COMMA;
    /* The file may have grown since an inconclusive search for another split. */
    if (!is_conclusive(context, file) &&
        (!file->has_examined_split || file->examined_split != block->split)) {
        if (!visit_records(context, block, file->examined_position, FRAMER_NO_END, examine_record, error))
            return false;
        file->examined_split = block->split;
        file->has_examined_split = !is_conclusive(context, file);
    }
    if (is_exhaustive && !block->reopen_content)
        for (size_t i = 0; i < block->count && !is_conclusive(context, file); i++)
            examine_record(context, file, &block->records[i]);
    *has_comma = file->evidence == EVIDENCE_COMMA;
    return true;
}

static void append_row(struct buffer *head, struct text row)
{
    buffer_append_text(head, row);
    buffer_append(head, "\n", 1);
}

struct text file_context_build_head(struct file_context *context, const struct block *block,
                                    const struct record *filled_record, bool has_comma)
{
    const struct csv_scanner *csv = &context->scanner->csv;
    bool has_columns = context->scanner->driver->has_columns;
    struct buffer *head = &context->head;
    head->size = 0;
    if (has_columns)
        buffer_append_text(head, buffer_get_text(&csv->preamble));

    /* A row that cannot be scanned until `escape` is set may hold an ambiguous number too. */
    enum mark_evidence evidence = get_record_evidence(context, filled_record);
    bool needs_mark = evidence == EVIDENCE_AMBIGUOUS ||
                      (has_columns && memmem(filled_record->bytes, filled_record->size, "\\\"", 2));
    needs_mark =
        needs_mark && context->scanner->mapping->mark == MARK_AUTO &&
        (has_comma || (file_context_find_comma(context, block, false, &has_comma, nullptr) && has_comma));
    if (needs_mark)
        buffer_append_text(head, text_from_string(comma_marker));

    /* Without a header, the row also shows the separator. */
    if (has_columns && (csv->fill_down || needs_mark))
        append_row(head, (struct text){filled_record->bytes, filled_record->size});
    return buffer_get_text(head);
}
