#include "worker/recount/block_survey.h"

#include "common/state/durable.h"
#include "worker/transactions/store.h"

/* A list is an array of int64_t: the range, the listed numbers, and the first number that was not surveyed.
 */
enum { LIST_FROM_US, LIST_TO_US, LIST_FIRST_NUMBER };

static char *get_list_path(const char *state_directory, unsigned shard_index)
{
    g_autofree char *directory = recount_get_directory(state_directory);
    return g_strdup_printf("%s/blocks-%u", directory, shard_index);
}

static bool has_transaction_in_scope(const struct transaction_block *block, const struct recount_scope *scope)
{
    for (size_t i = 0; i < block->record_count; i++) {
        struct transaction transaction = transaction_block_get(block, i);
        if (recount_scope_contains(scope, transaction.store, transaction.start_s * SECOND_US))
            return true;
    }
    return false;
}

/* A read transaction makes the live shard grow while it is open, so each covers a limited number of blocks.
 */
static bool list_blocks(struct shard *shard, const struct recount_scope *scope, GArray *list, GError **error)
{
    constexpr int BLOCKS_PER_TRANSACTION = 4096;
    for (int64_t next_number = 0, count = 0;; count++) {
        if (count % BLOCKS_PER_TRANSACTION == 0) {
            shard_abort(shard);
            if (!shard_begin(shard, 0, error))
                return false;
        }
        struct transaction_block block;
        if (!transaction_store_seek_block(shard, next_number, &block, error))
            return false;
        if (!block.record_count) {
            g_array_append_val(list, next_number);
            return true;
        }
        if (has_transaction_in_scope(&block, scope))
            g_array_append_val(list, block.number);
        next_number = block.number + 1;
    }
}

static bool survey_shard(const char *state_directory, unsigned shard_index, struct recount_scope scope,
                         GError **error)
{
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(int64_t));
    g_array_append_val(list, scope.from_us);
    g_array_append_val(list, scope.to_us);
    struct shard shard = {};
    bool ok = shard_open(&shard, state_directory, shard_index, SHARD_READ, error) &&
              list_blocks(&shard, &scope, list, error);
    shard_close(&shard);
    g_autofree char *path = get_list_path(state_directory, shard_index);
    return ok && g_file_set_contents_full(path, list->data, (gssize)(list->len * sizeof(int64_t)),
                                          G_FILE_SET_CONTENTS_CONSISTENT, 0600, error);
}

bool block_survey_write(const char *state_directory, struct recount_scope scope, GError **error)
{
    g_autofree char *directory = recount_get_directory(state_directory);
    g_autoptr(Commit) commit = commit_read(state_directory, error);
    bool ok = commit && durable_mkdir(directory, error);
    for (unsigned i = 0; ok && i < commit->head.shard_count; i++)
        ok = !commit->shards[i].previous_batch || survey_shard(state_directory, i, scope, error);
    return ok;
}

struct block_survey block_survey_open(const char *state_directory, struct recount_scope scope,
                                      unsigned shard_index)
{
    g_autofree char *path = get_list_path(state_directory, shard_index);
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, nullptr);
    const int64_t *list = file ? (const int64_t *)g_mapped_file_get_contents(file) : nullptr;
    /* The range of one store follows its time zone, which can change during a recount. */
    bool is_usable = list && list[LIST_FROM_US] == scope.from_us && list[LIST_TO_US] == scope.to_us;
    return (struct block_survey){is_usable ? g_mapped_file_get_bytes(file) : nullptr, LIST_FIRST_NUMBER};
}

void block_survey_close(struct block_survey *survey)
{
    g_clear_pointer(&survey->file, g_bytes_unref);
}

int64_t block_survey_skip(struct block_survey *survey, int64_t number)
{
    size_t size = 0;
    const int64_t *list = survey->file ? g_bytes_get_data(survey->file, &size) : nullptr;
    for (; survey->next_index < size / sizeof *list; survey->next_index++)
        if (list[survey->next_index] >= number)
            return list[survey->next_index];
    return number;
}
