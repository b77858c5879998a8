/* LU decomposition in place, without pivoting. */
#include "nest.h"

#define REPS 8
#define N 560

typedef double real;
real original[N][N], a[N][N];

KERNEL void eliminate(int n, real a[n][n]) {
    for (int k = 0; k < n; k++)
        for (int i = k + 1; i < n; i++) {
            a[i][k] /= a[k][k];
            for (int j = k + 1; j < n; j++)
                a[i][j] -= a[i][k] * a[k][j];
        }
}

int main(void) {
    uint64_t h = 0;
    FILL(original);
    for (int i = 0; i < N; i++)
        original[i][i] += N;
    for (int r = 0; r < REPS; r++)
        eliminate(N, memcpy(a, original, sizeof a));
    h = HASH(h, a);
    return finish(h);
}
