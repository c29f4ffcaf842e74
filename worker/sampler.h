/* The sampler process decodes ranges of a file that the catalog is about to admit, and counts nothing.  Each
 * MESSAGE_SPLIT holds the sought events, if any, and the splits of one file, and is answered by a
 * MESSAGE_SAMPLE with their event sample. */
#pragma once

[[noreturn]] void sampler_main(void);
