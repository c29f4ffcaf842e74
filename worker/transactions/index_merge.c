#include "worker/transactions/index_merge.h"

#include "common/base/fault_injection.h"
#include "common/state/run.h"
#include "worker/transactions/index.h"

/* A batch reads a small run whole, at a few nanoseconds an entry, so the low tiers save on merging.  In a
 * large run each probe reads a row of its own, so the high tiers keep the number of runs down. */
constexpr int WIDE_TIER_COUNT = 3;
constexpr size_t WIDE_FAN_IN = 8;
constexpr size_t NARROW_FAN_IN = 2;

/* In one batch, each tier merges up to an entry for this many applied bytes.  That is several times as many
 * entries as the batch and its sweep can add. */
constexpr size_t APPLIED_BYTES_PER_ENTRY = 8;
constexpr size_t MERGED_ENTRIES_MIN = 4096;

constexpr unsigned __int128 END_OF_INPUT = ~(unsigned __int128)0;

bool compaction_write_rows(const struct compaction *compaction, const struct buffer *run, GError **error)
{
    struct unpacker in = unpacker_from_text(buffer_get_text(run));
    for (struct row row; run_next(&in, &row);)
        if (!shard_put(compaction->shard, row, error))
            return false;
    return true;
}

/* The entries of the row that was last taken out of a run. */
struct merge_input {
    struct index_run_id run;
    struct index_entry entries[INDEX_ROW_ENTRIES_MAX];
    size_t next_index, count;
};

struct merge {
    const struct compaction *compaction;
    struct index_run_id output_run;
    struct merge_input inputs[WIDE_FAN_IN];
    size_t input_count;
    struct index_entry output[INDEX_ROW_ENTRIES_MAX];
    struct buffer row;
};

static unsigned __int128 peek_input(const struct merge_input *input)
{
    return input->next_index < input->count ? index_entry_to_integer(input->entries[input->next_index])
                                            : END_OF_INPUT;
}

/* Moves the run's first row, if it has one, out of the shard into `input`. */
static bool take_first_row(struct shard *shard, struct merge_input *input, GError **error)
{
    struct key key;
    struct row stored;
    input->next_index = input->count = 0;
    if (!shard_seek(shard, index_make_row_key(&key, input->run, (struct index_entry){}), &stored, error))
        return false;
    if (!index_run_has_key(input->run, stored.key))
        return true;
    struct index_row row = index_row_from_body(stored.body);
    for (; input->count < row.count; input->count++)
        input->entries[input->count] = index_row_get_entry(row, input->count);
    return shard_replace(
        shard, (struct row){.key = index_make_row_key(&key, input->run, input->entries[row.count - 1])},
        error);
}

static bool write_entries(struct merge *merge, struct index_run_id run, const struct index_entry *entries,
                          size_t count, GError **error)
{
    merge->row.size = 0;
    index_pack_rows(run, merge->compaction->commit->head.batch, entries, count, &merge->row);
    return compaction_write_rows(merge->compaction, &merge->row, error);
}

/* Moves about `entry_count_max` entries, or all that remain, and adds their number to *moved_count. */
static bool run_merge_step(struct merge *merge, size_t entry_count_max, size_t *moved_count, GError **error)
{
    struct shard *shard = merge->compaction->shard;
    unsigned __int128 heads[WIDE_FAN_IN];
    size_t input_count = merge->input_count, output_count = 0, count = 0;
    for (size_t i = 0; i < input_count; i++) {
        if (!take_first_row(shard, &merge->inputs[i], error))
            return false;
        heads[i] = peek_input(&merge->inputs[i]);
    }
    for (;; count++) {
        unsigned __int128 lowest = END_OF_INPUT;
        size_t lowest_index = 0;
        for (size_t i = 0; i < input_count; i++) {
            bool is_lower = heads[i] < lowest;
            lowest_index ^= (lowest_index ^ i) & -(size_t)is_lower;
            lowest = MIN(lowest, heads[i]);
        }
        if (lowest == END_OF_INPUT)
            break;
        if (output_count > 0 && lowest == index_entry_to_integer(merge->output[output_count - 1])) {
            output_count--;
        } else {
            /* Stopping only here keeps the remaining inputs above the whole output. */
            if (count >= entry_count_max)
                break;
            if (output_count == INDEX_ROW_ENTRIES_MAX) {
                if (!write_entries(merge, merge->output_run, merge->output, output_count, error))
                    return false;
                output_count = 0;
            }
            merge->output[output_count++] = (struct index_entry){lowest >> 64, (uint32_t)lowest};
        }
        struct merge_input *input = &merge->inputs[lowest_index];
        if (++input->next_index == input->count && !take_first_row(shard, input, error))
            return false;
        heads[lowest_index] = peek_input(input);
    }
    for (const struct merge_input *input = merge->inputs; input < merge->inputs + input_count; input++)
        if (!write_entries(merge, input->run, input->entries + input->next_index,
                           input->count - input->next_index, error))
            return false;
    *moved_count += count;
    injection_point("index-merged");
    return write_entries(merge, merge->output_run, merge->output, output_count, error) &&
           merge->compaction->end_step(merge->compaction->context,
                                       count * INDEX_ENTRY_SIZE + 2 * (input_count + 1) * PAGE_BODY_SIZE);
}

/* Lists every run, by tier and then by number. */
static bool list_runs(struct shard *shard, GArray *runs, GError **error)
{
    g_array_set_size(runs, 0);
    for (struct index_run_id run = {shard->index, SECTION_FIRST_TIER, 0};; run.number++) {
        struct key key;
        struct row row;
        if (!shard_seek(shard, section_make_key(&key, shard->index, run.section, run.number), &row, error))
            return false;
        if (!key_is_in_index(row.key))
            return true;
        run.section = key_get_section(row.key);
        run.number = key_get_section_number(row.key);
        g_array_append_val(runs, run);
    }
}

/* Selects the inputs of the section's unfinished merge, or else of a new one.  Returns false if none is due.
 */
static bool plan_merge(struct merge *merge, const GArray *runs, int section)
{
    const struct index_run_id *all = (struct index_run_id *)runs->data, *end = all + runs->len;
    int64_t oldest_below = INT64_MAX, newest_above = -1;
    for (const struct index_run_id *run = all; run < end; run++) {
        if (run->section < section)
            oldest_below = MIN(oldest_below, run->number);
        else if (run->section == section + 1)
            newest_above = run->number;
    }
    size_t fan_in = section < SECTION_FIRST_TIER + WIDE_TIER_COUNT ? WIDE_FAN_IN : NARROW_FAN_IN;
    bool is_unfinished = false;
    merge->input_count = 0;
    for (const struct index_run_id *run = all; run < end && merge->input_count < fan_in; run++) {
        /* A run that is not older than every run of the lower tiers is the output of an unfinished merge. */
        if (run->section != section || run->number >= oldest_below)
            continue;
        if (is_unfinished && run->number > newest_above)
            break;
        is_unfinished |= run->number <= newest_above;
        merge->inputs[merge->input_count++].run = *run;
        merge->output_run =
            (struct index_run_id){run->shard_index, section + 1, MAX(run->number, newest_above)};
    }
    return is_unfinished || merge->input_count == fan_in;
}

bool index_merge_tiers(const struct compaction *compaction, GError **error)
{
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct index_run_id));
    g_autofree struct merge *merge = g_new(struct merge, 1);
    merge->compaction = compaction;
    merge->row = (struct buffer){};
    size_t tier_budget = MERGED_ENTRIES_MIN + compaction->applied_bytes / APPLIED_BYTES_PER_ENTRY;
    size_t step_budget = MAX(compaction->step_bytes / INDEX_ENTRY_SIZE, MERGED_ENTRIES_MIN);
    bool ok = list_runs(compaction->shard, runs, error);
    for (int section = SECTION_FIRST_TIER;
         ok && runs->len > 0 && section <= g_array_index(runs, struct index_run_id, runs->len - 1).section;
         section++)
        for (size_t moved_count = 0; ok && moved_count < tier_budget && plan_merge(merge, runs, section);)
            ok = run_merge_step(merge, MIN(step_budget, tier_budget - moved_count), &moved_count, error) &&
                 list_runs(compaction->shard, runs, error);
    buffer_free(&merge->row);
    return ok;
}
