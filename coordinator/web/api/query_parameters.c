#include "coordinator/web/api/query_parameters.h"

static void append_escaped(GString *out, const char *prefix, struct text text)
{
    g_autofree char *escaped = g_uri_escape_bytes((const guint8 *)(text.bytes ?: ""), text.size, nullptr);
    g_string_append_printf(out, "%s%s", prefix, escaped);
}

static void append_text(GString *out, const char *prefix, struct text value)
{
    if (value.size)
        append_escaped(out, prefix, value);
}

static void append_date(GString *out, const char *prefix, int64_t midnight_us)
{
    char time[TIMESTAMP_STRING_SIZE];
    if (midnight_us != TIME_NONE && timestamp_format(midnight_us, time))
        append_text(out, prefix, (struct text){time, strcspn(time, "T")});
}

char *query_parameters_encode(const struct query_parameters *query)
{
    GString *out = g_string_new(nullptr);
    append_text(
        out, query->selection.kind == SCOPE_STORE ? "&id=" : "&region=", scope_get_name(&query->selection));
    append_text(out, "&table=", query->table);
    append_text(out, "&group=", query->group);
    append_text(out, "&period=", query->period);
    append_text(out, "&format=", query->format);
    append_date(out, "&date=", query->date_us);
    append_date(out, "&from=", query->from_us);
    append_date(out, "&to=", query->to_us);
    for (size_t i = 0; i < query->filter_count; i++) {
        append_escaped(out, "&where.", query->filters[i].column);
        append_escaped(out, "=", query->filters[i].value);
    }
    return g_string_free(g_string_erase(out, 0, MIN(out->len, 1)), false);
}
