/* Checks that a JSON file has one event on each line. */
#pragma once

#include "common/base/text.h"

/* Refuses a file that starts as JSON but not as JSON lines, with the command that converts it. */
bool json_lines_check(struct text head, GError **error);
