/* Divides the seconds in its argument between deep recursion, a callback from libc, and a thread. */
#include <pthread.h>
#include <stdlib.h>
#include "burn.h"

JOB(deep_job)
JOB(called_back_job)
JOB(thread_job)

static double seconds;

KEPT int descend(int depth) {
  volatile int frame[8] = {depth};
  if (depth == 0) deep_job(0.5 * seconds); else descend(depth - 1);
  return frame[0];
}

static int compare(const void *left, const void *right) {
  called_back_job(0.3 * seconds);
  return *(const int *)left - *(const int *)right;
}

static void *work(void *unused) {
  thread_job(0.2 * seconds);
  return unused;
}

int main(int count, char **arguments) {
  int pair[] = {2, 1};
  pthread_t thread;
  seconds = atof(arguments[count - 1]);
  pthread_create(&thread, NULL, work, NULL);
  descend(100);
  qsort(pair, 2, sizeof *pair, compare);
  return pthread_join(thread, NULL);
}
