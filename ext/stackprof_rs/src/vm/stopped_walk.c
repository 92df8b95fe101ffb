/*
 * Walks the Ruby stack of a thread that the tracer's helper has stopped. Runs in the helper.
 *
 * rb_profile_frames finds the stack through Ruby's thread-locals, so the helper copies the stopped thread's over its
 * own. That needs no Thread object, and works alike for fibers and Ractors on every version. A system call can come
 * in the middle of a change to the stack, so a fault jumps out of the walk, as in guarded_walk.c.
 */
#define _GNU_SOURCE
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

typedef uintptr_t VALUE;

int rb_profile_frames(int start, int limit, VALUE *frames, int *lines);
int ruby_native_thread_p(void);
int ruby_thread_has_gvl_p(void);
int stackprof_rs_is_frame(VALUE frame);

enum { WALK_FAULTED = -1, MOST_LOCAL_BYTES = 16384 };

/* Where Ruby's thread-locals are, from a thread's thread pointer. */
struct locals {
    ptrdiff_t offset;
    size_t bytes;
};

static char *thread_pointer(void) {
    char *pointer = NULL;
#if defined(__x86_64__)
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
#elif defined(__aarch64__)
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
    return pointer;
}

static int look_at_object(struct dl_phdr_info *object, size_t size, void *found) {
    (void)size;
    uintptr_t wanted = (uintptr_t)rb_profile_frames - object->dlpi_addr;
    size_t bytes = 0;
    int is_ruby = 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        if (part->p_type == PT_LOAD && wanted - part->p_vaddr < part->p_memsz) is_ruby = 1;
        if (part->p_type == PT_TLS) bytes = part->p_memsz;
    }
    if (is_ruby && object->dlpi_tls_data && bytes <= MOST_LOCAL_BYTES) {
        *(struct locals *)found = (struct locals){(char *)object->dlpi_tls_data - thread_pointer(), bytes};
    }
    return is_ruby;
}

/* For the calling thread. No bytes if they were not found. */
struct locals stackprof_rs_find_locals(void) {
    struct locals found = {0, 0};
    /* libc reports only the thread-locals that the thread has used. */
    ruby_native_thread_p();
    dl_iterate_phdr(look_at_object, &found);
    return found;
}

static sigjmp_buf escape;
static volatile sig_atomic_t walking;

static void on_fault(int signal) {
    (void)signal;
    if (walking) siglongjmp(escape, 1);
    _exit(1);
}

/* The helper's handlers are its own, not the program's. */
void stackprof_rs_guard_helper(void) {
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_NODEFER};
    walking = 0;
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
}

struct walk {
    /* Or WALK_FAULTED. */
    int depth;
    int lacks_gvl;
};

struct walk stackprof_rs_walk_stopped(const struct locals *locals, uintptr_t thread, int limit, VALUE *frames,
                                      int *lines) {
    static char saved[MOST_LOCAL_BYTES];
    char *volatile own = thread_pointer() + locals->offset;
    volatile int result = WALK_FAULTED, lacks_gvl = 0;

    memcpy(saved, own, locals->bytes);
    if (sigsetjmp(escape, 0) == 0) {
        walking = 1;
        memcpy(own, (char *)thread + locals->offset, locals->bytes);
        lacks_gvl = !ruby_thread_has_gvl_p();
        int depth = ruby_native_thread_p() ? rb_profile_frames(0, limit, frames, lines) : 0, checked = 0;
        while (checked < depth && stackprof_rs_is_frame(frames[checked])) checked++;
        if (checked >= depth) result = depth;
    }
    walking = 0;
    memcpy(own, saved, locals->bytes);
    return (struct walk){result, lacks_gvl};
}
