/* Finds the events in a Kafka message that holds a JSON array or several JSON values.  It only follows
 * brackets and strings: the decoder validates each event. */
#pragma once

#include "common/base/text.h"

/* Such a message is one event, unless it has a newline. */
static inline bool message_looks_like_object(struct text message)
{
    return message.size && message.bytes[0] == '{' && message.bytes[message.size - 1] != ']';
}

/* A quick test that spares nearly every ordinary message a call to message_split(). */
static inline bool message_may_hold_several(struct text message)
{
    return message.size &&
           (!message_looks_like_object(message) || memchr(message.bytes, '\n', message.size - 1));
}

/* Fills `events` with struct text.  Returns false if the message is one event, or is too malformed to split.
 */
[[nodiscard]] bool message_split(struct text message, GArray *events);
