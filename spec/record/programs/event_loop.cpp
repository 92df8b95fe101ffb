// An event loop that prints how long each slow call of a timer's handler took, by its own clock.
#include <stdexcept>
#include <thread>
#include <unistd.h>
#include "burn.h"

KEPT void parse(double seconds) { burn(seconds); }
KEPT void poll_disk(double seconds) { burn(seconds); }
KEPT bool fetch(double seconds) { return usleep(seconds * 1e6) == 0; }

struct Handler {
  virtual void HandleEvent(double work, double wait) = 0;
};

struct Timer : Handler {
  KEPT void HandleEvent(double work, double wait) override {
    if (work < 0) throw std::runtime_error("cancelled");
    if (work > 0) parse(work);
    if (wait > 0) HandleRetry(wait);
    calls++;
  }

  KEPT void HandleRetry(double wait) { retries += fetch(wait); }

  int calls = 0, retries = 0;
};

struct Disk : Handler {
  KEPT void HandleEvent(double work, double) override { poll_disk(work); }
};

// Every handler returns to the same address, with the same stack pointer.
KEPT double dispatch(Handler &handler, double work, double wait) {
  double start = seconds_on(CLOCK_MONOTONIC);
  try {
    handler.HandleEvent(work, wait);
  } catch (const std::runtime_error &) {
    puts("caught 0");
  }
  return seconds_on(CLOCK_MONOTONIC) - start;
}

int main() {
  Timer timer;
  Disk disk;
  printf("first %f\n", dispatch(timer, 0, 0.4));
  for (int count = 0; count < 1000; count++) dispatch(timer, 0, 0);
  dispatch(timer, -1, 0);
  dispatch(disk, 0.25, 0);
  printf("mixed %f\n", dispatch(timer, 0.1, 0.2));
  std::thread([&] {
    fetch(0.5);
    printf("threaded %f\n", dispatch(timer, 0.3, 0));
  }).join();
}
