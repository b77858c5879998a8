/* Finance: price an American put on a binomial tree, in place. The trip count falls to one. */
#include "kernel.h"

#define REPS 26000
#define N 150

static double values[N + 1], spots[N + 1];

KERNEL double price_put(double *value, double *spot, int steps, double strike, double up) {
    for (int i = 0; i <= steps; i++)
        value[i] = strike > spot[i] ? strike - spot[i] : 0;
    for (int step = steps; step > 0; step--) {
        for (int i = 0; i < step; i++) {
            double held = 0.4995 * value[i] + 0.5001 * value[i + 1];
            spot[i] *= up;
            double exercised = strike - spot[i];
            value[i] = held > exercised ? held : exercised;
        }
    }
    return value[0];
}

int main(void) {
    uint64_t h = 0;
    for (int r = 0; r < REPS; r++) {
        spots[0] = 22 + rndf();
        for (int i = 1; i <= N; i++)
            spots[i] = spots[i - 1] * (1.01 * 1.01);
        double price = price_put(values, spots, N, 100, 1.01);
        h = HASH(h, price);
    }
    return finish(HASH(h, values));
}
