/* The lower half of a matrix times its own transpose, added to a scaled matrix. */
#include "nest.h"

#define REPS 5
#define N 400
#define M 360

typedef double real;
real a[N][M], c[N][N];

KERNEL void gram(int n, int m, real c[n][n], real a[n][m], real keep) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            c[i][j] *= keep;
            for (int k = 0; k < m; k++)
                c[i][j] += a[i][k] * a[j][k];
        }
}

int main(void) {
    uint64_t h = 0;
    FILL(a);
    FILL(c);
    for (int r = 0; r < REPS; r++)
        gram(N, M, c, a, 0.5);
    h = HASH(h, c);
    return finish(h);
}
