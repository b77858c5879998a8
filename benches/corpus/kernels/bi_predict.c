/* Video: the rounded average of two reference blocks, whose rows are 8 to 48 pixels long. */
#include "kernel.h"

#define REPS 900000
#define N 64

static uint8_t past[N * N], future[N * N], picture[N * N];

KERNEL void average(uint8_t *dst, const uint8_t *a, const uint8_t *b, int stride, int width,
                    int height) {
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++)
            dst[x] = (uint8_t)((a[x] + b[x] + 1) >> 1);
        dst += stride;
        a += stride;
        b += stride;
    }
}

int main(void) {
    uint64_t h = 0;
    static const int widths[] = {8, 16, 16, 24, 32, 48};
    randomise(past, sizeof past);
    randomise(future, sizeof future);
    for (int r = 0; r < REPS; r++) {
        average(picture, past + r % 7, future + r % 5, N, widths[r % 6], 32);
        h = mix(h, picture[r % 32 * N + r % 8]);
        past[h % (N * N)] = (uint8_t)rnd();
    }
    return finish(HASH(h, picture));
}
