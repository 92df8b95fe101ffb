/* Does what its first argument names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include "burn.h"

JOB(parent_job)
JOB(child_job)
JOB(old_thread_job)
JOB(new_thread_job)

static pthread_barrier_t start;

/* A library that is closed leaves its addresses to the next one. */
static void run_plugins(char **paths) {
  for (; *paths; paths++) {
    void *library = dlopen(*paths, RTLD_NOW);
    ((int (*)(double))dlsym(library, "run"))(0.2);
    dlclose(library);
  }
}

static pid_t run_child(pid_t pid, char **command) {
  if (pid == 0) {
    child_job(0.1);
    if (*command) execv(*command, command);
    _exit(0);
  }
  return waitpid(pid, NULL, 0);
}

static void reuse_pid(char **command) {
  pid_t pid = run_child(fork(), command);
  struct clone_args wish = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
  pid_t again = syscall(SYS_clone3, &wish, sizeof wish);
  if (again < 0) exit(77);
  run_child(again, (char *[]){NULL});
}

static void *old_thread(void *unused) {
  pthread_barrier_wait(&start);
  old_thread_job(0.15);
  return unused;
}

static void *new_thread(void *unused) {
  new_thread_job(0.1);
  return unused;
}

/* Has a thread before it is attached to, and starts a thread and a child once the file exists. */
static void serve(const char *file) {
  pthread_t old, new;
  pthread_barrier_init(&start, NULL, 2);
  pthread_create(&old, NULL, old_thread, NULL);
  puts("ready 0");
  fflush(stdout);
  for (int tries = 0; access(file, F_OK) != 0; usleep(10000)) if (++tries > 6000) exit(1);
  pthread_barrier_wait(&start);
  pthread_create(&new, NULL, new_thread, NULL);
  pthread_join(old, NULL);
  pthread_join(new, NULL);
  if (fork() == 0) child_job(0.1);
}

/* The parent is `record`, which sleeps only while its rings have room. */
KEPT static void wait_for_parent_to_sleep(void) {
  char path[32], state;
  snprintf(path, sizeof path, "/proc/%d/stat", getppid());
  for (;; usleep(100)) {
    FILE *stat = fopen(path, "r");
    if (!stat || fscanf(stat, "%*d (%*[^)]) %c", &state) != 1) exit(1);
    fclose(stat);
    if (state == 'S') return;
  }
}

KEPT void touch_pages(size_t count) {
  size_t page = getpagesize();
  volatile char *memory = mmap(NULL, count * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise((void *)memory, count * page, MADV_NOHUGEPAGE);
  for (size_t index = 0; index < count; index++) {
    if (index % 64 == 0) wait_for_parent_to_sleep();
    memory[index * page] = 1;
  }
}

KEPT void read_zeros(double seconds) {
  static char buffer[1 << 20];
  FILE *zeros = fopen("/dev/zero", "r");
  while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < seconds && read(fileno(zeros), buffer, sizeof buffer) > 0) {}
}

static void spawn_many(int count, char **command) {
  while (count-- > 0) {
    if (fork() == 0) _exit(execv(*command, command));
    wait(NULL);
  }
}

int main(int count, char **arguments) {
  const char *what = count > 1 ? arguments[1] : "";
  char **rest = arguments + 2;
  if (!strcmp(what, "fork")) run_child(fork(), rest), parent_job(0.1);
  if (!strcmp(what, "plugins")) run_plugins(rest);
  if (!strcmp(what, "reuse")) reuse_pid(rest);
  if (!strcmp(what, "serve")) serve(*rest);
  if (!strcmp(what, "touch")) touch_pages(atoi(*rest));
  if (!strcmp(what, "zeros")) read_zeros(0.3);
  if (!strcmp(what, "spawn")) spawn_many(atoi(*rest), rest + 1);
  if (!strcmp(what, "burn")) for (; *rest; rest++) parent_job(atof(*rest));
  return 0;
}
