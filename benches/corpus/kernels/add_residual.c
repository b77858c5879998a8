/* Video: add a 4 by 4 block of residuals to the prediction, clamped. Rows of a fixed, short
 * length. */
#include "kernel.h"

#define REPS 950000
#define N 64

static uint8_t picture[4 * N];
static int16_t residuals[N / 4][16];

KERNEL void reconstruct(uint8_t *restrict dst, int stride, const int16_t *restrict residual) {
    for (int y = 0; y < 4; y++) {
        for (int x = 0; x < 4; x++) {
            int pixel = dst[y * stride + x] + ((residual[4 * y + x] + 32) >> 6);
            dst[y * stride + x] = (uint8_t)(pixel < 0 ? 0 : pixel > 255 ? 255 : pixel);
        }
    }
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < 4 * N; i++)
        residuals[i / 16][i % 16] = (int16_t)between(-900, 900);
    for (int r = 0; r < REPS; r++) {
        for (int block = 0; block < N / 4; block++)
            reconstruct(picture + 4 * block, N, residuals[(block + r) % (N / 4)]);
        h = mix(h, picture[r % (4 * N)]);
        residuals[h % (N / 4)][r % 16] = (int16_t)between(-900, 900);
    }
    return finish(HASH(h, picture));
}
