#include "coordinator/web/api/site.h"

#include <microhttpd.h>
#include <time.h>

#include "common/base/log.h"
#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/slices.h"

/* This process has the only reference to the parsed commit record. */
static bool advance_present(struct site *site)
{
    struct commit_head *head = &site->snapshot->commit->head;
    head->present_us = MAX(head->present_us, slices_get_present_us(site));
    return true;
}

bool site_begin_snapshot(struct site *site, GError **error)
{
    return snapshot_begin(site->snapshot, error) && advance_present(site);
}

bool site_begin_snapshot_for_store(struct site *site, struct text store, GError **error)
{
    return snapshot_begin_for_store(site->snapshot, store, error) && advance_present(site);
}

bool site_render(struct site *site, const struct query_parameters *query, bool is_part, struct buffer *out,
                 GError **error)
{
    if (is_part)
        slices_begin_part(site, out);
    return (is_part ? query->resource->pack_part : query->resource->render)(site, query, out, error);
}

int64_t get_thread_cpu_time_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * SECOND_US + time.tv_nsec / 1000;
}

static GQuark get_http_error_domain(void)
{
    return g_quark_from_static_string("tillring-http");
}

bool site_set_http_error(GError **error, unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(get_http_error_domain(), (int)status, format, arguments));
    va_end(arguments);
    return false;
}

unsigned site_get_http_status(const GError *error)
{
    return error->domain == get_http_error_domain() ? (unsigned)error->code : SITE_UNAVAILABLE_STATUS;
}

void site_put_error(const GError *error, const struct scope *caller, struct buffer *out)
{
    bool may_see_cause = caller->kind == SCOPE_CHAIN || error->domain == get_http_error_domain();
    g_autofree char *message = g_utf8_make_valid(
        may_see_cause ? error->message : "the figures are unavailable; try again later", -1);
    put_object(out, nullptr);
    put_text(out, "error", text_from_string(message));
    put_count(out, "status", site_get_http_status(error));
    end_object(out);
}

bool site_require_selection(const struct query_parameters *query, enum scope_kind kind, GError **error)
{
    return query->selection.kind == kind ||
           site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "\"%s\" must name a %s",
                               kind == SCOPE_STORE ? "id" : "region", scope_get_kind_name(kind));
}

bool site_is_store_known(const struct site *site, struct text store)
{
    return commit_find_store(site->snapshot->commit, store) ||
           dimensions_has_store(site->snapshot->dimensions, store);
}

bool site_set_unknown_store_error(struct text store, GError **error)
{
    return site_set_http_error(error, MHD_HTTP_NOT_FOUND, "nothing has come from a store \"%.*s\"",
                               TEXT_FORMAT(store));
}

struct store site_get_store(const struct site *site, struct text store)
{
    const struct snapshot *snapshot = site->snapshot;
    const struct store *known = commit_find_store(snapshot->commit, store);
    return known ? *known
                 : (struct store){.zone = dimensions_find_zone(snapshot->dimensions, store)
                                              ?: snapshot->commit->timezone,
                                  .clock = {.newest_us = TIME_NONE, .newest_sale_us = TIME_NONE}};
}

struct clock_assessment site_assess_store_clock(struct site *site, uint32_t store)
{
    const struct commit *commit = site->snapshot->commit;
    if (!site->clock_assessments || site->clock_assessments_batch != commit->head.batch) {
        g_free(site->clock_assessments);
        site->clock_assessments = clocks_assess_stores(commit, site->settings->pipeline->idle);
        site->clock_assessments_batch = commit->head.batch;
    }
    return site->clock_assessments[store];
}

void site_put_commit(const struct site *site, struct buffer *out)
{
    const struct commit *commit = site->snapshot->commit;
    put_count(out, "batch", commit->head.batch);
    put_time(out, "committed_at", commit->head.time_us);
    put_count(out, "window_s", commit->head.window_us / SECOND_US);
    put_raw(out, "baseline", commit->head.baseline == BASELINE_WEEKDAY ? "\"weekday\"" : "\"30d\"");
    slices_put_missing(site, out);
}

const struct status *site_get_status(const struct site *site, GError **error)
{
    const struct status *status = response_cache_get(site->responses, ADMIN_STATUS).status;
    if (!status)
        error_set(error, "the daemon does not answer");
    return status;
}
