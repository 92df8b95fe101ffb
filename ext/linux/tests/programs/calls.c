/* Stops itself deep in some calls, and writes its registers and its stack for a test to unwind. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <ucontext.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define STAY __asm__ volatile("")

/* The registers in perf's order, the stack's length, and the stack. Then waits for its input to close. */
static void report(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#ifdef __aarch64__
    uint64_t registers[33], sp = machine->sp;
    memcpy(registers, machine->regs, sizeof registers);
#else
    greg_t *r = machine->gregs;
    uint64_t sp = r[REG_RSP], registers[] = {
        r[REG_RAX], r[REG_RBX], r[REG_RCX], r[REG_RDX], r[REG_RSI], r[REG_RDI], r[REG_RBP], r[REG_RSP], r[REG_RIP],
        r[REG_R8], r[REG_R9], r[REG_R10], r[REG_R11], r[REG_R12], r[REG_R13], r[REG_R14], r[REG_R15]};
#endif
    uint64_t length = getauxval(AT_EXECFN) - sp;
    fwrite(registers, sizeof registers, 1, stdout);
    fwrite(&length, sizeof length, 1, stdout);
    fwrite((void *)sp, length, 1, stdout);
    fflush(stdout);
    getchar();
    _exit(0);
}

SEPARATE static void innermost(void) { raise(SIGUSR1); STAY; }

static inline __attribute__((always_inline)) void inlined(void) { innermost(); STAY; }

SEPARATE static int compare(const void *a, const void *b) { inlined(); return 0; }

SEPARATE void with_array(int length) {
    int numbers[length];
    memset(numbers, 0, sizeof numbers);
    qsort(numbers, length, sizeof *numbers, compare);
    STAY;
}

SEPARATE static void handler(int signal) { with_array(signal); STAY; }

int main(int count, char **arguments) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = report, .sa_flags = SA_SIGINFO}, NULL);
    signal(SIGUSR2, handler);
    if (count > 1) raise(SIGUSR2); else with_array(count + 1);
    return 1;
}
