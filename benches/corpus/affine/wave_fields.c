/* Electric and magnetic fields on a staggered grid, stepped in time. */
#include "nest.h"

#define REPS 6
#define H 500
#define W 600

typedef float real;
real ex[H][W], ey[H][W], hz[H][W];

KERNEL void advance(int steps) {
    for (int t = 0; t < steps; t++) {
        for (int y = 1; y < H; y++)
            for (int x = 0; x < W; x++)
                ey[y][x] -= 0.5f * (hz[y][x] - hz[y - 1][x]);
        for (int y = 0; y < H; y++)
            for (int x = 1; x < W; x++)
                ex[y][x] -= 0.5f * (hz[y][x] - hz[y][x - 1]);
        for (int y = 0; y < H - 1; y++)
            for (int x = 0; x < W - 1; x++)
                hz[y][x] -= 0.7f * (ex[y][x + 1] - ex[y][x] + ey[y + 1][x] - ey[y][x]);
    }
}

int main(void) {
    uint64_t h = 0;
    FILL(ex);
    FILL(ey);
    FILL(hz);
    for (int r = 0; r < REPS; r++)
        advance(100);
    h = HASH(h, hz);
    return finish(h);
}
