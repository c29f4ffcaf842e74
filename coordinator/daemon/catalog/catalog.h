/* Lists the splits of every source, and records how far each has been read.  The catalog runs on the
 * coordinator's main loop; its drivers do all blocking work on their own threads. */
#pragma once

#include "common/settings/settings.h"
#include "coordinator/daemon/catalog/core/listed_split.h"
#include "coordinator/daemon/catalog/core/recount_query.h"
#include "coordinator/diagnostics/source_status.h"

/* `saved` is what catalog_save() wrote, or empty.  `on_change` is called from the main loop whenever the
 * result of a function below may have changed.  Fails only on invalid settings or saved bytes. */
struct catalog *catalog_open(const struct settings *settings, enum catalog_mode mode, struct text saved,
                             void (*on_change)(void *), void *context, GError **error);

/* For a recount's scratch pipeline: lists what `plan` names, and writes nothing to Kafka. */
struct catalog *catalog_open_planned(const struct settings *settings, const struct recount_plan *plan,
                                     struct text saved, void (*on_change)(void *), void *context,
                                     GError **error);

/* Waits up to two seconds for the last positions to reach Kafka's consumer groups. */
void catalog_close(struct catalog *catalog);

/* The unfinished splits of sources that are not stopped, in reading order, as struct listed_split.  They
 * are borrowed until control returns to the main loop. */
GPtrArray *catalog_get_splits(struct catalog *catalog);

/* Indexes what sources_flush_samples() wrote.  A sample precedes the report of the events that it covers. */
void catalog_add_samples(struct catalog *catalog, struct unpacker *samples);

/* A commit takes three calls: catalog_advance() with each worker's positions; catalog_save(); and, once the
 * commit is durable, catalog_handle_commit(), which releases spooled bytes and updates consumer groups. */
void catalog_advance(struct catalog *catalog, struct text report);
void catalog_save(struct catalog *catalog, struct buffer *out);
void catalog_handle_commit(struct catalog *catalog);

/* Whether a commit is needed although no event was read, as to save the offsets of `start = latest`. */
bool catalog_needs_commit(const struct catalog *catalog);

/* A worker could not read a split.  Its file is refused or its partition suspended; other splits continue. */
void catalog_report_split_error(struct catalog *catalog, uint64_t split_id, const char *message);
void catalog_stop_source(struct catalog *catalog, uint32_t source_index, const char *message);

/* Captures the current end of every source, new files and partitions included.  The ends are not reached
 * while a source is unreachable or stopped, or a pipe is open.  A bounded run keeps the ends of its start. */
void catalog_capture_end_offsets(struct catalog *catalog);
bool catalog_has_reached_end_offsets(struct catalog *catalog);

/* Whether the run is bounded and the source will list no further split. */
bool catalog_is_exhausted(const struct catalog *catalog, uint32_t source_index);

/* Whether a scan of the file sources is in progress, and so may list more splits at any moment. */
bool catalog_is_scanning(const struct catalog *catalog);

/* Whether the run is bounded and nothing more can be read. */
bool catalog_is_finished(struct catalog *catalog);

/* Whether a source or partition is stopped.  Only reopening the catalog restarts it. */
bool catalog_has_stopped(const struct catalog *catalog);

/* Whether this state has ever read from Kafka. */
bool catalog_has_topics(const struct catalog *catalog);

/* Why a source is stopped or unreachable, or has refused a file; or nullptr.  The problem is already logged.
 */
const char *catalog_get_problem(const struct catalog *catalog, uint32_t source_index);

/* Returns the struct recount_plan of each part of a recount, up to the positions last given to
 * catalog_advance().  Fails if counted input is known to be missing. */
GPtrArray *catalog_plan_recount(struct catalog *catalog, struct recount_query *query, GError **error);

/* Makes the corrected and given files of a part that has been counted into known files.  If it returns true,
 * the catalog must be saved, and then reopened. */
bool catalog_adopt_recount(struct catalog *catalog, struct recount_plan *plan, const char *scratch_directory,
                           struct text scratch_catalog);

/* Free the result with source_status_clear(). */
struct source_status catalog_get_source_status(struct catalog *catalog, uint32_t source_index);
