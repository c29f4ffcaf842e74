#include "coordinator/daemon/cluster/consistency.h"

#include "common/base/digest.h"
#include "common/base/json.h"

constexpr size_t STORE_LIST_BYTES_MAX = 150'000; /* JSON escapes can make it six times as large */

static bool affects_rows(const struct ini_entry *entry)
{
    static const char *const keys[] = {"window",  "timezone", "day_start", "baseline", "currency", "late",
                                       "max_age", "dedupe",   "topics",    "updates",  nullptr};
    const struct setting *setting = setting_find(entry);
    return setting && (g_str_has_prefix(entry->section, "table ") || setting->flags & SETTING_MAPPING ||
                       g_strv_contains(keys, setting->key));
}

/* The entries' hashes are added, so their order does not matter. */
int64_t consistency_get_settings_digest(const struct settings *settings)
{
    uint64_t digest = 0;
    for (guint i = 0; i < settings->ini->len; i++) {
        const struct ini_entry *entry = settings->ini->pdata[i];
        if (!entry->key || !affects_rows(entry))
            continue;
        g_autofree char *line = g_strjoin("\n", entry->section, entry->key, entry->value, nullptr);
        digest += digest_text(text_from_string(line));
    }
    return (int64_t)digest;
}

json_t *consistency_list_stores(const struct commit *commit)
{
    json_t *names = json_array();
    size_t size = 0;
    for (uint32_t i = 0; i < commit->stores->len && size < STORE_LIST_BYTES_MAX; i++) {
        struct text name = commit->store_names.texts[i];
        size += name.size + 1;
        json_array_append_new(names, json_stringn(name.bytes, name.size));
    }
    return names;
}

json_t *consistency_find_shared_store(const struct commit *commit, json_t *stores_by_slice)
{
    const char *slice;
    json_t *names, *name;
    size_t index;
    json_object_foreach (stores_by_slice, slice, names)
        json_array_foreach (names, index, name)
            if (commit_find_store(commit, (struct text){json_string_value(name), json_string_length(name)}))
                return json_pack("{sO ss}", "store", name, "slice", slice);
    return json_null();
}
