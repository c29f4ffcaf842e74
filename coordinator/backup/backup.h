/* Creates and restores backups.  Both operations block, so the daemon runs them in a child process. */
#pragma once

#include <jansson.h>

#include "common/state/commit.h"
#include "coordinator/backup/repository.h"

/* The description of one backup. */
struct backup_record {
    struct archive_head head;
    int64_t batch, bytes;
    int64_t content;         /* backup_get_content_digest() */
    char *repository, *path; /* nullptr if there is no backup */
    int64_t created_us;      /* head.time_us, or the record's mtime if head.time_us is in the future */
};

void backup_record_clear(struct backup_record *record);
typedef struct backup_record BackupRecord;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BackupRecord, backup_record_clear)

/* A timed backup also prunes the repository. */
[[nodiscard]] bool backup_create(const struct repository *repository, bool is_timed,
                                 struct backup_record *record, GError **error);

/* Restores the newest backup.  `repository->location` may instead name one backup. */
[[nodiscard]] bool backup_restore(const struct repository *repository, struct backup_record *restored,
                                  GError **error);

/* For `run --restore` and [cluster]: restores from backup_to, unless the state exists or there has never been
 * a backup. */
[[nodiscard]] bool backup_restore_if_no_state(const struct settings *settings, GError **error);

/* True if a restore into `state_directory` was interrupted, so that its content is not a valid state. */
bool restore_is_unfinished(const char *state_directory);

/* The state directory holds two records: of the last timed backup, and of the last requested backup. */
struct backup_record backup_record_read(const char *state_directory, bool is_timed);
struct backup_record backup_record_read_last(const char *state_directory); /* the newer of the two */
[[nodiscard]] bool backup_record_write(const struct backup_record *record, const char *state_directory,
                                       bool is_timed, GError **error);
json_t *backup_record_to_json(const struct backup_record *record); /* null if there is no backup */
json_t *backup_record_last_to_json(const char *state_directory);

/* A digest that changes with the events and the dimensions, but not with a commit that only advances time.
 * It is 0 until an event has been read. */
int64_t backup_get_content_digest(const struct commit *commit);

/* The wall clock time of the next timed backup, or TIME_NEVER if backup_to already has this content. */
int64_t backup_get_due_us(const struct pipeline_settings *pipeline, const struct backup_record *last,
                          int64_t content);
