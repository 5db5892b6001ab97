/* The threads that move HTTP's bytes. Each runs a daemon of its own, on the one listening socket.
 */
#include "server/http/http.h"

#include <err.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/calls/vigil.h"
#include "server/common/settings.h"
#include "server/http/lookout.h"
#include "server/http/visit.h"

enum { MOST_LOOPS = 8 };

typedef enum stage { ACCEPTING, QUIET, STOPPED } stage_t;

typedef struct loop {
  pthread_t thread;
  struct MHD_Daemon *daemon;
  int bell; /* An eventfd, rung for a finished call and for a new stage. */
} loop_t;

static loop_t loops[MOST_LOOPS];
static size_t loop_count;
static _Atomic(stage_t) stage;

static unsigned connection_count(struct MHD_Daemon *daemon) {
  return MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections;
}

/* Returns whether it has work left that no descriptor shows. It has no time-outs, so a time that it
 * names is now. And one that was full listens again only in the run after a connection ends. */
static bool run_daemon(struct MHD_Daemon *daemon) {
  const unsigned before = connection_count(daemon);
  MHD_run(daemon);
  return connection_count(daemon) < before ||
         MHD_get_timeout(daemon, &(MHD_UNSIGNED_LONG_LONG){0}) == MHD_YES;
}

static void *run_loop(void *argument) {
  const loop_t *loop = argument;
  struct pollfd watched[] = {
      {loop->bell, POLLIN},
      {MHD_get_daemon_info(loop->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN}};
  vigil_t vigil = {0};
  for (stage_t seen = ACCEPTING; seen != STOPPED;) {
    if (!run_daemon(loop->daemon)) {
      vigil_wait(&vigil, watched, COUNT_OF(watched), -1);
      if (watched->revents) eventfd_read(loop->bell, &(eventfd_t){0});
    }
    const stage_t before = seen;
    seen = stage;
    if (before == ACCEPTING && seen != ACCEPTING) MHD_quiesce_daemon(loop->daemon);
  }
  return NULL;
}

void http_start(int listener) {
  loop_count = MIN(threads_for_cores(2, 2, MOST_LOOPS), settings.connections);
  lookout_start();
  for (size_t i = 0; i < loop_count; i++) {
    loop_t *loop = &loops[i];
    loop->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    loop->daemon = visits_open(listener, (settings.connections + i) / loop_count, &loop->bell);
    if (loop->bell < 0 || !loop->daemon) err(EXIT_CANNOT_START, "cannot start to serve HTTP");
    loop->thread = start_thread("http", run_loop, loop);
  }
}

static void enter(stage_t next) {
  stage = next;
  for (size_t i = 0; i < loop_count; i++) eventfd_write(loops[i].bell, 1);
}

void http_quiesce(void) {
  enter(QUIET);
}

void http_stop(void) {
  enter(STOPPED);
  for (loop_t *loop = loops; loop < loops + loop_count; loop++) {
    pthread_join(loop->thread, NULL);
    MHD_stop_daemon(loop->daemon);
    close(loop->bell);
  }
  lookout_stop();
}
