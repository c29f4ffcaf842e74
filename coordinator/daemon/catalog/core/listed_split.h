/* The types that the catalog's users and its drivers share. */
#pragma once

#include "common/input/split.h"

struct catalog;

enum catalog_mode {
    CATALOG_FOLLOW,
    CATALOG_UNTIL_END, /* stops at the end offsets that the sources had at the start, and at a pipe's end */
    CATALOG_PEEK,      /* like CATALOG_UNTIL_END, for `check`: nothing is written to the state or to Kafka */
};

struct listed_split {
    struct split split; /* its extent starts at the position last given to catalog_advance() */
    const char *name;
    bool partition; /* a partition stays with one worker; a file range goes to the next idle worker */
    int64_t lag;    /* unread messages of a partition, or unread bytes of a file range */

    /* The catalog zeroes these, and only the split assigner uses them. */
    int holder; /* the assigned worker's index plus one, or 0 */
    double load;
};
