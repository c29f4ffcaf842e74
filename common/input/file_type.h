/* Recognises, by their signatures, file types that users bring and tillring does not read. */
#pragma once

#include "common/base/text.h"

/* This many bytes of a file's start hold every signature. */
constexpr size_t FILE_TYPE_HEAD_SIZE = 512;

/* `head` is already decompressed.  The error names the type and a command that converts the file. */
[[nodiscard]] bool file_type_check(struct text head, const char *path, GError **error);
