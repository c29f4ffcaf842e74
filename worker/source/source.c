/* Creates a driver instance for each source on its first split, and polls the instances round-robin. */
#include "worker/source/source.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "common/base/log.h"
#include "common/input/extent.h"
#include "worker/source/driver.h"

/* By the kind of the split, not of its source: paths on the command line replace a source's own input. */
static const struct source_driver *const drivers[] = {
    [EXTENT_FILE] = &file_source_driver,
    [EXTENT_SPOOL] = &file_source_driver,
    [EXTENT_PARTITION] = &kafka_source_driver,
};

struct driver_instance {
    const struct source_driver *driver;
    uint32_t source_index;
    void *state;
};

struct sources {
    struct source_environment environment;
    struct driver_instance *instances;
    size_t instance_count;
    size_t current_index; /* of the instance that gave the last outcome */
};

size_t sources_count_kafka(const struct settings *settings)
{
    size_t count = 0;
    for (guint i = 0; i < settings->sources->len; i++)
        count += ((const struct source_settings *)settings->sources->pdata[i])->kind == SOURCE_KAFKA;
    return count;
}

struct sources *sources_new(const struct settings *settings, size_t memory_bytes, struct fetch_guard guard)
{
    struct sources *sources = g_new0(struct sources, 1);
    sources->environment =
        (struct source_environment){.settings = settings,
                                    .consumer_bytes = memory_bytes / MAX(sources_count_kafka(settings), 1),
                                    .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                    .guard = guard};
    if (sources->environment.wake_fd < 0)
        log_fatal("could not create an eventfd: %s", g_strerror(errno));
    return sources;
}

static void *find_or_create_state(struct sources *sources, const struct source_driver *driver,
                                  uint32_t source_index)
{
    for (size_t i = 0; i < sources->instance_count; i++) {
        const struct driver_instance *instance = &sources->instances[i];
        if (instance->driver == driver && (driver->is_shared || instance->source_index == source_index))
            return instance->state;
    }
    const struct source_environment *environment = &sources->environment;
    void *state = driver->create(environment, environment->settings->sources->pdata[source_index]);
    sources->instances = g_renew(struct driver_instance, sources->instances, sources->instance_count + 1);
    sources->instances[sources->instance_count++] = (struct driver_instance){driver, source_index, state};
    return state;
}

void sources_add(struct sources *sources, const struct split *split)
{
    size_t kind = extent_unpack(split->extent).kind;
    INVARIANT(split->source < sources->environment.settings->sources->len && kind < G_N_ELEMENTS(drivers));
    drivers[kind]->add(find_or_create_state(sources, drivers[kind], split->source), split);
}

static enum source_outcome poll_instances(struct sources *sources, size_t records_max, struct block *block,
                                          GError **error)
{
    enum source_outcome outcome = SOURCE_IDLE;
    for (size_t i = 0; outcome == SOURCE_IDLE && i < sources->instance_count; i++) {
        sources->current_index = (sources->current_index + 1) % sources->instance_count;
        const struct driver_instance *current = &sources->instances[sources->current_index];
        outcome = current->driver->next(current->state, records_max, block, error);
    }
    return outcome;
}

enum source_outcome sources_next(struct sources *sources, size_t records_max, struct block *block,
                                 GError **error)
{
    INVARIANT(records_max > 0);
    records_max = MIN(records_max, BLOCK_RECORDS_MAX);
    enum source_outcome outcome = poll_instances(sources, records_max, block, error);
    /* Poll again after clearing the eventfd, or a message that arrived in between would wake nobody. */
    if (outcome == SOURCE_IDLE && eventfd_read(sources_get_fd(sources), &(eventfd_t){}) == 0)
        outcome = poll_instances(sources, records_max, block, error);
    return outcome;
}

int sources_get_fd(const struct sources *sources)
{
    return sources->environment.wake_fd;
}

bool sources_are_fetch_bound(const struct sources *sources)
{
    for (size_t i = 0; i < sources->instance_count; i++) {
        const struct driver_instance *instance = &sources->instances[i];
        if (instance->driver->is_fetch_bound && instance->driver->is_fetch_bound(instance->state))
            return true;
    }
    return false;
}

void sources_sample(struct sources *sources, const struct block *block, const struct decoded *decoded)
{
    const struct driver_instance *current = &sources->instances[sources->current_index];
    if (current->driver->sample)
        current->driver->sample(current->state, block, decoded);
}

void sources_flush_samples(struct sources *sources, struct buffer *out)
{
    for (size_t i = 0; i < sources->instance_count; i++)
        if (sources->instances[i].driver->flush_samples)
            sources->instances[i].driver->flush_samples(sources->instances[i].state, out);
}

void sources_abandon(struct sources *sources)
{
    const struct driver_instance *current = &sources->instances[sources->current_index];
    current->driver->abandon(current->state);
}

void sources_report(struct sources *sources, struct buffer *out)
{
    for (size_t i = 0; i < sources->instance_count; i++)
        sources->instances[i].driver->report(sources->instances[i].state, out);
}

struct record_location sources_locate(struct sources *sources, const struct record *record)
{
    const struct driver_instance *current = &sources->instances[sources->current_index];
    return current->driver->locate(current->state, record);
}
