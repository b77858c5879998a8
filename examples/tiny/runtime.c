/* What an executable needs besides its generated code. */
#include <stdio.h>
#include <stdlib.h>

void tiny_print(long long number) {
    printf("%lld\n", number);
}

void tiny_fail(const char *message) {
    fflush(stdout);
    fprintf(stderr, "%s\n", message);
    exit(1);
}
