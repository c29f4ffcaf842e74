/* Compares the rows that belong to windows. */
#include "common/base/timezone.h"
#include "common/state/provisional.h"
#include "worker/recount/diff_context.h"

int diff_find_part(const struct diff_context *context, struct text store, int64_t us)
{
    int index = context->part_count - 1;
    while (index >= 0 && !recount_scope_contains(&context->parts[index].plan->scope, store, us))
        index--;
    return index;
}

struct zone *diff_find_zone(const struct diff_context *context, struct text name)
{
    const struct store *store = commit_find_store(context->commit, name);
    for (int i = 0; !store && i < context->part_count; i++)
        store = commit_find_store(context->parts[i].commit, name);
    return zone_find(store ? store->zone : context->commit->timezone);
}

static struct text skip_batch(struct text body)
{
    struct unpacker in = unpacker_from_text(body);
    unpack_int(&in);
    return body.size ? unpacker_get_remaining(&in) : body;
}

bool diff_replace_row(struct diff_context *context, struct text key, struct text live, struct text recounted)
{
    if (text_equal(skip_batch(live), skip_batch(recounted)))
        return false;
    context->body.size = 0;
    if (recounted.size)
        row_restamp(key_get_kind(key), recounted, context->batch, &context->body);
    run_append(&context->run, (struct row){key, buffer_get_text(&context->body)});
    return true;
}

/* Appends `after` less `before`, unless that changes nothing.  A missing cell is nullptr. */
static void put_cell_difference(struct diff_context *context, const struct cell *before,
                                const struct cell *after)
{
    before = before && !cell_is_removed(before) ? before : nullptr;
    after = after && !cell_is_removed(after) ? after : nullptr;
    total measures[MEASURE_COUNT];
    bool has_changed = !before != !after;
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        measures[i] = (after ? after->measures[i] : 0) - (before ? before->measures[i] : 0);
        has_changed |= measures[i] != 0;
    }
    if (!has_changed)
        return;
    size_t count = !after || measures[MEASURE_PRESENCE] ? MEASURE_COUNT : MEASURE_PRESENCE;
    pack_text(&context->body, (after ? after : before)->name);
    char *start = buffer_reserve(&context->body, CELL_SIZE_MAX);
    context->body.size += cell_put_measures(start, context->batch, measures, count) - start;
}

/* Selects the cells of one part.  The cells of a window all belong to it. */
struct cell_selector {
    int part_index;
    struct zone *zone; /* nullptr for a window */
    struct text store;
    int64_t local_start_us;
};

static bool read_selected_cell(const struct diff_context *context, const struct cell_selector *selector,
                               struct cells *cells, struct cell *cell)
{
    while (cells_next(cells, cell)) {
        if (!selector->zone)
            return true;
        int64_t clock_us = (int64_t)big_endian_get(cell->name.bytes, CLOCK_NAME_SIZE) * SECOND_US;
        int64_t start_us =
            zone_to_instant(selector->zone, (struct timestamp){selector->local_start_us + clock_us, true});
        if (diff_find_part(context, selector->store, start_us) == selector->part_index)
            return true;
    }
    return false;
}

/* Returns false, and appends no row, if the selected cells are equal. */
static bool diff_cells(struct diff_context *context, struct text key, struct text live, struct text recounted,
                       const struct cell_selector *selector)
{
    struct cells before_cells = cells_from_body(live), after_cells = cells_from_body(recounted);
    context->body.size = 0;
    cells_begin(&context->body, context->batch, recounted.size ? after_cells.span_s : before_cells.span_s);
    size_t header_size = context->body.size;
    struct cell before, after;
    bool has_before = read_selected_cell(context, selector, &before_cells, &before);
    bool has_after = read_selected_cell(context, selector, &after_cells, &after);
    while (has_before || has_after) {
        int order = !has_after ? -1 : !has_before ? 1 : text_compare(before.name, after.name);
        put_cell_difference(context, order <= 0 ? &before : nullptr, order >= 0 ? &after : nullptr);
        if (order <= 0)
            has_before = read_selected_cell(context, selector, &before_cells, &before);
        if (order >= 0)
            has_after = read_selected_cell(context, selector, &after_cells, &after);
    }
    if (context->body.size == header_size)
        return false;
    run_append(&context->run, (struct row){key, buffer_get_text(&context->body)});
    return true;
}

static void add_to_totals(struct store_diff *store, enum diff_side side, struct text body)
{
    struct cells cells = cells_from_body(body);
    for (struct cell cell; cells_next(&cells, &cell);) {
        store->has_rows[side] |= !cell_is_removed(&cell);
        for (size_t i = 0; i < MEASURE_COUNT; i++)
            if (cell.name.size || i == MEASURE_RECEIPTS || i == MEASURE_FOOTFALL)
                store->measures[side][i] += cell.measures[i];
    }
}

static struct store_diff *find_or_add_store(struct diff_context *context, struct text name)
{
    uint32_t index = intern_table_add(&context->store_names, name);
    if (index == context->stores->len)
        g_array_append_vals(context->stores, &(struct store_diff){.last_start_us = TIME_NONE}, 1);
    return &g_array_index(context->stores, struct store_diff, index);
}

void diff_account_window(struct diff_context *context, struct row subtracted)
{
    add_to_totals(find_or_add_store(context, key_get_store(subtracted.key)), SIDE_AFTER, subtracted.body);
}

void diff_count_changed_window(struct diff_context *context, struct row difference, int sign)
{
    bool has_changed = false;
    struct cells cells = cells_from_body(difference.body);
    for (struct cell cell; cells_next(&cells, &cell);)
        for (size_t i = 0; i < MEASURE_PRESENCE; i++)
            has_changed |= cell.measures[i] != 0;
    find_or_add_store(context, key_get_store(difference.key))->changed_window_count += sign * has_changed;
    context->changed_row_count += sign * has_changed;
}

void diff_window(struct diff_context *context, struct text key, struct text live,
                 const struct text *recounted)
{
    int64_t start_us = key_get_time_s(key) * SECOND_US;
    int part_index = diff_find_part(context, key_get_store(key), start_us);
    if (part_index < 0 || start_us < context->commit->rules.expired_before_us)
        return;
    struct store_diff *store = find_or_add_store(context, key_get_store(key));
    add_to_totals(store, SIDE_BEFORE, live);
    add_to_totals(store, SIDE_AFTER, recounted[part_index]);
    if (recounted[part_index].size)
        store->last_start_us = start_us;
    bool has_changed = context->table_slot < 0 &&
                       diff_cells(context, key, live, recounted[part_index], &(struct cell_selector){});
    store->changed_window_count += has_changed;
    context->changed_row_count += has_changed;
}

/* Each part appends its own row, and the writer adds up rows of equal key. */
void diff_day(struct diff_context *context, struct text key, struct text live, const struct text *recounted)
{
    struct cell_selector selector = {.zone = diff_find_zone(context, key_get_store(key)),
                                     .store = key_get_store(key),
                                     .local_start_us = key_get_time_s(key) * SECOND_US +
                                                       context->commit->head.day_start_us};
    for (; selector.part_index < context->part_count; selector.part_index++)
        diff_cells(context, key, live, recounted[selector.part_index], &selector);
}

static struct text skip_fingerprint(struct text fingerprints)
{
    return (struct text){fingerprints.bytes + FINGERPRINT_SIZE, fingerprints.size - FINGERPRINT_SIZE};
}

/* Adding a fingerprint that a row has removes it.  A row that the range splits only gains fingerprints. */
void diff_fingerprints(struct diff_context *context, struct text key, struct text live,
                       const struct text *recounted)
{
    int64_t start_us = key_get_time_s(key) * SECOND_US;
    int first_index = diff_find_part(context, key_get_store(key), start_us);
    int last_index =
        diff_find_part(context, key_get_store(key), start_us + FINGERPRINT_SPAN_S * SECOND_US - 1);
    int part_index = MAX(first_index, last_index);
    if (part_index < 0)
        return;
    struct text before = row_get_fingerprints(live), after = row_get_fingerprints(recounted[part_index]);
    SCOPED_BUFFER(toggled);
    while (before.size || after.size) {
        int order = !after.size ? -1 : !before.size ? 1 : memcmp(before.bytes, after.bytes, FINGERPRINT_SIZE);
        if (order > 0 || (order < 0 && first_index == last_index))
            buffer_append(&toggled, order > 0 ? after.bytes : before.bytes, FINGERPRINT_SIZE);
        before = order <= 0 ? skip_fingerprint(before) : before;
        after = order >= 0 ? skip_fingerprint(after) : after;
    }
    context->body.size = 0;
    pack_int(&context->body, context->batch);
    pack_text(&context->body, buffer_get_text(&toggled));
    if (toggled.size)
        run_append(&context->run, (struct row){key, buffer_get_text(&context->body)});
}

static bool is_entry_in_scope(void *context, const struct store_window *window)
{
    return diff_find_part(context, window->store, window->start_s * SECOND_US) >= 0;
}

void find_provisional_entries(struct diff_context *context, struct text, struct text live,
                              const struct text *)
{
    context->body.size = 0;
    if (live.size)
        provisional_filter(live, context->batch, is_entry_in_scope, context, &context->body);
    context->has_contributions |= context->body.size > 0;
}

struct entry_selector {
    const struct diff_context *context;
    int part_index;
};

static bool is_entry_selected(void *data, const struct store_window *window)
{
    const struct entry_selector *selector = data;
    return diff_find_part(selector->context, window->store, window->start_s * SECOND_US) ==
           selector->part_index;
}

void diff_provisional(struct diff_context *context, struct text key, struct text live,
                      const struct text *recounted)
{
    SCOPED_BUFFER(merged);
    SCOPED_BUFFER(selected);
    for (int i = -1; i < context->part_count; i++) {
        struct text body = i < 0 ? live : recounted[i];
        selected.size = 0;
        if (body.size)
            provisional_filter(body, context->batch, is_entry_selected, &(struct entry_selector){context, i},
                               &selected);
        buffer_append_text(&merged,
                           merged.size ? skip_batch(buffer_get_text(&selected)) : buffer_get_text(&selected));
    }
    diff_replace_row(context, key, live, buffer_get_text(&merged));
}
