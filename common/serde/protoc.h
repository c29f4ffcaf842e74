/* Compiles .proto text to a FileDescriptorSet by running protoc.  The google/type and confluent imports,
 * which registries do not hold and protoc does not ship, are supplied. */
#pragma once

#include "common/base/buffer.h"

/* Each appends a descriptor set whose last file is the main one.  The error's code is EINVAL if the schema is
 * at fault, and not the host. */

/* Imports are searched in the file's directory and its ancestors. */
[[nodiscard]] bool protoc_compile_file(const char *path, struct buffer *out, GError **error);

/* `text` is .proto text or a FileDescriptorProto in base64, as a registry returns either. */
struct proto_file {
    const char *import_name, *text;
};

/* Each file comes after those that it imports. */
[[nodiscard]] bool protoc_compile_texts(const struct proto_file *files, size_t count, struct buffer *out,
                                        GError **error);
