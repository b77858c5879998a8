/* Checksums: a digest of a set that ignores order. Reductions by and, or, xor and product. */
#include "kernel.h"

#define REPS 390000
#define N 1999

struct digest {
    uint32_t common, seen, parity, product;
};

static uint32_t keys[N];

KERNEL void digest(struct digest *d, const uint32_t *keys, unsigned n) {
    uint32_t common = ~0u, seen = 0, parity = 0, product = 1;
    for (unsigned i = 0; i < n; i++) {
        uint32_t scrambled = keys[i] * 0x85ebca6bu;
        scrambled ^= scrambled >> 13;
        common &= keys[i];
        seen |= keys[i];
        parity ^= scrambled;
        product *= scrambled | 1;
    }
    *d = (struct digest){common, seen, parity, product};
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++)
        keys[i] = (rnd() & 0x7ffffef7) | 0x1020;
    for (int r = 0; r < REPS; r++) {
        struct digest d;
        digest(&d, keys, N);
        h = HASH(h, d);
        keys[h % N] = (rnd() & 0x7ffffef7) | 0x1020;
    }
    return finish(h);
}
