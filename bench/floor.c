/* The least that a profiler can cost: a timer whose handler only counts, or an allocation hook that does nothing. */
#define _GNU_SOURCE 1
#include <ruby.h>
#include <ruby/debug.h>

#include <signal.h>
#include <time.h>

static timer_t timer;
static volatile sig_atomic_t ticks;

static void count(int signal) { ticks++; }

/* A CPU clock fires no faster than the kernel's tick, so a higher rate takes the wall clock. */
static VALUE start(VALUE self, VALUE frequency) {
    struct timespec tick, period = {.tv_nsec = 1000000000L / NUM2LONG(frequency)};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    clockid_t clock = period.tv_nsec < tick.tv_nsec ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID;
    struct sigaction action = {.sa_handler = count, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};
    ticks = 0;
    if (sigaction(SIGURG, &action, NULL) || timer_create(clock, &event, &timer)) rb_sys_fail("timer_create");
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    return Qnil;
}

static VALUE stop(VALUE self) {
    timer_delete(timer);
    return INT2NUM(ticks);
}

static void ignore(rb_event_flag_t event, VALUE data, VALUE self, ID method, VALUE klass) {}

static VALUE hook_allocations(VALUE self) {
    rb_event_hook_flag_t cheapest = RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG;
    rb_add_event_hook2(ignore, RUBY_INTERNAL_EVENT_NEWOBJ, Qnil, cheapest);
    return Qnil;
}

void Init_floor(void) {
    VALUE floor = rb_define_module("Floor");
    rb_define_singleton_method(floor, "start", start, 1);
    rb_define_singleton_method(floor, "stop", stop, 0);
    rb_define_singleton_method(floor, "hook_allocations", hook_allocations, 0);
}
