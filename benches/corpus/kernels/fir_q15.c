/* Audio: a fixed-point FIR filter. Each output is a short dot product, with one side reversed. */
#include "kernel.h"

#define REPS 16000
#define N 480
#define TAPS 47

static int16_t input[N + TAPS], output[N], taps[TAPS];

KERNEL void filter(int16_t *out, const int16_t *in, int n, const int16_t *coef, int taps) {
    for (int i = 0; i < n; i++) {
        int32_t sum = 1 << 14;
        for (int k = 0; k < taps; k++)
            sum += coef[k] * in[i - k];
        out[i] = (int16_t)(sum >> 15);
    }
}

int main(void) {
    uint64_t h = 0;
    randomise(input, sizeof input);
    for (int k = 0; k < TAPS; k++)
        taps[k] = (int16_t)between(-600, 600);
    for (int r = 0; r < REPS; r++) {
        filter(output, input + TAPS, N, taps, TAPS);
        h = mix(h, (uint16_t)output[r % N]);
        input[h % N] = (int16_t)rnd();
    }
    return finish(HASH(h, output));
}
