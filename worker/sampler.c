#include "worker/sampler.h"

#include <unistd.h>

#include "common/ipc/bootstrap.h"
#include "worker/source/sample_builder.h"
#include "worker/source/source.h"

/* A range that cannot be read or decoded adds nothing.  The worker that reads it will report the error. */
static void sample_splits(struct sources *sources, const struct settings *settings, struct decoder **decoders,
                          const struct event_sample *sought, struct buffer *out)
{
    struct sample_builder builder = {.rank_max = UINT64_MAX};
    if (event_sample_get_size(sought)) {
        builder.sought = sought;
        builder.rank_max = event_sample_get_events(sought)[event_sample_get_size(sought) - 1].rank;
    }
    for (;;) {
        struct block block;
        g_autoptr(GError) error = nullptr;
        enum source_outcome outcome = sources_next(sources, BLOCK_RECORDS_MAX, &block, &error);
        if (outcome == SOURCE_IDLE)
            break;
        if (outcome != SOURCE_BLOCK)
            continue;
        const struct source_settings *source = settings->sources->pdata[block.source];
        struct decoder **decoder = &decoders[block.source];
        struct decoded decoded;
        if ((*decoder || (*decoder = decoder_new(settings, source, &error))) &&
            decoder_decode(*decoder, &block, &decoded, &error))
            sample_builder_add_block(&builder, source, &block, &decoded);
        else
            sources_abandon(sources);
    }
    sample_builder_compact(&builder);
    sample_builder_flush(&builder, 0, 0, out);
    sample_builder_clear(&builder);
    SCOPED_BUFFER(discarded_progress);
    sources_report(sources, &discarded_progress);
}

void sampler_main(void)
{
    static struct child_context context;
    bootstrap_child(&context, "sampler");
    struct sources *sources = sources_new(context.settings, 0, (struct fetch_guard){});
    struct decoder **decoders = g_new0(struct decoder *, context.settings->sources->len);
    struct message request;
    for (enum channel_outcome outcome;
         (outcome = channel_receive(&context.channel, -1, &request)) != CHANNEL_CLOSED;) {
        if (outcome != CHANNEL_MESSAGE)
            continue;
        g_auto(EventSample) sought = {};
        buffer_append_text(&sought.events, unpack_text(&request.body));
        while (unpacker_has_more(&request.body)) {
            struct split split = split_unpack(&request.body);
            sources_add(sources, &split);
            g_bytes_unref(split.extent);
        }
        SCOPED_BUFFER(reply);
        sample_splits(sources, context.settings, decoders, &sought, &reply);
        channel_send(&context.channel, MESSAGE_SAMPLE, &reply);
    }
    _exit(EXIT_DONE);
}
