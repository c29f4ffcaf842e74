/* Collects evidence on whether a mapping fits a new source's first events. */
#pragma once

#include <jansson.h>

#include "worker/decode/fields/field_reader.h"
#include "worker/decode/validation/topic_check.h"

struct mapping_validator;

struct mapping_validator *validator_new(void);
void validator_free(struct mapping_validator *validator);

/* Adds a record whose outcome is set.  The raw fields and `meaning` are used only if `scanned`. */
void validator_add_record(struct mapping_validator *validator, struct field_reader *reader, bool scanned,
                          enum meaning meaning);

/* Adds a decoded event's id.  `lines` is the block's array. */
void validator_add_identity(struct mapping_validator *validator, const struct event *event,
                            const struct event_line *lines);

/* The caller keeps `topics`, and sets its current topic before each block is decoded. */
void validator_set_topic_check(struct mapping_validator *validator, struct topic_check *topics);

/* Adds a whole record, with any envelope, to the paths that `check` and a validation error list. */
typedef void validator_key_lister(struct mapping_validator *validator, struct text record);
validator_key_lister validator_list_json_keys, validator_list_msgpack_keys;

/* Calls `list_keys`, which may be nullptr, for the first few records only. */
void validator_add_keys(struct mapping_validator *validator, validator_key_lister *list_keys,
                        struct text record);
void validator_add_columns(struct mapping_validator *validator, const GPtrArray *columns);

/* Returns {"paths": TEXT, "suggested_settings": [LINE, ...]} for `tillring check`. */
json_t *validator_describe_feed(const struct mapping_validator *validator);

/* Whether a filter has dropped everything so far, and names a path that no event has had. */
bool validator_awaits_filter_path(const struct mapping_validator *validator);

/* See decoder.h. */
char *validator_get_error(const struct mapping_validator *validator, const struct mapping *mapping);
char *validator_get_warning(const struct mapping_validator *validator, const struct mapping *mapping);
bool validator_has_passed(const struct mapping_validator *validator, const struct mapping *mapping);
