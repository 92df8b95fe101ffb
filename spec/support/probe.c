/* What C libraries do to a profiler, as Ruby methods for the specs. */
#define _GNU_SOURCE 1
#include <ruby.h>
#include <ruby/thread.h>

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Works for a moment and then waits, `rounds` times, never retrying. Returns how often it saw EINTR. */
static void *work_and_wait(void *rounds) {
    long interrupted = 0;
    struct timespec moment = {0, 20000};
    for (long round = 0; round < (long)rounds; round++) {
        for (volatile int step = 0; step < 50000; step++) {}
        if (round % 16 == 0 && poll(NULL, 0, 1) < 0 && errno == EINTR) interrupted++;
        if (nanosleep(&moment, NULL) < 0 && errno == EINTR) interrupted++;
    }
    return (void *)interrupted;
}

static VALUE interruptions(VALUE self, VALUE rounds, VALUE keep_gvl) {
    void *count = (void *)NUM2LONG(rounds);
    return LONG2NUM((long)(RTEST(keep_gvl) ? work_and_wait(count) : rb_thread_call_without_gvl(work_and_wait, count, NULL, NULL)));
}

static VALUE block_with_gvl(VALUE self, VALUE seconds) {
    struct timespec left = rb_time_timespec_interval(seconds);
    while (nanosleep(&left, &left) < 0) {}
    return Qnil;
}

static void *spin(void *milliseconds) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    long finish = now.tv_sec * 1000 + now.tv_nsec / 1000000 + (long)milliseconds;
    while (now.tv_sec * 1000 + now.tv_nsec / 1000000 < finish) {
        for (volatile int step = 0; step < 50000; step++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    }
    return NULL;
}

static VALUE spin_with_gvl(VALUE self, VALUE milliseconds) {
    spin((void *)NUM2LONG(milliseconds));
    return Qnil;
}

static VALUE spin_without_gvl(VALUE self, VALUE milliseconds) {
    rb_thread_call_without_gvl(spin, (void *)NUM2LONG(milliseconds), NULL, NULL);
    return Qnil;
}

static VALUE spin_in_native_thread(VALUE self, VALUE milliseconds) {
    pthread_t thread;
    pthread_create(&thread, NULL, spin, (void *)NUM2LONG(milliseconds));
    pthread_join(thread, NULL);
    return Qnil;
}

/* Runs out of machine stack slowly, so that ticks land while there is almost none left. */
static long recurse(long depth) {
    volatile char frame[512] = {1};
    for (volatile int step = 0; step < 2000; step++) {}
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static VALUE overflow_machine_stack(VALUE self) { return LONG2NUM(recurse(0)); }

static VALUE crash(VALUE self) { return INT2NUM(*(volatile int *)8); }

static void exit_on_fault(int signal) { _exit(99); }

static VALUE take_segv(VALUE self) {
    signal(SIGSEGV, exit_on_fault);
    return Qnil;
}

static VALUE close_descriptor(VALUE self, VALUE descriptor) { return INT2NUM(close(NUM2INT(descriptor))); }

/* Whether this thread was sent a tick during the block. */
static VALUE ticked_during(VALUE self) {
    sigset_t tick, pending;
    sigemptyset(&tick);
    sigaddset(&tick, SIGURG);
    pthread_sigmask(SIG_BLOCK, &tick, NULL);
    rb_yield(Qnil);
    sigpending(&pending);
    pthread_sigmask(SIG_UNBLOCK, &tick, NULL);
    return sigismember(&pending, SIGURG) ? Qtrue : Qfalse;
}

/* As a container's default seccomp profile does. */
static VALUE deny_perf(VALUE self) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) rb_sys_fail("prctl");
    return Qnil;
}

#ifdef __x86_64__
#define TRAP_FLAG 0x100
static struct sigaction sampler;
static volatile sig_atomic_t stepping;
static time_t stepping_ends_at;

static time_t seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

/* Hands the sampler a tick as perf would send it. */
static void after_instruction(int signal, siginfo_t *info, void *context) {
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    if (seconds() >= stepping_ends_at) stepping = 0;
    *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    siginfo_t tick = {.si_signo = SIGURG, .si_code = POLL_IN};
    sampler.sa_sigaction(SIGURG, &tick, context);
}

/* Runs the block with a tick after every machine instruction, which finds every unsafe moment without luck. */
static VALUE tick_at_every_instruction(VALUE self) {
    struct sigaction action = {.sa_sigaction = after_instruction, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGURG);
    sigaction(SIGURG, NULL, &sampler);
    sigaction(SIGTRAP, &action, NULL);
    /* Ten seconds into a recording, the sampler empties its queue on this thread. Each step would refill it. */
    stepping_ends_at = seconds() + 8;
    stepping = 1;
    raise(SIGTRAP);
    VALUE value = rb_yield(Qnil);
    stepping = 0;
    return value;
}
#endif

/* Works for 50 ms while the object's page cannot be read, as during a compaction. */
static VALUE hide_while_working(VALUE self, VALUE object) {
    size_t size = sysconf(_SC_PAGESIZE);
    void *page = (void *)(object & ~(size - 1));
    struct timespec began, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
    if (mprotect(page, size, PROT_NONE) != 0) rb_sys_fail("mprotect");
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - began.tv_sec) * 1000000000L + now.tv_nsec - began.tv_nsec < 50000000L);
    mprotect(page, size, PROT_READ | PROT_WRITE);
    return Qnil;
}

/* Gives free memory back to the kernel. glibc otherwise keeps the peak of each of its arenas. */
static VALUE trim_malloc(VALUE self) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    return Qnil;
}

void Init_probe(void) {
    VALUE probe = rb_define_module("Probe");
    rb_define_singleton_method(probe, "interruptions", interruptions, 2);
    rb_define_singleton_method(probe, "block_with_gvl", block_with_gvl, 1);
    rb_define_singleton_method(probe, "spin_with_gvl", spin_with_gvl, 1);
    rb_define_singleton_method(probe, "spin_without_gvl", spin_without_gvl, 1);
    rb_define_singleton_method(probe, "spin_in_native_thread", spin_in_native_thread, 1);
    rb_define_singleton_method(probe, "overflow_machine_stack", overflow_machine_stack, 0);
    rb_define_singleton_method(probe, "crash", crash, 0);
    rb_define_singleton_method(probe, "take_segv", take_segv, 0);
    rb_define_singleton_method(probe, "close_descriptor", close_descriptor, 1);
    rb_define_singleton_method(probe, "ticked_during", ticked_during, 0);
    rb_define_singleton_method(probe, "hide_while_working", hide_while_working, 1);
    rb_define_singleton_method(probe, "deny_perf", deny_perf, 0);
    rb_define_singleton_method(probe, "trim_malloc", trim_malloc, 0);
#ifdef __x86_64__
    rb_define_singleton_method(probe, "tick_at_every_instruction", tick_at_every_instruction, 0);
#endif
}
