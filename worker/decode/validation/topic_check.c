#include "worker/decode/validation/topic_check.h"

/* Matches whole words, also in camel case, so that stockholm-sales and livestock are not inventory. */
static bool has_word(const char *topic, const char *words)
{
    g_autofree char *pattern =
        g_strdup_printf("(^|[^A-Za-z]|(?<=[a-z])(?=[A-Z]))(?i:%s)($|[^A-Za-z]|(?<=[a-z])[A-Z])", words);
    return g_regex_match_simple(pattern, topic, 0, 0);
}

static const char *guess_event_type(const char *topic)
{
    if (has_word(topic, "[a-z]*inventor(y|ies)[a-z]*|(re|in|store|shop|warehouse)?stock"
                        "(level|move|movement|update|change|adjustment|event|count|take|transfer|item)?s?"))
        return "inventory";
    return has_word(topic, "[a-z]*footfall[a-z]*") ? "footfall" : nullptr;
}

void topic_check_init(struct topic_check *check, const struct source_settings *source)
{
    *check = (struct topic_check){};
    if (source->kind != SOURCE_KAFKA || map_find(&source->type, ""))
        return;
    check->topics = g_new(struct checked_topic, g_strv_length(source->topics));
    for (char **name = source->topics; *name; name++) {
        const char *likely_type = guess_event_type(*name);
        if (likely_type)
            check->topics[check->topic_count++] =
                (struct checked_topic){.name = *name, .likely_type = likely_type};
    }
}

struct checked_topic *topic_check_find(const struct topic_check *check, const char *partition_name)
{
    struct text name = {partition_name, strcspn(partition_name, "/")};
    for (size_t i = 0; i < check->topic_count; i++)
        if (text_equal(name, text_from_string(check->topics[i].name)))
            return &check->topics[i];
    return nullptr;
}

bool topic_check_has_unsampled_topic(const struct topic_check *check)
{
    for (size_t i = 0; i < check->topic_count; i++)
        if (!check->topics[i].is_sampled)
            return true;
    return false;
}

void topic_check_add_event(struct topic_check *check, bool has_type, bool is_read)
{
    struct checked_topic *topic = check->current;
    if (!topic)
        return;
    ++*(has_type ? &topic->typed_count : &topic->untyped_count);
    topic->has_untyped_sale |= !has_type && is_read;
}

char *topic_check_get_error(const struct topic_check *check)
{
    for (size_t i = 0; i < check->topic_count; i++) {
        const struct checked_topic *topic = &check->topics[i];
        if (topic->has_untyped_sale || topic->untyped_count > topic->typed_count)
            return g_strdup_printf(
                "topic \"%s\" has events with no type, which would be read as sales; set type = %s in a "
                "source "
                "for that topic alone (or type = sale, if they are sales), or expr.type = CASE kafka_topic() "
                "WHEN '%s' THEN '%s' ELSE 'sale' END",
                topic->name, topic->likely_type, topic->name, topic->likely_type);
    }
    return nullptr;
}
