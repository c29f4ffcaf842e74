/* The process that compares a recount's scratch states with the live state, while no batch commits.
 *
 * For each shard it writes the run that turns the live rows into the recounted ones, which the shard's writer
 * journals in the next batch.  It then sends a JSON summary as MESSAGE_STATUS, and exits. */
#pragma once

[[noreturn]] void recount_diff_main(void);
