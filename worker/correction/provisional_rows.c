#include "worker/correction/provisional_rows.h"

/* A row is moved whole, so a name's entries are cut into rows of about this size. */
constexpr size_t ROW_BYTES_MAX = 32 << 10;

/* What moving a reference costs besides its own bytes: its transaction is rewritten. */
constexpr int64_t REFERENCE_COST_BYTES = 400;

int64_t provisional_rows_get_time_s(void)
{
    static int64_t offset_us;
    if (!offset_us)
        offset_us = g_get_real_time() - g_get_monotonic_time();
    return (g_get_monotonic_time() + offset_us) / SECOND_US;
}

struct listed_entry {
    struct text payload, name;
    enum missing_dimension dimension;
};

/* The order of the keys. */
static int compare_names(const void *a, const void *b)
{
    const struct listed_entry *x = a, *y = b;
    return x->dimension != y->dimension   ? x->dimension - y->dimension
           : x->name.size != y->name.size ? (int)x->name.size - (int)y->name.size
                                          : text_compare(x->name, y->name);
}

static int64_t get_free_bytes(const struct worker *worker)
{
    int64_t free_bytes = worker->pipeline->provisional_max;
    for (int64_t i = 0; i < worker->assignment.worker_count; i++)
        free_bytes -= worker->shared_memory->slots[i].provisional_bytes;
    return free_bytes;
}

/* Returns the entries that fit `provisional_max`, and drops the others. */
static GArray *list_entries(struct corrector *corrector, const GArray *lists)
{
    GArray *entries = g_array_new(false, false, sizeof(struct listed_entry));
    int64_t free_bytes = get_free_bytes(corrector->worker);
    for (guint i = 0; i < lists->len; i++) {
        struct unpacker in = unpacker_from_text(buffer_get_text(&g_array_index(lists, struct buffer, i)));
        for (struct contribution_entry entry; contribution_next(&in, &entry);) {
            struct provisional_entry provisional = provisional_entry_unpack(entry.payload);
            struct listed_entry listed = {entry.payload, provisional.name, provisional.dimension};
            free_bytes -= (int64_t)entry.payload.size;
            if (free_bytes >= 0)
                g_array_append_val(entries, listed);
            else
                corrector_drop_entry(corrector, &provisional);
        }
    }
    return entries;
}

void provisional_rows_encode(struct corrector *corrector, unsigned shard_index, const GArray *lists,
                             struct buffer *run)
{
    g_autoptr(GArray) entries = list_entries(corrector, lists);
    g_array_sort(entries, compare_names);
    /* The random part keeps the keys of different spills apart, and the low part counts up from 0. */
    struct provisional_key fields = {.shard_index = shard_index,
                                     .read_s = provisional_rows_get_time_s(),
                                     .nonce = ((uint64_t)g_random_int() << 32 | g_random_int()) << 20};
    size_t initial_size = run->size;
    for (guint next = 0; next < entries->len; fields.nonce++) {
        const struct listed_entry *all = (struct listed_entry *)entries->data, *first = &all[next];
        fields.dimension = first->dimension;
        fields.name = first->name;
        struct key key;
        pack_text(run, provisional_key_pack(&fields, &key));
        size_t body = pack_begin_binary(run);
        pack_int(run, corrector->batch);
        while (next < entries->len && compare_names(first, &all[next]) == 0 &&
               run->size - body < ROW_BYTES_MAX)
            contribution_put_payload(run, ENTRY_PROVISIONAL, all[next++].payload);
        pack_end_binary(run, body);
    }
    corrector->worker->slot->provisional_bytes += (int64_t)(run->size - initial_size);
}

static bool is_provisional_row(struct row row)
{
    return row.key.size && key_get_kind(row.key) == ROW_PROVISIONAL;
}

static bool seek_first_row(struct shard *shard, struct row *row, GError **error)
{
    return shard_seek(shard, (struct text){(const char[]){KEY_FIRST_KIND + ROW_PROVISIONAL}, 1}, row, error);
}

static bool seek_next_name(struct shard *shard, struct provisional_key fields, struct row *row,
                           GError **error)
{
    struct key key;
    fields.read_s = -1; /* all bits set */
    return shard_seek(shard, provisional_key_pack(&fields, &key), row, error);
}

static int64_t get_expiry_s(const struct provisional_key *fields, int64_t ttl_us)
{
    return fields->read_s + ttl_us / SECOND_US + 1;
}

bool provisional_rows_find_due_time(struct shard *shard, const struct dimensions *dimensions, int64_t ttl_us,
                                    int64_t *due_s, GError **error)
{
    *due_s = INT64_MAX;
    struct row row;
    bool ok = seek_first_row(shard, &row, error);
    while (ok && is_provisional_row(row) && *due_s) {
        struct provisional_key oldest = provisional_key_unpack(row.key);
        *due_s = provisional_name_has_arrived(dimensions, oldest.dimension, oldest.name)
                     ? 0
                     : MIN(*due_s, get_expiry_s(&oldest, ttl_us));
        ok = seek_next_name(shard, oldest, &row, error);
    }
    return ok;
}

/* Returns the memory that the move is charged. */
static int64_t move_row(struct corrector *corrector, struct text body, bool is_expired,
                        struct buffer *updates)
{
    int64_t cost_bytes = (int64_t)body.size;
    struct unpacker in = provisional_row_get_entries(body);
    for (struct contribution_entry entry; contribution_next(&in, &entry);) {
        struct provisional_entry provisional = provisional_entry_unpack(entry.payload);
        if (is_expired) {
            corrector_drop_entry(corrector, &provisional);
        } else if (provisional.role == PROVISIONAL_REFERENCE) {
            update_append_move(updates, provisional.event);
            cost_bytes += REFERENCE_COST_BYTES;
        } else {
            corrector_move_entry(corrector, &provisional);
        }
    }
    return cost_bytes;
}

bool provisional_rows_move(struct corrector *corrector, struct shard *shard, struct buffer *updates,
                           struct buffer *run, GError **error)
{
    struct worker *worker = corrector->worker;
    int64_t now_s = provisional_rows_get_time_s(), *budget_bytes = &worker->handoff->move_budget_bytes;
    struct row row;
    bool ok = seek_first_row(shard, &row, error);
    while (ok && is_provisional_row(row) && *budget_bytes > 0) {
        struct provisional_key fields = provisional_key_unpack(row.key);
        bool is_expired = get_expiry_s(&fields, worker->pipeline->provisional_ttl) <= now_s;
        if (!is_expired && !provisional_name_has_arrived(worker->handoff->filter->dimensions,
                                                         fields.dimension, fields.name)) {
            ok = seek_next_name(shard, fields, &row, error);
            continue;
        }
        *budget_bytes -= move_row(corrector, row.body, is_expired, updates);
        worker->slot->provisional_bytes -= (int64_t)(row.key.size + row.body.size);
        run_append(run, (struct row){.key = row.key});
        ok = shard_next(shard, &row, error);
    }
    return ok;
}
