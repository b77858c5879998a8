// Stops each sample function at each of its instructions, and has the system's unwinder find
// `caller` from there, with the registers that `caller` must get back.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

typedef long long word;
typedef word sample(word);
sample leaf, wrapped, crowded, pages, megabyte, dynamic, exchange, sparing, jumping;
static sample *const samples[] = {
    leaf, wrapped, crowded, pages, megabyte, dynamic, exchange, sparing,
#ifndef _WIN32 // Wine, unlike Windows, doesn't take a jump out of a function for the end of an epilogue.
    jumping,
#endif
};

static volatile long stops, failures;
static void *volatile return_site;

word sink(word x) { return x + 5; }

static void note(int is_right, void *place) {
    stops++;
    if (!is_right && failures++ < 5) printf("lost at leaf%+ld\n", (long)((char *)place - (char *)leaf));
}

#ifdef __x86_64__
#define KEPT(each) each(rbx, 3) each(r12, 12) each(r13, 13) each(r14, 14) each(r15, 15)
#define TRACE(operation) __asm__ volatile("pushfq; " operation ", (%%rsp); popfq" ::: "cc")
#else
#define KEPT(each) each(x19, 19) each(x20, 20) each(x21, 21) each(x22, 22) each(x23, 23) each(x24, 24) each(x25, 25)
#define TRACE(operation)
#endif
#define PATTERN(number) (0x5eed00000000 + number)
#define FILL(name, number) register word name __asm__(#name) = PATTERN(number);
#define HOLD(name, number) __asm__ volatile("" : "+r"(name));

__attribute__((noinline)) static void caller(sample *function, word argument) {
    KEPT(FILL)
#ifdef _WIN32
    register double real __asm__("xmm6") = 1.5;
#elif defined __aarch64__
    register double real __asm__("d8") = 1.5;
#else
    double real = 1.5;
#endif
    KEPT(HOLD)
    __asm__ volatile("" : "+x"(real));
    TRACE("orq $0x100");
    function(argument);
    TRACE("andq $~0x100");
    KEPT(HOLD)
    __asm__ volatile("" : "+x"(real));
}

static word note_return_site(word unused) {
    return_site = __builtin_return_address(0);
    return unused;
}

static void run_all(void) {
    for (unsigned index = 0; index < sizeof samples / sizeof *samples; index++)
        for (word argument = 1; argument <= 3; argument++) caller(samples[index], argument);
}

// `caller` is all that is near its return site.
static int is_in_caller(void *place) { return llabs((char *)place - (char *)return_site) < 16; }

#ifdef _WIN32
#include <windows.h>

static LONG CALLBACK on_step(EXCEPTION_POINTERS *exception) {
    CONTEXT *live = exception->ContextRecord, frame = *live;
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_SINGLE_STEP) return EXCEPTION_CONTINUE_SEARCH;
    if (return_site && (void *)live->Rip != return_site) live->EFlags |= 0x100;
    if (!return_site || is_in_caller((void *)live->Rip)) return EXCEPTION_CONTINUE_EXECUTION;
    for (int depth = 0; depth < 4 && (void *)frame.Rip != return_site; depth++) {
        DWORD64 base, establisher;
        void *data;
        RUNTIME_FUNCTION *entry = RtlLookupFunctionEntry(frame.Rip, &base, NULL);
        if (entry) {
            RtlVirtualUnwind(0, base, frame.Rip, entry, &frame, &data, &establisher, NULL);
        } else {
            frame.Rip = *(DWORD64 *)frame.Rsp;
            frame.Rsp += 8;
        }
    }
    int is_right = (void *)frame.Rip == return_site && frame.Xmm6.Low == 0x3ff8000000000000;
#define CHECK(name, number) is_right &= (&frame.Rax)[number] == PATTERN(number);
    KEPT(CHECK)
    note(is_right, (void *)live->Rip);
    return EXCEPTION_CONTINUE_EXECUTION;
}

static void step_through_all(void) {
    AddVectoredExceptionHandler(1, on_step);
    caller(note_return_site, 0);
    run_all();
}
#else
#include <signal.h>
#include <sys/mman.h>
#include <unwind.h>

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *found) {
    if ((void *)_Unwind_GetIP(frame) != return_site) return _URC_NO_REASON;
    int is_right = 1;
#define CHECK(name, number) is_right &= _Unwind_GetGR(frame, number) == PATTERN(number);
    KEPT(CHECK)
#ifdef __aarch64__
    is_right &= _Unwind_GetGR(frame, 72) == 0x3ff8000000000000;
#endif
    *(int *)found = is_right;
    return _URC_END_OF_STACK;
}

static void check(void *place) {
    int is_right = 0;
    _Unwind_Backtrace(visit, &is_right);
    note(is_right, place);
}

#ifdef __x86_64__
static void on_stop(int signal, siginfo_t *info, void *context) {
    if (return_site && !is_in_caller(info->si_addr)) check(info->si_addr);
}

static void stop_everywhere(void) { run_all(); }
#else
// A program can't step here, so each instruction in turn is replaced by a breakpoint.
static unsigned *planted, original;

static void put(unsigned instruction) {
    *planted = instruction;
    __builtin___clear_cache(planted, planted + 1);
}

static void on_stop(int signal, siginfo_t *info, void *context) {
    check(planted);
    put(original);
}

static void stop_everywhere(void) {
    extern unsigned __start_samples[], __stop_samples[];
    char *page = (char *)((unsigned long)__start_samples & -4096);
    mprotect(page, (char *)__stop_samples - page, PROT_READ | PROT_WRITE | PROT_EXEC);
    for (planted = __start_samples; planted < __stop_samples; planted++) {
        original = *planted;
        put(0xd4200000);
        run_all();
        put(original);
    }
}
#endif

static void step_through_all(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_stop, .sa_flags = SA_SIGINFO}, NULL);
    caller(note_return_site, 0);
    stop_everywhere();
}
#endif

int main(void) {
    step_through_all();
    printf("%ld %ld", failures, stops);
}
