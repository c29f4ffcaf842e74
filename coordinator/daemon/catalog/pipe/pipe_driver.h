/* The catalog driver of standard input, FIFOs and the shell's /dev/fd/N. */
#pragma once

#include "coordinator/daemon/catalog/core/task.h"

extern const struct catalog_driver catalog_pipe_driver;
