/* Geometry: the extent of a polygon. Four minima and maxima over the fields of structures. */
#include "kernel.h"

#define REPS 28000
#define N 1777

struct point {
    int32_t x, y;
};
struct box {
    int32_t left, top, right, bottom;
};

static struct point outline[N];

KERNEL struct box bounds(const struct point *p, size_t n) {
    struct box b = {INT32_MAX, INT32_MAX, INT32_MIN, INT32_MIN};
    for (const struct point *end = p + n; p != end; p++) {
        if (p->x < b.left)
            b.left = p->x;
        if (p->x > b.right)
            b.right = p->x;
        if (p->y < b.top)
            b.top = p->y;
        if (p->y > b.bottom)
            b.bottom = p->y;
    }
    return b;
}

int main(void) {
    uint64_t h = 0;
    randomise(outline, sizeof outline);
    for (int r = 0; r < REPS; r++) {
        struct box b = bounds(outline, N);
        h = HASH(h, b);
        randomise(&outline[h % N], sizeof outline[0]);
    }
    return finish(h);
}
