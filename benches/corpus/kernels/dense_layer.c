/* Inference: unsigned bytes times a matrix of signed ones, summed in 32 bits, then rectified. */
#include "kernel.h"

#define REPS 130000
#define N 200
#define OUTPUTS 48

static uint8_t inputs[N];
static int8_t weights[OUTPUTS * N];
static int32_t biases[OUTPUTS], outputs[OUTPUTS];

KERNEL void dense(int32_t *out, const uint8_t *in, const int8_t *weights, const int32_t *bias,
                  int rows, int columns) {
    for (int row = 0; row < rows; row++) {
        int32_t sum = bias[row];
        for (int k = 0; k < columns; k++)
            sum += in[k] * weights[row * columns + k];
        out[row] = sum > 0 ? sum : 0;
    }
}

int main(void) {
    uint64_t h = 0;
    randomise(inputs, sizeof inputs);
    randomise(weights, sizeof weights);
    for (int i = 0; i < OUTPUTS; i++)
        biases[i] = between(-5000, 5000);
    for (int r = 0; r < REPS; r++) {
        dense(outputs, inputs, weights, biases, OUTPUTS, N);
        h = mix(h, (uint32_t)outputs[r % OUTPUTS]);
        inputs[h % N] = (uint8_t)rnd();
    }
    return finish(HASH(h, outputs));
}
