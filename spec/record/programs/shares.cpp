// Divides the seconds in its argument between a virtual method, a template in a thread, and a destructor that an
// exception runs.
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include "burn.h"

namespace shop {
struct Task {
  virtual ~Task() = default;
  virtual void run(double seconds) = 0;
};

struct Import : Task {
  KEPT void run(double seconds) override { printf("shop::Import::run %f\n", burn(seconds)); }
};

struct Cleanup {
  double seconds;
  KEPT ~Cleanup() { printf("shop::Cleanup::~Cleanup %f\n", burn(seconds)); }
};

template <typename Number> KEPT void sum(Number seconds) { printf("shop::sum<double> %f\n", burn(seconds)); }

KEPT void fail(double seconds) {
  Cleanup cleanup{seconds};
  throw 1;
}
}

int main(int count, char **arguments) {
  double seconds = std::stod(arguments[count - 1]);
  std::thread thread(std::function<void()>([=] { shop::sum(0.25 * seconds); }));
  std::unique_ptr<shop::Task> task = std::make_unique<shop::Import>();
  task->run(0.6 * seconds);
  try {
    shop::fail(0.15 * seconds);
  } catch (int) {
    thread.join();
  }
}
