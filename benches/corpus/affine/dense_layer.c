/* A layer of a neural network: a matrix times a vector, a bias and a rectifier. */
#include "nest.h"

#define REPS 400
#define OUT 500
#define IN 640

typedef float real;
real weights[OUT * IN], bias[OUT], x[IN], y[OUT];

KERNEL void layer(real *y, const real *w, const real *x, const real *bias, size_t outs, size_t ins) {
    for (size_t o = 0; o < outs; o++) {
        real sum = bias[o];
        for (size_t i = 0; i < ins; i++)
            sum += w[o * ins + i] * x[i];
        y[o] = sum > 0 ? sum : 0;
    }
}

int main(void) {
    uint64_t h = 0;
    FILL(weights);
    FILL(bias);
    FILL(x);
    for (int r = 0; r < REPS; r++)
        layer(y, weights, x, bias, OUT, IN);
    h = HASH(h, y);
    return finish(h);
}
