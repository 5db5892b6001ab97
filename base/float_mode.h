/* A program may have set its threads to flush denormal numbers, to round another way or to trap,
 * and so may any library that it loads. Tarn computes in the default mode whichever thread does the
 * work: its own threads start in it, and it brackets what it does on a caller's. */
#ifndef TARN_BASE_FLOAT_MODE_H
#define TARN_BASE_FLOAT_MODE_H

#include <fenv.h>

/* Returns the thread's mode and flags, to be restored. */
static inline fenv_t float_mode_reset(void) {
  fenv_t before;
  fegetenv(&before);
  fesetenv(FE_DFL_ENV);
  return before;
}

static inline void float_mode_restore(const fenv_t *before) {
  fesetenv(before);
}

#endif
