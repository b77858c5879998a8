/* Physics: add a charge's potential to the points within a cut-off. Square roots under a
 * condition. */
#include <math.h>

#include "kernel.h"

#define REPS 220000
#define N 509

static float xs[N], ys[N], zs[N], potentials[N];

KERNEL void add_charge(float *potential, const float *x, const float *y, const float *z, int n,
                       const float at[3], float charge) {
    float cx = at[0], cy = at[1], cz = at[2];
    for (int i = 0; i < n; i++) {
        float dx = x[i] - cx, dy = y[i] - cy, dz = z[i] - cz;
        float squared = dx * dx + dy * dy + dz * dz;
        if (squared < 2.0f)
            potential[i] += charge / sqrtf(squared + 0.01f);
    }
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++) {
        xs[i] = rndf();
        ys[i] = rndf();
        zs[i] = rndf();
    }
    for (int r = 0; r < REPS; r++) {
        float at[3];
        for (int k = 0; k < 3; k++)
            at[k] = rndf();
        add_charge(potentials, xs, ys, zs, N, at, rndf());
    }
    return finish(HASH(h, potentials));
}
