/* What a profile of Zstandard is taken on: the start of the file that it is given, at each level. */
#include <stdio.h>
#include <string.h>

size_t ZSTD_compress(void *, size_t, const void *, size_t, int);
size_t ZSTD_decompress(void *, size_t, const void *, size_t);

static char input[1 << 19], packed[1 << 20], unpacked[sizeof input];

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!file)
        return 1;
    size_t whole = fread(input, 1, sizeof input, file);
    for (int level = -2; level <= 19; level++) {
        /* The slower levels get less of it. */
        size_t size = level < 6 ? whole : whole >> (level - 2) / 4;
        size_t used = ZSTD_compress(packed, sizeof packed, input, size, level);
        if (ZSTD_decompress(unpacked, sizeof unpacked, packed, used) != size || memcmp(input, unpacked, size))
            return 1;
    }
    return 0;
}
