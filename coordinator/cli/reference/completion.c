/* Generates the bash completion script. */
#include <stdio.h>

#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/reference/page.h"
#include "coordinator/query/table.h"

static void write_case(const struct command *command)
{
    printf("    %s) options+='%s", command->name, command->prints_json ? " --json" : "");
    for (const GOptionEntry *option = command->options; option && option->long_name; option++)
        printf(" --%s", option->long_name);
    fputs("' words='", stdout);
    if (command->arguments && strchr(command->arguments, '|')) {
        g_autofree char *choices = g_strdelimit(g_strdup(command->arguments), "|", ' ');
        fputs(choices, stdout);
    }
    for (size_t i = 0; g_strcmp0(command->arguments, "TABLE") == 0 && tables[i]; i++)
        printf("%s%s", i ? " " : "", tables[i]->name);
    puts("' ;;");
}

void reference_write_completion(struct reference_page *)
{
    fputs("# shellcheck shell=bash\n"
          "# Completion for bash.  Made from the source by contrib/write-reference.\n"
          "_tillring() {\n"
          "    local typed=${COMP_WORDS[COMP_CWORD]} options='--config --state --help' words at=1\n"
          "    while [[ ${COMP_WORDS[at]-} =~ ^(-c|--config|--state)$ ]]; do at=$((at + 2)); done\n"
          "    case ${COMP_WORDS[at]-} in\n",
          stdout);
    for (const struct command *const *command = commands; *command; command++)
        write_case(*command);
    fputs("    esac\n    ((COMP_CWORD != at)) || words='", stdout);
    for (const struct command *const *command = commands; *command; command++)
        printf("%s%s", (*command)->name, command[1] ? " " : "'\n");
    fputs("    [[ $typed != -* ]] || words=$options\n"
          "    case ${COMP_WORDS[COMP_CWORD - 1]} in\n"
          "    -c | --config | --state) words= ;;\n"
          "    --set) words='",
          stdout);
    for (const struct setting *setting = section_type_find("pipeline")->settings; setting->key; setting++)
        printf("%s=%s", setting->key, setting[1].key ? " " : "' && compopt -o nospace 2>/dev/null ;;\n");
    puts("    esac\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"${words-}\" -- \"$typed\")\n"
         "}\n"
         "complete -o default -F _tillring tillring");
}
