/* Splits an expression into tokens. */
#pragma once

#include "common/base/text.h"

enum token_kind {
    TOKEN_END,
    TOKEN_SYMBOL,   /* an operator, punctuation, or a keyword in upper case */
    TOKEN_FUNCTION, /* a name before "(", in lower case */
    TOKEN_PATH,
    TOKEN_TEXT,
    TOKEN_NUMBER,
};

struct token {
    enum token_kind kind;
    char *value; /* without quotes */
    int column;  /* in characters, from 1 */
};

/* Returns an array of `struct token` that ends with TOKEN_END, or nullptr.  `text` is UTF-8. */
GArray *tokenize_expression(const char *text, GError **error);

/* Returns a new string with standard spacing and quoting, which tokenizes to the same tokens. */
char *format_tokens(const struct token *tokens, size_t token_count);

/* Returns `path` as an expression must spell it, with quotes if it needs them, in a new string. */
char *expression_quote_path(const char *path);
