/* STATE/sinks/NAME: a sink's delivery position.  Nothing else is stored during an outage.  If the file is
 * lost, every row is sent again. */
#pragma once

#include "coordinator/query/change_feed.h"
#include "coordinator/sink/failed_rows.h"

/* What a table needs besides its changes; see reconciler.h.  Stored: never renumber. */
enum reconciliation {
    RECONCILE_NOTHING = 0,
    RECONCILE_DIFFERENCES = 1, /* list the destination, and send what differs */
    RECONCILE_ALL = 2,         /* likewise, and then send every row */
};

struct table_cursor {
    struct sink_table target;
    int64_t identity;     /* a hash of the destination table and the mode */
    int64_t columns_hash; /* of the definition that the rows were sent with */
    enum reconciliation reconciliation;

    /* Since this version, only this state has written the table, as far as it knows; 0 before its first row.
     */
    int64_t first_version;

    /* From a restore until the table is reconciled: `first_version` in the backup.  Otherwise 0. */
    int64_t restored_from_version;

    struct change_feed changes;
    struct failed_rows failed_rows;
};

struct sink_cursor {
    char *path;
    struct table_set *table_set;
    struct table_cursor tables[SINK_TABLES_MAX];
    size_t table_count;
    int64_t version_base; /* no row has been sent with a higher base */
    int64_t generation;   /* of the state; a restore changes it */
    int64_t audited_wall_us, audit_duration_us;
    struct reload_tracker reloads;
    struct buffer checkpoint; /* the packed cursor, as of the last cursor_checkpoint() */
};

/* Positions the cursor at the start of each of the sink's tables.  Takes ownership of `table_set`.  A table
 * that it lacks has been dropped, and is skipped. */
void cursor_init(struct sink_cursor *cursor, const char *state_directory,
                 const struct sink_settings *settings, struct table_set *table_set);

/* Loads the file.  A file that is damaged or ahead of `commit` is logged and ignored. */
void cursor_load(struct sink_cursor *cursor, const struct commit *commit);

/* Records a checkpoint, and writes the file if `durably`.  The destination must have acknowledged every row
 * read. */
[[nodiscard]] bool cursor_checkpoint(struct sink_cursor *cursor, bool durably, GError **error);

/* Returns to the last checkpoint. */
void cursor_rewind(struct sink_cursor *cursor);

void cursor_reset_table(struct table_cursor *table);

static inline void cursor_require_reconciliation(struct table_cursor *table,
                                                 enum reconciliation reconciliation)
{
    table->reconciliation = MAX(table->reconciliation, reconciliation);
}

/* For a table that another state or definition has written: its rows may have history that this state lacks.
 */
static inline void cursor_disown_rows(struct table_cursor *table)
{
    table->first_version = table->restored_from_version = 0;
}

/* The last batch that has been read completely for every table. */
int64_t cursor_get_batch(const struct sink_cursor *cursor);
