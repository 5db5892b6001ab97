/* How a thread that moves bytes waits for them. Waking a thread can take longer than all else that
 * the server adds to a request, above all in a virtual machine. So for a lone caller the thread
 * stays awake, for up to --poll, if its last wait of the same kind was no longer than that. */
#ifndef TARN_SERVER_CALLS_VIGIL_H
#define TARN_SERVER_CALLS_VIGIL_H

#include <poll.h>
#include <stdbool.h>

/* One thread's. It starts at zero. */
typedef struct vigil {
  bool was_brief[2]; /* The last wait with no call open, and the last with one. */
} vigil_t;

/* Returns when one of the descriptors is ready, with `revents` set as by poll, or after about
 * `milliseconds`, which is -1 for no limit. */
void vigil_wait(vigil_t *vigil, struct pollfd *watched, nfds_t count, int milliseconds);

#endif
