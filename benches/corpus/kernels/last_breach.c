/* Monitoring: the last reading that is over its limit. The index lives on after the loop. */
#include "kernel.h"

#define REPS 460000
#define N 2501

static float readings[N], limits[N];

KERNEL int last_over(const float *reading, const float *limit, int n) {
    int last = -1;
    for (int i = 0; i < n; i++)
        if (reading[i] > limit[i])
            last = i;
    return last;
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++) {
        readings[i] = rndf();
        limits[i] = 1.0f + 0.05f * rndf();
    }
    for (int r = 0; r < REPS; r++) {
        h = mix(h, (uint32_t)last_over(readings, limits, N));
        readings[rnd() % N] = 0.9f;
        readings[h % N] = rndf();
    }
    return finish(h);
}
