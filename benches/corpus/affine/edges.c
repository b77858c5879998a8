/* Horizontal and vertical gradients of a grey image, and then their strength. */
#include "nest.h"

#define REPS 400
#define H 720
#define W 1280

uint8_t grey[H][W];
int16_t gx[H][W], gy[H][W], strength[H][W];

KERNEL void edges(void) {
    for (int y = 1; y < H - 1; y++)
        for (int x = 1; x < W - 1; x++)
            gx[y][x] = grey[y][x + 1] - grey[y][x - 1];
    for (int y = 1; y < H - 1; y++)
        for (int x = 1; x < W - 1; x++)
            gy[y][x] = grey[y + 1][x] - grey[y - 1][x];
    for (int y = 1; y < H - 1; y++)
        for (int x = 1; x < W - 1; x++)
            strength[y][x] = abs(gx[y][x]) + abs(gy[y][x]);
}

int main(void) {
    uint64_t h = 0;
    randomise(grey, sizeof grey);
    for (int r = 0; r < REPS; r++)
        edges();
    h = HASH(h, strength);
    return finish(h);
}
