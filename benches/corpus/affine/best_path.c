/* The best score of each state of a hidden Markov model at each step, as Viterbi finds it. */
#include "nest.h"

#define REPS 20
#define STEPS 400
#define STATES 200

int moves[STATES][STATES], score[STEPS][STATES];

KERNEL void decode(int steps, int states) {
    for (int t = 1; t < steps; t++)
        for (int to = 0; to < states; to++) {
            int best = INT32_MIN;
            for (int from = 0; from < states; from++) {
                int candidate = score[t - 1][from] + moves[from][to];
                if (candidate > best)
                    best = candidate;
            }
            score[t][to] = best;
        }
}

int main(void) {
    uint64_t h = 0;
    for (int i = 0; i < STATES * STATES; i++)
        moves[i / STATES][i % STATES] = between(-900, 0);
    for (int r = 0; r < REPS; r++)
        decode(STEPS, STATES);
    h = HASH(h, score);
    return finish(h);
}
