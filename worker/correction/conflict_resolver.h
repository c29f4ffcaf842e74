/* Decides between the records of a transaction: corrects the batch by each update that wins, and moves the
 * others from `counted` to `duplicate` or to a `late` reject. */
#pragma once

#include "worker/correction/corrector.h"
#include "worker/transactions/appender.h"

/* The caller sets the first two members, and zeroes the others. */
struct conflict_resolver {
    struct corrector *corrector;
    struct transaction_appender *appender;

    struct buffer members;  /* of the current group */
    struct buffer sequence; /* pointers to the members that apply to the current key */
    struct buffer moved_contribution;
};

/* A group must have every update and stored transaction that one of its updates concerns.  It may have more.
 */
void conflict_resolver_add_stored(struct conflict_resolver *resolver, const struct transaction *stored,
                                  struct index_entry entry);
void conflict_resolver_add_update(struct conflict_resolver *resolver, const struct update_header *update,
                                  struct text origin);

/* Resolves the group, and starts the next. */
void conflict_resolver_resolve(struct conflict_resolver *resolver);

void conflict_resolver_free(struct conflict_resolver *resolver);
