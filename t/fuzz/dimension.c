/* A file of stores, as CSV or JSON lines.  Reading it must give a table or an error. */
#include "coordinator/daemon/dimension/file_reader.h"
#include "t/fuzz/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct dimension_feed feed = {.scratch_directory = "/dev/shm", .stop_fd = -1};
    const char *path = write_input_file(bytes, size);
    if (!feed.schema.settings) {
        GPtrArray *ini = ini_new();
        ini_set(ini, "dimension stores", "path", path, "test");
        static struct settings *settings;
        settings = settings_parse(ini, nullptr);
        g_assert(dimension_schema_init(&feed.schema, settings, settings->dimensions->pdata[0], nullptr));
    }
    struct dimension_table table = {};
    g_autoptr(GError) error = nullptr;
    g_assert(dimension_file_read_table(&feed, &table, &error) ? table.key_count > 0
                                                              : error && *error->message);
    scratch_file_free(table.bytes);
    return 0;
}
