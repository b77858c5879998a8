/* The covariances of the columns of a table, which are mirrored across the diagonal. */
#include "nest.h"

#define REPS 5
#define ROWS 500
#define COLS 320

typedef double real;
real table[ROWS][COLS], cov[COLS][COLS];

KERNEL void covariance(int rows, int cols) {
    for (int i = 0; i < cols; i++)
        for (int j = i; j < cols; j++) {
            cov[i][j] = 0;
            for (int k = 0; k < rows; k++)
                cov[i][j] += table[k][i] * table[k][j];
            cov[i][j] /= rows - 1;
            cov[j][i] = cov[i][j];
        }
}

int main(void) {
    uint64_t h = 0;
    FILL(table);
    for (int r = 0; r < REPS; r++)
        covariance(ROWS, COLS);
    h = HASH(h, cov);
    return finish(h);
}
