#include "coordinator/web/api/download.h"

#include "coordinator/query/format.h"
#include "coordinator/query/windows.h"
#include "coordinator/web/api/slices.h"

constexpr size_t CHUNK_BYTES = 32 << 10;
constexpr size_t BLOCK_BYTES = 4 << 10;

struct download {
    struct snapshot *snapshot;
    struct table_set *tables;
    struct formatter formatter;
    struct local_day day;
    bool is_for_spreadsheet, is_store_known;
    struct buffer store, chunk;
    size_t sent_bytes;
    struct key after;
    bool has_more;
};

static_assert((int)SALES_WINDOW_START == STORES_WINDOW_START && (int)SALES_WINDOW_END == STORES_WINDOW_END);

/* Adds a column to the last line of `out`. */
static void append_column(struct buffer *out, const char *value)
{
    out->bytes[out->size - 1] = ',';
    buffer_append_text(out, text_from_string(value));
    buffer_append(out, "\n", 1);
}

/* Writes 2026-10-31 10:15:00, which spreadsheets read as a time. */
static void append_local_time(struct download *download, int64_t us)
{
    char time[TIMESTAMP_STRING_SIZE];
    timestamp_format(zone_to_local(download->day.zone, us), time);
    time[strlen("2026-10-31T10:15:00")] = '\0';
    append_column(&download->chunk, g_strdelimit(time, "T", ' '));
}

static bool add_row(void *context, const struct table_row *row)
{
    struct download *download = context;
    if (!row->is_empty)
        format_csv_row(&download->formatter, row->values, &download->chunk);
    if (!row->is_empty && download->is_for_spreadsheet) {
        append_local_time(download, row->values[SALES_WINDOW_START].time_us);
        append_local_time(download, row->values[SALES_WINDOW_END].time_us);
    }
    memcpy(download->after.bytes, row->key.bytes, download->after.size = row->key.size);
    download->has_more = download->chunk.size >= CHUNK_BYTES;
    return !download->has_more;
}

/* The snapshot must be open. */
static bool read_chunk(struct download *download, GError **error)
{
    struct key after = download->after;
    struct snapshot_filter filter = {download->day.span.start_us, download->day.span.end_us,
                                     buffer_get_text(&download->store), .after = {after.bytes, after.size}};
    download->has_more = false;
    return table_scan(download->formatter.table, download->snapshot, &filter, add_row, download, error);
}

static ssize_t read_response_body(void *context, uint64_t, char *out, size_t capacity)
{
    struct download *download = context;
    if (download->sent_bytes == download->chunk.size && download->has_more) {
        download->sent_bytes = download->chunk.size = 0;
        bool ok = snapshot_begin(download->snapshot, nullptr) && read_chunk(download, nullptr);
        snapshot_end(download->snapshot);
        if (!ok)
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t size = MIN(capacity, download->chunk.size - download->sent_bytes);
    memcpy(out, download->chunk.bytes + download->sent_bytes, size);
    download->sent_bytes += size;
    return size ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static void download_free(void *context)
{
    struct download *download = context;
    table_set_free(download->tables);
    buffer_free(&download->store);
    buffer_free(&download->chunk);
    g_free(download);
}

typedef struct download Download;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Download, download_free)

/* "filename*" carries any store id (RFC 6266), and "filename" is for clients that read only ASCII. */
static char *format_disposition(const struct download *download)
{
    char date[TIMESTAMP_STRING_SIZE];
    timestamp_format(download->day.midnight_us, date);
    g_autofree char *store = text_to_printable_string(buffer_get_text(&download->store));
    g_autofree char *name = g_strdup_printf("%s-%s-%.10s", download->formatter.table->name, store, date);
    g_autofree char *escaped = g_uri_escape_string(g_strdelimit(name, "/\\", '_'), nullptr, false);
    g_strcanon(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-", '_');
    return g_strdup_printf("attachment; filename=\"%s.csv\"; filename*=UTF-8''%s.csv", name, escaped);
}

static struct download *download_new(struct site *site, const struct query_parameters *query, GError **error)
{
    const char *name = text_equal(query->table, text_from_string("stores")) ? "stores" : "sales";
    if (query->table.size && !text_equal(query->table, text_from_string(name))) {
        site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "\"table\" must be sales or stores");
        return nullptr;
    }
    if (query->format.size && !text_equal(query->format, text_from_string("spreadsheet"))) {
        site_set_http_error(error, MHD_HTTP_BAD_REQUEST, "\"format\" must be spreadsheet, or left out");
        return nullptr;
    }
    if (!site_require_selection(query, SCOPE_STORE, error))
        return nullptr;
    const struct commit *commit = site->snapshot->commit;
    struct text id = scope_get_name(&query->selection);
    struct store store = site_get_store(site, id);
    struct download *download = g_new(struct download, 1);
    *download = (struct download){
        site->snapshot, table_set_new(commit), .day = day_make(commit, &store, query->date_us),
        .is_for_spreadsheet = query->format.size > 0, .is_store_known = site_is_store_known(site, id)};
    download->formatter.table = table_set_find(download->tables, name, nullptr);
    buffer_append_text(&download->store, id);
    return download;
}

static bool pack_export_part(struct site *site, const struct query_parameters *query, struct buffer *out,
                             GError **error)
{
    g_autoptr(Download) download = download_new(site, query, error);
    if (!download)
        return false;
    do {
        if (!read_chunk(download, error))
            return false;
    } while (download->has_more);
    pack_int(out, download->is_store_known);
    pack_int(out, (int64_t)download->formatter.table->column_count);
    pack_text(out, buffer_get_text(&download->chunk));
    return true;
}

static void merge_export_part(void *context, struct unpacker *in)
{
    struct download *download = context;
    download->is_store_known |= unpack_int(in) != 0;
    if (unpack_int(in) != (int64_t)download->formatter.table->column_count)
        unpacker_fail(in);
    buffer_append_text(&download->chunk, unpack_text(in));
}

struct MHD_Response *download_begin(struct site *site, const struct query_parameters *query, GError **error)
{
    g_autoptr(Download) download = download_new(site, query, error);
    if (!download)
        return nullptr;
    buffer_append_text(&download->chunk, text_from_string(download->is_for_spreadsheet ? UTF8_BOM : ""));
    format_csv_header(download->formatter.table, &download->chunk);
    if (download->is_for_spreadsheet)
        append_column(&download->chunk, "local_start,local_end");
    if (!slices_merge_parts(site, query, merge_export_part, download, error) ||
        !slices_check_complete(site, error) ||
        !(download->is_store_known ||
          site_set_unknown_store_error(scope_get_name(&query->selection), error)) ||
        !read_chunk(download, error))
        return nullptr;
    g_autofree char *disposition = format_disposition(download);
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_response_body, g_steal_pointer(&download), download_free);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/csv; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_DISPOSITION, disposition);
    return response;
}

const struct api_resource resource_export = {"/api/export", ACCESS_SELECTION, .pack_part = pack_export_part};
