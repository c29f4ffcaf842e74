#include "coordinator/google/jwt.h"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include "common/base/log.h"
#include "coordinator/google/credentials.h"
#include "coordinator/google/http.h"

constexpr int LIFETIME_S = 3600;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

static void append_base64url(GString *out, const void *bytes, size_t size)
{
    g_autofree char *encoded = g_base64_encode(bytes, size);
    g_strdelimit(encoded, "+", '-');
    g_strdelimit(encoded, "/", '_');
    g_string_append_len(out, encoded, strcspn(encoded, "="));
}

static void append_json(GString *out, const json_t *object)
{
    g_autofree char *json = json_dumps(object, JSON_COMPACT);
    append_base64url(out, json, strlen(json));
}

static GString *encode_header_and_claims(const json_t *header, const json_t *claims)
{
    GString *token = g_string_new(nullptr);
    append_json(token, header);
    g_string_append_c(token, '.');
    append_json(token, claims);
    return token;
}

char *jwt_wrap_access_token(const char *access_token, const char *email, int64_t now_s, int64_t expiry_s)
{
    json_auto_t *header = json_pack("{ss ss}", "typ", "JWT", "alg", "GOOG_OAUTH2_TOKEN");
    json_auto_t *claims = json_pack("{ss ss ss sI sI}", "iss", "Google", "sub", email, "scope", "kafka",
                                    "iat", (json_int_t)now_s, "exp", (json_int_t)expiry_s);
    GString *token = encode_header_and_claims(header, claims);
    g_string_append_c(token, '.');
    append_base64url(token, access_token, strlen(access_token));
    return g_string_free(token, false);
}

char *jwt_sign(const json_t *account, const char *scope, int64_t now_s, GError **error)
{
    g_autoptr(BIO) pem = BIO_new_mem_buf(json_find_string(account, "private_key"), -1);
    /* The empty passphrase keeps OpenSSL from asking the terminal for one. */
    g_autoptr(EVP_PKEY) key = PEM_read_bio_PrivateKey(pem, nullptr, nullptr, "");
    if (!key || EVP_PKEY_base_id(key) != EVP_PKEY_RSA) {
        error_set(error, "\"private_key\" is not an RSA key in PEM form");
        return nullptr;
    }
    json_auto_t *header = json_pack("{ss ss ss*}", "alg", "RS256", "typ", "JWT", "kid",
                                    json_find_string(account, "private_key_id"));
    json_auto_t *claims =
        json_pack("{ss ss ss sI sI}", "iss", json_find_string(account, "client_email"), "scope", scope, "aud",
                  GOOGLE_TOKEN_URL, "iat", (json_int_t)now_s, "exp", (json_int_t)now_s + LIFETIME_S);
    g_autoptr(GString) token = encode_header_and_claims(header, claims);

    size_t size = EVP_PKEY_size(key);
    g_autofree unsigned char *signature = g_malloc(size);
    g_autoptr(EVP_MD_CTX) signer = EVP_MD_CTX_new();
    if (EVP_DigestSignInit(signer, nullptr, EVP_sha256(), nullptr, key) != 1 ||
        EVP_DigestSign(signer, signature, &size, (unsigned char *)token->str, token->len) != 1) {
        error_set(error, "\"private_key\" cannot sign");
        return nullptr;
    }
    g_string_append_c(token, '.');
    append_base64url(token, signature, size);
    return g_strdup(token->str);
}
