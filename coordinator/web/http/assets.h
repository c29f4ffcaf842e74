/* The dashboard's files, which are embedded in the program. */
#pragma once

#include "common/base/text.h"

struct asset {
    const char *name;
    struct text content; /* followed by a NUL */
    const char *content_type, *etag;
};

/* `name` is a file name in web/assets/.  Returns nullptr if there is no such file. */
const struct asset *asset_find(const char *name);

/* Returns the page that asks for the token, and its Content-Security-Policy.  Its style and script are
 * inline, because no other file is served before authentication. */
struct text asset_get_sign_in_page(const char **policy);
