/* Formatted amounts as the values of SQL expressions.  Each function returns SQL_NUMBER or SQL_ERROR. */
#pragma once

#include "common/schema/expression_value.h"
#include "worker/decode/fields/money.h"

/* `number` was parsed from `text`.  Digits past SCALED_DIGITS_MAX decimal places are dropped. */
struct sql_value sql_convert_exact_number(const struct number *number, struct text text);

/* Parses a dimension's text, to which no source's `decimal` applies. */
struct sql_value sql_parse_money(struct text text);
