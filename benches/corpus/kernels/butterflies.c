/* Radio: the butterfly of an FFT, one for each call. Sums and differences alternate, for SLP. */
#include "kernel.h"

#define REPS 380000
#define N 128

struct complex {
    double re, im;
};

static struct complex signal_in[2 * N], spectrum[2 * N], twiddles[N];

KERNEL void butterfly(struct complex *restrict out, const struct complex *in,
                      const struct complex *w) {
    double re = in[1].re * w->re - in[1].im * w->im;
    double im = in[1].im * w->re + in[1].re * w->im;
    out[0].re = in[0].re + re;
    out[0].im = in[0].im + im;
    out[1].re = in[0].re - re;
    out[1].im = in[0].im - im;
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < 2 * N; i++) {
        signal_in[i].re = twiddles[i / 2].im = rndf();
        signal_in[i].im = twiddles[i / 2].re = rndf();
    }
    for (int r = 0; r < REPS; r++) {
        for (int i = 0; i < N; i++)
            butterfly(&spectrum[2 * i], &signal_in[2 * i], &twiddles[i]);
        h = HASH(h, spectrum[r % (2 * N)]);
        signal_in[h % (2 * N)].re = rndf();
    }
    return finish(HASH(h, spectrum));
}
