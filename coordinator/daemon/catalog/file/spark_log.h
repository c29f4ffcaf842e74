/* The commit log of a Spark Structured Streaming file sink.  Files that it does not list belong to task
 * attempts that failed or have not committed yet. */
#pragma once

#include <glib.h>

#define SPARK_LOG_DIRECTORY "_spark_metadata"

struct spark_log;

struct spark_log *spark_log_read(const char *log_directory, GError **error);
void spark_log_free(struct spark_log *log);
typedef struct spark_log SparkLog;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SparkLog, spark_log_free)

bool spark_log_has_file(const struct spark_log *log, const char *path);
