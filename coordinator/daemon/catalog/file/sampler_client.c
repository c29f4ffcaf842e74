#include "coordinator/daemon/catalog/file/sampler_client.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/state/durable.h"
#include "coordinator/host/child.h"

constexpr int CANCEL_CHECK_MS = 100;
constexpr int ATTEMPT_COUNT = 2;

static bool start_process(struct sampler_client *client, GError **error)
{
    int bootstrap[2] = {-1, -1}, channel[2] = {-1, -1};
    bool ok = (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, bootstrap) == 0 &&
               socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) == 0) ||
              error_set_errno(error, "could not start the sampler process");
    SCOPED_FD parent_bootstrap = bootstrap[0];
    SCOPED_FD child_bootstrap = bootstrap[1];
    SCOPED_FD child_channel = channel[1];
    client->channel = (struct channel){.fd = channel[0]};
    g_autofree char *program = get_program_path("tillring");
    ok = ok && bootstrap_pass_descriptors(parent_bootstrap, child_channel, -1, error) &&
         g_spawn_async_with_pipes_and_fds(nullptr, (const char *[]){program, "tillring", "sampler", nullptr},
                                          nullptr, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO,
                                          child_prepare, GINT_TO_POINTER(getpid()), -1, -1, -1,
                                          &child_bootstrap, (int[]){BOOTSTRAP_FD}, 1, &client->pid, nullptr,
                                          nullptr, nullptr, error);
    if (!ok) {
        channel_close(&client->channel);
        return false;
    }
    SCOPED_BUFFER(setup);
    setup_pack(client->settings, &setup);
    channel_send(&client->channel, MESSAGE_SETUP, &setup);
    return true;
}

void sampler_client_stop(struct sampler_client *client)
{
    if (!client->pid)
        return;
    kill(client->pid, SIGKILL);
    waitpid(client->pid, nullptr, 0);
    channel_close(&client->channel);
    client->pid = 0;
}

bool sampler_client_request(struct sampler_client *client, struct text sought_events,
                            const struct buffer *splits, struct event_sample *sample, GError **error)
{
    SCOPED_BUFFER(request);
    pack_text(&request, sought_events);
    buffer_append_text(&request, buffer_get_text(splits));
    for (int attempt = 0; attempt < ATTEMPT_COUNT && !*client->is_cancelled; attempt++) {
        if (!client->pid && !start_process(client, error))
            return false;
        channel_send(&client->channel, MESSAGE_SPLIT, &request);
        struct message reply;
        enum channel_outcome outcome = CHANNEL_NOTHING;
        while (outcome == CHANNEL_NOTHING && !*client->is_cancelled)
            outcome = channel_receive(&client->channel, CANCEL_CHECK_MS, &reply);
        if (outcome == CHANNEL_MESSAGE && reply.type == MESSAGE_SAMPLE) {
            *sample = range_sample_unpack(&reply.body).sample;
            return true;
        }
        sampler_client_stop(client);
    }
    errno = EAGAIN;
    return error_set_errno(error, "the sampler process ended without a result");
}
