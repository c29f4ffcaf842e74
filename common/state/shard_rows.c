/* Reads and writes a shard's rows, and verifies everything that LMDB returns.
 *
 * A value is a checksum, a link and the body.  The checksum verifies the row.  The link is the hash of the
 * previous key, and verifies that no row is missing between the two; the head holds the link that a row after
 * the last would have.  A search that finds nothing is thus verified too. */
#include "common/state/shard.h"

#include <xxhash.h>

#include "common/state/format1.h"
#include "common/state/lmdb_fault_handler.h"
#include "common/state/table_row.h"

constexpr int CHECKSUM_SIZE = 4;
constexpr int LINK_SIZE = 4;
constexpr int VALUE_HEADER_SIZE = CHECKSUM_SIZE + LINK_SIZE;

/* The head's key sorts first, and starts the chain of links. */
static const char head_bytes[KEY_PREFIX_SIZE] = {(char)KEY_HEAD};
static const struct text head_key = {head_bytes, sizeof head_bytes};

static MDB_val make_mdb_value(struct text text)
{
    return (MDB_val){text.size, (void *)text.bytes};
}

static uint32_t key_hash(struct text key)
{
    return XXH3_64bits(key.bytes, key.size) >> 32;
}

/* Seeded XXH3 is slow on long input, so the key and the body are hashed separately. */
static uint32_t compute_checksum(uint32_t hash, struct text body)
{
    return (uint32_t)XXH3_64bits(body.bytes, body.size) ^ hash;
}

static bool set_lost_rows_error(const struct shard *shard, GError **error)
{
    return state_set_damaged_error(error, shard->path, "has lost rows");
}

/* The entry at the cursor.  Past either end the key is empty, and `link` is the head's `last_link`. */
struct cursor_entry {
    struct row row;
    uint32_t checksum, link;
};

static bool parse_entry(const struct shard *shard, MDB_val key, MDB_val value, struct cursor_entry *entry,
                        GError **error)
{
    if (key.mv_size < KEY_PREFIX_SIZE || key.mv_size > KEY_SIZE_MAX || value.mv_size <= VALUE_HEADER_SIZE)
        return state_set_damaged_error(error, shard->path, "has a row of an impossible size");
    const char *bytes = value.mv_data;
    *entry = (struct cursor_entry){
        {{key.mv_data, key.mv_size}, {bytes + VALUE_HEADER_SIZE, value.mv_size - VALUE_HEADER_SIZE}},
        big_endian_get(bytes, CHECKSUM_SIZE),
        big_endian_get(bytes + CHECKSUM_SIZE, LINK_SIZE)};
    return true;
}

static bool move_cursor(struct shard *shard, MDB_cursor_op operation, struct text target,
                        struct cursor_entry *entry, GError **error)
{
    MDB_val key = make_mdb_value(target), value;
    int code = mdb_cursor_get(shard->cursor, &key, &value, operation);
    *entry = (struct cursor_entry){.link = (uint32_t)shard->head.last_link};
    return code == MDB_NOTFOUND ||
           (shard_check(shard, code, error) && parse_entry(shard, key, value, entry, error));
}

static bool step_cursor(struct shard *shard, MDB_cursor_op operation, struct cursor_entry *entry,
                        GError **error)
{
    return move_cursor(shard, operation, (struct text){}, entry, error);
}

static bool verify_checksum(const struct shard *shard, const struct cursor_entry *entry, uint32_t hash,
                            GError **error)
{
    return entry->checksum == compute_checksum(hash, entry->row.body) ||
           state_set_damaged_error(error, shard->path, "has a row that fails its checksum");
}

static int64_t get_row_weight(struct row row)
{
    if (!row_kind_is_table(key_get_kind(row.key)))
        return 1;
    return table_store_is_rollup(key_get_store(row.key)) ? 0 : table_body_unpack(row.body).cell_count;
}

static void measure_row(struct shard *shard, struct row row)
{
    shard->row_size = (int64_t)(row.key.size + row.body.size);
    shard->row_weight = get_row_weight(row);
}

static bool verify_row(struct shard *shard, const struct cursor_entry *entry, struct row *row, GError **error)
{
    *row = entry->row;
    if (!row->key.size)
        return true;
    shard->key_hash = key_hash(row->key);
    shard->checksum = entry->checksum;
    shard->link = entry->link;
    if (shard->is_writable)
        measure_row(shard, *row);
    return verify_checksum(shard, entry, shard->key_hash, error);
}

bool shard_get(const struct shard *shard, struct text key, struct text *body, GError **error)
{
    lmdb_scope_enter();
    MDB_val target = make_mdb_value(key), value;
    int code = mdb_get(shard->txn, shard->dbi, &target, &value);
    if (code == MDB_NOTFOUND)
        return set_lost_rows_error(shard, error);
    struct cursor_entry entry = {};
    bool ok = shard_check(shard, code, error) && parse_entry(shard, target, value, &entry, error) &&
              verify_checksum(shard, &entry, key_hash(key), error);
    *body = entry.row.body;
    return ok;
}

/* Checks that `before` and `after` were written as neighbors, and that `key` sorts between them. */
static bool check_gap(const struct shard *shard, const struct cursor_entry *before, struct text key,
                      const struct cursor_entry *after, GError **error)
{
    struct text low = before->row.key.size ? before->row.key : head_key, high = after->row.key;
    return (after->link == key_hash(low) && text_compare(low, key) < 0 &&
            (!high.size || text_compare(key, high) < 0)) ||
           set_lost_rows_error(shard, error);
}

bool shard_seek(struct shard *shard, struct text key, struct row *row, GError **error)
{
    lmdb_scope_enter();
    struct cursor_entry found, before;
    *row = (struct row){};
    if (!move_cursor(shard, MDB_SET_RANGE, key, &found, error))
        return false;
    bool is_at_end = found.row.key.size == 0;
    if (!text_equal(found.row.key, key) &&
        !(step_cursor(shard, is_at_end ? MDB_LAST : MDB_PREV, &before, error) &&
          check_gap(shard, &before, key, &found, error) &&
          (is_at_end || step_cursor(shard, MDB_NEXT, &before, error))))
        return false;
    return verify_row(shard, &found, row, error);
}

bool shard_find(struct shard *shard, struct text key, struct row *row, GError **error)
{
    bool ok = shard_seek(shard, key, row, error);
    if (!ok || !text_equal(row->key, key))
        *row = (struct row){};
    return ok;
}

bool shard_next(struct shard *shard, struct row *row, GError **error)
{
    lmdb_scope_enter();
    struct cursor_entry next;
    *row = (struct row){};
    return step_cursor(shard, MDB_NEXT, &next, error) &&
           (next.link == shard->key_hash || set_lost_rows_error(shard, error)) &&
           verify_row(shard, &next, row, error);
}

static char *reserve_value(struct shard *shard, struct row row, unsigned flags, GError **error)
{
    MDB_val key = make_mdb_value(row.key), value = {VALUE_HEADER_SIZE + row.body.size, nullptr};
    return shard_check(shard, mdb_cursor_put(shard->cursor, &key, &value, MDB_RESERVE | flags), error)
               ? value.mv_data
               : nullptr;
}

static void fill_value(char *value, uint32_t checksum, uint32_t link, struct text body)
{
    big_endian_put(value, checksum, CHECKSUM_SIZE);
    big_endian_put(value + CHECKSUM_SIZE, link, LINK_SIZE);
    memcpy(value + VALUE_HEADER_SIZE, body.bytes, body.size);
}

/* Rewrites the entry at the cursor with a new link.  Copies it first, as a write invalidates LMDB's
 * pointers. */
static bool relink(struct shard *shard, const struct cursor_entry *entry, uint32_t link, GError **error)
{
    struct row row = entry->row;
    if (!row.key.size) {
        shard->head.last_link = link;
        return true;
    }
    char *copy = buffer_reserve(&shard->copy, row.key.size + row.body.size);
    row.key.bytes = memcpy(copy, row.key.bytes, row.key.size);
    row.body.bytes = memcpy(copy + row.key.size, row.body.bytes, row.body.size);
    char *value = reserve_value(shard, row, MDB_CURRENT, error);
    if (value)
        fill_value(value, entry->checksum, link, row.body);
    return value != nullptr;
}

static void update_head_totals(struct shard *shard, struct text key, int64_t weight, int64_t size,
                               uint32_t checksum)
{
    enum row_kind kind = key_get_kind(key);
    if (kind < ROW_KIND_COUNT) {
        shard->head.rows[kind] += weight;
        shard->head.bytes[kind] += size;
        shard->head.digests[kind] ^= key_is_table_block(key) ? 0 : checksum;
    }
}

static void subtract_row_at_cursor(struct shard *shard, struct text key)
{
    update_head_totals(shard, key, -shard->row_weight, -shard->row_size, shard->checksum);
}

/* Leaves the cursor on the next entry, which the caller must relink.  `from` is at most the deleted key. */
static bool delete_entry(struct shard *shard, struct text from, struct cursor_entry *after, GError **error)
{
    return shard_check(shard, mdb_cursor_del(shard->cursor, 0), error) &&
           move_cursor(shard, MDB_SET_RANGE, from, after, error) &&
           (after->link == shard->key_hash || set_lost_rows_error(shard, error));
}

bool shard_delete_range(struct shard *shard, struct text from, struct text to, GError **error)
{
    lmdb_scope_enter();
    struct row row;
    if (!shard_seek(shard, from, &row, error))
        return false;
    for (uint32_t link = shard->link; row.key.size && text_compare(row.key, to) < 0;) {
        subtract_row_at_cursor(shard, row.key);
        struct cursor_entry after;
        if (!delete_entry(shard, from, &after, error) || !verify_row(shard, &after, &row, error))
            return false;
        if (!row.key.size || text_compare(row.key, to) >= 0)
            return relink(shard, &after, link, error);
    }
    return true;
}

static bool remove_row(struct shard *shard, struct text key, GError **error)
{
    struct cursor_entry after;
    return delete_entry(shard, key, &after, error) && relink(shard, &after, shard->link, error);
}

static bool store_row(struct shard *shard, struct row row, uint32_t checksum, uint32_t link, unsigned flags,
                      GError **error)
{
    update_head_totals(shard, row.key, get_row_weight(row), (int64_t)(row.key.size + row.body.size),
                       checksum);
    char *value = reserve_value(shard, row, flags, error);
    if (value)
        fill_value(value, checksum, link, row.body);
    return value != nullptr;
}

bool shard_replace(struct shard *shard, struct row row, GError **error)
{
    lmdb_scope_enter();
    subtract_row_at_cursor(shard, row.key);
    if (!row.body.size)
        return remove_row(shard, row.key, error);
    measure_row(shard, row);
    shard->checksum = compute_checksum(shard->key_hash, row.body);
    return store_row(shard, row, shard->checksum, shard->link, MDB_CURRENT, error);
}

bool shard_insert(struct shard *shard, const struct row *rows, size_t count, struct row *next, GError **error)
{
    lmdb_scope_enter();
    bool is_at_end = next->key.size == 0;
    uint32_t link = is_at_end ? (uint32_t)shard->head.last_link : shard->link;
    for (const struct row *row = rows; row < rows + count; row++) {
        uint32_t hash = key_hash(row->key);
        /* Appending needs no search, and leaves pages full. */
        if (!store_row(shard, *row, compute_checksum(hash, row->body), link,
                       is_at_end ? MDB_APPEND : MDB_NOOVERWRITE, error))
            return false;
        link = hash;
    }
    struct cursor_entry after = {};
    if (is_at_end)
        return relink(shard, &after, link, error);
    if (!step_cursor(shard, MDB_NEXT, &after, error))
        return false;
    if (!after.row.key.size || key_hash(after.row.key) != shard->key_hash || after.link != shard->link)
        return set_lost_rows_error(shard, error);
    if (!relink(shard, &after, link, error) || !step_cursor(shard, MDB_GET_CURRENT, &after, error))
        return false;
    shard->link = link;
    *next = after.row;
    return true;
}

bool shard_put(struct shard *shard, struct row row, GError **error)
{
    struct row found;
    if (!shard_seek(shard, row.key, &found, error))
        return false;
    return text_equal(found.key, row.key) ? shard_replace(shard, row, error)
                                          : !row.body.size || shard_insert(shard, &row, 1, &found, error);
}

#define HEAD_FIELDS(head)                                                                                    \
    &(head)->format, &(head)->index, &(head)->applied_batch, &(head)->applied_checksum, &(head)->last_link,  \
        &(head)->written_batch

static bool unpack_head(struct text body, struct shard_head *head)
{
    struct unpacker in = unpacker_from_text(body), peek = in;
    unpack_array(&peek);
    if (unpack_int(&peek) == 1) {
        format1_unpack_shard_head(&in, head);
    } else {
        unpack_fields(&in, HEAD_FIELDS(head));
        unpack_int_array(&in, head->rows, ROW_KIND_COUNT);
        unpack_int_array(&in, head->digests, ROW_KIND_COUNT);
        unpack_int_array(&in, head->bytes, ROW_KIND_COUNT);
    }
    return !in.failed;
}

bool shard_read_head(struct shard *shard, GError **error)
{
    struct shard_head *head = &shard->head;
    *head =
        (struct shard_head){.format = STATE_FORMAT, .index = shard->index, .last_link = key_hash(head_key)};
    struct cursor_entry first;
    struct row row;
    if (!step_cursor(shard, MDB_FIRST, &first, error) || !verify_row(shard, &first, &row, error))
        return false;
    if (!row.key.size)
        return true;
    if (!text_equal(row.key, head_key))
        return set_lost_rows_error(shard, error);
    bool is_readable = unpack_head(row.body, head);
    if (head->format > STATE_FORMAT)
        return state_set_unsupported_error(error, shard->path, head->format, STATE_FORMAT);
    return (is_readable && head->index == shard->index) ||
           state_set_damaged_error(error, shard->path, "is another shard, or has an unreadable head");
}

bool shard_write_head(struct shard *shard, GError **error)
{
    SCOPED_BUFFER(body);
    shard->head.format = STATE_FORMAT;
    pack_fields(&body, HEAD_FIELDS(&shard->head));
    pack_int_array(&body, shard->head.rows, ROW_KIND_COUNT);
    pack_int_array(&body, shard->head.digests, ROW_KIND_COUNT);
    pack_int_array(&body, shard->head.bytes, ROW_KIND_COUNT);
    struct row row = {head_key, buffer_get_text(&body)};
    char *value = reserve_value(shard, row, 0, error);
    if (value)
        fill_value(value, compute_checksum(key_hash(head_key), row.body), 0, row.body);
    return value != nullptr;
}

struct text shard_make_change_key(struct key *key, int64_t batch, int64_t start_s)
{
    key->bytes[0] = (char)KEY_CHANGE;
    big_endian_put(key->bytes + 1, batch, 8);
    big_endian_put(key->bytes + 9, start_s, 8);
    key->size = 17;
    return (struct text){key->bytes, key->size};
}

int64_t shard_get_change_start_s(struct text key)
{
    return (int64_t)big_endian_get(key.bytes + 9, 8);
}

/* An insertion verifies and rewrites the next row, which after the change index can be a large day row.  This
 * small one is put between them. */
static const struct row change_index_sentinel = {
    {(const char[KEY_PREFIX_SIZE]){KEY_LAST_CHANGE + 1}, KEY_PREFIX_SIZE}, {"", 1}};

bool shard_record_change(struct shard *shard, int64_t start_s, int64_t batch, GError **error)
{
    struct key storage, change;
    struct text last = key_make(&storage, ROW_WINDOW, start_s, (struct text){});
    storage.bytes[0] = KEY_LAST_CHANGE;
    struct row old;
    if (!shard_seek(shard, last, &old, error))
        return false;
    bool lacks_sentinel = !old.key.size || text_compare(old.key, change_index_sentinel.key) > 0;
    if (!text_equal(old.key, last))
        old = (struct row){};
    if (batch && lacks_sentinel && !shard_put(shard, change_index_sentinel, error))
        return false;
    /* Window rows and declared tables share the index, so one start can be recorded in any order. */
    if (batch && old.key.size && row_get_batch(old.body) >= batch)
        return true;
    if (old.key.size &&
        !shard_put(shard,
                   (struct row){.key = shard_make_change_key(&change, row_get_batch(old.body), start_s)},
                   error))
        return false;
    SCOPED_BUFFER(body);
    if (batch)
        pack_int(&body, batch);
    return shard_put(shard, (struct row){last, buffer_get_text(&body)}, error) &&
           shard_put(shard,
                     (struct row){shard_make_change_key(&change, batch, start_s), buffer_get_text(&body)},
                     error);
}
