#include "coordinator/web/http/routes.h"

#include <fcntl.h>

#include "common/base/log.h"
#include "coordinator/web/api/download.h"
#include "coordinator/web/api/slices.h"
#include "coordinator/web/http/assets.h"
#include "coordinator/web/http/query_parser.h"

static const char page_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
static const char asset_prefix[] = "/assets/", stream_suffix[] = "/stream";

/* Every page is the same static file, which loads its figures from the resources. */
static const struct page {
    const char *path;
    enum access_level access;
} pages[] = {{"/", ACCESS_ANY},
             {"/region", ACCESS_ANY},
             {"/store", ACCESS_ANY},
             {"/table", ACCESS_ANY},
             {"/pipeline", ACCESS_CHAIN}};

static const struct api_resource *const resources[] = {
    &resource_session, &resource_chain,  &resource_region,   &resource_stores,
    &resource_store,   &resource_export, &resource_pipeline, &resource_metrics,
    &resource_present, &resource_tables, &resource_table,    &resource_table_csv};

enum representation { AS_DOCUMENT, AS_STREAM, AS_SLICE_PART };

/* Ignores a trailing slash. */
static const struct page *find_page(const char *path)
{
    struct text name = text_from_string(path);
    name.size -= name.size > 2 && g_str_has_suffix(path, "/");
    for (size_t i = 0; i < G_N_ELEMENTS(pages); i++)
        if (text_equal(name, text_from_string(pages[i].path)))
            return &pages[i];
    return nullptr;
}

static const struct api_resource *find_resource(const char *path, enum representation *representation)
{
    for (size_t i = 0; i < G_N_ELEMENTS(resources); i++) {
        const struct api_resource *resource = resources[i];
        if (!g_str_has_prefix(path, resource->path))
            continue;
        const char *suffix = path + strlen(resource->path);
        if (!*suffix && resource != &resource_present)
            *representation = AS_DOCUMENT;
        else if (resource->get_version && strcmp(suffix, stream_suffix) == 0)
            *representation = AS_STREAM;
        else if (resource->pack_part && strcmp(suffix, SLICE_PATH_SUFFIX) == 0)
            *representation = AS_SLICE_PART;
        else
            continue;
        return resource;
    }
    return nullptr;
}

static const char *get_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

static void add_header_unless_set(struct MHD_Response *response, const char *name, const char *value)
{
    if (!MHD_get_response_header(response, name))
        MHD_add_response_header(response, name, value);
}

static struct http_reply make_reply(unsigned status, const char *content_type, struct text body,
                                    enum MHD_ResponseMemoryMode mode)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(body.size, (void *)body.bytes, mode);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            content_type ? content_type : "application/json");
    return (struct http_reply){REPLY_READY, status, response, mode == MHD_RESPMEM_PERSISTENT ? 0 : body.size};
}

static struct http_reply reply_error(const GError *error, const struct scope *caller)
{
    SCOPED_BUFFER(body);
    site_put_error(error, caller, &body);
    return make_reply(site_get_http_status(error), nullptr, buffer_get_text(&body), MHD_RESPMEM_MUST_COPY);
}

static struct http_reply reply_refusal(unsigned status, const char *message)
{
    g_autoptr(GError) error = nullptr;
    site_set_http_error(&error, status, "%s", message);
    return reply_error(error, &(struct scope){});
}

static struct http_reply reply_asset(const struct http_request *request, const struct asset *asset)
{
    bool is_cached = g_strcmp0(get_header(request, MHD_HTTP_HEADER_IF_NONE_MATCH), asset->etag) == 0;
    struct http_reply reply = make_reply(is_cached ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK, asset->content_type,
                                         asset->content, MHD_RESPMEM_PERSISTENT);
    MHD_add_response_header(reply.response, MHD_HTTP_HEADER_ETAG, asset->etag);
    MHD_add_response_header(reply.response, MHD_HTTP_HEADER_CACHE_CONTROL, "private, no-cache");
    return reply;
}

static struct http_reply reply_unauthorized(const struct http_request *request, enum auth_outcome outcome)
{
    struct http_reply reply;
    if (find_page(request->path)) {
        const char *policy;
        reply = make_reply(MHD_HTTP_UNAUTHORIZED, "text/html; charset=utf-8", asset_get_sign_in_page(&policy),
                           MHD_RESPMEM_PERSISTENT);
        MHD_add_response_header(reply.response, "Content-Security-Policy", policy);
    } else {
        reply = reply_refusal(MHD_HTTP_UNAUTHORIZED,
                              outcome == AUTH_EXPIRED ? TOKEN_EXPIRED_MESSAGE
                                                      : "send the token as \"Authorization: Bearer TOKEN\"");
    }
    MHD_add_response_header(reply.response, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
                            outcome == AUTH_EXPIRED ? "Bearer realm=\"tillring\", error=\"invalid_token\", "
                                                      "error_description=\"" TOKEN_EXPIRED_MESSAGE "\""
                                                    : "Bearer realm=\"tillring\"");
    return reply;
}

static struct http_reply reply_health(struct site *site, const struct http_request *request)
{
    if (!response_cache_poll(site->responses, ADMIN_BIT(STATUS), request->requested_us))
        return (struct http_reply){.outcome = REPLY_LATER};
    const struct status *status = site_get_status(site, nullptr);
    bool healthy = status && status->healthy;
    return make_reply(healthy ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, "text/plain",
                      text_from_string(healthy ? "ok\n" : "unhealthy\n"), MHD_RESPMEM_PERSISTENT);
}

/* The page's own links are relative, so it must not be served under a trailing slash.  The location is
 * relative too, because a proxy may add a path prefix. */
static struct http_reply reply_redirect(const struct http_request *request, const struct page *page)
{
    struct query_parameters query;
    bool is_valid = query_parse(request->connection, &resource_store, &(struct scope){}, &query, nullptr);
    g_autofree char *parameters = is_valid ? query_parameters_encode(&query) : g_strdup("");
    g_autofree char *location = g_strconcat("..", page->path, *parameters ? "?" : "", parameters, nullptr);
    struct http_reply reply =
        make_reply(MHD_HTTP_TEMPORARY_REDIRECT, "text/plain", text_from_string(""), MHD_RESPMEM_PERSISTENT);
    MHD_add_response_header(reply.response, MHD_HTTP_HEADER_LOCATION, location);
    return reply;
}

/* A page that is out of scope is still sent, with status 403, and then shows the caller's own view. */
static struct http_reply reply_page(struct routes *routes, const struct http_request *request,
                                    const struct page *page, const struct grant *grant)
{
    const struct asset *asset = asset_find("index.html");
    struct http_reply reply =
        access_check(page->access, &(struct query_parameters){.caller = grant->scope}, nullptr, nullptr)
            ? reply_asset(request, asset)
            : make_reply(MHD_HTTP_FORBIDDEN, asset->content_type, asset->content, MHD_RESPMEM_PERSISTENT);
    auth_set_cookie(&routes->auth, grant, request->connection, reply.response);
    return reply;
}

static struct http_reply reply_download(struct site *site, const struct query_parameters *query)
{
    g_autoptr(GError) error = nullptr;
    struct MHD_Response *response = download_begin(site, query, &error);
    return response ? (struct http_reply){REPLY_READY, MHD_HTTP_OK, response, DOWNLOAD_BUFFERED_BYTES}
                    : reply_error(error, &query->caller);
}

static struct http_reply reply_document(struct site *site, const struct http_request *request,
                                        const struct query_parameters *query, bool is_part)
{
    const struct api_resource *resource = query->resource;
    bool has_responses = response_cache_poll(site->responses, resource->commands, request->requested_us);
    if (!slices_poll(site, query, is_part, request->requested_us) || !has_responses ||
        (resource->uses_totals_cache && !cache_warmer_poll(site->warmer, request->requested_us)))
        return (struct http_reply){.outcome = REPLY_LATER};
    if (resource == &resource_export && !is_part)
        return reply_download(site, query);
    g_autoptr(GError) error = nullptr;
    SCOPED_BUFFER(body);
    enum render_outcome outcome =
        resource->uses_render_pool
            ? render_pool_poll(site->render_pool, query, is_part, request->requested_us, &body, &error)
        : site_render(site, query, is_part, &body, &error) ? RENDER_DONE
                                                           : RENDER_FAILED;
    if (outcome == RENDER_PENDING)
        return (struct http_reply){.outcome = REPLY_LATER};
    if (outcome == RENDER_FAILED)
        return reply_error(error, &query->caller);
    if (request->is_memory_low && body.size > REPLY_SMALL_BYTES)
        return reply_refusal(MHD_HTTP_SERVICE_UNAVAILABLE,
                             "too many large responses are waiting to be read; try again");
    return make_reply(MHD_HTTP_OK, is_part ? "application/msgpack" : resource->content_type,
                      buffer_get_text(&body), MHD_RESPMEM_MUST_COPY);
}

/* The stream takes a duplicate of the socket, because a libmicrohttpd connection costs many kilobytes that a
 * stream does not need. */
static struct http_reply reply_stream(struct routes *routes, const struct http_request *request,
                                      const struct query_parameters *query, int64_t expires_us)
{
    if (strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0)
        return make_reply(MHD_HTTP_OK, "text/event-stream", text_from_string(""), MHD_RESPMEM_PERSISTENT);
    int fd = MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (streams_are_full(routes->streams) || (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return reply_refusal(MHD_HTTP_SERVICE_UNAVAILABLE, "too many streams are open");
    streams_add(routes->streams, fd, query, expires_us);
    return (struct http_reply){.outcome = REPLY_STREAMED};
}

/* The rows of a resource that uses the render pool are read in another process. */
static bool begin_request_snapshot(struct site *site, const struct api_resource *resource, GError **error)
{
    return resource->uses_render_pool ? site_begin_snapshot_for_store(site, (struct text){}, error)
                                      : site_begin_snapshot(site, error);
}

static struct http_reply reply_resource(struct routes *routes, const struct http_request *request,
                                        const struct grant *grant)
{
    enum representation representation;
    const struct api_resource *resource = find_resource(request->path, &representation);
    if (!resource)
        return reply_refusal(MHD_HTTP_NOT_FOUND, "there is nothing at this path");
    struct site *site = routes->site;
    g_autoptr(GError) error = nullptr;
    struct query_parameters query;
    if (!query_parse(request->connection, resource, &grant->scope, &query, &error))
        return reply_error(error, &grant->scope);

    /* A stream reports an unreadable state as an event, so it opens a snapshot only to look up a region. */
    bool needs_snapshot =
        representation == AS_STREAM ? grant->scope.kind == SCOPE_REGION : resource->access != ACCESS_ANY;
    struct http_reply reply;
    if ((needs_snapshot && !begin_request_snapshot(site, resource, &error)) ||
        !access_check(resource->access, &query, site->snapshot, &error))
        reply = reply_error(error, &grant->scope);
    else if (representation == AS_STREAM)
        reply = reply_stream(routes, request, &query, grant->expires_us);
    else
        reply = reply_document(site, request, &query, representation == AS_SLICE_PART);
    if (needs_snapshot)
        snapshot_end(site->snapshot);
    return reply;
}

static bool has_body(const struct http_request *request)
{
    const char *length = get_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return (length && strcmp(length, "0") != 0) || get_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

static bool is_read_method(const struct http_request *request)
{
    return strcmp(request->method, MHD_HTTP_METHOD_GET) == 0 ||
           strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0;
}

bool request_is_read_only(const struct http_request *request)
{
    return is_read_method(request) && !has_body(request);
}

static struct http_reply choose_reply(struct routes *routes, const struct http_request *request)
{
    if (!auth_is_host_allowed(&routes->auth, request->connection))
        return reply_refusal(MHD_HTTP_FORBIDDEN,
                             "this server answers only to localhost and loopback addresses");
    if (!is_read_method(request)) {
        struct http_reply reply = reply_refusal(MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only");
        MHD_add_response_header(reply.response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
        return reply;
    }
    if (has_body(request))
        return reply_refusal(MHD_HTTP_CONTENT_TOO_LARGE, "no request here takes a body");
    if (strcmp(request->path, "/healthz") == 0)
        return reply_health(routes->site, request);
    const struct page *page = find_page(request->path);
    if (page && strcmp(request->path, page->path) != 0)
        return reply_redirect(request, page);
    struct grant grant;
    enum auth_outcome outcome = auth_find_grant(&routes->auth, request->connection, &grant);
    if (outcome != AUTH_GRANTED)
        return reply_unauthorized(request, outcome);
    if (page)
        return reply_page(routes, request, page, &grant);
    const struct asset *asset = g_str_has_prefix(request->path, asset_prefix)
                                    ? asset_find(request->path + strlen(asset_prefix))
                                    : nullptr;
    return asset ? reply_asset(request, asset) : reply_resource(routes, request, &grant);
}

struct http_reply routes_handle_request(struct routes *routes, const struct http_request *request)
{
    struct http_reply reply = choose_reply(routes, request);
    if (reply.outcome != REPLY_READY)
        return reply;
    add_header_unless_set(reply.response, "Content-Security-Policy", page_policy);
    add_header_unless_set(reply.response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(reply.response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(reply.response, "Referrer-Policy", "no-referrer");
    MHD_add_response_header(reply.response, "Cross-Origin-Resource-Policy", "same-origin");
    return reply;
}
