/* Text: make names lower case. They are 1 to 60 bytes long, so the loop's tail is most of it. */
#include "kernel.h"

#define REPS 190000
#define N 64

static unsigned char names[N][64], folded[N][64];
static size_t lengths[N];

KERNEL void lower(unsigned char *dst, const unsigned char *src, size_t length) {
    while (length--) {
        unsigned char c = *src++;
        *dst++ = c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
    }
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++) {
        lengths[i] = (size_t)between(1, 60);
        for (int k = 0; k < 64; k++)
            names[i][k] = (unsigned char)between(' ', '~');
    }
    for (int r = 0; r < REPS; r++) {
        for (int i = 0; i < N; i++)
            lower(folded[i], names[i], lengths[i]);
        h = mix(h, folded[r % N][0]);
        names[h % N][r % 64] = (unsigned char)between(' ', '~');
    }
    return finish(HASH(h, folded));
}
