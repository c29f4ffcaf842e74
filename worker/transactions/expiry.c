#include "worker/transactions/expiry.h"

bool transactions_can_expire(const struct settings *settings, const struct commit *commit)
{
    for (guint i = 0; i < settings->sources->len; i++)
        if (((const struct source_settings *)settings->sources->pdata[i])->updates_ttl)
            return true;
    return commit->rules.deleted_before_us != TIME_NONE;
}

static int64_t find_updates_ttl_us(const struct settings *settings, uint64_t source_hash)
{
    for (guint i = 0; i < settings->sources->len; i++) {
        const struct source_settings *source = settings->sources->pdata[i];
        if (source->updates_ttl && transaction_hash_source(source->section.name) == source_hash)
            return source->updates_ttl;
    }
    return 0;
}

bool transaction_is_expired(const struct settings *settings, const struct commit *commit,
                            const struct transaction *transaction)
{
    if (!transaction_is_retained(commit, transaction))
        return true;
    int64_t ttl_us = find_updates_ttl_us(settings, transaction->source_hash);
    if (!ttl_us)
        return false;
    /* A removal that has removed nothing may have no store. */
    const struct store *store = commit_find_store(commit, transaction->store);
    int64_t watermark_us =
        store ? store->clock.watermark_us : commit->head.present_us - settings->pipeline->watermark;
    return (transaction->start_s + transaction->span_s) * SECOND_US + ttl_us <= watermark_us;
}
