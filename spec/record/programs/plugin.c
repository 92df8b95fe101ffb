/* A library whose two jobs are named by the compiler's -DMAJOR and -DMINOR. */
#include "burn.h"

#define NAMED_JOB(name) JOB(name)
NAMED_JOB(MAJOR)
NAMED_JOB(MINOR)

int run(double seconds) {
  MAJOR(0.75 * seconds);
  MINOR(0.25 * seconds);
  return 0;
}
