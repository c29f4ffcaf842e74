/* An event with no type is a sale.  This detects such events in a topic whose name says that they are not. */
#pragma once

#include "common/settings/settings.h"

/* A topic named like inventory, stock or footfall, of a source that sets no type. */
struct checked_topic {
    const char *name;
    const char *likely_type;
    int64_t typed_count, untyped_count;
    bool has_untyped_sale; /* an untyped event would be counted, not rejected */
    bool is_sampled;       /* a block of the topic has been decoded */
};

struct topic_check {
    struct checked_topic *topics;
    size_t topic_count;
    struct checked_topic *current; /* of the block being decoded, or nullptr */
};

/* The check lives as long as the probe process.  A zeroed check has no topics. */
void topic_check_init(struct topic_check *check, const struct source_settings *source);

/* `partition_name` is "topic/partition".  Returns nullptr for a topic that needs no check. */
struct checked_topic *topic_check_find(const struct topic_check *check, const char *partition_name);
bool topic_check_has_unsampled_topic(const struct topic_check *check);

/* Adds an event of the current topic, if there is one. */
void topic_check_add_event(struct topic_check *check, bool has_type, bool is_read);

/* Returns a new string, or nullptr. */
char *topic_check_get_error(const struct topic_check *check);
