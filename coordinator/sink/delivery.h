/* Delivers rows up to a target batch, one driver call for each step.  main.c schedules the steps. */
#pragma once

#include "coordinator/sink/cursor.h"

/* A higher version cannot come from a clock, and would leave too few versions below 2^53. */
constexpr int64_t FOUND_VERSION_MAX = INT64_C(7) << 50;

struct delivery {
    const struct sink_driver *driver;
    const struct sink_settings *settings;
    struct sink_fence fence;
    int64_t lease_until_us; /* see struct committed_message */
    int64_t required_term;  /* above fence.term if this term's versions cannot exceed the destination's */
    struct snapshot *snapshot;
    struct sink_cursor cursor;
    struct page_buffer page;
    int64_t version_base;                   /* a row's version is this plus the batch that it was read from */
    int64_t first_batch;                    /* the committed batch when this process started */
    int64_t inherited_version;              /* no earlier process of this state sent a higher version */
    bool has_foreign_rows[SINK_TABLES_MAX]; /* the search found a higher one; true until the cursor records
                                               that */
    size_t searched_table_count;            /* tables whose highest version has been searched for */

    void *sink;                         /* nullptr until opened, and after a failure */
    size_t prepared_table_count;        /* tables prepared on this connection */
    char *retry_after[SINK_TABLES_MAX]; /* see failed_rows_read() */

    /* Since the last checkpoint. */
    struct {
        int64_t rows, accepted_rows, write_us, started_us;
        bool must_save;
    } pending;

    /* What the destination has acknowledged. */
    int64_t batch, checkpoint_count;
    int64_t rows_written, write_us;
};

/* For `inherited_batch`, see struct service_setup. */
[[nodiscard]] bool delivery_init(struct delivery *delivery, const struct sink_driver *driver,
                                 const char *state_directory, const struct sink_settings *settings,
                                 struct sink_fence fence, int64_t inherited_batch, GError **error);

enum delivery_outcome {
    DELIVERY_IN_PROGRESS,
    DELIVERY_DONE,
    DELIVERY_FAILED, /* the next step reconnects, and resumes from the last checkpoint */
};

enum delivery_outcome delivery_step(struct delivery *delivery, int64_t target_batch, GError **error);

/* The next three functions are for use between flushes, after DELIVERY_DONE. */

/* Sends `delivery->page`, which was read from `batch`, with a version above that of every earlier page, and
 * waits for the acknowledgement. */
[[nodiscard]] bool delivery_send_repairs(struct delivery *delivery, struct table_cursor *table, int64_t batch,
                                         GError **error);

/* Makes the versions of `batch` and later batches exceed `version`.  Fails if that needs a later term. */
[[nodiscard]] bool delivery_exceed_version(struct delivery *delivery, int64_t batch, int64_t version,
                                           GError **error);

/* Closes the connection and returns to the last checkpoint. */
void delivery_disconnect(struct delivery *delivery);

bool delivery_has_refused_rows(const struct delivery *delivery);

/* Makes the following steps send the listed refused rows again, with their current values. */
void delivery_retry_refused_rows(struct delivery *delivery);

/* Connects and verifies the tables, without changing the destination. */
[[nodiscard]] bool delivery_check(const struct sink_driver *driver, const struct settings *all,
                                  const struct sink_settings *settings, GError **error);
