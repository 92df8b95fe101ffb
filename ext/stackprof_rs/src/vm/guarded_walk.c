/*
 * A stack walk that survives a segmentation fault. Runs in signal handlers.
 *
 * rb_profile_frames follows a null link if it interrupts the few instructions in which a block's environment moves to
 * the heap. The fault handler here jumps out of the walk. It is C because Rust has no sigsetjmp.
 *
 * The caller ensures that only one walk runs at a time.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uintptr_t VALUE;

int rb_profile_frames(int start, int limit, VALUE *frames, int *lines);
int rb_profile_thread_frames(VALUE thread, int start, int limit, VALUE *frames, int *lines);

enum { WALK_FAULTED = -1 };

/* All zeros is the calling thread. */
struct walk_target {
    VALUE thread;
    /* Before Ruby 3.3: where the caller's and the target's execution contexts are kept. */
    void *volatile *own_context;
    void **target_context;
};

static sigjmp_buf escape;
static volatile pthread_t walker;
static volatile sig_atomic_t walking;

struct fault_handler {
    struct sigaction action;
    int is_rubys;
};

static struct fault_handler previous_segv, previous_bus;
static void (*before_crash_report)(void);

/* Ruby recovers only from a stack overflow, which faults near the stack pointer. */
static int is_far_from_stack(const siginfo_t *info, const ucontext_t *context) {
    enum { NEAR = 1 << 20 };
#if defined(__x86_64__)
    uintptr_t stack = context->uc_mcontext.gregs[REG_RSP];
#elif defined(__aarch64__)
    uintptr_t stack = context->uc_mcontext.sp;
#else
    uintptr_t stack = (uintptr_t)info->si_addr;
#endif
    uintptr_t address = (uintptr_t)info->si_addr;
    return (address < stack ? stack - address : address - stack) > NEAR;
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    /* A positive code is a fault; kill(2) gives the others. */
    if (walking && info->si_code > 0 && pthread_equal(walker, pthread_self())) siglongjmp(escape, 1);

    const struct fault_handler *handler = signal == SIGSEGV ? &previous_segv : &previous_bus;
    if (handler->is_rubys && is_far_from_stack(info, context)) before_crash_report();

    const struct sigaction *previous = &handler->action;
    if (previous->sa_handler == SIG_DFL || previous->sa_handler == SIG_IGN) {
        sigaction(signal, previous, NULL);
        if (info->si_code <= 0) raise(signal); /* A real fault repeats by itself. */
    } else if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(signal, info, context);
    } else {
        previous->sa_handler(signal);
    }
}

static int is_in_ruby(void *function) {
    Dl_info found, ruby;
    return dladdr(function, &found) && dladdr((void *)rb_profile_frames, &ruby) && found.dli_fbase == ruby.dli_fbase;
}

static void chain(int signal, struct fault_handler *handler) {
    struct sigaction *previous = &handler->action;
    if (sigaction(signal, NULL, previous) != 0) return;
    handler->is_rubys = is_in_ruby((void *)previous->sa_sigaction);
    struct sigaction action = *previous;
    action.sa_sigaction = on_fault;
    /* Ruby turns a stack overflow into SystemStackError from the alternate stack. */
    action.sa_flags = (previous->sa_flags & SA_NODEFER) | SA_SIGINFO | SA_ONSTACK;
    sigaction(signal, &action, NULL);
}

void stackprof_rs_install_guard(void (*on_crash)(void)) {
    before_crash_report = on_crash;
    chain(SIGSEGV, &previous_segv);
    chain(SIGBUS, &previous_bus);
}

int stackprof_rs_guard_is_installed(void) {
    struct sigaction current;
    return sigaction(SIGSEGV, NULL, &current) == 0 && current.sa_sigaction == on_fault;
}

/* Whether this is a T_IMEMO holding a method entry or an instruction sequence. A half-built frame can hold anything. */
int stackprof_rs_is_frame(VALUE frame) {
    enum { TYPE_MASK = 0x1f, T_IMEMO = 0x1a, KIND_SHIFT = 12, KIND_MASK = 0x0f, METHOD_ENTRY = 6, ISEQ = 7 };
    if (frame == 0 || frame % sizeof(VALUE) != 0) return 0;
    VALUE flags = *(const volatile VALUE *)frame;
    VALUE kind = (flags >> KIND_SHIFT) & KIND_MASK;
    return (flags & TYPE_MASK) == T_IMEMO && (kind == METHOD_ENTRY || kind == ISEQ);
}

static int walk(const struct walk_target *target, int limit, VALUE *frames, int *lines) {
    if (!target->thread) return rb_profile_frames(0, limit, frames, lines);
#ifdef BORROW_EXECUTION_CONTEXT
    *target->own_context = *target->target_context;
    return rb_profile_frames(0, limit, frames, lines);
#else
    return rb_profile_thread_frames(target->thread, 0, limit, frames, lines);
#endif
}

/* Saving the signal mask would cost a system call on every walk; only a fault needs it put right. */
static void recover_from_fault(void) {
    walking = 0;
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
}

/* Returns the depth, or WALK_FAULTED. */
int stackprof_rs_walk(const struct walk_target *target, int limit, VALUE *frames, int *lines) {
    void *volatile own_context = target->own_context ? *target->own_context : NULL;
    volatile int result = WALK_FAULTED;

    if (sigsetjmp(escape, 0) == 0) {
        walker = pthread_self();
        walking = 1;
        int depth = walk(target, limit, frames, lines), checked = 0;
        while (checked < depth && stackprof_rs_is_frame(frames[checked])) checked++;
        if (checked >= depth) result = depth;
        walking = 0;
    } else {
        recover_from_fault();
    }

    if (target->own_context) *target->own_context = own_context;
    return result;
}

/* Returns 0 if `read` faulted. No frame of it may have anything to clean up. */
int stackprof_rs_run_guarded(void (*read)(void *), void *data) {
    if (sigsetjmp(escape, 0) != 0) {
        recover_from_fault();
        return 0;
    }
    walker = pthread_self();
    walking = 1;
    read(data);
    walking = 0;
    return 1;
}

/* Copies up to the first page that cannot be read, and returns how much that was. A library may run on any stack. */
size_t stackprof_rs_copy_stack(uintptr_t from, char *into, size_t limit) {
    enum { SMALLEST_PAGE = 4096 };
    volatile size_t copied = 0;

    if (sigsetjmp(escape, 0) == 0) {
        walker = pthread_self();
        walking = 1;
        while (copied < limit) {
            size_t in_page = SMALLEST_PAGE - (from + copied) % SMALLEST_PAGE;
            size_t length = in_page < limit - copied ? in_page : limit - copied;
            memcpy(into + copied, (const void *)(from + copied), length);
            __atomic_signal_fence(__ATOMIC_SEQ_CST);
            copied += length;
        }
        walking = 0;
    } else {
        recover_from_fault();
    }
    return copied;
}
