/* The rules for declared tables: expression errors and size. */
#include "common/base/format_units.h"
#include "coordinator/diagnostics/rules.h"

/* A table is large once this many more of its size would fill the disk. */
constexpr int LARGE_TABLE_FACTOR = 4;

static void check_errors(const struct health_history *history, const struct status_table *table,
                         struct findings *findings)
{
    int64_t recent_count =
        history->count ? table->errors - history->samples[0].counters.table_errors[table->slot] : 0;
    if (recent_count > 0)
        ADD_FINDING(
            table_errors, ("Table %s leaves out values that its expressions cannot compute.", table->name),
            ("It has had %s recently, and %s in all.", format_count(recent_count, "error").text,
             format_integer(table->errors).text),
            ("Look for text that is no number, division by zero, or a currency with no rate; \"tillring "
             "check\" shows the first events. Then run \"tillring recount --table %s\".",
             table->name));
}

static void check_size(const struct filesystem_info *filesystem, const struct status_table *table,
                       struct findings *findings)
{
    if (filesystem->size_bytes && table->bytes * LARGE_TABLE_FACTOR > filesystem->free_bytes)
        ADD_FINDING(large_table, ("Table %s is large for the state's disk.", table->name),
                    ("Its %s take %s, and %s is free.", format_count(table->rows, "row").text,
                     format_bytes(table->bytes).text, format_bytes(filesystem->free_bytes).text),
                    ("Give it a shorter \"retention\" and run \"tillring reload\", or enlarge the disk."));
}

void table_rules_check(const struct health_snapshot *snapshot, struct findings *findings)
{
    STATUS_FOREACH (table, snapshot->status->tables) {
        check_errors(&snapshot->history, table, findings);
        check_size(&snapshot->filesystem, table, findings);
    }
}
