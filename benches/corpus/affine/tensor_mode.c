/* A three-way tensor times a matrix, along its last mode. */
#include "nest.h"

#define REPS 6
#define P 48
#define Q 40
#define R 120

typedef double real;
real t[P][Q][R], m[R][R], out[P][Q][R];

KERNEL void contract(void) {
    for (int p = 0; p < P; p++)
        for (int q = 0; q < Q; q++)
            for (int r = 0; r < R; r++) {
                out[p][q][r] = 0;
                for (int s = 0; s < R; s++)
                    out[p][q][r] += t[p][q][s] * m[s][r];
            }
}

int main(void) {
    uint64_t h = 0;
    FILL(t);
    FILL(m);
    for (int r = 0; r < REPS; r++)
        contract();
    h = HASH(h, out);
    return finish(h);
}
