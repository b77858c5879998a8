/* The table of dynamic time warping between two signals. */
#include "nest.h"

#define REPS 150
#define N 700
#define M 600

typedef float real;
real p[N], q[M], cost[N][M];

KERNEL void warp(int n, int m) {
    for (int i = 1; i < n; i++)
        for (int j = 1; j < m; j++) {
            real best = cost[i - 1][j] < cost[i - 1][j - 1] ? cost[i - 1][j] : cost[i - 1][j - 1];
            best = cost[i][j - 1] < best ? cost[i][j - 1] : best;
            cost[i][j] = best + (p[i] - q[j]) * (p[i] - q[j]);
        }
}

int main(void) {
    uint64_t h = 0;
    FILL(p);
    FILL(q);
    FILL(cost);
    for (int r = 0; r < REPS; r++)
        warp(N, M);
    h = HASH(h, cost);
    return finish(h);
}
