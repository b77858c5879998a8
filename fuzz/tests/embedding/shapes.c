int printf(const char *, ...);

enum colour { RED, GREEN = 5 };
typedef struct point {
    int x, y;
} point;
struct shape {
    point corner;
    const char *name;
    enum colour colour;
    unsigned is_open : 1, sides : 4;
    double weights[2];
    struct shape *next;
};

int calls = 100;

static inline int scaled(int length, int factor) {
    int product = length * (factor & 255); /* No progression, so the loop keeps its variables. */
    printf("%d ", product); // in scaled
    return product + length + factor;
}

__attribute__((noinline)) int measure(struct shape *shape, int rounds) {
    point size = {shape->corner.x + 1, shape->corner.y + 1};
    int total = 0;
    for (int round = 0; round < rounds; round++) {
        total += scaled(size.x, round + 2); // in the loop
        size.y += total;
        calls += 1 + (round >> 8);
    }
    return total + size.y + shape->sides;
}

int main(int count, char **words) {
    struct shape square = {{3 * count, 4}, "square", GREEN, 1, 4, {0.5, 1.5}, &square};
    return measure(&square, count + 2) == 0; // in main
}
