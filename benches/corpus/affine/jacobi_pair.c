/* Jacobi sweeps back and forth between two grids, whose size is a parameter. */
#include "nest.h"

#define REPS 5
#define N 700

typedef double real;
real a[N][N], b[N][N];

KERNEL void sweep(int steps, int n, real a[n][n], real b[n][n]) {
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                b[i][j] = 0.25 * (a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1]);
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                a[i][j] = 0.25 * (b[i - 1][j] + b[i + 1][j] + b[i][j - 1] + b[i][j + 1]);
    }
}

int main(void) {
    uint64_t h = 0;
    FILL(a);
    FILL(b);
    for (int r = 0; r < REPS; r++)
        sweep(50, N, a, b);
    h = HASH(h, a);
    return finish(h);
}
