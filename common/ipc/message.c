#include "common/ipc/message.h"

static unsigned unpack_shard_index(struct unpacker *in)
{
    uint64_t index = unpack_int(in);
    return index < SHARDS_MAX ? (unsigned)index : (unsigned)unpacker_fail(in);
}

void worker_setup_encode(const struct worker_setup *setup, struct buffer *out)
{
    pack_ints(out, &setup->assignment, sizeof setup->assignment);
    pack_text(out, (struct text){(const char *)&setup->cpus, sizeof setup->cpus});
}

struct worker_setup worker_setup_decode(struct unpacker *in)
{
    struct worker_setup setup = {};
    unpack_ints(in, &setup.assignment, sizeof setup.assignment);
    struct text cpus = unpack_text(in);
    if (cpus.size == sizeof setup.cpus)
        memcpy(&setup.cpus, cpus.bytes, cpus.size);
    else
        unpacker_fail(in);
    return setup;
}

void probe_setup_encode(const struct probe_setup *setup, struct buffer *out)
{
    pack_int(out, setup->source_index);
    pack_int(out, setup->sample_count);
    pack_text(out, setup->dimensions_directory);
    pack_int(out, setup->dimensions_id);
}

struct probe_setup probe_setup_decode(struct unpacker *in)
{
    struct probe_setup setup = {};
    setup.source_index = unpack_int(in);
    setup.sample_count = unpack_int(in);
    setup.dimensions_directory = unpack_text(in);
    setup.dimensions_id = unpack_int(in);
    return setup;
}

void service_setup_encode(const struct service_setup *setup, struct buffer *out)
{
    pack_text(out, setup->sink_name);
    pack_int(out, setup->term);
    pack_int(out, setup->inherited_batch);
}

struct service_setup service_setup_decode(struct unpacker *in)
{
    struct service_setup setup;
    setup.sink_name = unpack_text(in);
    setup.term = unpack_int(in);
    setup.inherited_batch = unpack_int(in);
    return setup;
}

void backup_setup_encode(const struct backup_setup *setup, struct buffer *out)
{
    pack_text(out, setup->destination);
    pack_int(out, setup->is_scheduled);
}

struct backup_setup backup_setup_decode(struct unpacker *in)
{
    struct backup_setup setup = {};
    setup.destination = unpack_text(in);
    setup.is_scheduled = unpack_int(in);
    return setup;
}

void barrier_encode(const struct barrier *barrier, struct buffer *out)
{
    pack_ints(out, barrier, sizeof *barrier);
}

struct barrier barrier_decode(struct unpacker *in)
{
    struct barrier barrier = {};
    unpack_ints(in, &barrier, sizeof barrier);
    return barrier;
}

void watermark_update_encode(const struct watermark_update *update, struct buffer *out)
{
    pack_text(out, update->store);
    pack_text(out, update->zone);
    pack_int(out, update->watermark_us);
}

struct watermark_update watermark_update_decode(struct unpacker *in)
{
    struct watermark_update update = {};
    update.store = unpack_text(in);
    update.zone = unpack_text(in);
    update.watermark_us = unpack_int(in);
    return update;
}

void full_message_encode(const struct full_message *message, struct buffer *out)
{
    pack_int(out, message->spill_count);
}

struct full_message full_message_decode(struct unpacker *in)
{
    return (struct full_message){unpack_int(in)};
}

void split_end_message_encode(const struct split_end_message *message, struct buffer *out)
{
    pack_int(out, (int64_t)message->split_id);
    if (message->error.bytes)
        pack_text(out, message->error);
}

struct split_end_message split_end_message_decode(struct unpacker *in)
{
    struct split_end_message message = {};
    message.split_id = unpack_int(in);
    if (unpacker_has_more(in))
        message.error = unpack_text(in);
    return message;
}

void over_budget_message_encode(const struct over_budget_message *message, struct buffer *out)
{
    pack_int(out, message->peak_resident_bytes);
}

struct over_budget_message over_budget_message_decode(struct unpacker *in)
{
    return (struct over_budget_message){unpack_int(in)};
}

struct report_message report_message_new(void)
{
    return (struct report_message){.sources = g_array_new(false, false, sizeof(struct source_report)),
                                   .stores = g_array_new(false, false, sizeof(struct store_report)),
                                   .categories = g_array_new(false, false, sizeof(struct text)),
                                   .currencies = g_array_new(false, false, sizeof(struct currency_report)),
                                   .splits = g_array_new(false, false, sizeof(struct split_report))};
}

void report_message_clear(struct report_message *message)
{
    g_clear_pointer(&message->sources, g_array_unref);
    g_clear_pointer(&message->stores, g_array_unref);
    g_clear_pointer(&message->categories, g_array_unref);
    g_clear_pointer(&message->currencies, g_array_unref);
    g_clear_pointer(&message->splits, g_array_unref);
}

void report_message_encode(const struct report_message *message, struct buffer *out)
{
    pack_array(out, message->sources->len);
    for (guint i = 0; i < message->sources->len; i++) {
        const struct source_report *source = &g_array_index(message->sources, struct source_report, i);
        pack_int(out, source->read_count);
        pack_int(out, source->rejected_count);
        pack_int(out, source->absent_event_count);
        pack_text(out, source->absent_field);
    }
    counters_pack(&message->counters, out);
    pack_array(out, message->stores->len);
    for (guint i = 0; i < message->stores->len; i++) {
        const struct store_report *store = &g_array_index(message->stores, struct store_report, i);
        pack_text(out, store->name);
        pack_text(out, store->zone);
        pack_ints(out, &store->clock, sizeof store->clock);
    }
    pack_array(out, message->categories->len);
    for (guint i = 0; i < message->categories->len; i++)
        pack_text(out, g_array_index(message->categories, struct text, i));
    pack_array(out, message->currencies->len);
    for (guint i = 0; i < message->currencies->len; i++) {
        const struct currency_report *entry = &g_array_index(message->currencies, struct currency_report, i);
        pack_text(out, entry->store);
        pack_text(out, entry->currency);
        pack_int(out, entry->event_count);
    }
    pack_array(out, message->splits->len);
    for (guint i = 0; i < message->splits->len; i++) {
        const struct split_report *split = &g_array_index(message->splits, struct split_report, i);
        pack_int(out, (int64_t)split->split_id);
        pack_int(out, split->read_bytes);
    }
    pack_text(out, message->positions);
}

struct report_message report_message_decode(struct unpacker *in)
{
    struct report_message message = report_message_new();
    for (size_t count = unpack_array(in); count > 0; count--) {
        struct source_report source = {.read_count = unpack_int(in)};
        source.rejected_count = unpack_int(in);
        source.absent_event_count = unpack_int(in);
        source.absent_field = unpack_text(in);
        g_array_append_val(message.sources, source);
    }
    message.counters = counters_unpack(in);
    for (size_t count = unpack_array(in); count > 0; count--) {
        struct store_report store = {.name = unpack_text(in)};
        store.zone = unpack_text(in);
        unpack_ints(in, &store.clock, sizeof store.clock);
        g_array_append_val(message.stores, store);
    }
    for (size_t count = unpack_array(in); count > 0; count--) {
        struct text category = unpack_text(in);
        g_array_append_val(message.categories, category);
    }
    for (size_t count = unpack_array(in); count > 0; count--) {
        struct currency_report entry = {.store = unpack_text(in)};
        entry.currency = unpack_text(in);
        entry.event_count = unpack_int(in);
        g_array_append_val(message.currencies, entry);
    }
    for (size_t count = unpack_array(in); count > 0; count--) {
        struct split_report split = {.split_id = unpack_int(in)};
        split.read_bytes = unpack_int(in);
        g_array_append_val(message.splits, split);
    }
    message.positions = unpack_text(in);
    return message;
}

void store_correction_encode(const struct store_correction *correction, struct buffer *out)
{
    pack_text(out, correction->name);
    pack_fields(out, &correction->newest_us, &correction->stale_from_us, &correction->stale_until_us);
}

struct store_correction store_correction_decode(struct unpacker *in)
{
    struct store_correction correction = {.name = unpack_text(in)};
    unpack_fields(in, &correction.newest_us, &correction.stale_from_us, &correction.stale_until_us);
    return correction;
}

void prepared_message_encode(const struct prepared_message *message, struct buffer *out)
{
    pack_text(out, message->store_corrections);
    pack_int(out, message->duplicate_count);
    for (unsigned i = 0; i < SHARDS_MAX; i++) {
        if (!message->shards[i].batch)
            continue;
        pack_int(out, i);
        pack_ints(out, &message->shards[i], sizeof *message->shards);
    }
}

struct prepared_message prepared_message_decode(struct unpacker *in)
{
    struct prepared_message message = {};
    message.store_corrections = unpack_text(in);
    message.duplicate_count = unpack_int(in);
    while (unpacker_has_more(in))
        unpack_ints(in, &message.shards[unpack_shard_index(in)], sizeof *message.shards);
    return message;
}

void applied_message_encode(const struct applied_message *message, struct buffer *out)
{
    for (unsigned i = 0; i < SHARDS_MAX; i++) {
        if (!message->is_owned[i])
            continue;
        pack_int(out, i);
        pack_ints(out, &message->shards[i], sizeof *message->shards);
    }
}

struct applied_message applied_message_decode(struct unpacker *in)
{
    struct applied_message message = {};
    while (unpacker_has_more(in)) {
        unsigned index = unpack_shard_index(in);
        message.is_owned[index] = true;
        unpack_ints(in, &message.shards[index], sizeof *message.shards);
    }
    return message;
}

void failure_message_encode(const struct failure_message *message, struct buffer *out)
{
    pack_int(out, message->is_permanent);
    pack_text(out, message->error);
}

struct failure_message failure_message_decode(struct unpacker *in)
{
    struct failure_message message = {};
    message.is_permanent = unpack_int(in);
    message.error = unpack_text(in);
    return message;
}

void json_message_encode(const struct json_message *message, struct buffer *out)
{
    pack_text(out, message->json);
}

struct json_message json_message_decode(struct unpacker *in)
{
    return (struct json_message){unpack_text(in)};
}

void validation_message_encode(const struct validation_message *message, struct buffer *out)
{
    pack_int(out, message->event_count);
    pack_int(out, message->ended_split_count);
    pack_int(out, message->is_validated);
    pack_int(out, message->has_reached_limit);
    pack_text(out, message->error);
    pack_text(out, message->warning);
}

struct validation_message validation_message_decode(struct unpacker *in)
{
    struct validation_message message = {};
    message.event_count = unpack_int(in);
    message.ended_split_count = unpack_int(in);
    message.is_validated = unpack_int(in);
    message.has_reached_limit = unpack_int(in);
    message.error = unpack_text(in);
    message.warning = unpack_text(in);
    return message;
}

void committed_message_encode(const struct committed_message *message, struct buffer *out)
{
    pack_ints(out, message, sizeof *message);
}

struct committed_message committed_message_decode(struct unpacker *in)
{
    struct committed_message message = {};
    unpack_ints(in, &message, sizeof message);
    return message;
}

void status_message_encode(const struct status_message *message, struct buffer *out)
{
    pack_int(out, message->delivered_batch);
    pack_text(out, message->json);
}

struct status_message status_message_decode(struct unpacker *in)
{
    struct status_message message = {};
    message.delivered_batch = unpack_int(in);
    message.json = unpack_text(in);
    return message;
}
