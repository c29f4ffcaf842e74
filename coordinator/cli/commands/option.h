/* Parses and checks the values of command line options.  `option` is the name, without its dashes. */
#pragma once

#include <glib.h>
#include <stdint.h>

[[nodiscard]] bool option_parse_duration(const char *option, const char *text, int64_t *us, GError **error);
[[nodiscard]] bool option_parse_size(const char *option, const char *text, int64_t *bytes, GError **error);
[[nodiscard]] bool option_check_range(const char *option, double value, double min, double max,
                                      GError **error);
