/* Converts amounts from their stores' currencies to the chain's, for tables with per = chain. */
#pragma once

#include "common/state/commit.h"
#include "worker/tables/fact.h"

struct chain_converter {
    const char *chain_currency; /* or nullptr */

    /* Without a chain currency there are no rates, so amounts are added only while every store has one
     * currency. */
    const char *first_currency;
    bool has_several_currencies;
    const struct dimensions *examined_dimensions;

    /* The currency that each store's events name, and the currency that each spelling stands for. */
    struct currency_map {
        struct intern_table names;
        GPtrArray *currencies; /* by the name's index */
    } by_store, by_spelling;
};

void chain_converter_init(struct chain_converter *converter, const struct commit *commit);
void chain_converter_clear(struct chain_converter *converter);

/* `amounts` has one for each fact.  An amount with no rate at its time becomes SQL_ERROR. */
void chain_converter_convert_amounts(struct chain_converter *converter, const struct fact_batch *batch,
                                     struct sql_value *amounts);
