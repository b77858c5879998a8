/* Video: the distance between two blocks 8 pixels wide, with each row written out. A reduction for
 * SLP. */
#include "kernel.h"

#define REPS 160000
#define N 64

static uint8_t current[N * N], reference[N * N];

KERNEL int distance(const uint8_t *a, const uint8_t *b, int stride, int rows) {
    int sum = 0;
    for (int y = 0; y < rows; y++) {
        sum += abs(a[0] - b[0]);
        sum += abs(a[1] - b[1]);
        sum += abs(a[2] - b[2]);
        sum += abs(a[3] - b[3]);
        sum += abs(a[4] - b[4]);
        sum += abs(a[5] - b[5]);
        sum += abs(a[6] - b[6]);
        sum += abs(a[7] - b[7]);
        a += stride;
        b += stride;
    }
    return sum;
}

int main(void) {
    uint64_t h = 0;
    randomise(current, sizeof current);
    randomise(reference, sizeof reference);
    for (int r = 0; r < REPS; r++) {
        for (int x = 0; x < 32; x++)
            h = mix(h, (uint32_t)distance(current, reference + r % 32 * N + x, N, 16));
        reference[h % (N * N)] = (uint8_t)rnd();
    }
    return finish(h);
}
