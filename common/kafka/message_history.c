#include "common/kafka/message_history.h"

#include "common/base/digest.h"

struct message_summary message_summarize(const rd_kafka_message_t *message)
{
    int64_t timestamp_ms = rd_kafka_message_timestamp(message, nullptr);
    uint64_t digest = digest_text((struct text){message->payload, message->len});
    return (struct message_summary){message->offset, (digest + (uint64_t)timestamp_ms) | 1, timestamp_ms};
}

void message_history_add(struct partition_history *history, rd_kafka_message_t *const *messages, size_t count,
                         int64_t end_offset, bool *has_consecutive_fingerprints)
{
    if (!history->checkpoint_count)
        history_add_checkpoint(history, message_summarize(messages[0]));

    int64_t timestamp_ms_max = 0;
    for (size_t i = 0; i < count; i++) {
        timestamp_ms_max = MAX(timestamp_ms_max, rd_kafka_message_timestamp(messages[i], nullptr));
        /* In a backlog, fingerprints would be overwritten long before the end is reached. */
        bool is_recent = messages[i]->offset >= end_offset - HISTORY_FINGERPRINT_COUNT;
        if (is_recent)
            history_add_fingerprint(history, message_summarize(messages[i]), *has_consecutive_fingerprints);
        *has_consecutive_fingerprints = is_recent;
    }
    struct message_summary last = message_summarize(messages[count - 1]);
    last.timestamp_ms = timestamp_ms_max;
    history_add_checkpoint(history, last);
}
