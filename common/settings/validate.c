/* Limits on settings, and rules between them.  What only one part of the program understands, such as a
 * field mapping or a librdkafka property, is checked by that part. */
#include "common/settings/settings.h"

constexpr int SLICES_MAX = 256;

#define REQUIRE(condition, key, ...)                                                                         \
    if (!(condition))                                                                                        \
    return settings_set_error(settings, &section->section, key, error, __VA_ARGS__)

/* Parses two numbers of at most `max`, with `separator` between them. */
static bool parse_number_pair(const char *text, const char *separator, guint64 max, guint64 numbers[static 2])
{
    g_auto(GStrv) parts = g_strsplit(text, separator, 2);
    return g_strv_length(parts) == 2 &&
           g_ascii_string_to_unsigned(parts[0], 10, 0, max, &numbers[0], nullptr) &&
           g_ascii_string_to_unsigned(parts[1], 10, 0, max, &numbers[1], nullptr);
}

static bool validate_pipeline(const struct settings *settings, struct pipeline_settings *section,
                              GError **error)
{
    guint64 time[2];
    REQUIRE(parse_number_pair(section->day_start, ":", 59, time) && time[0] < 24, "day_start",
            "must be a time of day such as 03:00, not \"%s\"", section->day_start);
    section->day_start_us = (int64_t)(time[0] * 60 + time[1]) * 60 * SECOND_US;
    REQUIRE(!section->currency || g_regex_match_simple("^[A-Za-z]{3}$", section->currency, G_REGEX_RAW, 0),
            "currency", "must be a three-letter code such as EUR, not \"%s\"", section->currency);
    REQUIRE(section->currency || !settings_find(settings->dimensions, "rates"), "currency",
            "is missing: [dimension rates] gives rates to the chain's currency");
    REQUIRE(section->shards >= 1 && section->shards <= SHARDS_MAX, "shards", "must be from 1 to %d",
            SHARDS_MAX);
    REQUIRE(section->workers.max <= WORKERS_MAX, "workers", "must be at most %d", WORKERS_MAX);
    REQUIRE(section->trigger >= 1000, "trigger", "must be at least 1ms");
    REQUIRE(section->window >= SECOND_US && section->window % SECOND_US == 0 && DAY_US % section->window == 0,
            "window", "must be whole seconds that divide a day, such as 15m, 1h or 1d");
    REQUIRE(!section->retention || section->retention >= 31 * DAY_US, "retention",
            "must be at least 31d, which velocity needs");
    REQUIRE(!ini_find(settings->ini, "pipeline", "memory") || section->memory >= 32 << 20, "memory",
            "must be at least 32M");
    REQUIRE(!section->backup_to || section->backup_to[0] == '/' ||
                g_str_has_prefix(section->backup_to, "gs://"),
            "backup_to", "must be a directory or a gs:// prefix");
    REQUIRE(section->backup_every >= SECOND_US, "backup_every", "must be at least 1s");
    REQUIRE(section->backup_keep >= 1, "backup_keep", "must be at least 1");
    return true;
}

static bool validate_source(const struct settings *settings, const struct source_settings *section,
                            GError **error)
{
    struct timestamp time;
    REQUIRE(strcmp(section->start, "earliest") == 0 || strcmp(section->start, "latest") == 0 ||
                timestamp_parse(text_from_string(section->start), &time),
            "start", "must be earliest, latest or a time such as 2026-10-31T10:00:00Z, not \"%s\"",
            section->start);
    REQUIRE(section->until.us == TIME_NONE || section->from.us < section->until.us, "until",
            "must be later than \"from\"");
    REQUIRE(!section->fill_down_key || section->fill_down, "fill_down_key", "needs \"fill_down\"");
    REQUIRE(!section->fill_down || section->kind == SOURCE_FILE, "fill_down", "applies only to CSV files");
    REQUIRE(!section->updates_ttl || source_has_updates(section), "updates_ttl", "needs updates = on");
    REQUIRE(section->kind == SOURCE_KAFKA || settings->slice_count == 1, "kind",
            "must be kafka when [cluster] has more than one slice: slices share Kafka partitions, not files");
    return true;
}

static bool validate_dimension(const struct settings *settings, const struct dimension_settings *section,
                               GError **error)
{
    static const char *const names[] = {"stores", "categories", "products", "rates", nullptr};
    g_autofree char *advice = suggest_word(section->section.name, "", names);
    REQUIRE(g_strv_contains(names, section->section.name), section->section.name, "is not a dimension; %s",
            advice);
    REQUIRE(!section->fill_down_key || section->fill_down, "fill_down_key", "needs \"fill_down\"");
    REQUIRE(!section->fill_down || section->path, "fill_down", "applies only to a CSV file");
    REQUIRE(!section->path != !section->brokers, "path", "or else \"brokers\" must be given, and not both");
    REQUIRE(!section->brokers == !section->topics, "topics", "and \"brokers\" go together");
    return true;
}

static bool validate_sink(const struct settings *settings, const struct sink_settings *section,
                          GError **error)
{
    REQUIRE(
        section->mode != MODE_APPEND || settings->pipeline->late == LATE_DROP, "mode",
        "can be append only with late = drop in [pipeline]: a late event would change a row already sent");
    REQUIRE(section->kind == SINK_FILE || g_utf8_validate(section->prefix, -1, nullptr), "prefix",
            "is not UTF-8 text");
    REQUIRE(g_utf8_validate(section->location ?: "", -1, nullptr), "location", "is not UTF-8 text");
    return true;
}

static bool validate_cluster(struct settings *settings, const struct cluster_settings *section,
                             GError **error)
{
    guint64 slice[2] = {1, 1};
    REQUIRE(!section || (parse_number_pair(section->slice, "/", SLICES_MAX, slice) && slice[0] >= 1 &&
                         slice[0] <= slice[1]),
            "slice", "must be K/N with 1 <= K <= N <= %d, such as 1/4, not \"%s\"", SLICES_MAX,
            section->slice);
    settings->slice_index = slice[0] - 1;
    settings->slice_count = slice[1];
    return true;
}

bool settings_validate(struct settings *settings, GError **error)
{
    bool is_valid = validate_pipeline(settings, settings->pipeline, error) &&
                    validate_cluster(settings, settings->cluster, error);
    for (guint i = 0; is_valid && i < settings->sources->len; i++)
        is_valid = validate_source(settings, settings->sources->pdata[i], error);
    for (guint i = 0; is_valid && i < settings->dimensions->len; i++)
        is_valid = validate_dimension(settings, settings->dimensions->pdata[i], error);
    for (guint i = 0; is_valid && i < settings->sinks->len; i++)
        is_valid = validate_sink(settings, settings->sinks->pdata[i], error);
    return is_valid;
}
