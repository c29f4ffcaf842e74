#include "worker/decode/comma_marker.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "common/base/log.h"
#include "common/state/durable.h"

/* The marker is among the cached schemas, because backups and recounts need both for the same reason. */
char *comma_marker_get_path(const struct settings *settings, const struct source_settings *source)
{
    return g_strdup_printf("%s/schemas/decimal-comma-%016" PRIx64, settings->pipeline->state,
                           settings_get_source_fingerprint(settings, source));
}

bool comma_marker_exists(const char *path)
{
    return path && access(path, F_OK) == 0;
}

bool comma_marker_create(const char *path, const struct source_settings *source, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path);
    if (!durable_mkdir(directory, error))
        return false;
    SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fd < 0 || !write_all(fd, text_from_string(source->section.name)))
        return errno == EEXIST || error_set_errno(error, "could not write \"%s\"", path);
    return durable_sync(fd, path, error) && durable_sync_directory(directory, error);
}
