#include "coordinator/daemon/engine/source_validator.h"

constexpr guint FINGERPRINTS_MAX = 256;
constexpr int PROBE_DEATHS_MAX = 20;
constexpr int64_t PROVISIONAL_DELAY_US = 2 * SECOND_US;
constexpr int64_t PROBE_LAG_TIMEOUT_US = SECOND_US;

struct source_validation {
    enum validation_state state;
    uint64_t fingerprint; /* of the settings that the outcome depends on */
    struct probe_client *probe;
    int probe_death_count;
    int64_t waiting_since_us;      /* the start of PROVISIONAL_DELAY_US, or 0 before the first event */
    int64_t committed_event_count; /* since the probe started */
    char *error;
};

struct source_validator {
    struct engine_context *context;
    struct source_validation *sources;
    uint32_t source_count;
};

enum validation_state validation_get_state(const struct probe_result *result,
                                           struct validation_progress progress)
{
    if (result->error)
        return progress.is_complete ? VALIDATION_FAILED : VALIDATION_PENDING;
    if (progress.is_complete || (result->is_proven && progress.may_pass_early))
        return VALIDATION_PASSED;
    return progress.waited_us >= PROVISIONAL_DELAY_US ? VALIDATION_PROVISIONAL : VALIDATION_PENDING;
}

enum batch_verdict validation_get_verdict(enum validation_state state, int64_t event_count,
                                          int64_t unprobed_count, int64_t prepared_for_us)
{
    if (state == VALIDATION_PASSED || event_count == 0)
        return VERDICT_COMMIT;
    if (state != VALIDATION_FAILED && unprobed_count > 0)
        return prepared_for_us < PROBE_LAG_TIMEOUT_US ? VERDICT_WAIT : VERDICT_DISCARD;
    return state == VALIDATION_PROVISIONAL ? VERDICT_COMMIT : VERDICT_DISCARD;
}

/* Returns the index of `fingerprint`, or -1. */
static int find_fingerprint(const GArray *fingerprints, uint64_t fingerprint)
{
    int index = (int)fingerprints->len - 1;
    while (index >= 0 && g_array_index(fingerprints, uint64_t, index) != fingerprint)
        index--;
    return index;
}

struct source_validator *source_validator_new(struct engine_context *context)
{
    return g_memdup2(&(struct source_validator){.context = context}, sizeof(struct source_validator));
}

void source_validator_open(struct source_validator *validator)
{
    const struct engine_context *context = validator->context;
    validator->source_count = context->settings->sources->len;
    validator->sources = g_new0(struct source_validation, validator->source_count);
    for (uint32_t i = 0; i < validator->source_count; i++) {
        struct source_validation *source = &validator->sources[i];
        source->fingerprint =
            settings_get_source_fingerprint(context->settings, context->settings->sources->pdata[i]);
        if (context->mode == RUN_WITHOUT_SOURCES ||
            find_fingerprint(context->commit->validated_sources, source->fingerprint) >= 0)
            source->state = VALIDATION_PASSED;
    }
}

void source_validator_close(struct source_validator *validator)
{
    for (uint32_t i = 0; i < validator->source_count; i++) {
        g_clear_pointer(&validator->sources[i].probe, probe_client_free);
        g_free(validator->sources[i].error);
    }
    g_clear_pointer(&validator->sources, g_free);
    validator->source_count = 0;
}

/* Stores the fingerprint, so that the next start does not validate the source again. */
static void record_validated_source(const struct source_validator *validator, uint32_t index)
{
    const struct source_validation *source = &validator->sources[index];
    const struct probe_result *result = probe_client_get_result(source->probe);
    GArray *fingerprints = validator->context->commit->validated_sources;
    if (!result->event_count || find_fingerprint(fingerprints, source->fingerprint) >= 0)
        return;
    g_array_append_val(fingerprints, source->fingerprint);
    if (fingerprints->len > FINGERPRINTS_MAX)
        g_array_remove_index(fingerprints, 0);
    if (result->warning)
        log_warning("source %s: %s", context_get_source_name(validator->context, index), result->warning);
}

static void fail_source(struct source_validator *validator, uint32_t index, const char *error)
{
    struct source_validation *source = &validator->sources[index];
    g_autofree char *message =
        g_strdup_printf("%s. Nothing %sfrom this source was committed, so a corrected run reads it again",
                        error, source->committed_event_count ? "more " : "");
    catalog_stop_source(validator->context->catalog, index, message);
    source->state = VALIDATION_FAILED;
}

static void on_probe_change(void *context)
{
    context_schedule_step(context, 0);
}

static void validate_source(struct source_validator *validator, uint32_t index, int64_t now_us)
{
    struct engine_context *context = validator->context;
    struct source_validation *source = &validator->sources[index];
    const struct source_settings *settings = context->settings->sources->pdata[index];
    g_autoptr(GError) error = nullptr;
    if (!source->probe && !(source->probe = probe_client_start(context->settings, context->catalog, index, 0,
                                                               on_probe_change, context, &error))) {
        fail_source(validator, index, error->message);
        return;
    }
    const struct probe_result *result = probe_client_get_result(source->probe);
    if (result->has_crashed && ++source->probe_death_count < PROBE_DEATHS_MAX) {
        g_clear_pointer(&source->probe, probe_client_free);
        source->state = VALIDATION_PENDING;
        source->committed_event_count = source->waiting_since_us = 0;
        context_schedule_step(context, 0);
        return;
    }
    bool is_following = context->mode == RUN_FOLLOW;
    if (is_following && result->event_count && !source->waiting_since_us)
        source->waiting_since_us = now_us;
    struct validation_progress progress = {
        .is_complete = probe_client_send_splits(source->probe),
        /* Reading on is cheap for a listed file, but each of the probe's small fetches takes a round trip. */
        .may_pass_early =
            is_following || !catalog_is_exhausted(context->catalog, index) || settings->kind == SOURCE_KAFKA,
        .waited_us = source->waiting_since_us ? now_us - source->waiting_since_us : 0};
    enum validation_state state = validation_get_state(result, progress);

    /* Only on a transition: a blocked source may have the same fingerprint, and each removal costs a commit.
     */
    if (state != source->state && (state == VALIDATION_PROVISIONAL || state == VALIDATION_PASSED))
        record_validated_source(validator, index);
    source->state = state;
    if (state == VALIDATION_FAILED)
        fail_source(validator, index, result->error);
    else if (result->error && is_following && !source->error)
        log_warning("source %s is held back, as its mapping does not fit so far: %s", settings->section.name,
                    result->error);
    string_set(&source->error, state == VALIDATION_PENDING ? result->error : nullptr);
    if (state >= VALIDATION_PASSED)
        g_clear_pointer(&source->probe, probe_client_free);
}

static bool is_blocked(const struct source_validation *source)
{
    return source->error || source->state == VALIDATION_FAILED;
}

bool source_validator_step(struct source_validator *validator, int64_t now_us)
{
    GArray *fingerprints = validator->context->commit->validated_sources;
    bool needs_commit = false;
    for (uint32_t i = 0; i < validator->source_count; i++) {
        const struct source_validation *source = &validator->sources[i];
        if (source->state < VALIDATION_PASSED)
            validate_source(validator, i, now_us);
        /* Checked at every step, because reloading the last commit restores its fingerprints. */
        int index = is_blocked(source) ? find_fingerprint(fingerprints, source->fingerprint) : -1;
        if (index >= 0)
            g_array_remove_index(fingerprints, index);
        needs_commit |= index >= 0;
    }
    return needs_commit;
}

bool source_validator_may_read(const struct source_validator *validator, const struct listed_split *split)
{
    const struct source_validation *source = &validator->sources[split->split.source];
    if (source->state != VALIDATION_PENDING || !source->probe)
        return source->state == VALIDATION_PROVISIONAL || source->state == VALIDATION_PASSED;
    /* Only a worker can commit a partition's first checkpoint, without which a recreated topic goes
     * undetected.  So an idle partition is assigned at once.  If events arrive, the verdict on their batch
     * still applies. */
    if (split->partition && validator->context->mode == RUN_FOLLOW)
        return split->lag == 0 && probe_client_get_result(source->probe)->event_count == 0;
    /* A file is not scanned again while one of its ranges is unread.  So a range with no event, such as a
     * header written before its rows, must be read, or the probe would never receive the rows. */
    return probe_client_is_split_empty(source->probe, split->split.id);
}

enum batch_verdict source_validator_check_batch(struct source_validator *validator,
                                                const int64_t *event_counts, int64_t prepared_for_us,
                                                int64_t now_us)
{
    enum batch_verdict batch_verdict = VERDICT_COMMIT;
    for (uint32_t i = 0; i < validator->source_count; i++) {
        struct source_validation *source = &validator->sources[i];
        int64_t probed_count = source->probe ? probe_client_get_result(source->probe)->event_count : 0;
        enum batch_verdict verdict = validation_get_verdict(
            source->state, event_counts[i], source->committed_event_count + event_counts[i] - probed_count,
            prepared_for_us);
        /* The source waits PROVISIONAL_DELAY_US again, so that the other sources can commit meanwhile. */
        if (verdict == VERDICT_DISCARD && source->state == VALIDATION_PROVISIONAL) {
            source->state = VALIDATION_PENDING;
            source->waiting_since_us = now_us;
        }
        batch_verdict = MAX(batch_verdict, verdict);
    }
    return batch_verdict;
}

void source_validator_count_batch(struct source_validator *validator, const int64_t *event_counts)
{
    for (uint32_t i = 0; i < validator->source_count; i++)
        validator->sources[i].committed_event_count += event_counts[i];
}

bool source_validator_is_validating(const struct source_validator *validator, uint32_t source_index)
{
    return validator->sources[source_index].probe != nullptr;
}

const char *source_validator_get_error(const struct source_validator *validator, uint32_t source_index)
{
    return validator->sources[source_index].error;
}

bool source_validator_has_blocked_source(const struct source_validator *validator)
{
    for (uint32_t i = 0; i < validator->source_count; i++)
        if (is_blocked(&validator->sources[i]))
            return true;
    return false;
}
