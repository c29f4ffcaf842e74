#include "coordinator/daemon/engine/currency_election.h"

#include "common/state/currency.h"

static int compare_reports(const void *left, const void *right)
{
    const struct currency_report *a = left, *b = right;
    return text_compare(a->store, b->store) ?: text_compare(a->currency, b->currency);
}

/* The entries are of one store, sorted by currency.  A tie goes to the first. */
static struct text find_most_named(const struct currency_report *entries, size_t count)
{
    struct currency_report best = {};
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum = entries[i].event_count +
              (i && text_equal(entries[i].currency, entries[i - 1].currency) ? sum : 0);
        if (sum > best.event_count)
            best = (struct currency_report){.currency = entries[i].currency, .event_count = sum};
    }
    return best.currency;
}

static bool has_several_currencies(const struct commit *commit)
{
    const char *first = nullptr;
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        const char *currency = commit_get_store(commit, i)->currency;
        first = first ?: currency;
        if (currency && currency != first)
            return true;
    }
    return false;
}

/* True if sales that name no currency are stored differently once their store has one. */
static bool are_amounts_currency_dependent(const struct commit *commit, const struct settings *settings)
{
    for (guint i = 0; i < settings->sources->len; i++) {
        const struct source_settings *source = settings->sources->pdata[i];
        if (source->amount_scale && g_ascii_strcasecmp(source->amount_scale, "minor") == 0)
            return true;
    }
    return commit->currency && table_registry_has_chain_table(&commit->tables);
}

static void mark_sales_stale(struct store_clock *clock)
{
    if (clock->newest_sale_us != TIME_NONE)
        time_range_extend(&clock->stale_from_us, &clock->stale_until_us, clock->oldest_us,
                          clock->newest_sale_us + 1);
}

void currency_election_adopt_listed(struct commit *commit, const struct settings *settings,
                                    const struct dimensions *previous, const struct dimensions *next)
{
    bool is_dependent = are_amounts_currency_dependent(commit, settings);
    for (uint32_t i = 0; i < commit->stores->len; i++) {
        struct store *store = commit_get_store(commit, i);
        struct store_clock *clock = &store->clock;
        struct text name = commit->store_names.texts[i];
        const char *before = currency_find_listed(previous, name) ?: store->currency;
        const char *after = store->currency = currency_find_listed(next, name) ?: before;
        if (after == (before ?: commit->currency) || (!before && !is_dependent))
            continue;
        /* Provisional sales are converted when they move, if there are rates. */
        bool has_rates =
            !before || (currency_find_rate(next, commit->currency, before, clock->oldest_us).value &&
                        currency_find_rate(next, commit->currency, after, clock->oldest_us).value);
        if (clock->events > clock->provisional_events || !has_rates)
            mark_sales_stale(clock);
    }
}

bool currency_election_run(struct commit *commit, const struct settings *settings,
                           const struct report_message *reports, int report_count)
{
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct currency_report));
    for (int i = 0; i < report_count; i++)
        g_array_append_vals(all, reports[i].currencies->data, reports[i].currencies->len);
    g_array_sort(all, compare_reports);

    /* Without a chain currency, a reader adds up per = chain amounts until it knows of a second currency. */
    bool assumes_one_currency = all->len && !commit->currency && !has_several_currencies(commit);
    bool is_consistent = true;
    const struct currency_report *entries = (const struct currency_report *)all->data;
    for (guint first = 0, end = 0; first < all->len; first = end) {
        while (end < all->len && text_equal(entries[end].store, entries[first].store))
            end++;
        struct store *store = commit_add_store(commit, entries[first].store);
        /* Minor amounts that name no currency sort first, and were scaled as the chain's. */
        bool has_unnamed_minor = entries[first].currency.size == 0;
        while (first < end && entries[first].currency.size == 0)
            first++;
        if (has_unnamed_minor && (store->currency || first < end))
            is_consistent = false;
        if (first == end)
            continue;
        if (!store->currency) {
            store->currency = currency_intern(find_most_named(entries + first, end - first));
            if (store->currency != commit->currency && are_amounts_currency_dependent(commit, settings))
                mark_sales_stale(&store->clock);
        }
        struct text currency = text_from_string(store->currency);
        if (!text_equal(entries[first].currency, currency) ||
            !text_equal(entries[end - 1].currency, currency)) {
            store->has_mixed_currencies = true;
            is_consistent = false;
        }
    }
    return is_consistent && !(assumes_one_currency && has_several_currencies(commit));
}
