/* Imaging: three planes to interleaved pixels, in fixed point and clamped to bytes. */
#include "kernel.h"

#define REPS 160000
#define N 1283

static uint8_t luma[N], blue[N], red[N], pixels[4 * N];

static uint8_t clamp(int v) { return (uint8_t)(v < 0 ? 0 : v > 255 ? 255 : v); }

KERNEL void convert(uint8_t *restrict rgba, const uint8_t *y, const uint8_t *u, const uint8_t *v,
                    int width) {
    for (int x = 0; x < width; x++) {
        int c = 298 * (y[x] - 16) + 128, d = u[x] - 128, e = v[x] - 128;
        rgba[4 * x + 0] = clamp((c + 409 * e) >> 8);
        rgba[4 * x + 1] = clamp((c - 100 * d - 208 * e) >> 8);
        rgba[4 * x + 2] = clamp((c + 516 * d) >> 8);
        rgba[4 * x + 3] = 255;
    }
}

int main(void) {
    uint64_t h = 0;
    randomise(luma, sizeof luma);
    randomise(blue, sizeof blue);
    randomise(red, sizeof red);
    for (int r = 0; r < REPS; r++) {
        convert(pixels, luma, blue, red, N);
        h = mix(h, pixels[r % (4 * N)]);
        luma[h % N] = (uint8_t)rnd();
    }
    return finish(HASH(h, pixels));
}
