/* Networks: the ones' complement sum of big-endian words, over packets of several sizes. */
#include "kernel.h"

#define REPS 1300000
#define N 1500

static uint8_t packet[N];

KERNEL uint16_t checksum(const uint8_t *data, size_t size) {
    uint32_t sum = 0;
    for (; size > 1; data += 2, size -= 2)
        sum += (uint32_t)(data[0] << 8 | data[1]);
    if (size)
        sum += (uint32_t)data[0] << 8;
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~sum;
}

int main(void) {
    uint64_t h = 0;
    static const size_t sizes[] = {20, 1500, 576, 1500, 53, 1281, 1500};
    randomise(packet, sizeof packet);
    for (int r = 0; r < REPS; r++) {
        h = mix(h, checksum(packet, sizes[r % 7]));
        packet[h % N] = (uint8_t)rnd();
    }
    return finish(h);
}
