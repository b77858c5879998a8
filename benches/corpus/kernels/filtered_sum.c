/* Databases: sum a product over the rows that pass a filter. Its columns are loaded only for
 * those. */
#include "kernel.h"

#define REPS 27000
#define N 2048

static int32_t shipped[N], price[N];
static uint8_t discount[N];

KERNEL int64_t revenue(const int32_t *date, const int32_t *price, const uint8_t *discount, int rows,
                       int32_t from, int32_t to) {
    int64_t total = 0;
    for (int i = 0; i < rows; i++)
        if (date[i] >= from && date[i] < to)
            total += (int64_t)price[i] * discount[i];
    return total;
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++) {
        shipped[i] = between(0, 2500);
        price[i] = between(100, 9000000);
        discount[i] = (uint8_t)between(0, 10);
    }
    for (int r = 0; r < REPS; r++) {
        int from = between(0, 1500);
        h = mix(h, (uint64_t)revenue(shipped, price, discount, N, from, from + 730));
        shipped[h % N] = between(0, 2500);
    }
    return finish(h);
}
