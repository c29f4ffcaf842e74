#include "coordinator/daemon/catalog/kafka/offsets.h"

#include "common/base/planted_bug.h"

constexpr guint GAPS_MAX = 100;

static void known_partition_free(void *data)
{
    struct known_partition *partition = data;
    buffer_free(&partition->cursor);
    g_array_unref(partition->dates);
    g_free(partition->problem);
    g_free(partition);
}

static void known_topic_free(void *data)
{
    struct known_topic *topic = data;
    g_ptr_array_unref(topic->partitions);
    g_array_unref(topic->gaps);
    g_free(topic->name);
    g_free(topic->cluster);
    g_free(topic);
}

struct known_topic *offsets_add_topic(GPtrArray *topics, const char *name, int64_t partition_count)
{
    struct known_topic *topic = g_new(struct known_topic, 1);
    *topic = (struct known_topic){.name = g_strdup(name),
                                  .initial_partition_count = partition_count,
                                  .partitions = g_ptr_array_new_with_free_func(known_partition_free),
                                  .gaps = g_array_new(false, false, sizeof(struct gap))};
    g_ptr_array_add(topics, topic);
    return topic;
}

struct known_partition *known_topic_add_partition(struct known_topic *topic)
{
    struct known_partition *partition = g_new(struct known_partition, 1);
    *partition = (struct known_partition){.topic = topic,
                                          .number = (int32_t)topic->partitions->len,
                                          .position.next = -1,
                                          .dates = date_index_new(),
                                          .target_end = -1};
    g_ptr_array_add(topic->partitions, partition);
    return partition;
}

void known_topic_add_gap(struct known_topic *topic, struct gap gap)
{
    if (topic->gaps->len == GAPS_MAX)
        g_array_remove_index(topic->gaps, 0);
    g_array_append_val(topic->gaps, gap);
}

static void save_topic(const struct known_topic *topic, struct buffer *out)
{
    pack_text(out, text_from_string(topic->name));
    pack_int(out, topic->initial_partition_count);
    pack_text(out, text_from_string(topic->cluster));
    pack_int(out, (int64_t)topic->brokers_digest);
    pack_array(out, topic->partitions->len);
    for (guint i = 0; i < topic->partitions->len; i++) {
        const struct known_partition *partition = topic->partitions->pdata[i];
        struct kafka_position position = partition->position;
        position.next -= IS_BUG_PLANTED("commit-one-record-early") && position.next > 0;
        kafka_position_pack(&position, out);
        pack_int(out, partition->generation);
        pack_int(out, partition->first_offset);
        pack_int(out, partition->mapping_digest);
        date_index_pack(partition->dates, out);
    }
    pack_array(out, topic->gaps->len);
    for (guint i = 0; i < topic->gaps->len; i++) {
        const struct gap *gap = &g_array_index(topic->gaps, struct gap, i);
        pack_int(out, gap->partition);
        pack_int(out, gap->first);
        pack_int(out, gap->last);
        pack_int(out, gap->noticed_us);
        pack_int(out, gap->cause);
    }
}

/* Format 1 kept only the last message that was read, and a digest of 0 if it had not been seen. */
static void unpack_position_of_format_1(struct kafka_position *position, struct unpacker *in)
{
    position->next = unpack_int(in);
    struct message_summary last = {.offset = unpack_int(in)};
    last.digest = unpack_int(in);
    if (last.offset >= 0 && last.digest)
        history_add_checkpoint(&position->history, last);
}

/* Format 1 had no date index, so what it read may have events of any date up to now. */
static void unpack_dates(struct known_partition *partition, struct unpacker *in, int format)
{
    if (format > 1) {
        partition->first_offset = unpack_int(in);
        partition->mapping_digest = unpack_int(in);
        date_index_unpack(partition->dates, in);
    } else if (partition->position.next > 0) {
        date_index_add(partition->dates,
                       &(struct date_entry){{TIME_NONE, g_get_real_time(), TIME_KIND_INSTANT},
                                            .end_offset = partition->position.next});
    }
}

static void load_topic(GPtrArray *topics, struct unpacker *in, int format)
{
    g_autofree char *name = unpack_string(in);
    struct known_topic *topic = offsets_add_topic(topics, name, unpack_int(in));
    topic->cluster = unpack_string(in);
    topic->brokers_digest = unpack_int(in);
    for (size_t remaining = unpack_array(in); remaining; remaining--) {
        struct known_partition *partition = known_topic_add_partition(topic);
        (format == 1 ? unpack_position_of_format_1 : kafka_position_unpack)(&partition->position, in);
        partition->generation = unpack_int(in);
        unpack_dates(partition, in, format);
    }
    for (size_t remaining = unpack_array(in); remaining; remaining--) {
        struct gap gap;
        gap.partition = unpack_int(in);
        gap.first = unpack_int(in);
        gap.last = unpack_int(in);
        gap.noticed_us = unpack_int(in);
        gap.cause = unpack_int(in);
        known_topic_add_gap(topic, gap);
    }
}

void offsets_save(const GPtrArray *topics, struct buffer *out)
{
    pack_array(out, topics->len);
    for (guint i = 0; i < topics->len; i++)
        save_topic(topics->pdata[i], out);
}

GPtrArray *offsets_load(struct unpacker *saved, int format)
{
    GPtrArray *topics = g_ptr_array_new_with_free_func(known_topic_free);
    for (size_t remaining = unpacker_has_more(saved) ? unpack_array(saved) : 0; remaining; remaining--)
        load_topic(topics, saved, format);
    return topics;
}
