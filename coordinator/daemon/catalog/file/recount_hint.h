/* The command that the refusal of a corrected file prints. */
#pragma once

#include "coordinator/daemon/catalog/file/classification.h"

/* Returns the `tillring recount` that replaces the events of `counted` with those of the job's content. */
char *recount_hint_format_command(const struct classification *job, const struct known_file *counted);
