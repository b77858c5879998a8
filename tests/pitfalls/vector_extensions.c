// Guards vectors that don't fill their registers, or that take several: each operation of C's vector
// extensions, through calls and against a volatile twin that goes lane by lane.
#include <stdint.h>

#define NOINLINE __attribute__((noinline))

static uint64_t state = 1;
static uint64_t next(void) { return (state = state * 6364136223846793005 + 1442695040888963407) >> 20; }

// `whole` is computed on the vectors `a` and `b`, and `each` on their lanes `x` and `y`, which are lane `i` of `N`.
#define CHECK(name, T, N, whole, each) \
    typedef T name##_vector __attribute__((ext_vector_type(N))); \
    NOINLINE name##_vector name##_whole(name##_vector a, name##_vector b) { typedef name##_vector V; return whole; } \
    static int name(void) { \
        name##_vector a, b; \
        for (int i = 0; i < N; i++) a[i] = (T)(int16_t)next(), b[i] = (T)(next() % 7 + 1); \
        name##_vector result = name##_whole(a, b); \
        for (int i = 0; i < N; i++) { \
            volatile T x = a[i], y = b[i]; \
            if (result[i] != (T)(each)) return 1; \
        } \
        return 0; \
    }

#define WIDE(T, N, v) __builtin_convertvector(v, T __attribute__((ext_vector_type(N))))
#define ANY(name, T, N) \
    CHECK(name##_arithmetic, T, N, a * b - a / b, (T)(x * y) - (T)(x / y)) \
    CHECK(name##_choice, T, N, a > b ? a : b + b, x > y ? x : y + y) \
    CHECK(name##_through_double, T, N, __builtin_convertvector(WIDE(double, N, b) * 1.5, V), (T)(y * 1.5)) \
    CHECK(name##_extreme, T, N, (V)__builtin_reduce_max(__builtin_elementwise_min(b, (V)0)), 0)
#define INTEGERS(name, T, N) \
    ANY(name, T, N) \
    CHECK(name##_shifts, T, N, a >> b ^ b << 3 ^ a % 5, x >> y ^ y << 3 ^ x % 5) \
    CHECK(name##_high, T, N, __builtin_convertvector(WIDE(int64_t, N, a) * WIDE(int64_t, N, b) >> 2, V), (int64_t)x * (int64_t)y >> 2) \
    static int name(void) { return ALL(name) || name##_shifts() || name##_high(); }
#define FLOATS(name, T, N) \
    ANY(name, T, N) \
    static int name(void) { return ALL(name); }
#define ALL(name) name##_arithmetic() || name##_choice() || name##_through_double() || name##_extreme()

#pragma clang fp contract(off)
INTEGERS(bytes_3, uint8_t, 3)
INTEGERS(bytes_32, uint8_t, 32)
INTEGERS(shorts_4, uint16_t, 4)
INTEGERS(shorts_16, uint16_t, 16)
INTEGERS(ints_2, int32_t, 2)
INTEGERS(ints_12, int32_t, 12)
INTEGERS(longs_4, int64_t, 4)
FLOATS(floats_3, float, 3)
FLOATS(floats_16, float, 16)
FLOATS(doubles_2, double, 2)

int main(void) {
    int (*const checks[])(void) = {bytes_3, bytes_32, shorts_4, shorts_16, ints_2, ints_12, longs_4, floats_3, floats_16, doubles_2};
    for (int round = 0; round < 50; round++)
        for (unsigned index = 0; index < sizeof checks / sizeof *checks; index++)
            if (checks[index]()) return 1 + index;
    return 0;
}
