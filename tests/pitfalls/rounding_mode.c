// `rint` and its kin round as the current mode says, with no `FENV_ACCESS` pragma.
#include <fenv.h>
#include <math.h>

volatile double half_way = 2.5;

int main(void) {
    fesetround(FE_UPWARD);
    return !(rint(half_way) == 3 && nearbyint(half_way) == 3 && lrint(half_way) == 3);
}
