/* bzip2: compress generated prose at two block sizes, and decompress it. */
#include <stdlib.h>
#include <string.h>

#include "../prose.h"
#include "bzlib.h"

#define SIZE (700 * 1024)

static char input[SIZE], packed[2 * SIZE], unpacked[SIZE];

void bz_internal_error(int code) { exit(code); }

int main(void) {
    uint64_t sum = 0;
    write_prose(input, SIZE);
    for (int blocks = 1; blocks <= 9; blocks += 8) {
        unsigned packed_size = sizeof packed, size = SIZE;
        if (BZ2_bzBuffToBuffCompress(packed, &packed_size, input, SIZE, blocks, 0, 0) != BZ_OK ||
            BZ2_bzBuffToBuffDecompress(unpacked, &size, packed, packed_size, 0, 0) != BZ_OK ||
            memcmp(input, unpacked, SIZE) != 0)
            return 1;
        for (unsigned at = 0; at < packed_size; at++)
            sum = mix(sum, (unsigned char)packed[at]);
    }
    printf("%016llx\n", (unsigned long long)sum);
}
