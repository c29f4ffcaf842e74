#include "coordinator/query/rejects.h"

#include <inttypes.h>

struct reject_scan {
    table_visitor *visit;
    void *context;
};

static bool visit_reject(void *data, struct row row)
{
    struct reject_scan *scan = data;
    struct reject reject = reject_unpack(row.body);

    g_autofree char *split = g_utf8_make_valid(reject.split.bytes, (gssize)reject.split.size);
    g_autoptr(GString) position = g_string_new(split);
    if (reject.identity)
        g_string_append_printf(position, "#%08" PRIx32, (uint32_t)reject.identity);
    g_string_append_printf(position, ":%" PRId64, reject.first);
    if (reject.last != reject.first)
        g_string_append_printf(position, "-%" PRId64, reject.last);
    else if (reject.event_number)
        g_string_append_printf(position, "#%" PRId64, reject.event_number - 1);

    g_autofree char *base64 = nullptr, *encoded = nullptr;
    if (!g_utf8_validate_len(reject.payload.bytes, reject.payload.size, nullptr)) {
        base64 = g_base64_encode((const guchar *)reject.payload.bytes, reject.payload.size);
        encoded = g_strconcat("base64:", base64, nullptr);
    }
    g_autofree char *detail = g_utf8_make_valid(reject.detail.bytes, (gssize)reject.detail.size);
    struct value values[REJECTS_COLUMN_COUNT] = {
        [REJECTS_SOURCE] = value_from_text(reject.source),
        [REJECTS_POSITION] = value_from_text(text_from_string(position->str)),
        [REJECTS_REASON] = value_from_text(text_from_string(reason_get_name(reject.reason))),
        [REJECTS_DETAIL] = value_from_text(text_from_string(detail)),
        [REJECTS_PAYLOAD] = value_from_text(encoded ? text_from_string(encoded) : reject.payload),
    };
    return scan->visit(scan->context, &(struct table_row){values, row.key, .batch = row_get_batch(row.body)});
}

static bool scan_rejects(struct snapshot *snapshot, const struct snapshot_filter *filter,
                         table_visitor *visit, void *context, GError **error)
{
    return snapshot_scan(snapshot, ROW_REJECT, filter, visit_reject, &(struct reject_scan){visit, context},
                         error);
}

const struct table table_rejects = {
    .name = "rejects",
    .description = "Events that could not be counted, with their bytes.",
    .columns = (const struct column[]){REJECTS_COLUMNS(COLUMN_DESCRIPTION)},
    .column_count = REJECTS_COLUMN_COUNT,
    .scan = scan_rejects,
    .update_driver = &rejects_change_driver,
    .append_driver = &rejects_change_driver,
};
