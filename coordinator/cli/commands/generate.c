/* tillring generate: seeded events, to standard output or Kafka. */
#include <stdio.h>
#include <unistd.h>

#include "coordinator/cli/commands/command.h"
#include "coordinator/cli/commands/option.h"
#include "coordinator/cli/generator/output.h"
#include "coordinator/cli/generator/schema_encoder.h"
#include "coordinator/cli/generator/uniform_workload.h"

constexpr int COUNT_DEFAULT = 1000;
constexpr int NAMES_MAX = 1000000;
constexpr int SLEEP_MIN_US = 2000;

static struct {
    gint64 count, seed, rate;
    int stores, categories, products, schema_id;
    const char *shape, *format, *start, *span, *disorder, *part, *dimensions, *brokers, *topic;
    const char *token_file, *token_command, *token_provider, *schema;
    char **properties;
    gboolean shuffled, mixed, local_times, skus_only;
    double hot_share, duplicate_share;
} option_values = {.count = -1,
                   .seed = 1,
                   .stores = 2000,
                   .categories = 50,
                   .products = 100000,
                   .shape = "lines",
                   .format = "json",
                   .disorder = "5s",
                   .part = "1/1"};

#define OPTION(name, type, field, help, placeholder)                                                         \
    {name, 0, 0, G_OPTION_ARG_##type, &option_values.field, help, placeholder}
static const GOptionEntry options[] = {
    OPTION("count", INT64, count, "Events in all (default 1000; with --rate, no end)", "N"),
    OPTION("seed", INT64, seed, "The same seed and options give the same bytes (default 1)", "N"),
    OPTION("shape", STRING, shape, "lines (about 170 bytes; the default) or receipts (about 4.3 KB)",
           "SHAPE"),
    OPTION("format", STRING, format, "json (the default), msgpack, csv, avro or protobuf", "FORMAT"),
    OPTION("schema", FILENAME, schema, "Also write the .avsc or .proto file of avro or protobuf", "FILE"),
    OPTION("schema-id", INT, schema_id, "Prefix each Kafka message with this id from a schema registry", "N"),
    OPTION("stores", INT, stores, "Stores (default 2000)", "N"),
    OPTION("categories", INT, categories, "Categories (default 50)", "N"),
    OPTION("products", INT, products, "Products (default 100000)", "N"),
    OPTION("start", STRING, start, "The first event time (default 2026-10-31T10:00:00Z; with --rate, now)",
           "TIME"),
    OPTION("span", STRING, span, "Event time covered (default 3h); with --rate, how long to run", "DURATION"),
    OPTION("disorder", STRING, disorder,
           "How far an event's time may lag its position in the output (default 5s)", "DURATION"),
    OPTION("shuffled", NONE, shuffled, "Draw each time from the whole span", nullptr),
    OPTION("rate", INT64, rate, "Send this many events a second, live", "N"),
    OPTION("mixed", NONE, mixed, "Vary key order, spacing and optional fields", nullptr),
    OPTION("local-times", NONE, local_times, "Write times on each store's clock, in ten zones", nullptr),
    OPTION("skus-only", NONE, skus_only, "Leave the category to the products dimension", nullptr),
    OPTION("dimensions", FILENAME, dimensions, "Also write stores.csv, categories.csv and products.csv",
           "DIR"),
    OPTION("hot-store", DOUBLE, hot_share, "Give the first store this share of the events, from 0 to 1",
           "SHARE"),
    OPTION("duplicates", DOUBLE, duplicate_share, "Make this share of the events repeats, from 0 to 0.9",
           "SHARE"),
    OPTION("part", STRING, part, "Write only the Kth of N consecutive parts", "K/N"),
    OPTION("brokers", STRING, brokers, "Send to Kafka, keyed by store", "HOST:PORT"),
    OPTION("topic", STRING, topic, "The topic to send to", "NAME"),
    OPTION("kafka", STRING_ARRAY, properties, "A librdkafka property, such as compression.codec=lz4",
           "KEY=VALUE"),
    OPTION("token-file", FILENAME, token_file, "A file that holds the OAUTHBEARER token", "PATH"),
    OPTION("token-command", FILENAME, token_command, "A shell command that prints the OAUTHBEARER token",
           "COMMAND"),
    OPTION("token-provider", STRING, token_provider, "Take OAUTHBEARER tokens from Google credentials",
           "google"),
    {},
};

struct generate_job {
    struct uniform_workload workload;
    struct event_encoding encoding;
    int64_t first_index, end_index;
};

static bool parse_choice(const char *option, const char *word, const char *choices, int *choice,
                         GError **error)
{
    g_auto(GStrv) words = g_strsplit(choices, ", ", 0);
    for (*choice = 0; words[*choice]; ++*choice)
        if (strcmp(word, words[*choice]) == 0)
            return true;
    return error_set(error, "--%s is \"%s\", but must be one of %s", option, word, choices);
}

static bool parse_encoding(struct generate_job *job, GError **error)
{
    int format, receipts;
    if (!parse_choice("format", option_values.format, "json, msgpack, csv, avro, protobuf", &format, error) ||
        !parse_choice("shape", option_values.shape, "lines, receipts", &receipts, error))
        return false;
    if (format == ENCODING_CSV && (receipts || option_values.mixed || option_values.brokers))
        return error_set(error, "--format csv cannot go with --shape receipts, --mixed or --brokers");
    job->workload.receipts = receipts;
    job->encoding = (struct event_encoding){format,
                                            option_values.mixed,
                                            option_values.local_times,
                                            option_values.skus_only,
                                            .receipts = receipts,
                                            .schema_id = option_values.schema_id};
    if ((option_values.schema || option_values.schema_id) && !encoding_has_schema(&job->encoding))
        return error_set(error, "--schema and --schema-id need --format avro or protobuf");
    if (option_values.schema_id && !option_values.brokers)
        return error_set(error, "--schema-id needs --brokers");
    return option_check_range("schema-id", option_values.schema_id, 0, INT32_MAX, error);
}

static bool parse_times(struct generate_job *job, GError **error)
{
    struct uniform_workload *workload = &job->workload;
    struct timestamp start = {.us = g_get_real_time()};
    const char *start_text = option_values.start ? option_values.start : "2026-10-31T10:00:00Z";
    if ((option_values.start || !option_values.rate) &&
        !timestamp_parse(text_from_string(start_text), &start))
        return error_set(error, "--start is \"%s\", but must be a time such as 2026-10-31T10:00:00Z",
                         start_text);
    if (!option_parse_duration("span", option_values.span ? option_values.span : "3h", &workload->span_us,
                               error) ||
        !option_parse_duration("disorder", option_values.disorder, &workload->disorder_us, error))
        return false;
    if (start.us < workload->disorder_us)
        return error_set(error, "--start and --disorder reach back before 1970");
    workload->start_us = start.us;
    job->end_index = option_values.count >= 0 ? option_values.count
                     : option_values.rate     ? INT64_MAX
                                              : COUNT_DEFAULT;
    workload->span_events = MAX(job->end_index, 1);
    if (option_values.rate) {
        if (option_values.span)
            job->end_index =
                (int64_t)MIN(job->end_index, (__int128)option_values.rate * workload->span_us / SECOND_US);
        workload->span_us = SECOND_US;
        workload->span_events = option_values.rate;
    }
    return true;
}

static bool parse_part(struct generate_job *job, GError **error)
{
    g_auto(GStrv) numbers = g_strsplit(option_values.part, "/", 2);
    int64_t part, parts;
    if (g_strv_length(numbers) != 2 || count_parse(numbers[0], &part) || count_parse(numbers[1], &parts) ||
        part < 1 || part > parts)
        return error_set(error, "--part is \"%s\", but must be like 3/16, from 1/N to N/N",
                         option_values.part);
    if (option_values.rate && (parts > 1 || option_values.shuffled))
        return error_set(error, "--rate cannot go with --part or --shuffled");
    job->first_index = (int64_t)((__int128)job->end_index * (part - 1) / parts);
    job->end_index = (int64_t)((__int128)job->end_index * part / parts);
    return true;
}

static bool parse_options(struct generate_job *job, GError **error)
{
    job->workload = (struct uniform_workload){.seed = option_values.seed,
                                              .shuffled = option_values.shuffled,
                                              .hot_share = option_values.hot_share,
                                              .duplicate_share = option_values.duplicate_share};
    if (option_values.token_provider && strcmp(option_values.token_provider, "google") != 0)
        return error_set(error, "--token-provider must be google, not \"%s\"", option_values.token_provider);
    bool has_kafka_option = option_values.properties || option_values.token_file ||
                            option_values.token_command || option_values.token_provider;
    if (!option_values.brokers != !option_values.topic || (has_kafka_option && !option_values.brokers))
        return error_set(error, "sending to Kafka needs both --brokers and --topic");
    for (char **property = option_values.properties; property && *property; property++)
        if (!strchr(*property, '='))
            return error_set(error, "--kafka takes KEY=VALUE");
    return (option_values.count == -1 ||
            option_check_range("count", (double)option_values.count, 0, 1e14, error)) &&
           option_check_range("rate", (double)option_values.rate, 0, 1e9, error) &&
           option_check_range("stores", option_values.stores, 1, NAMES_MAX, error) &&
           option_check_range("categories", option_values.categories, 1, NAMES_MAX, error) &&
           option_check_range("products", option_values.products, option_values.categories, CHAIN_SKUS,
                              error) &&
           option_check_range("hot-store", option_values.hot_share, 0, 1, error) &&
           option_check_range("duplicates", option_values.duplicate_share, 0, 0.9, error) &&
           parse_encoding(job, error) && parse_times(job, error) && parse_part(job, error);
}

static struct event_output *open_output(const struct generate_job *job, const struct chain *chain,
                                        GError **error)
{
    if (!option_values.brokers)
        return event_output_open_file(STDOUT_FILENO, "standard output", &job->encoding, chain);
    size_t count = option_values.properties ? g_strv_length(option_values.properties) : 0;
    g_autofree struct pair *pairs = g_new(struct pair, count);
    for (size_t i = 0; i < count; i++) {
        char *value = option_values.properties[i];
        pairs[i].key = strsep(&value, "=");
        pairs[i].value = value;
    }
    struct kafka_connection connection = {option_values.brokers,
                                          {pairs, count},
                                          option_values.token_file,
                                          option_values.token_command,
                                          option_values.token_provider ? TOKEN_PROVIDER_GOOGLE
                                                                       : TOKEN_PROVIDER_NONE};
    return event_output_open_kafka(&connection, option_values.topic, &job->encoding, chain, error);
}

static void send_events(struct generate_job *job, const struct chain *chain, struct event_output *output)
{
    if (option_values.rate && !option_values.start)
        job->workload.start_us = g_get_real_time(); /* exclude the time spent connecting to Kafka */
    const int64_t clock_offset_us = job->workload.start_us - g_get_monotonic_time();
    struct simulated_event event;
    for (int64_t index = job->first_index; index < job->end_index && !event_output_has_failed(output);
         index++) {
        int64_t early_us = option_values.rate ? uniform_workload_get_time_us(&job->workload, index) -
                                                    clock_offset_us - g_get_monotonic_time()
                                              : 0;
        if (early_us > 0) {
            event_output_flush(output);
            g_usleep(MAX(early_us, SLEEP_MIN_US));
        }
        uniform_workload_generate_event(&job->workload, chain, index, &event);
        event_output_send(output, &event);
    }
}

static enum exit_status run(const struct invocation *)
{
    GError *error = nullptr;
    struct generate_job job = {};
    if (!parse_options(&job, &error))
        return command_fail(EXIT_USAGE, error);
    g_autoptr(Chain) chain = chain_new(option_values.stores, option_values.categories, option_values.products,
                                       option_values.local_times ? CHAIN_ZONES : 0);
    if (option_values.dimensions && !chain_write_dimensions(chain, option_values.dimensions, &error))
        return command_fail(EXIT_FAILED, error);
    g_autofree char *schema = option_values.schema ? schema_encoder_format_schema(&job.encoding) : nullptr;
    if (schema && !g_file_set_contents(option_values.schema, schema, -1, &error))
        return command_fail(EXIT_FAILED, error);
    struct event_output *output = open_output(&job, chain, &error);
    if (!output)
        return command_fail(EXIT_USAGE, error);
    send_events(&job, chain, output);
    return event_output_close(output, &error) ? EXIT_DONE : command_fail(EXIT_FAILED, error);
}

const struct command command_generate = {
    .name = "generate",
    .summary = "Write seeded sample events to standard output or Kafka",
    .options = options,
    .run = run,
};
