#include "common/recount/plan.h"

#include "common/base/log.h"
#include "common/settings/settings.h"
#include "common/state/fields.h"

#define PLAN_FIELDS(it)                                                                                      \
    &(it)->scope.from_us, &(it)->scope.to_us, &(it)->is_forced, &(it)->has_paths, &(it)->dimensions_id
#define FILE_FIELDS(it)                                                                                      \
    &(it)->state, &(it)->source_index, &(it)->id, &(it)->start, &(it)->end, &(it)->digest, &(it)->stamp,     \
        &(it)->first_event, &(it)->format, &(it)->reject_identity, &(it)->times.min_us, &(it)->times.max_us, \
        &(it)->times.kinds, &(it)->is_required, &(it)->is_current, &(it)->revision, &(it)->is_within,        \
        &(it)->is_migrated
#define PARTITION_FIELDS(it)                                                                                 \
    &(it)->source_index, &(it)->number, &(it)->generation, &(it)->start, &(it)->end, &(it)->required_offset

static const char *copy_text(struct recount_plan *plan, struct text text)
{
    return g_string_chunk_insert_len(plan->strings, text.size ? text.bytes : "", (gssize)text.size);
}

struct recount_plan *recount_plan_new(struct recount_scope scope)
{
    struct recount_plan *plan = g_new(struct recount_plan, 1);
    *plan = (struct recount_plan){.scope = scope,
                                  .files = g_array_new(false, false, sizeof(struct planned_file)),
                                  .partitions = g_array_new(false, false, sizeof(struct planned_partition)),
                                  .strings = g_string_chunk_new(4096)};
    plan->scope.store.bytes = copy_text(plan, scope.store);
    return plan;
}

void recount_plan_free(struct recount_plan *plan)
{
    g_array_unref(plan->files);
    g_array_unref(plan->partitions);
    g_string_chunk_free(plan->strings);
    g_free(plan);
}

void recount_plan_add_file(struct recount_plan *plan, struct planned_file file)
{
    file.path = copy_text(plan, text_from_string(file.path));
    g_array_append_val(plan->files, file);
}

void recount_plan_add_partition(struct recount_plan *plan, struct planned_partition partition)
{
    partition.topic = g_string_chunk_insert_const(plan->strings, partition.topic);
    g_array_append_val(plan->partitions, partition);
}

const struct planned_partition *recount_plan_find_partition(const struct recount_plan *plan,
                                                            int64_t source_index, const char *topic,
                                                            int64_t number)
{
    for (guint i = 0; i < plan->partitions->len; i++) {
        const struct planned_partition *partition = recount_plan_get_partition(plan, i);
        if (partition->number == number && (source_index < 0 || partition->source_index == source_index) &&
            g_str_equal(partition->topic, topic))
            return partition;
    }
    return nullptr;
}

bool recount_plan_reads_kafka(const struct recount_plan *plan, int64_t source_index)
{
    for (guint i = 0; i < plan->partitions->len && !plan->has_paths; i++)
        if (recount_plan_get_partition(plan, i)->source_index == source_index)
            return true;
    return false;
}

void recount_plan_pack(const struct recount_plan *plan, struct buffer *out)
{
    pack_text(out, plan->scope.store);
    pack_fields(out, PLAN_FIELDS(plan));
    pack_array(out, plan->files->len);
    for (guint i = 0; i < plan->files->len; i++) {
        pack_text(out, text_from_string(recount_plan_get_file(plan, i)->path));
        pack_fields(out, FILE_FIELDS(recount_plan_get_file(plan, i)));
    }
    pack_array(out, plan->partitions->len);
    for (guint i = 0; i < plan->partitions->len; i++) {
        pack_text(out, text_from_string(recount_plan_get_partition(plan, i)->topic));
        pack_fields(out, PARTITION_FIELDS(recount_plan_get_partition(plan, i)));
    }
}

struct recount_plan *recount_plan_unpack(struct unpacker *in)
{
    struct recount_plan *plan = recount_plan_new((struct recount_scope){.store = unpack_text(in)});
    unpack_fields(in, PLAN_FIELDS(plan));
    for (size_t remaining = unpack_array(in); remaining && !in->failed; remaining--) {
        struct planned_file file = {.path = copy_text(plan, unpack_text(in))};
        unpack_fields(in, FILE_FIELDS(&file));
        g_array_append_val(plan->files, file);
    }
    for (size_t remaining = unpack_array(in); remaining && !in->failed; remaining--) {
        struct planned_partition partition = {.topic = copy_text(plan, unpack_text(in))};
        unpack_fields(in, PARTITION_FIELDS(&partition));
        g_array_append_val(plan->partitions, partition);
    }
    return plan;
}

bool recount_plan_write(const struct recount_plan *plan, const char *scratch_directory, GError **error)
{
    g_autofree char *path = g_build_filename(scratch_directory, "plan", nullptr);
    SCOPED_BUFFER(packed);
    recount_plan_pack(plan, &packed);
    return g_file_set_contents_full(path, packed.bytes, (gssize)packed.size, G_FILE_SET_CONTENTS_NONE, 0600,
                                    error);
}

struct recount_plan *recount_plan_read(const char *scratch_directory, GError **error)
{
    g_autofree char *path = g_build_filename(scratch_directory, "plan", nullptr), *bytes = nullptr;
    size_t size;
    if (!g_file_get_contents(path, &bytes, &size, error))
        return nullptr;
    struct unpacker in = unpacker_from_text((struct text){bytes, size});
    g_autoptr(RecountPlan) plan = recount_plan_unpack(&in);
    if (in.failed)
        error_set(error, "could not read back what was written to \"%s\"", path);
    return in.failed ? nullptr : g_steal_pointer(&plan);
}

bool recount_plan_continues(const struct recount_plan *later, const struct recount_plan *earlier)
{
    /* Known files are in order of id, so the earlier plan's are a subsequence of the later plan's. */
    for (guint i = 0, j = 0; i < earlier->files->len; i++) {
        const struct planned_file *file = recount_plan_get_file(earlier, i);
        if (file->state != PLANNED_KNOWN)
            continue;
        while (j < later->files->len && recount_plan_get_file(later, j)->id != file->id)
            j++;
        const struct planned_file *same = j < later->files->len ? recount_plan_get_file(later, j) : nullptr;
        if (!same || !g_str_equal(same->path, file->path) || same->start != file->start)
            return false;
    }
    for (guint i = 0; i < earlier->partitions->len; i++) {
        const struct planned_partition *partition = recount_plan_get_partition(earlier, i);
        const struct planned_partition *same =
            recount_plan_find_partition(later, partition->source_index, partition->topic, partition->number);
        if (!same || same->generation != partition->generation || same->start < partition->start)
            return false;
    }
    return true;
}

#define DIFF_SETUP_FIELDS(it) &(it)->scope.from_us, &(it)->scope.to_us, &(it)->part_count, &(it)->memory_bytes

void recount_diff_setup_encode(const struct recount_diff_setup *setup, struct buffer *out)
{
    pack_text(out, setup->state_directory);
    pack_text(out, setup->scope.store);
    pack_text(out, setup->table);
    pack_fields(out, DIFF_SETUP_FIELDS(setup));
}

struct recount_diff_setup recount_diff_setup_decode(struct unpacker *in)
{
    struct recount_diff_setup setup = {.state_directory = unpack_text(in)};
    setup.scope.store = unpack_text(in);
    setup.table = unpack_text(in);
    unpack_fields(in, DIFF_SETUP_FIELDS(&setup));
    return setup;
}

bool recount_has_updates(const struct settings *settings)
{
    for (guint i = 0; i < settings->sources->len; i++)
        if (source_has_updates(settings->sources->pdata[i]))
            return true;
    return false;
}

char *recount_get_directory(const char *state_directory)
{
    return g_build_filename(state_directory, "recount", nullptr);
}

char *recount_get_scratch_directory(const char *state_directory, unsigned part_index)
{
    return g_strdup_printf("%s/recount/%u", state_directory, part_index);
}
