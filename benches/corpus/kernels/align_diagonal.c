/* Genomics: one anti-diagonal of a local alignment, in 16-bit scores, with the best of them. */
#include "kernel.h"

#define REPS 100000
#define N 301

static uint8_t query[N], target[N + 64];
static int16_t diagonals[3][N + 1];

static int max(int a, int b) { return a > b ? a : b; }

KERNEL int16_t sweep(int16_t *restrict next, const int16_t *last, const int16_t *before,
                     const uint8_t *a, const uint8_t *b, int n) {
    int16_t best = 0;
    for (int i = 0; i < n; i++) {
        int matched = before[i] + (a[i] == b[i] ? 2 : -3);
        int gapped = max(last[i], last[i + 1]) - 2;
        int16_t score = (int16_t)max(max(matched, gapped), 0);
        next[i + 1] = score;
        if (score > best)
            best = score;
    }
    return best;
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++)
        query[i] = rnd() % 4;
    for (int i = 0; i < N + 64; i++)
        target[i] = rnd() % 4;
    for (int r = 0; r < REPS; r++) {
        int16_t *next = diagonals[(r + 2) % 3], *last = diagonals[(r + 1) % 3];
        h = mix(h, (uint16_t)sweep(next, last, diagonals[r % 3], query, target + r % 64, N));
        target[h % N] = rnd() % 4;
    }
    return finish(HASH(h, diagonals));
}
