#include "worker/aggregate/contribution_encoder.h"

#include "worker/aggregate/currency_converter.h"

/* The part index that stands for an event's summary.  Any other is an index into the lines. */
constexpr uint32_t SUMMARY_PART = UINT32_MAX;

static struct text get_store_name(const struct event_filter *filter, const struct cached_store *store)
{
    return filter->combiner.stores.texts[store - filter->stores];
}

static inline void put_window(const struct event_filter *filter, const struct cached_store *store,
                              struct text padded_name, struct buffer *out)
{
    struct window_key window = combiner_get_window(&filter->combiner, store->window);
    char *start = buffer_reserve(out, 1 + PUT_NAME_SIZE_MAX + 3 * PACKED_INT_SIZE_MAX);
    *start = ENTRY_WINDOW;
    char *at = put_name(start + 1, padded_name);
    out->size += put_int(put_int(put_int(at, window.start_s), window.span_s), window.local_s) - start;
}

void contribution_encode_window(const struct event_filter *filter, const struct cached_store *store,
                                struct buffer *out)
{
    put_window(filter, store, get_store_name(filter, store), out);
}

/* Returns the part's inputs to the declared tables. */
static struct text save_facts(struct event_filter *filter, const struct counted_event *counted, uint32_t part)
{
    if (counted->saved_facts)
        return *counted->saved_facts;
    struct table_event event = make_table_event(counted->event, counted->store, counted->us);
    filter->saved_facts.size = 0;
    if (filter->tables && part == SUMMARY_PART)
        table_evaluator_save_summary(filter->tables, &event, &filter->saved_facts);
    else if (filter->tables)
        table_evaluator_save_line(filter->tables, &event, part, &filter->saved_facts);
    return buffer_get_text(&filter->saved_facts);
}

/* For a restored event, which has only the lines of one part. */
static total sum_restored_amounts(const struct counted_event *counted)
{
    total sum = 0;
    for (uint32_t i = 0; i < counted->event->line_count; i++)
        sum += counted->lookups->lines[i].amount;
    return sum;
}

static void encode_table_rows(struct event_filter *filter, const struct counted_event *counted, uint32_t part,
                              struct buffer *out)
{
    struct table_event event = make_table_event(counted->event, counted->store, counted->us);
    size_t initial_size = out->size;
    pack_int(out, ENTRY_TABLE);
    size_t offset = pack_begin_binary(out);
    if (counted->saved_facts)
        table_evaluator_add_saved(
            filter->tables, *counted->saved_facts,
            &(struct table_location){get_store_name(filter, counted->store), event.zone, .us = event.us},
            sum_restored_amounts(counted), out);
    else if (part == SUMMARY_PART)
        table_evaluator_add_summary(filter->tables, &event, out);
    else
        table_evaluator_add_line(filter->tables, &event, part, out);
    pack_end_binary(out, offset);
    if (out->size == offset)
        out->size = initial_size;
}

/* True if the store's time zone can decide which version of the line's product applies. */
static bool is_version_zone_dependent(const struct event_filter *filter, const struct counted_event *counted,
                                      const struct event_line *line)
{
    constexpr int64_t SHIFT_US_MAX = 26 * 3600 * SECOND_US; /* from UTC-12 to UTC+14 */
    return counted->event->time.is_local &&
           dimensions_get_valid_from_us(filter->dimensions, DIMENSION_PRODUCTS, line->sku,
                                        counted->us + SHIFT_US_MAX) > counted->us - SHIFT_US_MAX;
}

/* Appends the decoded fields from which restore_part() makes an event that has only this part.  `category` is
 * for a line that names none, and is empty if the move must look it up. */
static void save_part(const struct event_filter *filter, const struct counted_event *counted, uint32_t part,
                      struct text category, struct buffer *out)
{
    const struct event *event = counted->event;
    bool is_summary = part == SUMMARY_PART, is_footfall = event->type == EVENT_FOOTFALL;
    pack_int(out, is_summary);
    pack_int(out, event->type);
    pack_int(out, event->kind);
    pack_int(out, event->time.us);
    pack_int(out, event->time.is_local);
    pack_int(out, is_footfall ? event->count : 0);
    bool may_convert = counted->store->is_provisional && event_needs_conversion(event);
    pack_text(out, may_convert ? event->currency : (struct text){});
    pack_int(out, may_convert && event->has_minor_amounts);
    uint32_t line_count = is_footfall ? 0 : is_summary ? event->line_count : 1;
    pack_array(out, line_count);
    for (uint32_t i = 0; i < line_count; i++) {
        uint32_t index = is_summary ? event->first_line + i : part;
        const struct event_line *line = &counted->lookups->lines[index];
        pack_text(out, !is_summary && line->category.size ? line->category : category);
        pack_text(out, is_summary ? (struct text){} : line->sku);
        pack_int(out, line->amount);
        pack_int(out, line->quantity);
        if (may_convert)
            pack_int(out, ((const int64_t *)filter->original_amounts.bytes)[index]);
    }
}

/* Returns the part's index.  The lines borrow their names from `in`. */
static uint32_t restore_part(struct event_filter *filter, struct unpacker *in, struct event *event,
                             struct buffer *lines)
{
    bool is_summary = unpack_int(in);
    event->type = unpack_int(in);
    event->kind = unpack_int(in);
    event->time.us = unpack_int(in);
    event->time.is_local = unpack_int(in);
    event->count = unpack_int(in);
    event->currency = unpack_text(in);
    event->has_minor_amounts = unpack_int(in);
    event->line_count = unpack_array(in);
    int64_t *originals =
        (int64_t *)buffer_reserve(&filter->original_amounts, event->line_count * sizeof *originals);
    for (uint32_t i = 0; i < event->line_count; i++) {
        struct event_line line = {.category = unpack_text(in)};
        line.sku = unpack_text(in);
        line.amount = unpack_int(in);
        line.quantity = unpack_int(in);
        if (event_needs_conversion(event))
            originals[i] = unpack_int(in);
        buffer_append(lines, &line, sizeof line);
    }
    INVARIANT(!in->failed);
    event->receipt = is_summary && event->type == EVENT_SALE;
    return is_summary ? SUMMARY_PART : 0;
}

static void encode_part_sums(struct event_filter *filter, const struct counted_event *counted, uint32_t part,
                             uint32_t category, struct buffer *out)
{
    const struct event *event = counted->event;
    struct sum_destination to = {.contribution = out};
    bool is_void = event->kind == EVENT_KIND_VOID;
    if (part != SUMMARY_PART) {
        add_line_sums(filter, event->type, &counted->lookups->lines[part], category, to);
        if (is_void)
            add_sum(filter, to, category, SUM_LINES, -2, 0); /* the sum above has counted 1 */
    } else if (event->type == EVENT_FOOTFALL) {
        add_footfall_sums(filter, event, to);
    } else {
        add_receipt_sums(filter, event, counted->lookups->lines, is_void ? -1 : 1, to);
    }
    if (is_void)
        add_sum(filter, to, category, SUM_HIDDEN, 0, 1);
    if (filter->tables)
        encode_table_rows(filter, counted, part, out);
}

/* A part moves as soon as any name that it lacks arrives.  `missing_sku` is empty if it lacks only its store.
 */
static void encode_provisional_part(struct event_filter *filter, const struct counted_event *counted,
                                    uint32_t part, uint32_t category, struct text missing_sku,
                                    struct buffer *out)
{
    char name[NAME_SIZE_MAX];
    struct provisional_entry entry = {};
    entry.name = provisional_make_name(counted->store->is_provisional ? get_store_name(filter, counted->store)
                                                                      : (struct text){},
                                       missing_sku, name, &entry.dimension);
    filter->saved_part.size = 0;
    /* A line that waits only for its store keeps its category, even if its product is edited meanwhile. */
    bool keeps_category = part != SUMMARY_PART && !missing_sku.size &&
                          !is_version_zone_dependent(filter, counted, &counted->lookups->lines[part]);
    save_part(filter, counted, part,
              keeps_category ? filter->combiner.categories.texts[category] : (struct text){},
              &filter->saved_part);
    pack_text(&filter->saved_part, save_facts(filter, counted, part));
    entry.event = buffer_get_text(&filter->saved_part);

    size_t offset = provisional_entry_begin(&entry, out);
    contribution_encode_window(filter, counted->store, out);
    encode_part_sums(filter, counted, part, category, out);
    if (part != SUMMARY_PART && counted->event->type == EVENT_SALE)
        add_sum(filter, (struct sum_destination){.contribution = out}, NO_CATEGORY, SUM_HIDDEN,
                counted->lookups->lines[part].amount, 0);
    pack_end_binary(out, offset);
}

static void encode_part(struct event_filter *filter, const struct counted_event *counted, uint32_t part,
                        struct buffer *out)
{
    uint32_t category = NO_CATEGORY;
    struct text missing_sku = {};
    if (part != SUMMARY_PART) {
        const struct event_line *line = &counted->lookups->lines[part];
        category = get_line_category(filter, counted->lookups, part, counted->us);
        if (event_filter_lacks_product(filter, line, category))
            missing_sku = line->sku;
    }
    if (missing_sku.size || counted->store->is_provisional)
        encode_provisional_part(filter, counted, part, category, missing_sku, out);
    else
        encode_part_sums(filter, counted, part, category, out);
}

void contribution_encode_line(struct event_filter *filter, const struct counted_event *counted, uint32_t line,
                              struct buffer *out)
{
    encode_part(filter, counted, line, out);
}

[[gnu::flatten]] void contribution_encode_event(struct event_filter *filter,
                                                const struct counted_event *counted, struct buffer *out)
{
    const struct event *event = counted->event;
    for (uint32_t i = 0; event->type != EVENT_FOOTFALL && i < event->line_count; i++)
        encode_part(filter, counted, event->first_line + i, out);
    if (event->type == EVENT_FOOTFALL || (event->type == EVENT_SALE && event->receipt))
        encode_part(filter, counted, SUMMARY_PART, out);
}

void contribution_send_update(struct event_filter *filter, const struct counted_event *counted,
                              const struct record *record)
{
    struct buffer *out = update_outbox_begin_version(&filter->updates, record, counted->event);
    put_window(filter, counted->store, counted->event->store, out); /* the event's copy is in the cache */
    contribution_encode_event(filter, counted, out);
    update_outbox_end_version(&filter->updates, record, counted->event, out);
}

int64_t contribution_encode_again(struct event_filter *filter, const struct provisional_entry *entry,
                                  struct buffer *out)
{
    /* A copy, because the names in a decoded line are padded. */
    SCOPED_BUFFER(saved);
    SCOPED_BUFFER(lines);
    buffer_append_text(&saved, entry->event);
    memset(buffer_reserve(&saved, NAME_INLINE_SIZE), 0, NAME_INLINE_SIZE);
    struct unpacker in = unpacker_from_text(buffer_get_text(&saved));
    struct event event = {.store = provisional_entry_get_window(entry).store};
    uint32_t part = restore_part(filter, &in, &event, &lines);
    struct text facts = unpack_text(&in);

    struct line_lookups lookups = event_filter_look_up_lines(filter, (void *)lines.bytes, event.line_count);
    uint32_t store_index = event_filter_intern_store(filter, event.store);
    struct cached_store *store = &filter->stores[store_index];
    int64_t us = event.time.is_local ? zone_to_instant(store->zone, event.time) : event.time.us;
    if (event_needs_conversion(&event))
        currency_convert_moved_event(filter, &event, us, (void *)lines.bytes);
    event_filter_enter_window(filter, store, us);
    contribution_encode_window(filter, store, out);
    if (filter->tables)
        table_evaluator_begin_block(filter->tables, nullptr, filter->dimensions);
    encode_part(filter, &(struct counted_event){&event, &lookups, store, us, &facts}, part, out);
    if (filter->tables)
        table_evaluator_end_block(filter->tables);
    return us;
}
