#include "coordinator/google/storage.h"

#include <errno.h>
#include <inttypes.h>
#include <isa-l/crc.h>

#include "common/base/log.h"
#include "common/base/timestamp.h"
#include "coordinator/google/endpoint.h"
#include "coordinator/google/rest.h"

/* Every chunk of an upload but the last must be a multiple of 256 KiB. */
constexpr int CHUNK_SIZE = 8 << 20;
constexpr int RETRIES_MAX = 7;

constexpr int64_t BACKOFF_MIN_US = SECOND_US / 10;

/* Returns false if the error is final; otherwise clears it and waits. */
static bool wait_before_retry(int *failure_count, GError **error)
{
    if (((*error)->code != EAGAIN && (*error)->code != EDQUOT) || *failure_count == RETRIES_MAX)
        return false;
    g_clear_error(error);
    g_usleep((BACKOFF_MIN_US << (*failure_count)++) * g_random_double_range(0.75, 1.25));
    return true;
}

static bool call_with_retries(const struct storage_location *location, struct http_request request,
                              struct http_reply *reply, GError **error)
{
    for (int failure_count = 0; !rest_call(location->credentials, request, reply, error);)
        if (!wait_before_retry(&failure_count, error))
            return false;
    return true;
}

static json_t *fetch_json(const struct storage_location *location, const char *url, GError **error)
{
    json_t *response;
    for (int failure_count = 0;
         !(response = rest_call_json(location->credentials, "GET", url, nullptr, error));)
        if (!wait_before_retry(&failure_count, error))
            break;
    return response;
}

static char *build_object_url(const struct storage_location *location)
{
    return g_strdup_printf("%s/storage/v1/b/%s/o/%s", location->endpoint, location->bucket, location->name);
}

static uint32_t crc32c_extend(uint32_t crc, char *bytes, size_t size)
{
    return ~crc32_iscsi((unsigned char *)bytes, (int)size, ~crc);
}

static char *crc32c_format(uint32_t crc)
{
    uint32_t big_endian = GUINT32_TO_BE(crc);
    return g_base64_encode((unsigned char *)&big_endian, sizeof big_endian);
}

struct upload {
    const char *session;        /* a URL that is its own credential */
    uint64_t stored_bytes;      /* bytes that the server has confirmed */
    struct buffer *unconfirmed; /* the unconfirmed bytes after those */
    uint32_t crc;               /* of all bytes read */
    bool input_ended, complete;
};

static bool upload_fill(struct upload *upload, FILE *in, GError **error)
{
    size_t expected_size = CHUNK_SIZE - upload->unconfirmed->size;
    char *destination = buffer_reserve(upload->unconfirmed, expected_size);
    size_t size = upload->input_ended ? 0 : fread(destination, 1, expected_size, in);
    upload->unconfirmed->size += size;
    upload->crc = crc32c_extend(upload->crc, destination, size);
    upload->input_ended = feof(in);
    return !ferror(in) || error_set_errno(error, "could not read the input");
}

/* The server may store fewer bytes than were sent; its Range header gives the count. */
static bool upload_handle_reply(struct upload *upload, const struct http_reply *reply, GError **error)
{
    struct buffer *unconfirmed = upload->unconfirmed;
    if (reply->status / 100 == 2) {
        upload->complete = true;
        return upload->input_ended || error_set(error, "the server closed the upload before its end");
    }
    const char *dash = reply->range ? strchr(reply->range, '-') : nullptr;
    uint64_t stored_bytes = dash ? g_ascii_strtoull(dash + 1, nullptr, 10) + 1 : 0,
             accepted_bytes = stored_bytes - upload->stored_bytes;
    if (stored_bytes < upload->stored_bytes || accepted_bytes > unconfirmed->size)
        return error_set(error, "the server reported an invalid upload offset");
    memmove(unconfirmed->bytes, unconfirmed->bytes + accepted_bytes, unconfirmed->size - accepted_bytes);
    unconfirmed->size -= accepted_bytes;
    upload->stored_bytes = stored_bytes;
    return true;
}

static bool upload_send(struct upload *upload, GError **error)
{
    uint64_t start = upload->stored_bytes, end = start + upload->unconfirmed->size;
    g_autofree char *span = end > start ? g_strdup_printf("%" PRIu64 "-%" PRIu64, start, end - 1) : nullptr;
    g_autofree char *size = upload->input_ended ? g_strdup_printf("%" PRIu64, end) : nullptr;
    g_autofree char *range = g_strdup_printf("Content-Range: bytes %s/%s", span ?: "*", size ?: "*");
    g_autofree char *crc = crc32c_format(upload->crc),
                    *hash = g_strconcat("X-Goog-Hash: crc32c=", crc, nullptr);
    struct http_request request = {"PUT",
                                   upload->session,
                                   {"Content-Type:", range, size ? hash : nullptr},
                                   .body = buffer_get_text(upload->unconfirmed),
                                   .bulk = true};
    SCOPED_REPLY(reply);
    if (!rest_call(nullptr, request, &reply, error) || !upload_handle_reply(upload, &reply, error))
        return false;
    if (upload->complete || upload->stored_bytes > start)
        return true;
    error_set(error, "the server accepted no more of the upload");
    return error_set_code(error, EAGAIN);
}

static bool upload_query_offset(struct upload *upload, GError **error)
{
    struct http_request request = {"PUT", upload->session,
                                   .headers = {"Content-Type:", "Content-Range: bytes */*"}};
    SCOPED_REPLY(reply);
    return rest_call(nullptr, request, &reply, error) && upload_handle_reply(upload, &reply, error);
}

/* Returns the URL of a new resumable upload. */
static char *open_upload(const struct storage_location *location, GError **error)
{
    g_autofree char *url = g_strdup_printf("%s/upload/storage/v1/b/%s/o?uploadType=resumable&name=%s",
                                           location->endpoint, location->bucket, location->name);
    struct http_request request = {
        "POST", url, {"Content-Type: application/json"}, .body = text_from_string("{}")};
    SCOPED_REPLY(opened);
    if (call_with_retries(location, request, &opened, error) && !opened.location)
        error_set(error, "the server opened no upload");
    return *error ? nullptr : g_steal_pointer(&opened.location);
}

bool storage_put(const struct storage_location *location, FILE *in, GError **error)
{
    g_autofree char *session = open_upload(location, error);
    if (!session)
        return false;
    SCOPED_BUFFER(unconfirmed);
    struct upload upload = {.session = session, .unconfirmed = &unconfirmed};
    uint64_t stored_before = 0;
    for (int failure_count = 0; !upload.complete;) {
        if (!upload_fill(&upload, in, error))
            return false;
        for (bool is_offset_known = upload_send(&upload, error); !is_offset_known;
             is_offset_known = upload_query_offset(&upload, error))
            if (!wait_before_retry(&failure_count, error))
                return false;
        if (upload.stored_bytes > stored_before)
            failure_count = 0;
        stored_before = upload.stored_bytes;
    }
    return true;
}

bool storage_get(const struct storage_location *location, FILE *out, GError **error)
{
    g_autofree char *url = build_object_url(location);
    json_auto_t *object = fetch_json(location, url, error);
    if (!object)
        return false;
    const char *size_text = json_find_string(object, "size"),
               *generation = json_find_string(object, "generation");
    if (!size_text || !generation)
        return error_set(error, "the reply describes no object");

    /* Pinning the generation prevents mixing two versions of an object that is replaced during the
     * download. */
    g_autofree char *escaped = url_escape(generation);
    g_autofree char *media = g_strdup_printf("%s?alt=media&generation=%s", url, escaped);
    uint32_t crc = 0;
    SCOPED_REPLY(reply);
    for (uint64_t offset = 0, size = g_ascii_strtoull(size_text, nullptr, 10); offset < size;
         offset += CHUNK_SIZE) {
        size_t expected_size = MIN(CHUNK_SIZE, size - offset);
        g_autofree char *range =
            g_strdup_printf("Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + expected_size - 1);
        if (!call_with_retries(location,
                               (struct http_request){"GET", media, .headers = {range}, .bulk = true}, &reply,
                               error))
            return false;
        if (reply.body.size != expected_size)
            return error_set(error, "the server sent %zu bytes instead of %zu", reply.body.size,
                             expected_size);
        if (fwrite(reply.body.bytes, 1, expected_size, out) != expected_size)
            return error_set_errno(error, "could not write the output");
        crc = crc32c_extend(crc, reply.body.bytes, expected_size);
    }
    g_autofree char *found = crc32c_format(crc);
    return g_strcmp0(found, json_find_string(object, "crc32c")) == 0 ||
           error_set(error, "what arrived does not match the object's checksum");
}

bool storage_list(const struct storage_location *location, FILE *out, GError **error)
{
    g_autofree char *page_token = nullptr;
    do {
        g_autofree char *url = g_strdup_printf(
            "%s/storage/v1/b/%s/o?fields=items/name,nextPageToken&prefix=%s%s%s", location->endpoint,
            location->bucket, location->name, page_token ? "&pageToken=" : "", page_token ?: "");
        json_auto_t *page = fetch_json(location, url, error);
        if (!page)
            return false;
        const json_t *items = json_object_get(page, "items");
        for (size_t i = 0; i < json_array_size(items); i++)
            fprintf(out, "%s\n", json_find_string(json_array_get(items, i), "name") ?: "");
        const char *next = json_find_string(page, "nextPageToken");
        g_free(page_token);
        page_token = next && *next ? url_escape(next) : nullptr;
    } while (page_token);
    return true;
}

bool storage_check_access(const struct storage_location *location, GError **error)
{
    g_autofree char *url = g_strdup_printf("%s/storage/v1/b/%s/o?maxResults=1&prefix=%s", location->endpoint,
                                           location->bucket, location->name);
    json_auto_t *listing = fetch_json(location, url, error);
    /* Permission is checked when an upload is opened.  An upload that receives no data expires by itself. */
    g_autofree char *session = listing ? open_upload(location, error) : nullptr;
    return session != nullptr;
}

bool storage_delete(const struct storage_location *location, GError **error)
{
    g_autofree char *url = build_object_url(location);
    SCOPED_REPLY(reply);
    for (int failure_count = 0;
         !rest_call(location->credentials, (struct http_request){"DELETE", .url = url}, &reply, error);) {
        /* An earlier attempt succeeded, but its reply was lost. */
        if (failure_count > 0 && (*error)->code == ENOENT) {
            g_clear_error(error);
            break;
        }
        if (!wait_before_retry(&failure_count, error))
            return false;
    }
    return true;
}
