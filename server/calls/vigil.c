#include "server/calls/vigil.h"

#include <sched.h>

#include "server/calls/call.h"
#include "server/common/settings.h"

/* Lets other threads run, and for a few microseconds leaves the core to its other hardware thread,
 * which may be running the request. */
static void give_way(void) {
  enum { PAUSES = 64 };
  sched_yield();
  for (int i = 0; i < PAUSES; i++) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
  }
}

void vigil_wait(vigil_t *vigil, struct pollfd *watched, nfds_t count, int milliseconds) {
  const double end = clock_now() + (double)settings.poll / 1e6;
  bool *was_brief = &vigil->was_brief[calls_open_count() > 0];
  bool is_ready = false;
  while (*was_brief && !is_ready && calls_open_count() <= 1 && clock_now() < end) {
    is_ready = poll(watched, count, 0) > 0;
    if (!is_ready) give_way();
  }
  if (!is_ready) is_ready = poll(watched, count, milliseconds) > 0;
  *was_brief = is_ready && clock_now() < end;
}
