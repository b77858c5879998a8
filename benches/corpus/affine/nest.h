/* What the nests share, beyond what the kernels do. */
#include "../kernels/kernel.h"

static inline void fill_floats(void *data, size_t size) {
    for (float *p = data; size; size -= sizeof *p)
        *p++ = rndf();
}

static inline void fill_doubles(void *data, size_t size) {
    for (double *p = data; size; size -= sizeof *p)
        *p++ = rndf();
}

/* Gives each element of an array of `real` a value in [-1, 1). */
#define FILL(array) (sizeof(real) == 4 ? fill_floats : fill_doubles)(array, sizeof(array))
