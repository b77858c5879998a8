/* Audio: add a voice to a 16-bit bus, with saturation. The pointers may overlap. */
#include "kernel.h"

#define REPS 1400000
#define N 2003

static int16_t bus[N], voices[2][N];

KERNEL void add_voice(int16_t *bus, const int16_t *voice, int n) {
    for (int i = 0; i < n; i++) {
        int sum = bus[i] + voice[i];
        if (sum > INT16_MAX)
            sum = INT16_MAX;
        else if (sum < INT16_MIN)
            sum = INT16_MIN;
        bus[i] = (int16_t)sum;
    }
}

int main(void) {
    uint64_t h = 0;
    randomise(voices, sizeof voices);
    for (int r = 0; r < REPS; r++) {
        add_voice(bus, voices[r & 1], N);
        h = mix(h, (uint16_t)bus[r % N]);
        voices[r & 1][h % N] = (int16_t)rnd();
    }
    return finish(HASH(h, bus));
}
