#include "coordinator/daemon/catalog/file/tail.h"

#include <jansson.h>

#include "common/base/log.h"
#include "common/input/binary_framing.h"
#include "common/input/record_framer.h"
#include "common/schema/limits.h"
#include "coordinator/host/filesystem.h"

constexpr int64_t QUIET_PERIOD_US = SECOND_US; /* a file that is unchanged for this long counts as complete */

/* Programs that buffer their output write it in multiples of this, wherever that cuts a row. */
constexpr int WRITE_BLOCK_SIZE = 4096;

int64_t get_file_age_us(struct timespec time)
{
    return ABS(g_get_real_time() - time.tv_sec * SECOND_US - time.tv_nsec / 1000);
}

static bool is_json(struct text text)
{
    json_auto_t *value = json_loadb(text.bytes, text.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, nullptr);
    return value != nullptr;
}

bool tail_may_be_cut_off(const struct content *content)
{
    SCOPED_BUFFER(last);
    return (get_file_age_us(stream_get_stat(content->stream)->st_mtim) < QUIET_PERIOD_US ||
            is_open_for_writing(content->path)) &&
           (format_is_binary(content->format) ||
            !framer_copy_range(content->stream, content->size - 1, 1, &last, nullptr) ||
            last.bytes[0] != '\n');
}

/* The size is checked last, as a writer may add the rest and close the file at any moment before. */
bool tail_is_final(const struct content *content, int64_t start)
{
    SCOPED_BUFFER(record);
    const struct stat *initial_status = stream_get_stat(content->stream);
    bool copied = framer_copy_range(content->stream, start, MIN(content->size - start, EVENT_SIZE_MAX),
                                    &record, nullptr);
    if (copied && content->format == FORMAT_JSON && is_json(buffer_get_text(&record)))
        return true;
    bool appears_complete = copied && content->format == FORMAT_CSV &&
                            initial_status->st_size % WRITE_BLOCK_SIZE != 0 &&
                            !content_row_is_short(content, buffer_get_text(&record));
    if (!appears_complete && is_open_for_writing(content->path))
        return false;
    g_usleep(MAX(QUIET_PERIOD_US - get_file_age_us(initial_status->st_mtim), 0));
    struct stat now;
    return stat(content->path, &now) == 0 && now.st_size == initial_status->st_size;
}

bool tail_was_truncated(const struct content *content, struct text grown)
{
    char added = grown.bytes[grown.size - 1];
    if (format_is_binary(content->format))
        return true;
    if (added == '\n' || added == '\r')
        return false;
    return content->format == FORMAT_CSV || !is_json((struct text){grown.bytes, grown.size - 1});
}
