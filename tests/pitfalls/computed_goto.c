// Labels as values: in tables, as differences, passed around, and with values live across the jumps.

enum { PUSH, ADD, DOUBLE, LOOP, HALT };

__attribute__((noinline)) static long by_address(const unsigned char *code, long turns) {
    static const void *const labels[] = {&&push, &&add, &&twice, &&loop, &&halt};
    const unsigned char *at = code;
    long top = 0, below = 0;
    goto *labels[*at++];
push:
    below = top, top = *at++;
    goto *labels[*at++];
add:
    top += below;
    goto *labels[*at++];
twice:
    top *= 2;
    goto *labels[*at++];
loop:
    if (--turns) at = code;
    goto *labels[*at++];
halt:
    return top;
}

__attribute__((noinline)) static int by_distance(int which) {
    static const int distances[] = {&&first - &&second, 0, &&third - &&second};
    int sum = 0;
    goto *(&&second + distances[which]);
first:
    sum += 1;
second:
    sum += 10;
third:
    return sum + 100;
}

// A coroutine, whose caller keeps the place to resume at.
__attribute__((noinline)) static int resume(void **place) {
    if (*place) goto **place;
    *place = &&again;
    return 1;
again:
    *place = &&last;
    return 2;
last:
    *place = 0;
    return 3;
}

int main(void) {
    static const unsigned char code[] = {PUSH, 3, ADD, DOUBLE, LOOP, HALT};
    volatile int one = 1;
    void *place = 0;
    if (by_address(code, 3 * one) != 42) return 1;
    if (by_distance(one - 1) != 111 || by_distance(one) != 110 || by_distance(one + 1) != 100) return 2;
    for (int turn = 0; turn < 7; turn++)
        if (resume(&place) != turn % 3 + 1) return 3;
    return 0;
}
