/* Runs a program to its end, with limits on its time and output.  Any thread may call it. */
#pragma once

#include <stdatomic.h>

#include "common/base/buffer.h"

struct subprocess {
    const char *const *argv;      /* argv[0] is a path */
    struct text input;            /* for standard input */
    struct buffer *output;        /* standard output is appended, also after a failure */
    struct buffer *diagnostics;   /* likewise for standard error; nullptr discards it */
    size_t size_max;              /* of each of those */
    int timeout_s;                /* 30 if it is 0 */
    const atomic_bool *cancelled; /* another thread sets it to kill the program; may be nullptr */
};

/* Fails unless the program exits with status 0.  The error quotes neither arguments nor output. */
[[nodiscard]] bool subprocess_run(const struct subprocess *subprocess, GError **error);

/* Returns the path of a program that is installed beside the running one. */
char *subprocess_get_sibling_path(const char *name);
