/* An upper-triangular matrix times a dense one. */
#include "nest.h"

#define REPS 5
#define N 420

typedef float real;
real u[N][N], b[N][N], c[N][N];

KERNEL void multiply(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            real sum = 0;
            for (int k = i; k < N; k++)
                sum += u[i][k] * b[k][j];
            c[i][j] = sum;
        }
}

int main(void) {
    uint64_t h = 0;
    FILL(u);
    FILL(b);
    for (int r = 0; r < REPS; r++)
        multiply();
    h = HASH(h, c);
    return finish(h);
}
