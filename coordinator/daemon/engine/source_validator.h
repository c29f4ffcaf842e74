/* Validates each new source's mapping in a probe process.  No event is committed that the probe has found
 * fault with, so after a mapping mistake the corrected run reads the same events again. */
#pragma once

#include "coordinator/daemon/engine/context.h"
#include "coordinator/daemon/validation/probe_client.h"

enum validation_state {
    VALIDATION_PENDING, /* no event may be committed */
    /* Events arrive slowly, and those so far are valid but do not exercise the whole mapping, as with
     * footfall before any sale.  They may be committed as far as the probe has read. */
    VALIDATION_PROVISIONAL,
    VALIDATION_PASSED,
    VALIDATION_FAILED, /* the source is stopped until a reload */
};

/* In increasing order of precedence. */
enum batch_verdict { VERDICT_COMMIT, VERDICT_WAIT, VERDICT_DISCARD };

struct source_validator *source_validator_new(struct engine_context *context);

/* Each is called when the catalog is opened or closed. */
void source_validator_open(struct source_validator *validator);
void source_validator_close(struct source_validator *validator);

/* Returns true if it removed a fingerprint from commit->validated_sources, which then needs a commit. */
[[nodiscard]] bool source_validator_step(struct source_validator *validator, int64_t now_us);
bool source_validator_may_read(const struct source_validator *validator, const struct listed_split *split);

/* Decides on a prepared batch that holds event_counts[i] events of source i. */
enum batch_verdict source_validator_check_batch(struct source_validator *validator,
                                                const int64_t *event_counts, int64_t prepared_for_us,
                                                int64_t now_us);
void source_validator_count_batch(struct source_validator *validator, const int64_t *event_counts);

bool source_validator_is_validating(const struct source_validator *validator, uint32_t source_index);

/* Returns the probe's validation error while the outcome is still open, or nullptr. */
const char *source_validator_get_error(const struct source_validator *validator, uint32_t source_index);
bool source_validator_has_blocked_source(const struct source_validator *validator);

/* The two decisions, as pure functions. */

struct validation_progress {
    bool is_complete;    /* the probe has read enough events, or all of the input */
    bool may_pass_early; /* as soon as the result is proven */
    int64_t waited_us;   /* since the first event; 0 unless the run follows its sources */
};
enum validation_state validation_get_state(const struct probe_result *result,
                                           struct validation_progress progress);

/* `event_count` is in the batch, and `unprobed_count` is how many of those the probe has not read yet. */
enum batch_verdict validation_get_verdict(enum validation_state state, int64_t event_count,
                                          int64_t unprobed_count, int64_t prepared_for_us);
