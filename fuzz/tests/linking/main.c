#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) if (!(condition)) printf("[%s fails]", #condition)

extern int numbers[4], outside[2];
extern _Thread_local int our_count, their_count;
void *address(int64_t), *distant(int64_t), *absent_address(void);
char *scratch_end(void);
int twice(int), sum(void), also_sum(void), store_constants(void), use_imports(void), use_weak(void);
int use_sections(void), count(int), use_names(void);
double pick(int, double), routines(int64_t, double);

void note(int step) { printf("%d ", step), fflush(stdout); }

static void check_thread(int step) {
    CHECK(our_count == 100 && their_count == 1000 && *scratch_end() == 0);
    CHECK(count(step) == 100 + step && our_count == 100 + step && their_count == 1000 + step);
    *scratch_end() = 1;
}

#ifdef _WIN32
#include <windows.h>
static DWORD second(void *unused) { return check_thread(7), 0; }
static void run_second(void) { WaitForSingleObject(CreateThread(0, 0, second, 0, 0, 0), INFINITE); }
#else
#include <pthread.h>
static void *second(void *unused) {
    CHECK((uintptr_t)scratch_end() % 64 == 0);
    return check_thread(7), unused;
}
static void run_second(void) {
    pthread_t thread;
    if (pthread_create(&thread, 0, second, 0) || pthread_join(thread, 0)) abort();
}
#endif

int main(void) {
    CHECK(address(0) == &numbers[2] && address(1) == &outside[1] && address(2) == twice);
    CHECK(!strcmp(address(3), "a \"quoted\\\" text\n"));
    CHECK((uintptr_t)address(4) % 4096 == 99999 % 4096 && !*(char *)address(4) && *(int *)address(5) == 1);
    CHECK(*(int *)distant(0) == 5 && *(int *)distant(1) == 80000 && ((int *)distant(3))[2] == 7000);
    CHECK(((double (*)(int, double))distant(2))(3, 3) == 9);
    numbers[1] += 10;
    CHECK(sum() == 87635 && also_sum() == 87635);
    CHECK(store_constants() == 0x1234 + 9);
    CHECK(use_imports() == 42);
    CHECK(!absent_address());
    CHECK(use_weak() == 332);
    CHECK(use_sections() == 33);
    CHECK(use_names() == 0);
    CHECK(pick(0, 4) == 4.1 && pick(7, 4) == 4e100 && pick(2, 4) == -4 && pick(4, 4) == 0.3);
    CHECK(pick(5, 4) == 2 && pick(8, 4) == -1 && pick(-1, 4) == -1);
    CHECK(routines(100, 10) == 3);
    check_thread(1);
    run_second();
    CHECK(our_count == 101 && their_count == 1001);
    printf("main "), fflush(stdout);
}
