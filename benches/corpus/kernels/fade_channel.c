/* Sensors: take one channel of three, under a gain that follows the index. A strided load. */
#include "kernel.h"

#define REPS 510000
#define N 997

static float readings[3 * N], channel[N];

KERNEL void extract(float *out, const float *frames, int n, int which, float gain, float slope) {
    for (int i = 0; i < n; i++)
        out[i] = frames[3 * i + which] * (gain + slope * (float)i);
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < 3 * N; i++)
        readings[i] = rndf();
    for (int r = 0; r < REPS; r++) {
        extract(channel, readings, N, r % 3, 0.5f, 0.001f);
        h = HASH(h, channel[r % N]);
        readings[h % (3 * N)] = rndf();
    }
    return finish(HASH(h, channel));
}
