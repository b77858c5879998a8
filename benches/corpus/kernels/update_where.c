/* Databases: overwrite the rows of a column that a mask selects, and count them. A conditional
 * store. */
#include "kernel.h"

#define REPS 120000
#define N 1500

static int32_t column[N], fresh[N];
static uint8_t selected[N];

KERNEL int update(int32_t *column, const int32_t *values, const uint8_t *mask, int rows) {
    int changed = 0;
    for (int i = 0; i < rows; i++) {
        if (mask[i]) {
            column[i] = values[i];
            changed++;
        }
    }
    return changed;
}

int main(void) {
    uint64_t h = 0;
    randomise(fresh, sizeof fresh);
    for (int i = 0; i < N; i++)
        selected[i] = rnd() % 3 == 0;
    for (int r = 0; r < REPS; r++) {
        h = mix(h, (uint32_t)update(column, fresh, selected, N));
        selected[h % N] = rnd() % 3 == 0;
        fresh[r % N] = (int32_t)rnd();
    }
    return finish(HASH(h, column));
}
