#include "coordinator/web/api/slices.h"

#include <xxhash.h>

#include "common/base/log.h"
#include "coordinator/web/api/json_writer.h"

constexpr int PART_FORMAT = 1; /* raise it with any change to a `pack_part` */
constexpr int PART_TIMEOUT_MS = 4000;
constexpr int64_t NODE_LIST_AGE_MAX_US = SECOND_US;

/* A node asks for the presents before it answers with a part, so this timeout is much the shorter. */
static const struct slice_request present_request = {"/api/present" SLICE_PATH_SUFFIX,
                                                     &(const struct scope){.kind = SCOPE_CHAIN}, 1000};

static char *make_part_target(const struct query_parameters *query)
{
    g_autofree char *parameters = query_parameters_encode(query);
    return g_strconcat(query->resource->path, SLICE_PATH_SUFFIX "?", parameters, nullptr);
}

bool slices_poll(struct site *site, const struct query_parameters *query, bool is_part, int64_t requested_us)
{
    if (!site->slice_client || !query->resource->pack_part || query->resource == &resource_present)
        return true;
    if (!response_cache_poll(site->responses, ADMIN_BIT(STATUS), requested_us - NODE_LIST_AGE_MAX_US))
        return false;
    const json_t *status = response_cache_get(site->responses, ADMIN_STATUS).json;
    const json_t *nodes = json_object_get(json_object_get(status, "cluster"), "nodes");
    bool has_presents = slice_client_poll(site->slice_client, nodes, &present_request, requested_us);
    if (is_part)
        return has_presents;
    g_autofree char *target = make_part_target(query);
    struct slice_request request = {target, &query->caller, PART_TIMEOUT_MS};
    return slice_client_poll(site->slice_client, nodes, &request, requested_us) && has_presents;
}

void slices_begin_part(const struct site *site, struct buffer *out)
{
    pack_int(out, PART_FORMAT);
    pack_int(out, site->settings->slice_index);
    pack_int(out, site->settings->slice_count);
}

/* The unpacker has failed if the slice has not answered, or if another version or slice has. */
static struct unpacker open_part(const struct site *site, uint32_t slice_index,
                                 const struct slice_request *request)
{
    struct unpacker in =
        unpacker_from_text(slice_client_get_response(site->slice_client, slice_index, request));
    if (unpack_int(&in) != PART_FORMAT || unpack_int(&in) != slice_index ||
        unpack_int(&in) != site->settings->slice_count)
        unpacker_fail(&in);
    return in;
}

int64_t slices_get_present_us(struct site *site)
{
    for (uint32_t i = 0; site->slice_client && i < site->settings->slice_count; i++) {
        struct unpacker in = open_part(site, i, &present_request);
        int64_t present_us = unpack_int(&in);
        if (!in.failed)
            site->remote_present_us = MAX(site->remote_present_us, present_us);
    }
    return MIN(site->remote_present_us, g_get_real_time());
}

static bool pack_present(struct site *site, const struct query_parameters *, struct buffer *out, GError **)
{
    pack_int(out, site->snapshot->commit->head.present_us);
    return true;
}

const struct api_resource resource_present = {"/api/present", ACCESS_CHAIN, .pack_part = pack_present};

bool slices_merge_parts(struct site *site, const struct query_parameters *query, slice_part_merger *merge,
                        void *context, GError **error)
{
    if (!site->slice_client)
        return true;
    g_autofree char *target = make_part_target(query);
    site->missing_slices.size = 0;
    for (uint32_t i = 0; i < site->settings->slice_count; i++) {
        if (i == site->settings->slice_index)
            continue;
        struct unpacker in = open_part(site, i, &(struct slice_request){target, &query->caller, 0});
        if (in.failed) {
            g_autofree char *name = g_strdup_printf("%u/%u", i + 1, site->settings->slice_count);
            put_text(&site->missing_slices, nullptr, text_from_string(name));
            continue;
        }
        merge(context, &in);
        if (in.failed)
            return error_set(error, "cannot add the figures of slice %u/%u: its tables or currencies differ",
                             i + 1, site->settings->slice_count);
    }
    return true;
}

void slices_put_missing(const struct site *site, struct buffer *out)
{
    put_array(out, "missing_slices");
    buffer_append_text(out, buffer_get_text(&site->missing_slices));
    end_array(out);
}

bool slices_check_complete(const struct site *site, GError **error)
{
    return !site->missing_slices.size ||
           error_set(error, "the download would be incomplete, because these slices do not answer: %.*s",
                     TEXT_FORMAT(site->missing_slices));
}

uint64_t slices_hash_parts(struct site *site, const struct query_parameters *query)
{
    if (!site->slice_client)
        return 0;
    g_autofree char *target = make_part_target(query);
    uint64_t hash = 0;
    for (uint32_t i = 0; i < site->settings->slice_count; i++) {
        struct text part = slice_client_get_response(site->slice_client, i,
                                                     &(struct slice_request){target, &query->caller, 0});
        hash = XXH3_64bits_withSeed(part.bytes, part.size, hash);
    }
    return hash;
}
