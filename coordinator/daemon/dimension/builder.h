/* Turns rows into tables, and tables into a snapshot.  The bytes depend on the rows alone, and not on their
 * order or repetition. */
#pragma once

#include "coordinator/daemon/dimension/schema.h"
#include "coordinator/daemon/dimension/scratch_file.h"

constexpr int DIMENSION_ROWS_MAX = 8'000'000;
constexpr int DIMENSION_VALUES_MAX = 500'000;

struct dimension_table {
    struct scratch_file *bytes; /* nullptr if there is no table */
    size_t key_count;
    char *warning; /* about rows or messages that the table leaves out, or nullptr */
};

struct dimensions;
struct table_builder;

/* Scratch files go to `directory`.  `describe` formats a row's location for a message, as a string
 * that the builder frees. */
struct table_builder *table_builder_new(const struct dimension_schema *schema, const char *directory,
                                        char *(*describe)(const void *context, uint64_t location),
                                        const void *context, GError **error);
void table_builder_free(struct table_builder *builder);
typedef struct table_builder TableBuilder;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TableBuilder, table_builder_free)

[[nodiscard]] bool table_builder_add_row(struct table_builder *builder, const struct dimension_row *row,
                                         uint64_t location, GError **error);
size_t table_builder_count_rows(const struct table_builder *builder);

/* For CSV, after the last row: see decimal_marks.h. */
void table_builder_resolve_decimal_marks(struct table_builder *builder);

/* Makes an invalid row or a conflict an error of its key alone: the table takes that key's rows from the
 * snapshot that `open_previous` returns, which may be nullptr, and reports the error in its `warning`. */
void table_builder_isolate_errors(struct table_builder *builder,
                                  struct dimensions *(*open_previous)(const void *context),
                                  const void *context);

/* Returns false unless errors are isolated, and there are few enough.  `key` may be empty. */
[[nodiscard]] bool table_builder_add_invalid_row(struct table_builder *builder, struct text key,
                                                 const char *message);

/* If two rows conflict, it names both: in `table->warning` for a topic or if errors are isolated, and
 * otherwise in the error. */
[[nodiscard]] bool table_builder_finish(struct table_builder *builder, struct dimension_table *table,
                                        GError **error);

/* Copies the table of one dimension out of a snapshot.  `bytes` is nullptr if the snapshot has none. */
struct dimension_table dimension_table_load(const char *snapshot_path, enum dimension_kind kind,
                                            const char *scratch_directory);

/* Makes a durable snapshot in STATE/dimensions, and returns its id, or 0. */
uint64_t dimension_tables_save(const char *state, const struct dimension_table tables[DIMENSION_KINDS],
                               GError **error);
