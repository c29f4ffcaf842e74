#include "common/schema/expression_lexer.h"

#include "common/base/log.h"

static const char *const keywords[] = {"AND", "BETWEEN", "CASE", "ELSE", "END", "ESCAPE", "FALSE", "IN",
                                       "IS",  "LIKE",    "NOT",  "NULL", "OR",  "THEN",   "TRUE",  "WHEN"};

/* A symbol precedes its own prefixes. */
static const char *const symbols[] = {"||", "<=", ">=", "<>", "!=", "<", ">", "=",
                                      "+",  "-",  "*",  "/",  "(",  ")", ","};

struct lexer {
    const char *at;
    int column; /* of the token being scanned */
    GString *value;
    GError **error;
};

static const char *find_keyword(const char *word)
{
    for (size_t i = 0; i < G_N_ELEMENTS(keywords); i++)
        if (g_ascii_strcasecmp(word, keywords[i]) == 0)
            return keywords[i];
    return nullptr;
}

static const char *skip_spaces(const char *at)
{
    while (g_unichar_isspace(g_utf8_get_char(at)))
        at = g_utf8_next_char(at);
    return at;
}

/* XML converted to JSON has keys such as @TypeCode and #text. */
static bool is_name_character(const char *at)
{
    gunichar character = g_utf8_get_char(at);
    return g_unichar_isalnum(character) || g_unichar_ismark(character) || (*at && strchr("_$@#", *at));
}

static void consume_bytes(struct lexer *lexer, size_t size)
{
    g_string_append_len(lexer->value, lexer->at, (gssize)size);
    lexer->at += size;
}

static size_t count_digits(const char *at)
{
    return strspn(at, "0123456789");
}

/* A doubled quote stands for one. */
static bool scan_quoted(struct lexer *lexer)
{
    char quote = *lexer->at++;
    for (;; consume_bytes(lexer, 1)) {
        if (!*lexer->at)
            return error_set(lexer->error, "column %d: the closing %c is missing", lexer->column, quote);
        if (*lexer->at == quote && *++lexer->at != quote)
            return true;
    }
}

static bool scan_number(struct lexer *lexer)
{
    consume_bytes(lexer, count_digits(lexer->at));
    if (*lexer->at == '.')
        consume_bytes(lexer, 1 + count_digits(lexer->at + 1));
    if (g_ascii_tolower(*lexer->at) == 'e') {
        size_t prefix_size = lexer->at[1] == '-' || lexer->at[1] == '+' ? 2 : 1;
        if (count_digits(lexer->at + prefix_size))
            consume_bytes(lexer, prefix_size + count_digits(lexer->at + prefix_size));
    }
    if (is_name_character(lexer->at) || *lexer->at == '.')
        return error_set(lexer->error,
                         "column %d: invalid number; a path that starts with a digit needs double quotes",
                         lexer->column);
    return true;
}

static bool scan_path(struct lexer *lexer)
{
    for (;; consume_bytes(lexer, 1)) {
        size_t start_size = lexer->value->len;
        if (*lexer->at != '"')
            while (is_name_character(lexer->at))
                consume_bytes(lexer, g_utf8_next_char(lexer->at) - lexer->at);
        else if (!scan_quoted(lexer))
            return false;
        if (lexer->value->len == start_size)
            return error_set(lexer->error, "column %d: the path has an empty key", lexer->column);
        while (*lexer->at == '[') {
            size_t digit_count = count_digits(lexer->at + 1);
            if (lexer->at[1 + digit_count] != ']')
                return error_set(lexer->error, "column %d: an array index must be [NUMBER] or []",
                                 lexer->column);
            consume_bytes(lexer, digit_count + 2);
        }
        if (*lexer->at != '.')
            return true;
    }
}

/* Scans a path, a keyword or a function's name. */
static bool scan_name(struct lexer *lexer, enum token_kind *kind)
{
    const char *start = lexer->at;
    *kind = TOKEN_PATH;
    if (!scan_path(lexer))
        return false;
    bool has_quotes = (size_t)(lexer->at - start) != lexer->value->len;
    if (!has_quotes && find_keyword(lexer->value->str)) {
        *kind = TOKEN_SYMBOL;
        g_string_ascii_up(lexer->value);
    } else if (!has_quotes && *skip_spaces(lexer->at) == '(') {
        *kind = TOKEN_FUNCTION;
        g_string_ascii_down(lexer->value);
    }
    return true;
}

static bool scan_symbol(struct lexer *lexer)
{
    /* SQL would ignore the rest of the line, so reading two signs would give another result. */
    if (g_str_has_prefix(lexer->at, "--"))
        return error_set(lexer->error, "column %d: an expression cannot hold a -- comment", lexer->column);
    for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++) {
        if (g_str_has_prefix(lexer->at, symbols[i])) {
            g_string_assign(lexer->value, strcmp(symbols[i], "!=") == 0 ? "<>" : symbols[i]);
            lexer->at += strlen(symbols[i]);
            return true;
        }
    }
    return error_set(lexer->error,
                     "column %d: unexpected character %.*s; text takes 'single quotes', and a "
                     "path with special characters \"double quotes\"",
                     lexer->column, (int)(g_utf8_next_char(lexer->at) - lexer->at), lexer->at);
}

static bool scan_token(struct lexer *lexer, enum token_kind *kind)
{
    const char *at = lexer->at;
    if (*at == '\'') {
        *kind = TOKEN_TEXT;
        return scan_quoted(lexer);
    }
    if (g_ascii_isdigit(at[*at == '.'])) {
        *kind = TOKEN_NUMBER;
        return scan_number(lexer);
    }
    if (*at == '"' || is_name_character(at))
        return scan_name(lexer, kind);
    *kind = *at ? TOKEN_SYMBOL : TOKEN_END;
    return !*at || scan_symbol(lexer);
}

static void clear_token(void *token)
{
    g_free(((struct token *)token)->value);
}

GArray *tokenize_expression(const char *text, GError **error)
{
    g_autoptr(GArray) tokens = g_array_new(false, false, sizeof(struct token));
    g_array_set_clear_func(tokens, clear_token);
    g_autoptr(GString) value = g_string_new(nullptr);
    struct lexer lexer = {text, 1, value, error};
    struct token token;
    const char *start = text;
    do {
        lexer.at = skip_spaces(lexer.at);
        token.column = lexer.column += (int)g_utf8_pointer_to_offset(start, lexer.at);
        start = lexer.at;
        g_string_truncate(value, 0);
        if (!scan_token(&lexer, &token.kind))
            return nullptr;
        token.value = g_strdup(value->str);
        g_array_append_val(tokens, token);
    } while (token.kind != TOKEN_END);
    return g_steal_pointer(&tokens);
}

static void append_quoted(GString *out, const char *value, char quote)
{
    g_string_append_c(out, quote);
    for (; *value; value++) {
        if (*value == quote)
            g_string_append_c(out, quote);
        g_string_append_c(out, *value);
    }
    g_string_append_c(out, quote);
}

char *expression_quote_path(const char *path)
{
    g_autoptr(GArray) tokens = tokenize_expression(path, nullptr);
    const struct token *first = tokens ? &g_array_index(tokens, struct token, 0) : nullptr;
    if (first && first->kind == TOKEN_PATH && strcmp(first->value, path) == 0)
        return g_strdup(path);
    GString *quoted = g_string_new(nullptr);
    append_quoted(quoted, path, '"');
    return g_string_free(quoted, false);
}

static bool is_symbol_among(const struct token *token, const char *characters)
{
    return token->kind == TOKEN_SYMBOL && strchr(characters, *token->value);
}

char *format_tokens(const struct token *tokens, size_t token_count)
{
    GString *out = g_string_new(nullptr);
    for (const struct token *token = tokens; token < tokens + token_count; token++) {
        if (token > tokens && token[-1].kind != TOKEN_FUNCTION && !is_symbol_among(token - 1, "(") &&
            !is_symbol_among(token, "),"))
            g_string_append_c(out, ' ');
        g_autofree char *path = token->kind == TOKEN_PATH ? expression_quote_path(token->value) : nullptr;
        if (token->kind == TOKEN_TEXT)
            append_quoted(out, token->value, '\'');
        else
            g_string_append(out, path ? path : token->value);
    }
    return g_string_free(out, false);
}
