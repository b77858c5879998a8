/* A checksum, and lines of made-up words and numbers with skewed frequencies. */
#include <stdint.h>
#include <stdio.h>

static uint64_t mix(uint64_t h, uint64_t v) {
    h = (h + v) * 0xd6e8feb86659fd93u;
    return h ^ (h >> 31);
}

static void write_prose(char *text, size_t size) {
    uint64_t state = 1;
    for (size_t at = 0; at < size;) {
        state = mix(state, at);
        uint64_t word = mix(7, (state >> 8) % (4096u >> state % 11));
        const char *alphabet = word % 8 ? "eatoinsrhldcumfp" : "0123456789.-@019";
        for (int left = 2 + word / 8 % 9; left > 0 && at < size; left--, word >>= 4)
            text[at++] = alphabet[word >> 6 & 15];
        if (at < size)
            text[at++] = state >> 40 & 15 ? ' ' : '\n';
    }
}
