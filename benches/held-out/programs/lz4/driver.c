/* LZ4: pack generated prose into frames with checksums, at fast and thorough levels, and unpack it. */
#include <string.h>

#include "../prose.h"
#include "lz4frame.h"

#define SIZE (1500 * 1024)

static char input[SIZE], packed[2 * SIZE], unpacked[SIZE];

int main(void) {
    static const int levels[] = {0, -3, 0, 2, 0, 4, 0, 9};
    uint64_t sum = 0;
    LZ4F_dctx *context;
    write_prose(input, SIZE);
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
        return 1;
    for (size_t index = 0; index < sizeof levels / sizeof *levels; index++) {
        LZ4F_preferences_t preferences = {.compressionLevel = levels[index]};
        preferences.frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled;
        size_t length = LZ4F_compressFrame(packed, sizeof packed, input, SIZE, &preferences);
        if (LZ4F_isError(length))
            return 1;
        for (int again = 0; again < 4; again++) {
            size_t size = SIZE, read = length;
            if (LZ4F_decompress(context, unpacked, &size, packed, &read, NULL) != 0 ||
                memcmp(input, unpacked, SIZE) != 0)
                return 1;
        }
        for (size_t at = 0; at < length; at += 16)
            sum = mix(sum, (unsigned char)packed[at]);
    }
    LZ4F_freeDecompressionContext(context);
    printf("%016llx\n", (unsigned long long)sum);
}
