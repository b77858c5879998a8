/* Turns an image of 32-bit pixels by a quarter. */
#include "nest.h"

#define REPS 25
#define H 1080
#define W 2048

uint32_t from[H * W], to[W * H];

KERNEL void rotate(uint32_t *to, const uint32_t *from, int height, int width) {
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            to[x * height + (height - 1 - y)] = from[y * width + x];
}

int main(void) {
    uint64_t h = 0;
    randomise(from, sizeof from);
    for (int r = 0; r < REPS; r++)
        rotate(to, from, H, W);
    h = HASH(h, to);
    return finish(h);
}
