#include "coordinator/daemon/engine/dimension_manager.h"

#include <errno.h>

#include "coordinator/daemon/engine/commit_builder.h"
#include "coordinator/daemon/engine/currency_election.h"

struct dimension_manager {
    struct engine_context *context;
    struct dimension_info info;
    struct dimension_loader *loader;
    bool is_reload, must_rebuild;
    int64_t retained_id; /* the snapshot that the last pruning kept */
};

struct dimension_manager *dimension_manager_new(struct engine_context *context)
{
    struct dimension_manager manager = {.context = context,
                                        .info.target_id = context->commit->rules.dimensions};
    return g_memdup2(&manager, sizeof manager);
}

const struct dimension_info *dimension_manager_get_info(const struct dimension_manager *manager)
{
    return &manager->info;
}

static bool has_topic_dimension(const struct settings *settings)
{
    for (guint i = 0; i < settings->dimensions->len; i++)
        if (((struct dimension_settings *)settings->dimensions->pdata[i])->brokers)
            return true;
    return false;
}

static void handle_problem(struct dimension_manager *manager, const char *problem)
{
    struct engine_context *context = manager->context;
    struct dimension_info *info = &manager->info;
    bool is_repeated = g_strcmp0(problem, info->problem) == 0, is_applied = info->state == DIMENSIONS_APPLIED;
    string_set(&info->problem, problem);

    /* At startup, wait for an unreachable topic: the committed snapshot may lack its newest products. */
    bool has_fallback = is_applied || context->commit->rules.dimensions;
    bool must_wait =
        !is_applied && (has_topic_dimension(context->settings) || (manager->is_reload && !has_fallback));
    if (context->mode != RUN_FOLLOW || (!has_fallback && !must_wait))
        context_abort(context, problem);
    else if (!is_repeated)
        log_error("%s; %s", problem,
                  must_wait ? "no event is read until the dimensions load"
                            : "the last good dimensions stay in force");
    if (!is_applied)
        info->state = must_wait ? DIMENSIONS_LOADING : DIMENSIONS_LOADED;
}

static void adopt_store_attributes(const struct engine_context *context, const struct dimensions *next)
{
    int64_t previous_id = context->commit->rules.dimensions;
    struct dimensions *previous =
        previous_id ? dimensions_open(context->state_directory, previous_id, nullptr) : nullptr;
    /* First, because adopting the zones resets each store's count of provisional events. */
    currency_election_adopt_listed(context->commit, context->settings, previous, next);
    commit_builder_adopt_zones(context->commit, next);
    dimensions_close(previous);
}

static bool open_snapshot(struct dimension_manager *manager, int64_t id, bool should_adopt)
{
    struct commit *commit = manager->context->commit;
    g_autoptr(GError) error = nullptr;
    struct dimensions *dimensions =
        id ? dimensions_open(manager->context->state_directory, id, &error) : nullptr;
    if (dimensions && should_adopt)
        adopt_store_attributes(manager->context, dimensions);
    g_clear_pointer(&dimensions, dimensions_close);
    if (!error)
        return true;
    /* A new snapshot that equals a replaced snapshot has the same id, so pruning can delete it before this.
     */
    if (error->code == ENOENT)
        manager->must_rebuild = true;
    else
        handle_problem(manager, error->message);
    manager->info.target_id = commit->rules.dimensions;
    return false;
}

bool dimension_manager_adopt_snapshot(struct dimension_manager *manager, int64_t id)
{
    return open_snapshot(manager, id, true);
}

static void accept_snapshot(struct dimension_info *info, int64_t id, const char *summary)
{
    info->target_id = id;
    info->state = MAX(info->state, DIMENSIONS_LOADED);
    string_set(&info->problem, nullptr);
    string_set(&info->summary, summary);
}

void dimension_manager_handle_load(struct dimension_manager *manager, const struct dimension_load *load)
{
    struct dimension_info *info = &manager->info;
    int64_t id = (int64_t)load->id;
    info->is_load_awaited = false;
    if (manager->context->phase != ENGINE_ACTIVE)
        return;
    if (!id) {
        handle_problem(manager, load->problem);
    } else if (open_snapshot(manager, id, false)) {
        if (manager->context->mode == RUN_FOLLOW &&
            (info->state == DIMENSIONS_LOADING || info->target_id != id))
            log_info("loaded the dimensions: %s", load->summary);
        if (load->warning && g_strcmp0(load->warning, info->problem) != 0)
            log_error("%s; the last good rows stay in force", load->warning);
        accept_snapshot(info, id, load->summary);
        string_set(&info->problem, load->warning);
    }
    context_schedule_step(manager->context, 0);
}

static void on_load(void *manager, const struct dimension_load *load)
{
    dimension_manager_handle_load(manager, load);
}

void dimension_manager_restart_loader(struct dimension_manager *manager)
{
    const struct engine_context *context = manager->context;
    dimension_manager_close(manager);
    manager->must_rebuild = false;
    if (context->plan) {
        accept_snapshot(&manager->info, context->plan->dimensions_id, nullptr);
        return;
    }
    if (context->settings->dimensions->len) {
        manager->loader =
            context->mode == RUN_FOLLOW
                ? dimension_loader_follow(context->settings, context->state_directory,
                                          context->commit->rules.dimensions, on_load, manager)
                : dimension_loader_start(context->settings, context->state_directory, on_load, manager);
        return;
    }
    /* An admin command may run without the settings file, which must not drop the committed snapshot. */
    accept_snapshot(&manager->info, context->mode == RUN_WITHOUT_SOURCES ? manager->info.target_id : 0,
                    nullptr);
    manager->info.is_load_awaited = false;
}

void dimension_manager_open(struct dimension_manager *manager, bool is_reload)
{
    manager->is_reload = is_reload;
    manager->info.state = DIMENSIONS_LOADING;
    dimension_manager_restart_loader(manager);
}

void dimension_manager_close(struct dimension_manager *manager)
{
    g_clear_pointer(&manager->loader, dimension_loader_stop);
}

void dimension_manager_await_load(struct dimension_manager *manager)
{
    manager->info.is_load_awaited = manager->loader != nullptr;
}

void dimension_manager_step(struct dimension_manager *manager, bool is_commit_current)
{
    if (manager->must_rebuild)
        dimension_manager_restart_loader(manager);
    int64_t committed_id = manager->context->commit->rules.dimensions;
    if (manager->info.state == DIMENSIONS_LOADING || manager->info.target_id != committed_id ||
        !is_commit_current)
        return;
    manager->info.state = DIMENSIONS_APPLIED;
    if (manager->retained_id != committed_id)
        dimensions_prune(manager->context->state_directory, (uint64_t[]){committed_id}, 1);
    manager->retained_id = committed_id;
}
