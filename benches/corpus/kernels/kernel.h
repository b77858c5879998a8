/* What the kernels share: random inputs, and the checksum of their results. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL __attribute__((noinline))

static inline uint32_t rnd(void) {
    static uint64_t state = 70921;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

/* Uniform in [low, high]. */
static inline int between(int low, int high) {
    return low + (int)(rnd() % (uint32_t)(high - low + 1));
}

/* Uniform in [-1, 1). */
static inline float rndf(void) { return (float)(rnd() >> 8) / 8388608.0f - 1.0f; }

static inline void randomise(void *data, size_t size) {
    for (unsigned char *p = data; size--; p++)
        *p = (unsigned char)rnd();
}

static inline uint64_t mix(uint64_t h, uint64_t v) {
    h = (h ^ v) * 0x9e3779b97f4a7c15u + 1;
    return h ^ (h >> 29);
}

static inline uint64_t hash(uint64_t h, const void *data, size_t size) {
    const unsigned char *p = data;
    for (; size >= 8; p += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, p, 8);
        h = mix(h, word);
    }
    while (size--)
        h = mix(h, *p++);
    return h;
}

/* Adds the bytes of a variable or an array to a checksum. */
#define HASH(h, object) hash(h, &(object), sizeof(object))

static inline int finish(uint64_t h) {
    printf("%016llx\n", (unsigned long long)h);
    return 0;
}
