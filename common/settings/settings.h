/* The settings in force.  Each key is declared once, in its section's .def file; the fields below, the
 * checks, the `settings` command and the reference page all come from there. */
#pragma once

#include "common/settings/ini.h"
#include "common/settings/value.h"

constexpr int WORKERS_MAX = 64;
constexpr int SHARDS_MAX = 256;
constexpr int SECTION_NAME_MAX = 64;

/* The words of each choice, in the order of its ONE_OF().  Explicit values are stored: never renumber them.
 */
enum late_policy { LATE_CORRECT, LATE_DROP };
enum io_uring_use { IO_URING_ON, IO_URING_OFF };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };
enum source_kind { SOURCE_FILE, SOURCE_KAFKA };
enum file_identity { FILE_IDENTITY_CONTENT, FILE_IDENTITY_PATH };
enum overlap_policy { OVERLAP_REFUSE, OVERLAP_COUNT };
enum token_provider { TOKEN_PROVIDER_NONE, TOKEN_PROVIDER_GOOGLE };
enum gap_policy { GAP_STOP, GAP_SKIP };
enum format {
    FORMAT_AUTO = 0,
    FORMAT_JSON = 1,
    FORMAT_MSGPACK = 2,
    FORMAT_CSV = 3,
    FORMAT_AVRO = 4,
    FORMAT_PROTOBUF = 5
};
enum envelope { ENVELOPE_NONE, ENVELOPE_CONNECT, ENVELOPE_DEBEZIUM };
enum updates_use { UPDATES_OFF, UPDATES_ON };
enum baseline { BASELINE_30D = 0, BASELINE_WEEKDAY = 1 };
enum table_input {
    TABLE_FROM_LINES = 0,
    TABLE_FROM_RECEIPTS = 1,
    TABLE_FROM_INVENTORY = 2,
    TABLE_FROM_FOOTFALL = 3
};
enum table_scope { TABLE_PER_STORE = 0, TABLE_PER_CHAIN = 1 };
enum decimal_mark { MARK_AUTO, MARK_POINT, MARK_COMMA };
enum csv_escape { ESCAPE_DOUBLE, ESCAPE_BACKSLASH };
enum sink_kind { SINK_BIGQUERY = 0, SINK_POSTGRES = 1, SINK_KAFKA = 2, SINK_FILE = 3 };
enum sink_mode { MODE_UPDATE = 0, MODE_APPEND = 1 };

/* The first member of every section's struct. */
struct section {
    const char *title; /* "source tills", as in the file */
    const char *name;  /* "tills" */
};

#define SETTING(key, type, ...) value_##type key;
struct pipeline_settings {
    struct section section;
#include "common/settings/pipeline.def"
    int64_t day_start_us; /* parsed from `day_start` */
};
struct source_settings {
    struct section section;
#include "common/settings/source.def"
};
struct dimension_settings {
    struct section section;
#include "common/settings/dimension.def"
};
struct sink_settings {
    struct section section;
#include "common/settings/sink.def"
};
struct web_settings {
    struct section section;
#include "common/settings/web.def"
};
struct table_settings {
    struct section section;
#include "common/settings/table.def"
};
struct cluster_settings {
    struct section section;
#include "common/settings/cluster.def"
};
#undef SETTING

struct settings {
    GPtrArray *ini; /* the INI entries; every string points into these or into `owned` */
    struct pipeline_settings *pipeline;
    struct web_settings *web;         /* nullptr without the section */
    struct cluster_settings *cluster; /* likewise */
    GPtrArray *sources, *dimensions, *sinks, *tables;

    uint32_t slice_index, slice_count; /* parsed from `slice`; 0 and 1 without [cluster] */

    /* Paths from the command line, which replace the single source's own; "-" is standard input. */
    GPtrArray *paths;
    GPtrArray *owned;
};

/* Takes ownership of `ini`.  The error names the location and, for an unknown key, suggests valid keys. */
struct settings *settings_parse(GPtrArray *ini, GError **error);
void settings_free(struct settings *settings);
typedef struct settings Settings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* Checks ranges and rules between settings, and fills the parsed members.  settings_parse() calls it. */
[[nodiscard]] bool settings_validate(struct settings *settings, GError **error);

static inline bool source_has_updates(const struct source_settings *source)
{
    return source->updates == UPDATES_ON || source->envelope == ENVELOPE_DEBEZIUM;
}

/* Sets *error to "LOCATION: KEY in [SECTION] " followed by the formatted text, and returns false. */
bool settings_set_error(const struct settings *settings, const struct section *section, const char *key,
                        GError **error, const char *format, ...) G_GNUC_PRINTF(5, 6);

/* The source, dimension or sink of that name, or nullptr. */
void *settings_find(const GPtrArray *sections, const char *name);

/* Returns a hash of the settings that determine a source's input and how its bytes are decoded. */
uint64_t settings_get_source_fingerprint(const struct settings *settings,
                                         const struct source_settings *source);

/* The declarations themselves. */

enum setting_flag {
    SETTING_REQUIRED = 1 << 0,
    SETTING_OPTIONAL = 1 << 1, /* may be "off", "none" or "forever" */
    SETTING_FIXED = 1 << 2,    /* cannot change once the state exists */
    SETTING_SECRET = 1 << 3,
    SETTING_MAPPING = 1 << 4, /* decides how bytes become events */
};
#define FOR_KIND(kind) (1 << 8 << (kind))

struct setting {
    const char *key, *default_value, *description;
    enum value_type type;
    size_t offset;
    unsigned flags;
    const char *const *choices;
};

struct section_type {
    const char *word; /* "source" */
    bool is_named;
    size_t size;
    const struct setting *settings; /* ends with a nullptr key */
};

extern const struct section_type section_types[]; /* ends with a nullptr word */

const struct section_type *section_type_find(const char *title);

/* Returns false for a key that belongs to another kind of source or sink. */
bool setting_applies(const struct setting *setting, const struct section *section);

/* Returns the declaration of the entry's key, or nullptr. */
const struct setting *setting_find(const struct ini_entry *entry);

/* The entry's value as it may be printed: secrets are hidden, and ${NAME} is left as written. */
const char *setting_get_display_value(const struct ini_entry *entry);
