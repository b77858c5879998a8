/* What a profile of zlib is taken on: the start of the file that it is given, at each level. */
#include <stdio.h>
#include <string.h>

typedef struct {
    void *data;
    unsigned left;
    unsigned long total;
} Side;
/* A z_stream, of which only the start is used. */
typedef struct {
    Side in, out;
    void *rest[8];
} Stream;
enum { DONE = 1, FINISH = 4 };
int deflateInit_(Stream *, int, const char *, int), deflate(Stream *, int), deflateEnd(Stream *);
int inflateInit_(Stream *, const char *, int), inflate(Stream *, int), inflateEnd(Stream *);

static char input[1 << 19], packed[1 << 20], unpacked[sizeof input];

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    if (!file)
        return 1;
    unsigned size = (unsigned)fread(input, 1, sizeof input, file);
    for (int level = 1; level <= 9; level++) {
        Stream there = {{input, size}, {packed, sizeof packed}};
        if (deflateInit_(&there, level, "1", sizeof there) || deflate(&there, FINISH) != DONE)
            return 1;
        Stream back = {{packed, (unsigned)there.out.total}, {unpacked, sizeof unpacked}};
        if (inflateInit_(&back, "1", sizeof back) || inflate(&back, FINISH) != DONE)
            return 1;
        if (memcmp(input, unpacked, size) || deflateEnd(&there) || inflateEnd(&back))
            return 1;
    }
    return 0;
}
