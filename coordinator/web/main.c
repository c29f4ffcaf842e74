/* tillring-web: serves the dashboard, its API and the metrics.  The coordinator starts this process and
 * notifies it of each commit.  It is read-only, and no other process waits for it.  One thread reads and
 * serves; only api/response_cache.c and api/slice_client.c use other threads, and api/render_pool.c forks. */
#include <glib-unix.h>
#include <sys/resource.h>

#include "common/ipc/bootstrap.h"
#include "coordinator/host/resources.h"
#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/reject_examples.h"
#include "coordinator/web/http/server.h"

constexpr size_t STREAMS_MAX = 10000;
constexpr size_t OTHER_FILES_MAX = SERVER_CONNECTIONS_MAX + 3 * SHARDS_MAX;

struct web_process {
    struct child_context child;
    struct site site;
    struct routes routes;
    struct http_server *server;
};

static size_t raise_file_limit_for_streams(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_max, STREAMS_MAX + OTHER_FILES_MAX);
    setrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur - MIN(OTHER_FILES_MAX, files.rlim_cur / 2);
}

static gboolean on_message(int, GIOCondition, void *context)
{
    struct web_process *web = context;
    struct message message;
    for (enum channel_outcome outcome;
         (outcome = channel_receive(&web->child.channel, 0, &message)) != CHANNEL_NOTHING;)
        if (outcome == CHANNEL_CLOSED || message.type == MESSAGE_FINISH)
            _exit(EXIT_DONE);
    streams_notify_commit(web->routes.streams);
    return G_SOURCE_CONTINUE;
}

static void on_data_ready(void *context)
{
    struct web_process *web = context;
    server_resume_requests(web->server);
    streams_notify_data_ready(web->routes.streams);
}

static void on_render_result(void *context)
{
    struct web_process *web = context;
    server_resume_requests(web->server);
}

static void report_address(struct child_context *child, const struct web_address *address)
{
    g_autofree char *name = web_address_format(address);
    log_info("the dashboard is at http://%s/", name);
    SCOPED_BUFFER(status);
    put_object(&status, nullptr);
    put_text(&status, "listen", text_from_string(name));
    end_object(&status);
    SCOPED_BUFFER(body);
    pack_int(&body, 0);
    pack_text(&body, buffer_get_text(&status));
    channel_send(&child->channel, MESSAGE_STATUS, &body);
}

int main(void)
{
    static struct web_process web;
    bootstrap_child(&web.child, "web");
    const struct settings *settings = web.child.settings;
    const char *state_directory = settings->pipeline->state;
    GError *error = nullptr;
    struct web_address address;
    struct resources resources;
    char *secret = nullptr;
    if (!web_address_from_settings(settings, &address, &error) ||
        !token_read_secret(settings, &secret, &error) || !resources_find(settings, &resources, &error))
        child_exit_with_error(error);
    double cpu_count = resources_get_usable_cpus(&resources);

    web.site = (struct site){
        settings, snapshot_new(state_directory), response_cache_new(state_directory, on_data_ready, &web),
        .cache.budget_bytes = resources.totals_cache_bytes, .remote_present_us = TIME_NONE};
    web.site.examples = reject_examples_new(web.site.snapshot);
    if (settings->slice_count > 1)
        web.site.slice_client = slice_client_new(settings, secret, on_data_ready, &web);
    web.site.warmer = cache_warmer_new(&web.site, on_data_ready, &web);
    web.site.render_pool = render_pool_new(&web.site, on_render_result, &web);
    web.routes = (struct routes){&web.site, auth_make(secret, address.loopback),
                                 streams_new(&web.site, raise_file_limit_for_streams(), cpu_count)};
    web.server = server_start(&web.routes, &address, &error);
    if (!web.server)
        child_exit_with_error(error);
    report_address(&web.child, &address);

    /* Messages may have been buffered while the setup message was read. */
    on_message(web.child.channel.fd, G_IO_IN, &web);
    g_unix_fd_add(web.child.channel.fd, G_IO_IN, on_message, &web);
    for (;;)
        g_main_context_iteration(nullptr, true);
}
