/* A recursive low-pass filter, run down each column of an image and then up it. */
#include "nest.h"

#define REPS 30
#define H 600
#define W 800

typedef float real;
real image[H * W];

KERNEL void smooth(real *image, int height, int width, real gain) {
    for (int x = 0; x < width; x++) {
        for (int y = 1; y < height; y++)
            image[y * width + x] += gain * (image[(y - 1) * width + x] - image[y * width + x]);
        for (int y = height - 2; y >= 0; y--)
            image[y * width + x] += gain * (image[(y + 1) * width + x] - image[y * width + x]);
    }
}

int main(void) {
    uint64_t h = 0;
    FILL(image);
    for (int r = 0; r < REPS; r++)
        smooth(image, H, W, 0.3f);
    h = HASH(h, image);
    return finish(h);
}
