/* Statistics: the sums for a line of best fit, in floats that may be reassociated. The data are
 * small whole numbers, so every order gives the same sums. */
#include "kernel.h"

#define REPS 63000
#define N 1503

struct sums {
    float x, y, xx, xy;
};

static float xs[N], ys[N];

KERNEL struct sums gather_sums(const float *x, const float *y, int n) {
#pragma clang fp reassociate(on)
    struct sums s = {0, 0, 0, 0};
    for (int i = 0; i < n; i++) {
        s.x += x[i];
        s.y += y[i];
        s.xx += x[i] * x[i];
        s.xy += x[i] * y[i];
    }
    return s;
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++) {
        xs[i] = (float)between(1, 60);
        ys[i] = (float)between(-60, 60);
    }
    for (int r = 0; r < REPS; r++) {
        struct sums s = gather_sums(xs, ys, N);
        h = HASH(h, s);
        xs[h % N] = (float)between(1, 60);
    }
    return finish(h);
}
