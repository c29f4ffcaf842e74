/* The entry point of every tillring process, and the only file that includes both coordinator/ and worker/.
 */
#include <stdio.h>
#include <unistd.h>

#include "coordinator/cli/commands/command.h"
#include "coordinator/daemon/engine/backup_scheduler.h"
#include "coordinator/daemon/engine/scratch_pipeline.h"
#include "coordinator/daemon/validation/preflight.h"
#include "worker/decode/decoder.h"
#include "worker/recount/diff.h"
#include "worker/runtime/worker.h"
#include "worker/sampler.h"

bool preflight_check_mapping(const struct settings *settings, const struct source_settings *source,
                             GError **error)
{
    struct decoder *decoder = decoder_new(settings, source, error);
    if (decoder)
        decoder_free(decoder);
    return decoder != nullptr;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "worker") == 0)
        worker_main(argv);
    if (argc > 1 && strcmp(argv[1], "probe") == 0)
        probe_main();
    if (argc > 1 && strcmp(argv[1], "sampler") == 0)
        sampler_main();
    if (argc > 1 && strcmp(argv[1], "backer") == 0)
        backup_scheduler_run_child();
    if (argc > 1 && strcmp(argv[1], "recounter") == 0)
        scratch_pipeline_main();
    if (argc > 1 && strcmp(argv[1], "comparer") == 0)
        recount_diff_main();
    int status = command_main(argc, argv);
    /* A thread may still be waiting for Kafka, and exit() would free the OpenSSL state that it uses. */
    fflush(nullptr);
    _exit(status);
}
