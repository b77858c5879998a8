/* Finance: a running balance, which is a dependence cycle, beside fees that are independent. */
#include "kernel.h"

#define REPS 87000
#define N 1021

static int32_t amounts[N], balances[N + 1];
static float rates[N], fees[N];

KERNEL void post(int32_t *restrict balance, float *restrict fee, const int32_t *amount,
                 const float *rate, int n) {
    for (int i = 0; i < n; i++) {
        balance[i + 1] = balance[i] + amount[i];
        float charge = (float)abs(amount[i]) / rate[i] * 0.015f + 0.25f;
        fee[i] = charge < 40.0f ? charge : 40.0f;
    }
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++) {
        amounts[i] = between(-5000, 5000);
        rates[i] = 1.5f + rndf();
    }
    for (int r = 0; r < REPS; r++) {
        post(balances, fees, amounts, rates, N);
        h = HASH(mix(h, (uint32_t)balances[N]), fees[r % N]);
        amounts[h % N] = between(-5000, 5000);
    }
    return finish(HASH(h, fees));
}
