/* A C extension whose calls are known, for the specs of native frames. */
#define _GNU_SOURCE 1
#include <ruby.h>
#include <ruby/thread.h>

#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#define SEPARATE __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define STAY __asm__ volatile("")

/* About a tenth of a millisecond. */
static inline __attribute__((always_inline)) void count(void) {
    for (int step = 0; step < 200000; step++) STAY;
}

SEPARATE static void leaf(void) { count(); }

SEPARATE static void *middle(void *unused) { leaf(); STAY; return NULL; }

static VALUE with_gvl(VALUE self) { middle(NULL); return Qnil; }

static VALUE without_gvl(VALUE self) { rb_thread_call_without_gvl(middle, NULL, NULL, NULL); return Qnil; }

static VALUE in_api(VALUE self, VALUE array) { rb_ary_sort(array); return Qnil; }

static VALUE yielding(VALUE self) { rb_yield(Qnil); return Qnil; }

static VALUE calling(VALUE self) { rb_funcall(self, rb_intern("with_gvl"), 0); return Qnil; }

SEPARATE static void large_frame(void) {
    volatile char buffer[48 << 10];
    buffer[0] = 0;
    leaf();
    buffer[1] = 0;
}

static VALUE past_large_frame(VALUE self) { large_frame(); return Qnil; }

/* On a stack that ends just below a page that cannot be read. */
static VALUE on_own_stack(VALUE self) {
    enum { SIZE = 64 << 10 };
    char *memory = mmap(NULL, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, SIZE, PROT_READ | PROT_WRITE);
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory, .ss_size = SIZE};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, leaf, 0);
    swapcontext(&caller, &coroutine);
    munmap(memory, 2 * SIZE);
    return Qnil;
}

static void *load_and_call(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) return NULL;
    ((void (*)(void))dlsym(library, "visit"))();
    dlclose(library);
    return path;
}

/* Loads the library, calls its `visit`, and unloads it, without the GVL. */
static VALUE visit(VALUE self, VALUE path) {
    return rb_thread_call_without_gvl(load_and_call, StringValueCStr(path), NULL, NULL) ? Qtrue : Qfalse;
}

void Init_mixed(void) {
    VALUE mixed = rb_define_module("Mixed");
    rb_define_singleton_method(mixed, "with_gvl", with_gvl, 0);
    rb_define_singleton_method(mixed, "without_gvl", without_gvl, 0);
    rb_define_singleton_method(mixed, "in_api", in_api, 1);
    rb_define_singleton_method(mixed, "yielding", yielding, 0);
    rb_define_singleton_method(mixed, "calling", calling, 0);
    rb_define_singleton_method(mixed, "past_large_frame", past_large_frame, 0);
    rb_define_singleton_method(mixed, "on_own_stack", on_own_stack, 0);
    rb_define_singleton_method(mixed, "visit", visit, 1);
}
