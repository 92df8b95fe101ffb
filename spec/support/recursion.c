/* Uses up the machine's stack, which Ruby code alone does only slowly. */
#include <alloca.h>
#include <ruby.h>
#include <ruby/thread.h>
#include <unistd.h>

static VALUE deeper(VALUE self, VALUE bytes) {
    volatile char *used = alloca(NUM2SIZET(bytes) + 1);
    used[0] = 0;
    VALUE value = rb_yield(self);
    return used[0] ? Qnil : value;
}

static void *nap(void *nothing) {
    usleep(20);
    return nothing;
}

static VALUE without_gvl(VALUE self) {
    rb_thread_call_without_gvl(nap, NULL, NULL, NULL);
    return self;
}

static VALUE stack_pointer(VALUE self) {
    (void)self;
    return SIZET2NUM((size_t)__builtin_frame_address(0));
}

static VALUE without_gvl_at(VALUE self, VALUE address) {
    volatile char *used = alloca((size_t)__builtin_frame_address(0) - NUM2SIZET(address));
    used[0] = 0;
    without_gvl(self);
    return used[0] ? Qnil : self;
}

void Init_recursion(void) {
    VALUE recursion = rb_define_module("Recursion");
    rb_define_singleton_method(recursion, "deeper", deeper, 1);
    rb_define_singleton_method(recursion, "without_gvl", without_gvl, 0);
    rb_define_singleton_method(recursion, "without_gvl_at", without_gvl_at, 1);
    rb_define_singleton_method(recursion, "stack_pointer", stack_pointer, 0);
}
