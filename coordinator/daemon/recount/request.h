/* The arguments of `recount`, which the command line and the admin socket share, and their validation. */
#pragma once

#include "coordinator/daemon/catalog/core/recount_query.h"

struct recount_request {
    char *from, *to, *store, *table, *source;
    gboolean is_dry_run, is_forced;
    char **paths; /* absolute; or nullptr */
};

/* The option table, apart from --source.  `request` is a struct recount_request. */
#define RECOUNT_OPTIONS(request)                                                                             \
    {"from", 0, 0, G_OPTION_ARG_FILENAME, &(request).from, "The start of the first window", "TIME"},         \
        {"to", 0, 0, G_OPTION_ARG_FILENAME, &(request).to, "The end of the last window", "TIME"},            \
        {"store", 0, 0, G_OPTION_ARG_FILENAME, &(request).store, "Only this store", "ID"},                   \
        {"table", 0, 0, G_OPTION_ARG_FILENAME, &(request).table, "Only this declared table", "NAME"},        \
        {"dry-run", 0, 0, G_OPTION_ARG_NONE, &(request).is_dry_run, "Print the totals, and change nothing",  \
         nullptr},                                                                                           \
    {                                                                                                        \
        "force", 0, 0, G_OPTION_ARG_NONE, &(request).is_forced, "Recount although counted input is missing", \
            nullptr                                                                                          \
    }

/* `request` starts zeroed, and must be cleared whatever the result. */
[[nodiscard]] bool recount_request_parse(char **arguments, struct recount_request *request, GError **error);
void recount_request_clear(struct recount_request *request);

/* Returns the arguments that recount_request_parse() takes. */
char **recount_request_to_arguments(const struct recount_request *request);

/* Fills the query's scope and zones, and checks that those windows can be replaced.  The scope borrows from
 * `request`. */
[[nodiscard]] bool recount_request_resolve_scope(const struct recount_request *request,
                                                 const struct commit *commit, struct recount_query *query,
                                                 GError **error);

/* Returns the files that the request's paths name. */
GPtrArray *recount_request_list_files(const struct recount_request *request, const char *state_directory,
                                      GError **error);
