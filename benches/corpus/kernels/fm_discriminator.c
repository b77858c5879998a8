/* Radio: each complex sample times the conjugate of the one before. Interleaved, with
 * recurrences. */
#include "kernel.h"

#define REPS 110000
#define N 2047

struct iq {
    int16_t i, q;
};

static struct iq samples[N];
static int16_t audio[N];

KERNEL void demodulate(int16_t *restrict out, const struct iq *in, int n, struct iq *state) {
    int last_i = state->i, last_q = state->q;
    for (int k = 0; k < n; k++) {
        int i = in[k].i, q = in[k].q;
        out[k] = (int16_t)((q * last_i - i * last_q) >> 9);
        last_i = i;
        last_q = q;
    }
    state->i = (int16_t)last_i;
    state->q = (int16_t)last_q;
}

int main(void) {
    uint64_t h = 0;
    struct iq state = {0, 0};
    for (int k = 0; k < N; k++) {
        samples[k].i = (int16_t)between(-2048, 2047);
        samples[k].q = (int16_t)between(-2048, 2047);
    }
    for (int r = 0; r < REPS; r++) {
        demodulate(audio, samples, N, &state);
        h = mix(h, (uint16_t)audio[r % N]);
        samples[h % N].q = (int16_t)between(-2048, 2047);
    }
    return finish(HASH(h, audio));
}
