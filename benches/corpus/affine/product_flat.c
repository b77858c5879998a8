/* A matrix product with a local sum, on plain pointers that may alias, with sizes as parameters. */
#include "nest.h"

#define REPS 3
#define M 420
#define N 380
#define K 400

typedef float real;
real a[M * K], b[K * N], c[M * N];

KERNEL void product(real *c, const real *a, const real *b, int m, int n, int depth) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            real sum = 0;
            for (int k = 0; k < depth; k++)
                sum += a[i * depth + k] * b[k * n + j];
            c[i * n + j] = sum;
        }
}

int main(void) {
    uint64_t h = 0;
    FILL(a);
    FILL(b);
    for (int r = 0; r < REPS; r++)
        product(c, a, b, M, N, K);
    h = HASH(h, c);
    return finish(h);
}
