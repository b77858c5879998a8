/* Graphics: a 4 by 4 matrix times a vector, written out, once for each call. Straight-line code. */
#include "kernel.h"

#define REPS 120000
#define N 257

struct vec4 {
    float x, y, z, w;
};

static struct vec4 model[N], view[N];
static float matrix[16];

KERNEL void transform(struct vec4 *out, const float *m, const struct vec4 *v) {
    struct vec4 t;
    t.x = m[0] * v->x + m[4] * v->y + m[8] * v->z + m[12] * v->w;
    t.y = m[1] * v->x + m[5] * v->y + m[9] * v->z + m[13] * v->w;
    t.z = m[2] * v->x + m[6] * v->y + m[10] * v->z + m[14] * v->w;
    t.w = m[3] * v->x + m[7] * v->y + m[11] * v->z + m[15] * v->w;
    *out = t;
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++) {
        model[i].x = rndf();
        model[i].y = rndf();
        model[i].z = rndf();
        model[i].w = 1;
    }
    for (int r = 0; r < REPS; r++) {
        matrix[r % 16] = rndf();
        for (int i = 0; i < N; i++)
            transform(&view[i], matrix, &model[i]);
        h = HASH(h, view[r % N]);
    }
    return finish(HASH(h, view));
}
