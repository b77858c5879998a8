/* A two-dimensional convolution whose window is a parameter. */
#include "nest.h"

#define REPS 20
#define H 400
#define W 500
#define K 7

typedef float real;
real image[H + K][W + K], window[K][K], out[H][W];

KERNEL void convolve(int size) {
    for (int y = 0; y < H; y++)
        for (int x = 0; x < W; x++) {
            real sum = 0;
            for (int v = 0; v < size; v++)
                for (int u = 0; u < size; u++)
                    sum += window[v][u] * image[y + v][x + u];
            out[y][x] = sum;
        }
}

int main(void) {
    uint64_t h = 0;
    FILL(image);
    FILL(window);
    for (int r = 0; r < REPS; r++)
        convolve(K);
    h = HASH(h, out);
    return finish(h);
}
