/* Text: count the characters of UTF-8, and note whether any needs escaping. A count and an any-
 * of. */
#include <stdbool.h>

#include "kernel.h"

#define REPS 25000
#define N 4099

static unsigned char text[N];

KERNEL size_t measure(const unsigned char *s, size_t size, bool *needs_escapes) {
    size_t characters = 0;
    bool found = false;
    for (size_t i = 0; i < size; i++) {
        if ((s[i] & 0xc0) != 0x80)
            characters++;
        if (s[i] < 0x20 || s[i] == '"')
            found = true;
    }
    *needs_escapes = found;
    return characters;
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N; i++)
        text[i] = (unsigned char)between('#', 0xdf);
    for (int r = 0; r < REPS; r++) {
        bool needs_escapes;
        size_t at = h % N;
        text[at] = (unsigned char)between(0, 99);
        h = mix(h, measure(text, N, &needs_escapes));
        h = mix(h, needs_escapes);
        text[at] = (unsigned char)between('#', 0xdf);
    }
    return finish(h);
}
