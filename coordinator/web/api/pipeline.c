/* /api/pipeline: the output of the admin commands, and examples of rejects. */
#include "coordinator/web/api/reject_examples.h"
#include "coordinator/web/api/site.h"

constexpr size_t BATCHES_MAX = 60;

static json_t *get_recent_batches(const json_t *response)
{
    json_t *all = json_object_get(response, "batches"), *recent = json_array();
    size_t count = json_array_size(all);
    for (size_t i = count - MIN(count, BATCHES_MAX); i < count; i++)
        json_array_append(recent, json_array_get(all, i));
    return recent;
}

static json_t *describe_rejects(const struct site *site)
{
#define REASON(NAME, value, name, description) description,
    static const char *const descriptions[] = {REASONS(REASON)};
    json_t *rejects = json_array();
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
        json_int_t count = site->snapshot->commit->counters.reasons[reason];
        if (count)
            json_array_append_new(rejects,
                                  json_pack("{ss ss sI so}", "reason", reason_get_name(reason), "description",
                                            descriptions[reason], "count", count, "examples",
                                            reject_examples_to_json(site->examples, reason)));
    }
    return rejects;
}

static int append_json(const char *bytes, size_t size, void *out)
{
    buffer_append(out, bytes, size);
    return 0;
}

static bool render_pipeline(struct site *site, const struct query_parameters *, struct buffer *out,
                            GError **error)
{
    if (!site_get_status(site, error) || !reject_examples_search(site->examples, error))
        return false;
    json_auto_t *document = json_pack(
        "{sO so sO? so}", "status", response_cache_get(site->responses, ADMIN_STATUS).json, "batches",
        get_recent_batches(response_cache_get(site->responses, ADMIN_BATCHES).json), "doctor",
        response_cache_get(site->responses, ADMIN_DOCTOR).json, "rejects", describe_rejects(site));
    json_dump_callback(document, append_json, out, JSON_COMPACT | JSON_REAL_PRECISION(6));
    return true;
}

static uint64_t get_pipeline_version(struct site *site, const struct query_parameters *)
{
    return response_cache_get(site->responses, ADMIN_STATUS).received_us;
}

const struct api_resource resource_pipeline = {
    "/api/pipeline", ACCESS_CHAIN, .commands = ADMIN_BIT(STATUS) | ADMIN_BIT(BATCHES) | ADMIN_BIT(DOCTOR),
    .render = render_pipeline, .get_version = get_pipeline_version};
