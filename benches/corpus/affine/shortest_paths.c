/* All shortest paths of a dense graph, by Floyd and Warshall. */
#include "nest.h"

#define REPS 6
#define N 320

int distance[N][N];

KERNEL void shorten(int n) {
    for (int k = 0; k < n; k++)
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++) {
                int through = distance[i][k] + distance[k][j];
                distance[i][j] = through < distance[i][j] ? through : distance[i][j];
            }
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < N * N; i++)
        distance[i / N][i % N] = between(1, 1000);
    for (int r = 0; r < REPS; r++)
        shorten(N);
    h = HASH(h, distance);
    return finish(h);
}
