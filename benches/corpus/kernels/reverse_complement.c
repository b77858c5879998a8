/* Genomics: the opposite strand of a sequence. Bytes are read backwards and chosen by
 * comparisons. */
#include "kernel.h"

#define REPS 680000
#define N 3011

static char strand[N], opposite[N];

KERNEL void reverse_complement(char *out, const char *in, int n) {
    for (int i = 0; i < n; i++) {
        char base = in[n - 1 - i];
        char pair = 'N';
        pair = base == 'A' ? 'T' : pair;
        pair = base == 'C' ? 'G' : pair;
        pair = base == 'G' ? 'C' : pair;
        pair = base == 'T' ? 'A' : pair;
        out[i] = pair;
    }
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++)
        strand[i] = "ACGTACGTN"[rnd() % 9];
    for (int r = 0; r < REPS; r++) {
        reverse_complement(opposite, strand, N);
        h = mix(h, (uint8_t)opposite[r % N]);
        strand[h % N] = "ACGT"[rnd() % 4];
    }
    return finish(HASH(h, opposite));
}
