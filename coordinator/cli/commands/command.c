#include "coordinator/cli/commands/command.h"

#include <stdio.h>

#include "config.h"

const struct command *const commands[] = {
#define COMMAND(name) &command_##name,
#include "coordinator/cli/commands/commands.def"
#undef COMMAND
    nullptr,
};

enum exit_status command_fail(enum exit_status status, GError *error)
{
    log_error("%s", error->message);
    g_error_free(error);
    return status;
}

static void print_usage(FILE *out)
{
    fputs("Usage: tillring COMMAND [OPTION...]\n\n"
          "Live, exact retail totals per store, category and hour, from Kafka and files.\n\n",
          out);
    for (const struct command *const *command = commands; *command; command++) {
        g_autofree char *usage = g_strjoin(" ", (*command)->name, (*command)->arguments, nullptr);
        fprintf(out, "  %-21s %s\n", usage, (*command)->summary);
    }
    fputs("\nEvery command takes -c FILE, --state DIR and --help.\n", out);
}

static const struct command *find_command(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(commands)] = {};
    for (size_t i = 0; commands[i]; i++) {
        names[i] = commands[i]->name;
        if (strcmp(name, names[i]) == 0)
            return commands[i];
    }
    g_autofree char *suggestion = suggest_word(name, "", names);
    error_set(error, "unknown command \"%s\"; %s (see tillring --help)", name, suggestion);
    return nullptr;
}

static bool check_argument_count(const struct command *command, int argument_count, GError **error)
{
    return (argument_count >= command->arguments_min && argument_count <= command->arguments_max) ||
           error_set(error, "usage: tillring %s %s", command->name,
                     command->arguments ? command->arguments : "[OPTION...]");
}

const struct admin_handler *command_find_admin_handler(const char *name, int argument_count, GError **error)
{
    const struct command *command = find_command(name, error);
    if (command && !command->admin_handler)
        error_set(error, "\"%s\" is not an admin command", command->name);
    return command && command->admin_handler && check_argument_count(command, argument_count, error)
               ? command->admin_handler
               : nullptr;
}

static enum exit_status invoke_command(const struct command *command, int argc, char **argv)
{
    g_autofree char *config_path = nullptr, *state = nullptr;
    g_auto(GStrv) arguments = nullptr;
    gboolean json = false;
    const GOptionEntry shared[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &config_path, "Settings file", "FILE"},
        {"state", 0, 0, G_OPTION_ARG_FILENAME, &state, "State directory (default ./tillring-state)", "DIR"},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments, nullptr, command->arguments},
        {command->prints_json ? "json" : nullptr, 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON", nullptr},
        {},
    };
    g_autofree char *program = g_strconcat("tillring ", command->name, nullptr);
    g_set_prgname(program);
    g_autoptr(GOptionContext) context = g_option_context_new(nullptr);
    g_option_context_set_summary(context, command->summary);
    if (command->options)
        g_option_context_add_main_entries(context, command->options, nullptr);
    g_option_context_add_main_entries(context, shared, nullptr);

    GError *error = nullptr;
    if (!g_option_context_parse(context, &argc, &argv, &error))
        return command_fail(EXIT_USAGE, error);
    if (!arguments)
        arguments = g_new0(char *, 1);
    int count = (int)g_strv_length(arguments);
    if (!check_argument_count(command, count, &error))
        return command_fail(EXIT_USAGE, error);
    return command->run(&(struct invocation){command, arguments, count, config_path, state, json});
}

int command_main(int argc, char **argv)
{
    static const char *const help[] = {"--help", "-h", "help", nullptr};
    if (argc >= 2 && strcmp(argv[1], "--version") == 0) {
        puts(PACKAGE_STRING);
        return EXIT_DONE;
    }
    if (argc < 2 || g_strv_contains(help, argv[1])) {
        print_usage(argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_USAGE : EXIT_DONE;
    }

    /* Options that every command takes may precede its name. */
    static const char *const options_with_value[] = {"-c", "--config", "--state", nullptr};
    int name_index = 1;
    while (name_index + 2 < argc && g_strv_contains(options_with_value, argv[name_index]))
        name_index += 2;
    GError *error = nullptr;
    const struct command *command = find_command(argv[name_index], &error);
    if (!command)
        return command_fail(EXIT_USAGE, error);
    memmove(argv + 2, argv + 1, (name_index - 1) * sizeof *argv);
    return invoke_command(command, argc - 1, argv + 1);
}
