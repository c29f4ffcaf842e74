/* A CSV file's layout, for code that has a source's settings but not its compiled mapping. */
#pragma once

#include "common/input/csv.h"
#include "common/settings/settings.h"

static inline bool csv_layout_find_for_source(struct text head, const struct source_settings *source,
                                              struct csv_layout *layout)
{
    const char *store = map_find(&source->field, "store");
    return csv_layout_find(head, (const char *[]){store ? store : "store_id", nullptr}, source->columns,
                           source->skip_rows, source->escape, layout, nullptr);
}
