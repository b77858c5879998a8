// The floating types that few programs use, and structures of floats past the last argument register.

#include <stdarg.h>

#define CHECK(condition) if (!(condition)) return __LINE__
#define APART __attribute__((noinline))

#ifdef __x86_64__
typedef __float128 quad;
#define OTHER_CONVENTION __attribute__((ms_abi))
#else
typedef long double quad;
#define OTHER_CONVENTION
#endif
typedef long double extended;
typedef _Float16 half;

#define REAL(T) \
    APART T blend_##T(T a, int n, T b) { return a < b ? a * n + b : -(a - b) / n; } \
    APART int real_##T(void) { \
        volatile T x = 1.5, y = 4, zero = 0; \
        CHECK(blend_##T(x, 3, y) == 8.5 && blend_##T(y, 2, x) == -1.25); \
        CHECK((long)(x * y) == 6 && (unsigned char)x == 1 && (float)x == 1.5f && (double)y == 4); \
        CHECK((T)(unsigned long)y == y && (half)x == x && (quad)x == x); \
        T nan = zero / zero; \
        CHECK(nan != nan && !(nan < x) && !(nan >= x) && 1 / -zero < 0); \
        return 0; \
    }
REAL(half) REAL(extended) REAL(quad)

#define COMPLEX(name, T) \
    APART T _Complex turn_##name(T _Complex a, T _Complex b, T _Complex c, T d, T _Complex e) { \
        return a * b + c / d - e; \
    } \
    APART int complex_##name(void) { \
        volatile T one = 1; \
        T _Complex z = __builtin_complex((T)one, (T)(one + one)); \
        z = turn_##name(z, z, z + z, 2, -z); \
        CHECK(__real__ z == -1 && __imag__ z == 8); \
        return 0; \
    }
COMPLEX(float, float) COMPLEX(double, double) COMPLEX(extended, long double)

typedef struct { float x, y, z; } Triple;
typedef struct { _Alignas(16) double x; double y; } Aligned;
typedef struct { long double x, y; } Wide;
typedef struct { char *text; long length; } Slice;

APART double crowded(Triple a, Triple b, Triple c, Aligned d, float e, Wide f) {
    return a.z + 2 * b.y + 4 * c.x + 8 * c.z + 16 * d.y + 32 * e + 64 * f.y;
}

APART long double unnamed(int count, ...) {
    va_list list;
    long double sum = 0;
    va_start(list, count);
    while (count--) {
        sum += va_arg(list, Triple).z;
        sum += va_arg(list, long double);
        sum += va_arg(list, Aligned).y;
        sum += va_arg(list, Slice).length;
    }
    va_end(list);
    return sum;
}

APART OTHER_CONVENTION double foreign(int a, double b, Triple c, float d, long e) { return a + b + c.z + d + e; }

int main(void) {
    int (*const checks[])(void) = {real_half,     real_extended,  real_quad,
                                   complex_float, complex_double, complex_extended};
    for (int index = 0; index < 6; index++) {
        int line = checks[index]();
        if (line) return line;
    }
    volatile long double tiny = 0x1p-60L;
    CHECK(1 + tiny != 1 && (double)(1 + tiny) == 1 && (quad)1 + (quad)tiny * 0x1p-40 != 1);
    Triple t = {1, 2, 3};
    Aligned a = {4, 5};
    Slice s = {"", 7};
    CHECK(crowded(t, t, t, a, 6, (Wide){7, 8}) == 819);
    CHECK(unnamed(4, t, 1.L, a, s, t, 2.L, a, s, t, 3.L, a, s, t, 4.L, a, s) == 70);
    CHECK(foreign(1, 2, t, 4, 5) == 15);
    return 0;
}
