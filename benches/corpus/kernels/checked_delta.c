/* Storage: zigzag differences of a series, through slices that check every index. */
#include "kernel.h"

#define REPS 600000
#define N 2222

struct slice {
    uint32_t *data;
    size_t length;
};

static uint32_t series[N], encoded[N];

static uint32_t *at(struct slice s, size_t i) {
    if (i >= s.length)
        abort();
    return &s.data[i];
}

KERNEL void encode(struct slice out, struct slice in, size_t count) {
    for (size_t i = 1; i < count; i++) {
        uint32_t delta = *at(in, i) - *at(in, i - 1);
        *at(out, i - 1) = delta << 1 ^ -(delta >> 31);
    }
}

int main(void) {
    uint64_t h = 0;
    randomise(series, sizeof series);
    for (int r = 0; r < REPS; r++) {
        encode((struct slice){encoded, N}, (struct slice){series, N}, N - r % 4);
        h = mix(h, encoded[r % N]);
        series[h % N] = rnd();
    }
    return finish(HASH(h, encoded));
}
