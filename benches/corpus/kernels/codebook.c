/* Inference: expand weights that are stored as indices into a table, and add them to a row. */
#include "kernel.h"

#define REPS 140000
#define N 2050

static uint8_t codes[N];
static float centroids[256], row[N];

KERNEL void add_decoded(float *restrict out, const uint8_t *codes, const float *table, float scale,
                        int n) {
    for (int i = 0; i < n; i++)
        out[i] += table[codes[i]] * scale;
}

int main(void) {
    uint64_t h = 0;
    randomise(codes, sizeof codes);
    for (int i = 0; i < 256; i++)
        centroids[i] = rndf();
    for (int r = 0; r < REPS; r++) {
        add_decoded(row, codes, centroids, rndf(), N);
        h = HASH(h, row[r % N]);
        codes[h % N] = (uint8_t)rnd();
    }
    return finish(HASH(h, row));
}
