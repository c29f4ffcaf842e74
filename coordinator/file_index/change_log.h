/* Rows that are not yet in LMDB: a log of packed keys and values, and a hash table of each key's last row. */
#pragma once

#include "common/base/pack.h"

/* Zeroed at first. */
struct change_log {
    struct buffer rows; /* of two rows with one key, the later is current */
    struct change_slot *slots;
    size_t slot_count, key_count;
    size_t replaced_bytes; /* of the rows that are not current */
};

void change_log_clear(struct change_log *log);

/* The value is borrowed until the log changes, and is empty if there is none. */
struct text change_log_get(const struct change_log *log, struct text key);
void change_log_put(struct change_log *log, struct text key, struct text value);
void change_log_put_rows(struct change_log *log, struct text rows);

/* Drops the rows that are not current, and those before the offset `start`. */
void change_log_compact(struct change_log *log, size_t start);
