#include "coordinator/web/http/assets.h"

#include <glib.h>
#include <inttypes.h>
#include <xxhash.h>

/* The Makefile generates each file's name and #embed directive.  asset_find() fills in the other members. */
static struct asset assets[] = {
#include "web-assets.def"
};

static const char *get_content_type(const char *name)
{
    return g_str_has_suffix(name, ".html")  ? "text/html; charset=utf-8"
           : g_str_has_suffix(name, ".css") ? "text/css; charset=utf-8"
           : g_str_has_suffix(name, ".svg") ? "image/svg+xml"
                                            : "text/javascript; charset=utf-8";
}

const struct asset *asset_find(const char *name)
{
    for (struct asset *asset = assets; asset < assets + G_N_ELEMENTS(assets); asset++) {
        if (strcmp(asset->name, name) != 0)
            continue;
        if (!asset->etag) {
            uint64_t hash = XXH3_64bits(asset->content.bytes, asset->content.size);
            asset->etag = g_strdup_printf("\"%016" PRIx64 "\"", hash);
            asset->content_type = get_content_type(name);
        }
        return asset;
    }
    return nullptr;
}

/* Inserts the asset `name` into the page's empty `element`, and adds its hash to `policy`. */
static void inline_asset(GString *page, GString *policy, const char *element, const char *name)
{
    struct text content = asset_find(name)->content;
    g_autofree char *closing = g_strdup_printf("</%s>", element);
    g_string_insert(page, strstr(page->str, closing) - page->str, content.bytes);

    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)content.bytes, (gssize)content.size);
    guint8 digest[32];
    g_checksum_get_digest(checksum, digest, &(gsize){sizeof digest});
    g_autofree char *hash = g_base64_encode(digest, sizeof digest);
    g_string_append_printf(policy, "; %s-src 'sha256-%s'", element, hash);
}

struct text asset_get_sign_in_page(const char **policy)
{
    static GString *page, *page_policy;
    if (!page) {
        page = g_string_new(asset_find("sign-in.html")->content.bytes);
        page_policy = g_string_new("default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; "
                                   "form-action 'none'; frame-ancestors 'none'");
        inline_asset(page, page_policy, "style", "theme.css");
        inline_asset(page, page_policy, "script", "sign-in.js");
    }
    *policy = page_policy->str;
    return (struct text){page->str, page->len};
}
