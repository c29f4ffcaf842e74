#include "coordinator/daemon/validation/preflight.h"

#include "common/base/log.h"
#include "common/kafka/client.h"
#include "coordinator/daemon/dimension/loader.h"
#include "coordinator/query/table_set.h"
#include "coordinator/web/http/address.h"

static bool check_connection(const struct section *section, struct kafka_connection connection,
                             GError **error)
{
    if ((!connection.brokers && connection.properties.count == 0) ||
        kafka_check_connection(&connection, error))
        return true;
    g_prefix_error(error, "[%s]: ", section->title);
    return false;
}

static bool check_sink(const struct settings *settings, const struct sink_settings *sink, GError **error)
{
    g_autoptr(TableSet) set = table_set_from_settings(settings);
    for (char **name = sink->tables; *name; name++) {
        g_autoptr(GError) lookup_error = nullptr;
        if (!table_set_find(set, *name, &lookup_error))
            return settings_set_error(settings, &sink->section, "tables", error, "has an %s",
                                      lookup_error->message);
    }
    return check_connection(&sink->section, KAFKA_CONNECTION_OF(sink), error);
}

bool preflight_check_settings(const struct settings *settings, struct resources *resources, GError **error)
{
    bool ok = resources_find(settings, resources, error) && table_definitions_check(settings, error) &&
              dimension_loader_check(settings, error);
    for (guint i = 0; ok && i < settings->sources->len; i++) {
        const struct source_settings *source = settings->sources->pdata[i];
        ok = check_connection(&source->section, KAFKA_CONNECTION_OF(source), error) &&
             preflight_check_mapping(settings, source, error);
    }
    for (guint i = 0; ok && i < settings->sinks->len; i++)
        ok = check_sink(settings, settings->sinks->pdata[i], error);
    ok = ok && (!settings->web || web_address_from_settings(settings, &(struct web_address){}, error));
    return ok || error_mark_as_usage(error);
}
