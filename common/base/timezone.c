#include "common/base/timezone.h"

#include <glib.h>

constexpr int DAYS_CACHED = 1024;

/* The offsets in force on one UTC day.  No zone changes twice in a day. */
struct zone_day {
    int64_t day_index;
    int64_t change_us; /* TIME_NEVER on most days */
    int32_t before_s, after_s;
};

struct zone {
    char *name;
    GTimeZone *rules;
    struct zone_day days[DAYS_CACHED]; /* GLib searches its transitions one by one */
};

static void zone_free(void *data)
{
    struct zone *zone = data;
    g_time_zone_unref(zone->rules);
    g_free(zone->name);
    g_free(zone);
}

struct zone *zone_find(const char *name)
{
    static GPrivate per_thread = G_PRIVATE_INIT((GDestroyNotify)g_hash_table_unref);
    GHashTable *zones = g_private_get(&per_thread);
    if (!zones)
        g_private_set(&per_thread,
                      zones = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, zone_free));
    struct zone *zone = g_hash_table_lookup(zones, name);
    if (zone)
        return zone;

    /* GLib also takes paths, and POSIX rules, in which "UTC+2" is two hours west. */
    bool is_name_or_offset = g_regex_match_simple(
        "^([A-Z][A-Za-z_-]*(/[\\w+-]+)*|[A-Z]ST\\d[A-Z]DT|[+-][\\d:]+)$", name, G_REGEX_RAW, 0);
    GTimeZone *rules = is_name_or_offset ? g_time_zone_new_identifier(name) : nullptr;
    if (!rules)
        return nullptr;
    zone = g_new(struct zone, 1);
    zone->name = g_strdup(name);
    zone->rules = rules;
    for (size_t i = 0; i < DAYS_CACHED; i++)
        zone->days[i].day_index = TIME_NONE;
    g_hash_table_insert(zones, zone->name, zone);
    return zone;
}

const char *zone_get_name(const struct zone *zone)
{
    return zone->name;
}

static int32_t get_offset_s(GTimeZone *rules, int64_t seconds)
{
    return g_time_zone_get_offset(rules, g_time_zone_find_interval(rules, G_TIME_TYPE_UNIVERSAL, seconds));
}

[[gnu::noinline]] static void fill_day(struct zone *zone, struct zone_day *day, int64_t day_index)
{
    int64_t before = day_index * 86400 - 1, after = before + 86400;
    *day = (struct zone_day){day_index, TIME_NEVER, get_offset_s(zone->rules, before),
                             get_offset_s(zone->rules, after)};
    if (day->before_s != day->after_s) {
        while (after - before > 1) {
            int64_t middle = before + (after - before) / 2;
            *(get_offset_s(zone->rules, middle) == day->before_s ? &before : &after) = middle;
        }
        day->change_us = after * SECOND_US;
    }
}

static inline const struct zone_day *get_day(struct zone *zone, int64_t us)
{
    int64_t day_index = divide_floor(us, DAY_US);
    struct zone_day *day = &zone->days[day_index & (DAYS_CACHED - 1)];
    if (G_UNLIKELY(day->day_index != day_index))
        fill_day(zone, day, day_index);
    return day;
}

int64_t zone_to_local(struct zone *zone, int64_t us)
{
    const struct zone_day *day = get_day(zone, us);
    return us + (us < day->change_us ? day->before_s : day->after_s) * SECOND_US;
}

int64_t zone_to_instant(struct zone *zone, struct timestamp time)
{
    if (!time.is_local)
        return time.us;
    int64_t by_earlier = time.us - (zone_to_local(zone, time.us - DAY_US) - (time.us - DAY_US));
    if (zone_to_local(zone, by_earlier) == time.us)
        return by_earlier;
    int64_t by_later = time.us - (zone_to_local(zone, time.us + DAY_US) - (time.us + DAY_US));
    return zone_to_local(zone, by_later) == time.us ? by_later : by_earlier;
}

/* The change of offset in [from_us, to_us], which span a day at most, or TIME_NEVER. */
static int64_t find_change_between(struct zone *zone, int64_t from_us, int64_t to_us)
{
    int64_t change_us = get_day(zone, from_us)->change_us;
    if (change_us < from_us || change_us > to_us)
        change_us = get_day(zone, to_us)->change_us;
    return change_us >= from_us && change_us <= to_us ? change_us : TIME_NEVER;
}

/* An offset change starts a window if it moves local time into another window, or to the start of one.  A day
 * whose first hour repeats is still one day. */
static bool change_starts_window(struct zone *zone, int64_t size_us, int64_t day_start_us, int64_t change_us)
{
    int64_t after = zone_to_local(zone, change_us) - day_start_us, start = round_down(after, size_us);
    return start != round_down(zone_to_local(zone, change_us - 1) - day_start_us, size_us) ||
           (start == after && size_us < DAY_US);
}

struct window zone_get_window(struct zone *zone, int64_t size_us, int64_t day_start_us, int64_t us)
{
    int64_t local = zone_to_local(zone, us) - day_start_us;
    int64_t start_us = us - (local - round_down(local, size_us));
    struct window window = {start_us, start_us + size_us};

    int64_t change_us = find_change_between(zone, window.start_us, window.end_us);
    if (G_LIKELY(change_us == TIME_NEVER))
        return window;
    bool starts_window = change_starts_window(zone, size_us, day_start_us, change_us);
    int64_t shift_us = zone_to_local(zone, change_us) - zone_to_local(zone, change_us - 1) - 1;
    if (change_us <= us)
        window.start_us = starts_window ? change_us : window.start_us + shift_us;
    else
        window.end_us = starts_window ? change_us : window.end_us - shift_us;
    return window;
}
