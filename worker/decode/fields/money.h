/* Numbers as accounting software and spreadsheets format them: with a currency, or with the sign in
 * parentheses or at the end.  number.c parses the digits. */
#pragma once

#include "worker/decode/fields/number.h"

/* number_parse(), for text that may be formatted.  A currency is accepted only if `is_money`. */
const char *money_parse(struct text text, enum decimal_mark setting, bool is_money, struct number *out);

/* What one value shows of its file's decimal mark.  Later members take precedence over earlier ones. */
enum mark_evidence {
    EVIDENCE_NONE,      /* an integer, or not a number */
    EVIDENCE_AMBIGUOUS, /* such as 1.299, whose point would group thousands if the mark were a comma */
    EVIDENCE_POINT,
    EVIDENCE_COMMA,
};

enum mark_evidence money_get_mark_evidence(struct text text);
