/* Work that is measured by the thread's own CPU clock, so that a busy machine changes nothing. */
#include <stdio.h>
#include <time.h>

#define KEPT __attribute__((noinline, noipa))

static inline double seconds_on(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) double burn(double seconds) {
  double start = seconds_on(CLOCK_THREAD_CPUTIME_ID), used;
  do {
    for (volatile int count = 0; count < 100000; count = count + 1) {}
  } while ((used = seconds_on(CLOCK_THREAD_CPUTIME_ID) - start) < seconds);
  return used;
}

/* Prints the name, and the seconds that it really took. */
#define JOB(name) \
  KEPT void name(double seconds) { printf("%s %f\n", #name, burn(seconds)); fflush(stdout); }
