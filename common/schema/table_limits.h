/* The limits on declared tables.  Settings that exceed one are refused. */
#pragma once

#include <stddef.h>

constexpr int DECLARED_TABLES_MAX = 16;
constexpr size_t TABLE_GROUPS_MAX = 4;
constexpr size_t TABLE_MEASURES_MAX = 32;
constexpr size_t TABLE_SUMS_MAX = 256;
constexpr size_t CUSTOM_FIELDS_MAX = 64;
