#include "server/http/lookout.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/common/settings.h"

static const double TICK_SECONDS = 0.02;
static const double SWEEP_SECONDS = 1;
static const double LINGER_SECONDS = 5;

struct peer {
  LIST_ENTRY(peer) link;
  int socket;
  double deadline;
  call_t *call;
  bool lingers;
};

LIST_HEAD(peers, peer);

static struct {
  pthread_mutex_t lock; /* For all of this, and for the peers in `open`. */
  pthread_cond_t changed;
  pthread_t thread;
  bool must_stop;
  struct peers open;
  struct peers closed; /* Those that linger, each on a descriptor of the lookout's own. */
  size_t lingering;
} lookout = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* A client that has closed only its sending side cannot be told from one that has left. */
static bool has_left(const peer_t *peer) {
  return poll(&(struct pollfd){peer->socket, POLLRDHUP}, 1, 0) == 1;
}

/* libmicrohttpd misses the end of a connection that arrives together with its last bytes. A
 * shutdown of the reading side loses nothing, and has it read again. */
static void look_at(peer_t *peer, double now, bool sweeps) {
  if (peer->call && has_left(peer)) {
    call_cancel(peer->call);
    peer->call = NULL;
  }
  if (sweeps && has_left(peer)) shutdown(peer->socket, SHUT_RD);
  if (now < peer->deadline) return;
  shutdown(peer->socket, SHUT_RDWR);
  peer->deadline = INFINITY;
}

/* Drops what has arrived. False once the client has closed. */
static bool discard(int socket) {
  enum { READS_A_TICK = 64 };
  static char unread[256 << 10];
  ssize_t bytes = 1;
  for (int i = 0; i < READS_A_TICK && bytes > 0; i++) {
    bytes = recv(socket, unread, sizeof unread, MSG_DONTWAIT);
  }
  return bytes > 0 || (bytes < 0 && errno == EAGAIN);
}

/* Only the lookout removes these peers, and others are added at the head. */
static void tend_closed(double now) {
  for (peer_t *next, *peer = LIST_FIRST(&lookout.closed); peer; peer = next) {
    next = LIST_NEXT(peer, link);
    const bool is_over = lookout.must_stop || now >= peer->deadline;
    pthread_mutex_unlock(&lookout.lock);
    const bool stays = !is_over && discard(peer->socket);
    pthread_mutex_lock(&lookout.lock);
    if (stays) continue;
    LIST_REMOVE(peer, link);
    lookout.lingering--;
    close(peer->socket);
    free(peer);
  }
}

static void *keep_looking(void *unused) {
  pthread_mutex_lock(&lookout.lock);
  for (double next_sweep = 0; !lookout.must_stop || lookout.lingering;) {
    if (LIST_EMPTY(&lookout.open) && !lookout.lingering) {
      pthread_cond_wait(&lookout.changed, &lookout.lock);
    }
    pthread_mutex_unlock(&lookout.lock);
    sleep_for(TICK_SECONDS);
    pthread_mutex_lock(&lookout.lock);
    const double now = clock_now();
    const bool sweeps = now >= next_sweep;
    if (sweeps) next_sweep = now + SWEEP_SECONDS;
    peer_t *peer;
    LIST_FOREACH(peer, &lookout.open, link) look_at(peer, now, sweeps);
    tend_closed(now);
  }
  pthread_mutex_unlock(&lookout.lock);
  return unused;
}

void lookout_start(void) {
  lookout.thread = start_thread("http lookout", keep_looking, NULL);
}

void lookout_stop(void) {
  pthread_mutex_lock(&lookout.lock);
  lookout.must_stop = true;
  pthread_cond_signal(&lookout.changed);
  pthread_mutex_unlock(&lookout.lock);
  pthread_join(lookout.thread, NULL);
}

peer_t *lookout_add(int socket) {
  peer_t *peer = malloc(sizeof *peer);
  if (!peer) return NULL;
  *peer = (peer_t){.socket = socket, clock_now() + (double)settings.timeout};
  pthread_mutex_lock(&lookout.lock);
  LIST_INSERT_HEAD(&lookout.open, peer, link);
  pthread_cond_signal(&lookout.changed);
  pthread_mutex_unlock(&lookout.lock);
  return peer;
}

void lookout_remove(peer_t *peer) {
  if (!peer) return;
  pthread_mutex_lock(&lookout.lock);
  LIST_REMOVE(peer, link);
  const bool lingers = peer->lingers && lookout.lingering < settings.connections;
  peer->socket = lingers ? fcntl(peer->socket, F_DUPFD_CLOEXEC, 0) : -1;
  if (peer->socket >= 0) {
    shutdown(peer->socket, SHUT_WR);
    peer->deadline = clock_now() + LINGER_SECONDS;
    LIST_INSERT_HEAD(&lookout.closed, peer, link);
    lookout.lingering++;
  } else {
    free(peer);
  }
  pthread_mutex_unlock(&lookout.lock);
}

void lookout_watch(peer_t *peer, call_t *call) {
  pthread_mutex_lock(&lookout.lock);
  peer->call = call;
  peer->deadline = call ? INFINITY : clock_now() + (double)settings.timeout;
  pthread_mutex_unlock(&lookout.lock);
}

void lookout_linger(peer_t *peer) {
  peer->lingers = true; /* Only the connection's own thread uses this. */
}
