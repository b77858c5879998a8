/* Speech: subtract part of the previous sample. A first-order recurrence, whose last value is
 * kept. */
#include "kernel.h"

#define REPS 450000
#define N 1601

static int16_t pcm[N];
static float frame[N];

KERNEL float emphasise(float *out, const int16_t *in, size_t n, float previous) {
    for (size_t i = 0; i < n; i++) {
        float sample = in[i] * (1.0f / 32768);
        out[i] = sample - 0.97f * previous;
        previous = sample;
    }
    return previous;
}

int main(void) {
    uint64_t h = 0;
    float last = 0;
    randomise(pcm, sizeof pcm);
    for (int r = 0; r < REPS; r++) {
        last = emphasise(frame, pcm, N, last);
        h = HASH(h, frame[r % N]);
        pcm[h % N] = (int16_t)rnd();
    }
    return finish(HASH(h, frame));
}
