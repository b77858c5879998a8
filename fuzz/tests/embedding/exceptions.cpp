// No headers, so that it compiles for every target.
extern "C" int printf(const char *, ...);

struct Noisy {
    int id;
    ~Noisy() { printf("~%d ", id); }
};
struct Base {
    int code;
    Base(int code) : code(code) {}
    virtual ~Base() {}
};
struct Derived : Base {
    using Base::Base;
};
struct Pair {
    long long first, second;
};

static Pair pick(int kind) {
    Noisy guard{kind};
    switch (kind) {
    case 1: throw 7;
    case 2: throw Derived(42);
    case 3: throw 2.5;
    case 4: throw "text";
    }
    return {kind, 2 * kind};
}

inline int passing(int kind) {
    char large[5000] = {};
    Noisy guard{large[kind] + 10};
    try {
        return pick(kind).second;
    } catch (double real) {
        printf("real %.1f ", real);
        throw;
    }
}

static void nested() noexcept {
    try {
        pick(1);
    } catch (int) {
        printf("inner ");
    }
}

int main(int count, char **) {
    long long sum = count;
    double scale = count * 0.5;
    for (int kind = 0; kind < 6; kind++) {
        try {
            Noisy guard{20};
            sum += passing(kind);
        } catch (int number) {
            sum += number;
        } catch (const Base &base) {
            nested();
            sum += base.code;
        } catch (...) {
            printf("other ");
        }
        scale *= 2;
    }
    printf("%lld %.1f", sum, scale);
}
