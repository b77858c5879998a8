/* Cryptography: rounds of adding, rotating and xor on four columns of a state. Straight-line
 * code. */
#include "kernel.h"

#define REPS 660000
#define N 16

static uint32_t state[N];

static uint32_t rotate(uint32_t x, int by) { return x << by | x >> (32 - by); }

#define COLUMN(a, b, c, d)                                                                         \
    (a += b, d = rotate(d ^ a, 16), c += d, b = rotate(b ^ c, 12), a += b, d = rotate(d ^ a, 8),   \
     c += d, b = rotate(b ^ c, 7))

KERNEL void double_round(uint32_t *x) {
    COLUMN(x[0], x[4], x[8], x[12]);
    COLUMN(x[1], x[5], x[9], x[13]);
    COLUMN(x[2], x[6], x[10], x[14]);
    COLUMN(x[3], x[7], x[11], x[15]);
    COLUMN(x[0], x[5], x[10], x[15]);
    COLUMN(x[1], x[6], x[11], x[12]);
    COLUMN(x[2], x[7], x[8], x[13]);
    COLUMN(x[3], x[4], x[9], x[14]);
}

int main(void) {
    uint64_t h = 0;
    randomise(state, sizeof state);
    for (int r = 0; r < REPS; r++) {
        for (int round = 0; round < 10; round++)
            double_round(state);
    }
    return finish(HASH(h, state));
}
