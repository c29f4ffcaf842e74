/* Ends the worker's epoch when a Kafka fetch inflates far more than earlier ones predicted.  librdkafka
 * cannot be interrupted while it inflates a response, but replacing the process image stops its threads at
 * once. */
#pragma once

#include "common/kafka/reader.h"
#include "worker/runtime/worker.h"

/* The budget is the worker's share of memory, on top of what the process holds at this call. */
struct fetch_guard memory_guard_init(struct worker *worker);
