/* Provisional entries: the parts of events that were counted before their product or store arrived.
 *
 * An entry holds the decoded fields of a line, receipt or footfall count, and the contribution that they
 * made.  When the missing dimension row arrives, that contribution is subtracted and the fields are counted
 * again.
 *
 * A ROW_PROVISIONAL body is a batch and a list of ENTRY_PROVISIONAL entries that wait for the same name. Keys
 * sort by that name, so a new snapshot costs one seek for each missing name, however many events wait. */
#pragma once

#include "common/state/contribution.h"
#include "common/state/dimensions.h"

/* Stored: never renumber. */
enum missing_dimension : uint8_t {
    MISSING_PRODUCT = 0,
    MISSING_STORE = 1,
    MISSING_BOTH = 2, /* the name is the store, a NUL and the sku */
};

/* Returns the name under which an entry waits for `store` and `sku`, one of which may be empty.  If both do
 * not fit `storage`, the entry waits for the store first. */
struct text provisional_make_name(struct text store, struct text sku, char storage[static NAME_SIZE_MAX],
                                  enum missing_dimension *dimension);

/* True if `dimensions`, which may be nullptr, has a row that the name waits for. */
bool provisional_name_has_arrived(const struct dimensions *dimensions, enum missing_dimension dimension,
                                  struct text name);

/* Stored: never renumber. */
enum provisional_role : uint8_t {
    PROVISIONAL_ADDED = 0,
    PROVISIONAL_SUBTRACTED = 1, /* the reversal of a truncated CSV row */
    PROVISIONAL_REFERENCE = 2,  /* `event` is a record with the key of the transaction that holds the entry */
};

struct provisional_entry {
    enum provisional_role role;
    enum missing_dimension dimension;
    struct text name;
    struct text event;        /* see worker/aggregate/contribution_encoder.c */
    struct text contribution; /* starts with an ENTRY_WINDOW; a reference has nothing more */
};

/* Appends an ENTRY_PROVISIONAL.  The caller may extend its contribution, and then passes the result to
 * pack_end_binary(). */
size_t provisional_entry_begin(const struct provisional_entry *entry, struct buffer *out);

/* `payload` is that of an ENTRY_PROVISIONAL. */
struct provisional_entry provisional_entry_unpack(struct text payload);
struct store_window provisional_entry_get_window(const struct provisional_entry *entry);

struct provisional_key {
    unsigned shard_index; /* entries can be in any shard, but a reference is in its transaction's */
    enum missing_dimension dimension;
    struct text name;
    int64_t read_s; /* the wall clock when the entries were read */
    uint64_t nonce;
};

struct text provisional_key_pack(const struct provisional_key *fields, struct key *key);
struct provisional_key provisional_key_unpack(struct text key);

/* Returns a cursor for contribution_next() over the entries of a ROW_PROVISIONAL body. */
struct unpacker provisional_row_get_entries(struct text body);

typedef bool window_predicate(void *context, const struct store_window *window);

/* Appends a body of `batch` with those entries of `body` for which `should_keep` is true, or nothing if there
 * are none. */
void provisional_filter(struct text body, int64_t batch, window_predicate *should_keep, void *context,
                        struct buffer *out);
