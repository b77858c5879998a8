// Runs each case of a batch in both directions, and prints those that fail or crash.
// With MACH_O, the batch is a Mach-O executable without imports, which this loads itself.

#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef int Check(int index, int windlass_calls);

#ifdef MACH_O
static Check *load(void) {
    enum { SIZE = 64 << 20, SEGMENT = 0x19, MAIN = 0x80000028 };
    struct { uint32_t magic[4], commands, rest[3]; } header;
    struct { uint32_t kind, size; uint64_t entry, name, address, length, offset, stored; } command;
    char *image = mmap(0, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FILE *file = fopen("batch", "rb");
    Check *check = 0;
    if (image == MAP_FAILED || !file || !fread(&header, sizeof header, 1, file)) abort();
    for (long at = sizeof header; header.commands--; at += command.size) {
        if (fseek(file, at, SEEK_SET) || !fread(&command, sizeof command, 1, file)) abort();
        if (command.kind == MAIN) check = (Check *)(image + command.entry);
        if (command.kind != SEGMENT || !command.stored) continue;
        // The image starts at 4 GiB.
        char *to = image + (uint32_t)command.address;
        if (fseek(file, command.offset, SEEK_SET) || !fread(to, command.stored, 1, file)) abort();
    }
    return check;
}
#else
Check check;
static Check *load(void) { return check; }
#endif

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, signal); }

int main(int argc, char **argv) {
    static Check *check;
    static int turn;
    check = load();
    signal(SIGSEGV, recover), signal(SIGBUS, recover), signal(SIGILL, recover);
    for (turn = 0; turn < 2 * atoi(argv[1]); turn++) {
        const char *caller = turn % 2 ? "Windlass" : "C";
        if (sigsetjmp(recovery, 1)) {
            printf("%d a crash when %s calls\n", turn / 2, caller);
            continue;
        }
        int wrong = check(turn / 2, turn % 2);
        if (wrong == 1) printf("%d a preserved register changes when %s calls\n", turn / 2, caller);
        if (wrong > 1) printf("%d byte %d is wrong when %s calls\n", turn / 2, wrong - 1, caller);
    }
    printf("done\n");
}
