/* tillring reference: the reference pages, as this very build has them. */
#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/reference/page.h"

static enum exit_status run(const struct invocation *invocation)
{
    /* In the order of `arguments`, below. */
    static void (*const writers[])(struct reference_page *) = {
        reference_write_commands,   reference_write_settings, reference_write_tables,
        reference_write_conditions, reference_write_man,      reference_write_completion};
    g_auto(GStrv) names = g_strsplit(invocation->command->arguments, "|", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
        if (strcmp(names[i], invocation->arguments[0]) == 0) {
            writers[i](&(struct reference_page){});
            return EXIT_DONE;
        }
    }
    log_error("usage: tillring reference %s", invocation->command->arguments);
    return EXIT_USAGE;
}

const struct command command_reference = {
    .name = "reference",
    .arguments = "commands|settings|tables|doctor|man|bash",
    .summary = "Print a page of the reference, the man page or bash completion",
    .arguments_min = 1,
    .arguments_max = 1,
    .run = run,
};
