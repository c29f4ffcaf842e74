/* /api/session: the scope of the caller's token, from which the page chooses its first view. */
#include "coordinator/web/api/json_writer.h"
#include "coordinator/web/api/site.h"

static bool render_session(struct site *, const struct query_parameters *query, struct buffer *out, GError **)
{
    put_object(out, nullptr);
    put_text(out, "scope", text_from_string(scope_get_kind_name(query->caller.kind)));
    put_text(out, "name", scope_get_name(&query->caller));
    end_object(out);
    return true;
}

const struct api_resource resource_session = {"/api/session", ACCESS_ANY, .render = render_session};
