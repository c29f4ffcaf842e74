/* A seeded pseudorandom number generator (SplitMix64).  Seeding is cheap, so each event has its own generator
 * and can be produced independently of earlier events. */
#pragma once

#include <stdint.h>

struct prng {
    uint64_t state;
};

static inline uint64_t prng_next(struct prng *prng)
{
    uint64_t bits = prng->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static inline struct prng prng_for_stream(uint64_t seed, uint64_t stream)
{
    struct prng mixed = {prng_next(&(struct prng){seed}) + stream};
    return (struct prng){prng_next(&mixed)};
}

/* Returns a value in [0, limit), or 0 if `limit` is 0. */
static inline int64_t prng_next_below(struct prng *prng, int64_t limit)
{
    return (int64_t)((unsigned __int128)prng_next(prng) * (uint64_t)limit >> 64);
}

static inline int prng_next_between(struct prng *prng, int min, int max)
{
    return min + (int)prng_next_below(prng, max - min + 1);
}

/* Returns a value in [0, 1). */
static inline double prng_next_fraction(struct prng *prng)
{
    return (double)(prng_next(prng) >> 11) * 0x1p-53;
}
