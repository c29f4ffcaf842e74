#include "coordinator/daemon/engine/batch_history.h"

const struct batch_record *batch_history_find(const struct batch_history *history, int64_t batch)
{
    const struct batch_record *record = &history->records[MAX(batch, 0) % BATCH_HISTORY_SIZE];
    return batch > 0 && record->batch == batch ? record : nullptr;
}

/* Every batch rewrites the rows that it touches, so the interval grows before committing takes most of it.
 * The fastest recent batch sets the interval, so that one slow sync does not also delay the next batch. */
int64_t batch_history_get_interval_us(const struct batch_history *history, int64_t batch, int64_t trigger_us)
{
    constexpr int RECENT_BATCH_COUNT = 3;
    int64_t fastest_us = TIME_NEVER;
    for (int age = 0; age < RECENT_BATCH_COUNT; age++) {
        const struct batch_record *record = batch_history_find(history, batch - age);
        fastest_us = MIN(fastest_us, record ? record->exchange_us + record->commit_us + record->apply_us : 0);
    }
    return MAX(trigger_us, fastest_us * 3 / 2);
}
