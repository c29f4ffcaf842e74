/* Gives a fuzzer's input a path, for parsers that open their own file. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* Returns the same path on every call. */
static inline const char *write_input_file(const uint8_t *bytes, size_t size)
{
    static char *path;
    static int fd;
    if (!path)
        path = g_strdup_printf("/proc/self/fd/%d", fd = memfd_create("input", 0));
    if (ftruncate(fd, (off_t)size) != 0 || pwrite(fd, bytes, size, 0) != (ssize_t)size)
        g_error("could not write the input");
    return path;
}
