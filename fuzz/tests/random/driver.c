/* Runs every case that is linked with it. For each, `arguments` has how many calls to make, the
   sizes of one call's arguments and results, and then each call's arguments and buffers. A call
   writes a byte that says whether it trapped, its results, the arrays and the buffers. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

enum { ARRAYS = 3, BUFFERS = 16, ROOM = 1 << 18 };

struct test {
    void (*entry)(const char *arguments, char *results);
    struct { char *bytes; long size; } arrays[ARRAYS];
};

extern struct test __start_cases[], __stop_cases[];
static char arguments[1 << 16], results[1 << 16], first_contents[ARRAYS][256];
static sigjmp_buf trapped;

/* Each room lies between two that can't be touched. */
static char *rooms;
static struct { char *bytes; unsigned size; } buffers[BUFFERS];

static int make_rooms(void) {
    rooms = mmap(0, (2 * BUFFERS + 1) * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < BUFFERS; i++)
        if (mprotect(rooms + (2 * i + 1) * ROOM, ROOM, PROT_READ | PROT_WRITE)) return 0;
    return 1;
}

/* Puts a buffer at one end of its room, and turns the arguments that are offsets into it into pointers. */
static int read_buffer(FILE *in, int i, int at_start) {
    struct { unsigned size, pointers; } head;
    if (fread(&head, sizeof head, 1, in) != 1 || i >= BUFFERS || head.size > ROOM) return 0;
    buffers[i].size = head.size;
    buffers[i].bytes = rooms + (2 * i + 1) * ROOM + (at_start ? 0 : ROOM - head.size);
    for (int param = 0; head.pointers >> param; param++) {
        if (!(head.pointers >> param & 1)) continue;
        unsigned long address;
        memcpy(&address, arguments + 8 * param, 8);
        address += (unsigned long)buffers[i].bytes;
        memcpy(arguments + 8 * param, &address, 8);
    }
    return fread(buffers[i].bytes, 1, head.size, in) == head.size;
}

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
    if (!make_rooms()) return 1;
    for (struct test *test = __start_cases; test < __stop_cases; test++) {
        unsigned sizes[3];
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = 20}, 0);
        if (fread(sizes, sizeof sizes, 1, in) != 1) return 1;
        for (int i = 0; i < ARRAYS; i++) memcpy(first_contents[i], test->arrays[i].bytes, test->arrays[i].size);
        while (sizes[0]--) {
            if (fread(arguments, 1, sizes[1], in) != sizes[1]) return 1;
            int count = fgetc(in);
            for (int i = 0; i < count; i++)
                if (!read_buffer(in, i, sizes[0] % 3 == 0)) return 1;
            fputc(traps(test), out);
            fwrite(results, 1, sizes[2], out);
            for (int i = 0; i < ARRAYS; i++) {
                fwrite(test->arrays[i].bytes, 1, test->arrays[i].size, out);
                memcpy(test->arrays[i].bytes, first_contents[i], test->arrays[i].size);
            }
            for (int i = 0; i < count; i++) fwrite(buffers[i].bytes, 1, buffers[i].size, out);
        }
        fflush(out);
    }
    return 0;
}
