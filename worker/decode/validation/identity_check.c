#include "worker/decode/validation/identity_check.h"

constexpr size_t EXCERPT_SIZE_MAX = 80;

static char *format_excerpt(struct text text)
{
    return g_utf8_make_valid(text.bytes, (gssize)MIN(text.size, EXCERPT_SIZE_MAX));
}

/* Two versions of an event may differ in anything, so the version is part of the identity. */
static char *hash_identity(const struct event *event)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    int64_t numbers[] = {event->time.us, event->kind, (int64_t)event->store.size};
    g_checksum_update(checksum, (const guchar *)numbers, sizeof numbers);
    g_checksum_update(checksum, (const guchar *)&event->version, sizeof event->version);
    g_checksum_update(checksum, (const guchar *)event->store.bytes, (gssize)event->store.size);
    g_checksum_update(checksum, (const guchar *)event->id.bytes, (gssize)event->id.size);
    return g_strdup(g_checksum_get_string(checksum));
}

void identity_check_add_event(struct identity_check *check, const struct source_settings *source,
                              const struct event *event, const struct event_line *lines)
{
    /* A receipt may be amended with other lines, and a database row has a true key. */
    if (check->error || event->receipt || event->type == EVENT_FOOTFALL ||
        source->envelope == ENVELOPE_DEBEZIUM)
        return;
    struct text sku = lines[event->first_line].sku;
    if (sku.size == 0)
        return;
    if (!check->skus)
        check->skus = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);

    g_autofree char *identity = hash_identity(event);
    GBytes *first_sku = g_hash_table_lookup(check->skus, identity);
    if (!first_sku) {
        g_hash_table_insert(check->skus, g_steal_pointer(&identity), g_bytes_new(sku.bytes, sku.size));
    } else if (!text_equal(text_from_bytes(first_sku), sku)) {
        g_autofree char *id = format_excerpt(event->id), *store = format_excerpt(event->store);
        g_autofree char *first = format_excerpt(text_from_bytes(first_sku)), *second = format_excerpt(sku);
        check->error = g_strdup_printf(
            "the id does not identify an event, so %s would lose lines: rows with id \"%s\", store \"%s\" "
            "and one "
            "time have the skus \"%s\" and \"%s\"; give each row its own id, as in expr.id = receipt || '-' "
            "|| "
            "line_number%s",
            source_has_updates(source) ? "updates" : "dedupe", id, store, first, second,
            source_has_updates(source) ? ", or map field.version if one row corrects the other" : "");
    }
}

void identity_check_clear(struct identity_check *check)
{
    g_clear_pointer(&check->skus, g_hash_table_unref);
    g_clear_pointer(&check->error, g_free);
}
