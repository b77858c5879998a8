/* Runs every case that is linked with it. For each, `arguments` has how many calls to make, the
   sizes of one call's arguments and results, and then the arguments. Each call writes a byte that
   says whether it trapped, its results, and the arrays. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

enum { ARRAYS = 3 };

struct test {
    void (*entry)(const char *arguments, char *results);
    struct { char *bytes; long size; } arrays[ARRAYS];
};

extern struct test __start_cases[], __stop_cases[];
static char arguments[1 << 16], results[1 << 16], first_contents[ARRAYS][256];
static sigjmp_buf trapped;

static void on_trap(int signal) { siglongjmp(trapped, signal); }

static int traps(struct test *test) {
    if (sigsetjmp(trapped, 0)) return 1;
    test->entry(arguments, results);
    return 0;
}

int main(void) {
    FILE *in = fopen("arguments", "r"), *out = fopen("results", "w");
    struct sigaction action = {.sa_handler = on_trap, .sa_flags = SA_NODEFER};
    sigaction(SIGILL, &action, 0);
    for (struct test *test = __start_cases; test < __stop_cases; test++) {
        unsigned sizes[3];
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = 20}, 0);
        if (fread(sizes, sizeof sizes, 1, in) != 1) return 1;
        for (int i = 0; i < ARRAYS; i++) memcpy(first_contents[i], test->arrays[i].bytes, test->arrays[i].size);
        while (sizes[0]--) {
            if (fread(arguments, 1, sizes[1], in) != sizes[1]) return 1;
            fputc(traps(test), out);
            fwrite(results, 1, sizes[2], out);
            for (int i = 0; i < ARRAYS; i++) {
                fwrite(test->arrays[i].bytes, 1, test->arrays[i].size, out);
                memcpy(test->arrays[i].bytes, first_contents[i], test->arrays[i].size);
            }
        }
        fflush(out);
    }
    return 0;
}
