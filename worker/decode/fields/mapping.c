/* Validates and compiles the settings that describe a source's events. */
#include "worker/decode/fields/mapping.h"

#include "common/input/csv.h"
#include "common/input/spelling.h"
#include "worker/decode/fields/field_settings.h"

/* In the order of enum meaning. */
static const char *const meaning_names[] = {"sale",      "inventory", "footfall", "return", "void",
                                            "stock_out", "cancel",    "ignore",   nullptr};

const char *mapping_get_column(const struct mapping *mapping, enum field field)
{
    return mapping->paths[field] ? bindings_strip_root(mapping->paths[field], SCOPE_EVENT) : nullptr;
}

enum meaning mapping_find_meaning(const struct mapping *mapping, struct text word)
{
    /* Folding ASCII needs no allocation. */
    char lower[64];
    bool ascii = word.size < sizeof lower;
    for (size_t i = 0; ascii && i < word.size; i++) {
        lower[i] = (char)(word.bytes[i] | (g_ascii_isupper(word.bytes[i]) ? 0x20 : 0));
        ascii = (uint8_t)lower[i] < 0x80;
    }
    lower[ascii ? word.size : 0] = '\0';
    g_autofree char *folded = ascii ? nullptr : g_utf8_casefold(word.bytes, (gssize)word.size);
    const char *const *name = g_hash_table_lookup(mapping->meanings, ascii ? lower : folded);
    return name ? (enum meaning)(name - meaning_names) : MEANING_UNKNOWN;
}

bool mapping_is_lookup_error(const struct mapping *mapping, struct text text)
{
    return text_is_lookup_error(text) && null_values_contain(mapping->source->null_values, text);
}

bool mapping_is_null_cell(const struct mapping *mapping, uint8_t slot, struct text cell)
{
    /* "#N/A" is left to the field readers, since it is absent as a name but invalid as a number. */
    struct text word = text_trim(cell);
    if (!csv_field_is_null(cell, mapping->source->null_values) || text_is_lookup_error(word))
        return false;
    /* A word that `skip` or a `type.` key lists keeps that meaning. */
    for (size_t i = 0; i < mapping->skip_rule_count; i++)
        if (mapping->skip_rules[i].slot == slot && skip_rule_matches(&mapping->skip_rules[i], word))
            return false;
    return slot != mapping->slots[FIELD_TYPE] || mapping_find_meaning(mapping, word) == MEANING_UNKNOWN;
}

static void compile_null_values(struct mapping *mapping)
{
    for (char **value = mapping->source->null_values; value && *value; value++) {
        mapping->may_start_null[(uint8_t)**value] = true;
        mapping->may_start_null[' '] = mapping->may_start_null['\t'] = true;
    }
}

static void add_word(struct mapping *mapping, const char *word, int meaning)
{
    g_hash_table_insert(mapping->meanings, g_utf8_casefold(word, -1), (void *)&meaning_names[meaning]);
}

static bool add_words(struct mapping *mapping, const struct settings *settings, const struct pair *pair,
                      GError **error)
{
    g_autofree char *key = g_strconcat("type.", pair->key, nullptr);
    int meaning = find_word(pair->key, meaning_names);
    if (meaning < 0) {
        g_autofree char *suggestion = suggest_word(pair->key, "type.", meaning_names);
        return REFUSE(key, "is not a type; %s", suggestion);
    }
    if (!g_utf8_validate(pair->value, -1, nullptr))
        return REFUSE(key, "is not in UTF-8");
    if (meaning == MEANING_CANCEL && *pair->value && !mapping->has_updates)
        return REFUSE(key,
                      "needs updates = on; for events that repeat the amounts to take back, use type.void");
    g_auto(GStrv) words = g_strsplit(pair->value, ",", -1);
    for (char **word = words; *word; word++) {
        enum meaning earlier = mapping_find_meaning(mapping, text_from_string(g_strstrip(*word)));
        if (earlier != MEANING_UNKNOWN && (int)earlier != meaning)
            return REFUSE(key, "has \"%s\", which is also under \"type.%s\"", *word, meaning_names[earlier]);
        if (meaning == MEANING_IGNORE && strcmp(*word, "*") == 0)
            mapping->ignores_unknown_types = true;
        else if (**word)
            add_word(mapping, *word, meaning);
    }
    return true;
}

static bool compile_types(struct mapping *mapping, const struct settings *settings, GError **error)
{
    const struct map *types = &mapping->source->type;
    for (size_t i = 0; i < types->count; i++)
        if (*types->pairs[i].key && !add_words(mapping, settings, &types->pairs[i], error))
            return false;
    /* Built-in words are added last, so that "type.ignore = footfall" overrides one. */
    for (int meaning = MEANING_SALE; meaning <= MEANING_FOOTFALL; meaning++)
        if (mapping_find_meaning(mapping, text_from_string(meaning_names[meaning])) == MEANING_UNKNOWN)
            add_word(mapping, meaning_names[meaning], meaning);

    const char *fallback = map_find(types, "");
    if (!fallback)
        return true;
    g_autofree char *word = g_ascii_strdown(fallback, -1);
    int named = find_word(word, meaning_names);
    mapping->default_meaning = named >= 0 ? (enum meaning)named
                               : g_utf8_validate(word, -1, nullptr)
                                   ? mapping_find_meaning(mapping, text_from_string(word))
                                   : MEANING_UNKNOWN;
    if (mapping->default_meaning == MEANING_CANCEL && !mapping->has_updates)
        return REFUSE("type", "cannot be \"%s\" without updates = on", fallback);
    g_autofree char *suggestion = suggest_word(word, "", meaning_names);
    return mapping->default_meaning != MEANING_UNKNOWN ||
           REFUSE("type", "cannot be \"%s\"; %s", fallback, suggestion);
}

static struct amount_scale make_scale(struct number factor)
{
    struct amount_scale scale = {.factor = factor};
    if (factor.exponent < -DECIMAL_PLACES ||
        !number_round(&factor, DECIMAL_PLACES, &scale.fixed_point_factor))
        scale.fixed_point_factor = 0;
    return scale;
}

static struct amount_scale make_power_scale(int exponent)
{
    return make_scale((struct number){.count = 1, .exponent = exponent, .digits = {1}});
}

static bool compile_scale(struct mapping *mapping, const struct settings *settings, GError **error)
{
    const char *text = mapping->source->amount_scale;
    mapping->is_scaled = text != nullptr;
    if (text && g_ascii_strcasecmp(text, "minor") == 0) {
        mapping->has_minor_scale = true;
        for (int places = 0; places <= MINOR_PLACES_MAX; places++)
            mapping->minor_scales[places] = make_power_scale(-places);
        mapping->scale = make_power_scale(MINOR_GUARD_PLACES);
        mapping->scale.truncates = true;
        return true;
    }
    struct number factor;
    if (number_parse(text_from_string(text ? text : "1"), MARK_AUTO, &factor) || factor.count == 0)
        return REFUSE("amount_scale", "must be a number other than 0, such as 0.01, or minor, not \"%s\"",
                      text);
    mapping->scale = make_scale(factor);
    return true;
}

static gboolean is_line_meaning(void *, void *name, void *)
{
    return name == &meaning_names[MEANING_RETURN] || name == &meaning_names[MEANING_IGNORE];
}

bool mapping_compile(struct mapping *mapping, const struct settings *settings,
                     const struct source_settings *source, GError **error)
{
    *mapping = (struct mapping){
        .source = source,
        .has_updates = source_has_updates(source),
        .root = path_new(nullptr),
        .meanings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
        .default_meaning = MEANING_SALE,
        .mark = source->decimal,
        .has_daily_windows = settings->pipeline->window == DAY_US,
    };
    bindings_init(&mapping->bindings);
    if (source->time_format && !time_format_is_valid(source->time_format))
        return REFUSE("time_format",
                      "must be a strptime format, such as %%d/%%m/%%Y %%H:%%M, or excel, epoch_days or "
                      "local_epoch, not \"%s\"",
                      source->time_format);
    if (source->kind == SOURCE_KAFKA && source->format == FORMAT_CSV && !source->columns)
        return REFUSE("format", "is csv, which from Kafka needs \"columns\": a message has no header");
    if (!compile_types(mapping, settings, error) || !compile_scale(mapping, settings, error) ||
        !field_settings_compile(mapping, settings,
                                g_hash_table_find(mapping->meanings, is_line_meaning, nullptr), error))
        return false;
    compile_null_values(mapping);
    time_layout_compile(&mapping->time_layout, source->time_format);
    mapping->has_default_time = !source->time_format && mapping->slots[FIELD_DATE] == SLOT_EMPTY;
    mapping->has_line_rules[false] = mapping->line_where_slot != SLOT_EMPTY ||
                                     mapping->is_explicit[FIELD_LINE_TYPE] || mapping->custom_field_count;
    mapping->has_line_rules[true] = mapping->has_line_rules[false] || mapping->has_several_lists ||
                                    mapping->skip_rule_count || mapping->slots[FIELD_LINE_TYPE] != SLOT_EMPTY;
    mapping->is_plain = !mapping->has_line_rules[true] && !mapping_needs_resolution(mapping) &&
                        !mapping->bindings.expressions->len && !mapping->has_minor_scale &&
                        !mapping->has_updates;
    return true;
}

void mapping_clear(struct mapping *mapping)
{
    for (int slot = 0; slot < SLOTS_MAX; slot++)
        g_free(mapping->slot_paths[slot]);
    path_free(mapping->root);
    g_hash_table_unref(mapping->meanings);
    g_free(mapping->skip_rules);
    g_free(mapping->custom_fields);
    bindings_clear(&mapping->bindings);
}
