/* Integer fields of stored records.  A record is a MessagePack array, in the order of an explicit field list,
 * so the layout of a C struct is never part of a stored format.
 *
 * To extend a record, append the field to its list and raise the format's version.  An array from an older
 * version is shorter: the fields that it lacks keep the values that they had before the call. */
#pragma once

#include "common/base/pack.h"

static inline void pack_field_list(struct buffer *out, const int64_t *const *fields, size_t field_count)
{
    pack_array(out, field_count);
    for (size_t i = 0; i < field_count; i++)
        pack_int(out, *fields[i]);
}

static inline void unpack_field_list(struct unpacker *in, int64_t *const *fields, size_t field_count)
{
    size_t stored_count = unpack_array(in);
    if (stored_count > field_count)
        unpacker_fail(in);
    for (size_t i = 0; i < stored_count && !in->failed; i++)
        *fields[i] = unpack_int(in);
}

#define FIELD_LIST(type, ...) (type *[]){__VA_ARGS__}, G_N_ELEMENTS(((type *[]){__VA_ARGS__}))

/* The arguments after the first are pointers to int64_t. */
#define pack_fields(out, ...) pack_field_list(out, FIELD_LIST(const int64_t, __VA_ARGS__))
#define unpack_fields(in, ...) unpack_field_list(in, FIELD_LIST(int64_t, __VA_ARGS__))

/* As above, for an array that a stored enum indexes: a new enum value is a new trailing element. */
static inline void pack_int_array(struct buffer *out, const int64_t *values, size_t count)
{
    pack_array(out, count);
    for (size_t i = 0; i < count; i++)
        pack_int(out, values[i]);
}

static inline void unpack_int_array(struct unpacker *in, int64_t *values, size_t capacity)
{
    size_t stored_count = unpack_array(in);
    if (stored_count > capacity)
        unpacker_fail(in);
    for (size_t i = 0; i < stored_count && !in->failed; i++)
        values[i] = unpack_int(in);
}
