/* Chunked transfers of Google Cloud Storage objects.  Transient errors are retried. */
#pragma once

#include <stdio.h>

#include "coordinator/google/credentials.h"

#define STORAGE_SCOPE "https://www.googleapis.com/auth/devstorage.read_write"

struct storage_location {
    struct credentials *credentials; /* nullptr for anonymous access */
    const char *endpoint;            /* without a trailing slash */
    const char *bucket, *name;       /* both escaped for a URL */
};

/* The object is created only after all of `in` has been uploaded. */
[[nodiscard]] bool storage_put(const struct storage_location *location, FILE *in, GError **error);

/* The checksum is verified last, so after a failure the caller must discard what was written to `out`. */
[[nodiscard]] bool storage_get(const struct storage_location *location, FILE *out, GError **error);

/* Writes the full name of each object that starts with `location->name`, one on each line. */
[[nodiscard]] bool storage_list(const struct storage_location *location, FILE *out, GError **error);

/* The error's code is EBUSY if the bucket's retention policy still protects the object. */
[[nodiscard]] bool storage_delete(const struct storage_location *location, GError **error);

/* Verifies the permissions to list and to create objects.  No object is created. */
[[nodiscard]] bool storage_check_access(const struct storage_location *location, GError **error);
