// What every batch of cases starts with. It needs no C library.

typedef signed char schar;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef int i32;
typedef long long i64;
typedef __int128 i128;
typedef void *ptr;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
#ifdef __x86_64__
typedef long double f80;
typedef __float128 f128;
#else
typedef long double f128;
#endif
#define VECTOR(lane, count, name) typedef lane name __attribute__((vector_size(count * sizeof(lane))));
VECTOR(f32, 2, f32x2) VECTOR(f32, 4, f32x4) VECTOR(f32, 8, f32x8) VECTOR(f64, 2, f64x2)
VECTOR(schar, 16, i8x16) VECTOR(short, 4, i16x4) VECTOR(i32, 4, i32x4) VECTOR(i64, 4, i64x4)

#define PACKED __attribute__((packed))
#define ALIGNED(n) __attribute__((aligned(n)))
#define APART __attribute__((noinline))
#define AT(T, buffer, offset) (*(T *)(buffer + offset))
#define LAYOUT(T, size, align) _Static_assert(sizeof(T) == size && __alignof__(T) == align, "layout");

#ifdef WINDOWS
#define CONV __attribute__((ms_abi))
#define START(last) __builtin_ms_va_list list; __builtin_ms_va_start(list, last);
#else
#define CONV
#define START(last) __builtin_va_list list; __builtin_va_start(list, last);
#endif
#if defined WINDOWS && !defined __clang__
// GCC on Linux passes these by reference, as the ABI says, but its va_arg doesn't know that.
#define NEXT(T) \
    *(sizeof(T) > 8 || sizeof(T) & (sizeof(T) - 1) ? __builtin_va_arg(list, T *) : (T[]){__builtin_va_arg(list, T)})
#else
#define NEXT(T) __builtin_va_arg(list, T)
#endif

// Values are read from the one, cross a call, and are written to the same place in the other.
ALIGNED(64) uchar sent[BUFFER], seen[BUFFER];

#ifdef __APPLE__
void *memcpy(void *to, const void *from, unsigned long size) {
    while (size--) ((volatile uchar *)to)[size] = ((const uchar *)from)[size];
    return to;
}
#endif

#ifdef __x86_64__
#define SPOIL_XMM(list) ".irp n," list "\npcmpeqd %xmm\\n,%xmm\\n\n.endr\n"
#define SPOIL(list) ".irp r," list "\nmov $-1,%\\r\n.endr\n"
#define EACH_KEPT(text) ".irp r,rbx,rbp,rsi,rdi,r12,r13,r14,r15\n" text "\n.endr\n"
#define EACH_KEPT_XMM(text) ".irp n,6,7,8,9,10,11,12,13,14,15\n" text "\n.endr\n"
__asm__(".text\n.globl spoil, spoil_windows\n"
        "spoil:\n" SPOIL("rsi,rdi") SPOIL_XMM("6,7,8,9,10,11,12,13,14,15") "jmp 1f\n"
        "spoil_windows:\n.irp n,8,16,24,32\nmovq $-1,\\n(%rsp)\n.endr\n"
        "1:\n" SPOIL("rax,rcx,rdx,r8,r9,r10,r11") SPOIL_XMM("0,1,2,3,4,5") "ret\n"
        // Calls a function, and says whether it changed a register that Windows preserves.
        "changes_registers:\n.irp r,rbx,rbp,r12,r13,r14,r15\npush %\\r\n.endr\nsub $40,%rsp\nmov %rdi,%rax\n"
        EACH_KEPT("mov $0x5a5a5a5a,%\\r") EACH_KEPT_XMM("movq %rbx,%xmm\\n\npshufd $0,%xmm\\n,%xmm\\n")
        "call *%rax\nxor %eax,%eax\n" EACH_KEPT("xor $0x5a5a5a5a,%\\r\nor %\\r,%rax")
        "mov $0x5a5a5a5a,%ecx\nmovd %ecx,%xmm0\npshufd $0,%xmm0,%xmm0\n"
        EACH_KEPT_XMM("pcmpeqb %xmm0,%xmm\\n\npmovmskb %xmm\\n,%ecx\nxor $0xffff,%ecx\nor %rcx,%rax")
        "add $40,%rsp\n.irp r,r15,r14,r13,r12,rbp,rbx\npop %\\r\n.endr\nret\n");
i64 changes_registers(CONV void (*)(void));
#else
#ifdef __APPLE__
__asm__(".text\n.globl _spoil\n.p2align 2\n_spoil:");
#else
__asm__(".text\n.globl spoil\n.p2align 2\nspoil:");
#endif
// Only the low halves of v8 to v15 are preserved.
__asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17\nmov x\\n,#-1\n.endr\n"
        ".irp n,8,9,10,11,12,13,14,15\nmov v\\n\\().d[1],x0\n.endr\n"
        ".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\ndup v\\n\\().2d,x0\n.endr\nret");
#endif

APART static void fill(int size) {
    static unsigned long long state = 1;
    for (int at = 0; at < size; at++) sent[at] = (state = state * 6364136223846793005 + 1) >> 56;
}

// `spans` has the start and the end of each run of bytes that must arrive, and then 0. The first
// run is instead one that must be left alone. The result is 0, or 1 more than a wrong byte's offset.
APART static int crosses(CONV void (*call)(void), const ushort *spans) {
    for (const ushort *span = spans; *span; span += 2)
        for (int at = span[0]; at < span[1]; at++) seen[at] = span == spans ? sent[at] : ~sent[at];
#ifdef WINDOWS
    if (changes_registers(call)) return 1;
#else
    call();
#endif
    for (const ushort *span = spans; *span; span += 2)
        for (int at = span[0]; at < span[1]; at++)
            if (seen[at] != sent[at]) return at + 1;
    return 0;
}
