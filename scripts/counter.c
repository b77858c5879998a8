/* A plugin for qemu-user. When the program exits, it prints a line for each run of instructions that has been
 * translated: how often that was entered, and the addresses of the instructions.
 * Debian ships no header for the interface, so the few functions are declared here. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *data);

int qemu_plugin_version = 1;

static struct run {
    struct run *next;
    uint64_t entries;
    size_t length;
    uint64_t addresses[];
} *runs;

static void count(unsigned cpu, void *run) {
    ((struct run *)run)->entries++;
}

static void watch(uint64_t id, void *block) {
    size_t length = qemu_plugin_tb_n_insns(block);
    struct run *run = malloc(sizeof *run + length * sizeof(uint64_t));
    *run = (struct run){runs, 0, length};
    for (size_t index = 0; index < length; index++)
        run->addresses[index] = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(block, index));
    runs = run;
    qemu_plugin_register_vcpu_tb_exec_cb(block, count, 0, run);
}

static void report(uint64_t id, void *unused) {
    for (struct run *run = runs; run; run = run->next) {
        printf("%" PRIu64, run->entries);
        for (size_t index = 0; index < run->length; index++)
            printf(" %" PRIu64, run->addresses[index]);
        putchar('\n');
    }
    fflush(stdout);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, watch);
    qemu_plugin_register_atexit_cb(id, report, NULL);
    return 0;
}
