/* Inference: scale floats, round them away from zero and clamp them to signed bytes. */
#include "kernel.h"

#define REPS 260000
#define N 3001

static float activations[N];
static int8_t quantised[N];

KERNEL void quantise(int8_t *out, const float *in, size_t n, float scale, int zero_point) {
    for (size_t i = 0; i < n; i++) {
        float scaled = in[i] * scale;
        int q = (int)(scaled + (scaled < 0 ? -0.5f : 0.5f)) + zero_point;
        q = q < -128 ? -128 : q;
        q = q > 127 ? 127 : q;
        out[i] = (int8_t)q;
    }
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++)
        activations[i] = rndf();
    for (int r = 0; r < REPS; r++) {
        quantise(quantised, activations, N, 150.0f, r % 9 - 4);
        h = mix(h, (uint8_t)quantised[r % N]);
        activations[h % N] = rndf();
    }
    return finish(HASH(h, quantised));
}
