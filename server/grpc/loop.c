/* The threads that move gRPC's bytes. The first also accepts connections, and deals them out. */
#include <err.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/calls/vigil.h"
#include "server/common/listener.h"
#include "server/common/settings.h"
#include "server/grpc/connection.h"
#include "server/grpc/grpc.h"

enum {
  MOST_LOOPS = 8,
  READ_BYTES = 256 << 10,
  WRITE_BYTES = 64 << 10, /* Frames are gathered up to this, so that a reply takes few sends. */
  WRITES_A_TURN = 64,
  TEND_MILLISECONDS = 250,
};

typedef struct client {
  LIST_ENTRY(client) link;
  int socket;
  connection_t *connection;
  bool is_dead;
  uint32_t events;       /* What epoll watches for. */
  double write_deadline; /* INFINITY unless the socket is full. */
  const uint8_t *frame;  /* What is left of the connection's last output. */
  size_t frame_bytes;
  size_t unsent_bytes;
  uint8_t unsent[WRITE_BYTES];
} client_t;

LIST_HEAD(clients, client);
STAILQ_HEAD(jobs, job);

typedef struct loop {
  pthread_t thread;
  int poller;
  int bell; /* An eventfd, which other threads ring when they have left something. */
  struct clients clients;
  double next_tending;
  uint8_t received[READ_BYTES];

  pthread_mutex_t lock; /* For the rest. */
  struct clients newcomers;
  struct jobs finished;
  job_t *foretold; /* If not NULL, a job that is about to finish. */
  bool must_tend;
  bool must_stop;
} loop_t;

static loop_t loops[MOST_LOOPS];
static size_t loop_count;
static int listening_socket;
static bool is_accepting; /* Only the first loop uses it. */
static atomic_size_t client_count;

static bool watch(const loop_t *loop, int change, int socket, uint32_t events, void *subject) {
  return epoll_ctl(loop->poller, change, socket, &(struct epoll_event){events, {subject}}) == 0;
}

/* Headers that go ahead cost a send of their own, which only an idle server has time for. */
static void foretell(job_t *job) {
  loop_t *loop = job->owner;
  if (!settings.poll || calls_open_count() > 1) return;
  pthread_mutex_lock(&loop->lock);
  loop->foretold = job;
  pthread_mutex_unlock(&loop->lock);
  eventfd_write(loop->bell, 1);
}

static void hand_back(job_t *job) {
  loop_t *loop = job->owner;
  pthread_mutex_lock(&loop->lock);
  if (loop->foretold == job) loop->foretold = NULL;
  const bool is_first = STAILQ_EMPTY(&loop->finished);
  STAILQ_INSERT_TAIL(&loop->finished, job, in_owner);
  pthread_mutex_unlock(&loop->lock);
  if (is_first) eventfd_write(loop->bell, 1);
}

/* ---- One client ------------------------------------------------------------------------------ */

static bool gather(client_t *client) {
  while (client->unsent_bytes < WRITE_BYTES) {
    if (!client->frame_bytes) {
      const ssize_t bytes = connection_output(client->connection, &client->frame);
      if (bytes <= 0) return bytes == 0;
      client->frame_bytes = bytes;
    }
    const size_t bytes = MIN(client->frame_bytes, WRITE_BYTES - client->unsent_bytes);
    memcpy(client->unsent + client->unsent_bytes, client->frame, bytes);
    client->unsent_bytes += bytes;
    client->frame += bytes;
    client->frame_bytes -= bytes;
  }
  return true;
}

/* Sends what the socket takes, within a turn. False if the client is to be dropped. */
static bool flush(const loop_t *loop, client_t *client) {
  for (int turn = 0;; turn++) {
    if (!gather(client)) return false;
    if (!client->unsent_bytes || turn == WRITES_A_TURN) break;
    const ssize_t sent = send(client->socket, client->unsent, client->unsent_bytes, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return false;
    if (sent < 0) {
      client->write_deadline = fmin(client->write_deadline, clock_now() + (double)settings.timeout);
      break;
    }
    client->write_deadline = INFINITY;
    client->unsent_bytes -= sent;
    memmove(client->unsent, client->unsent + sent, client->unsent_bytes);
  }
  if (!client->unsent_bytes && connection_is_over(client->connection)) return false;
  const uint32_t before = client->events;
  client->events = EPOLLIN | (client->unsent_bytes ? EPOLLOUT : 0);
  return client->events == before || watch(loop, before ? EPOLL_CTL_MOD : EPOLL_CTL_ADD,
                                           client->socket, client->events, client);
}

static bool receive(loop_t *loop, client_t *client) {
  const ssize_t bytes = recv(client->socket, loop->received, READ_BYTES, 0);
  if (bytes <= 0) return bytes < 0 && errno == EAGAIN;
  return connection_receive(client->connection, loop->received, bytes);
}

static void drop(client_t *client) {
  LIST_REMOVE(client, link);
  if (client->connection) connection_destroy(client->connection);
  close(client->socket);
  free(client);
  client_count--;
}

/* ---- Accepting ------------------------------------------------------------------------------- */

static void set_accepting(bool accepts) {
  if (accepts == is_accepting) return;
  watch(loops, accepts ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, listening_socket, EPOLLIN,
        &listening_socket);
  is_accepting = accepts;
}

static bool has_room(void) {
  return client_count < settings.connections && !calls_are_draining();
}

/* Past the limit, or short of descriptors, it leaves clients waiting until the next tending. */
static void accept_client(void) {
  static size_t turn;
  const int socket =
      has_room() ? accept4(listening_socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
  client_t *client = socket < 0 ? NULL : calloc(1, sizeof *client);
  if (!client) {
    if (!has_room() || (errno != EAGAIN && errno != ECONNABORTED)) set_accepting(false);
    if (socket >= 0) close(socket);
    return;
  }
  connection_tune(socket);
  client->socket = socket;
  client->write_deadline = INFINITY;
  client_count++;
  loop_t *loop = &loops[turn++ % loop_count];
  pthread_mutex_lock(&loop->lock);
  LIST_INSERT_HEAD(&loop->newcomers, client, link);
  pthread_mutex_unlock(&loop->lock);
  eventfd_write(loop->bell, 1);
}

/* ---- The loop -------------------------------------------------------------------------------- */

/* Marks a client that failed, to be dropped once this round's events no longer point to it. */
static void settle(loop_t *loop, client_t *client, bool is_sound) {
  if (client->is_dead || (is_sound && flush(loop, client))) return;
  client->is_dead = true;
  loop->next_tending = 0;
}

static void welcome(loop_t *loop, client_t *client) {
  static const job_hooks_t hooks = {foretell, hand_back};
  LIST_INSERT_HEAD(&loop->clients, client, link);
  client->connection = connection_create(&hooks, loop, client);
  settle(loop, client, client->connection != NULL);
}

/* Takes what other threads have left. False when the loop must stop. */
static bool answer_bell(loop_t *loop) {
  struct jobs finished = STAILQ_HEAD_INITIALIZER(finished);
  eventfd_read(loop->bell, &(eventfd_t){0});
  pthread_mutex_lock(&loop->lock);
  STAILQ_CONCAT(&finished, &loop->finished);
  job_t *foretold = loop->foretold;
  loop->foretold = NULL;
  client_t *newcomer = LIST_FIRST(&loop->newcomers);
  LIST_INIT(&loop->newcomers);
  if (loop->must_tend) loop->next_tending = 0;
  loop->must_tend = false;
  const bool goes_on = !loop->must_stop;
  pthread_mutex_unlock(&loop->lock);
  for (client_t *next; newcomer; newcomer = next) {
    next = LIST_NEXT(newcomer, link);
    welcome(loop, newcomer);
  }
  client_t *waiting = foretold ? job_announce(foretold) : NULL;
  if (waiting) settle(loop, waiting, true);
  for (job_t *next, *job = STAILQ_FIRST(&finished); job; job = next) {
    next = STAILQ_NEXT(job, in_owner);
    client_t *client = job_deliver(job);
    if (client) settle(loop, client, true);
  }
  return goes_on;
}

static void tend(loop_t *loop, double now) {
  for (client_t *next, *client = LIST_FIRST(&loop->clients); client; client = next) {
    next = LIST_NEXT(client, link);
    settle(loop, client,
           !client->is_dead && now < client->write_deadline &&
               connection_tend(client->connection, now));
    if (client->is_dead) drop(client);
  }
  if (loop == loops) set_accepting(has_room());
  loop->next_tending = now + TEND_MILLISECONDS / 1e3;
}

static void *run_loop(void *argument) {
  loop_t *loop = argument;
  vigil_t vigil = {0};
  for (bool goes_on = true; goes_on;) {
    const double now = clock_now();
    if (now >= loop->next_tending) tend(loop, now);
    vigil_wait(&vigil, &(struct pollfd){loop->poller, POLLIN}, 1, TEND_MILLISECONDS);
    struct epoll_event events[64];
    const int count = epoll_wait(loop->poller, events, COUNT_OF(events), 0);
    for (const struct epoll_event *event = events; event < events + MAX(count, 0); event++) {
      client_t *client = event->data.ptr;
      if (event->data.ptr == loop) {
        goes_on &= answer_bell(loop);
      } else if (event->data.ptr == &listening_socket) {
        accept_client();
      } else if (!client->is_dead) {
        settle(loop, client, event->events == EPOLLOUT || receive(loop, client));
      }
    }
  }
  return NULL;
}

static void raise_flag(loop_t *loop, bool *flag) {
  pthread_mutex_lock(&loop->lock);
  *flag = true;
  pthread_mutex_unlock(&loop->lock);
  eventfd_write(loop->bell, 1);
}

void grpc_start(int listener) {
  listening_socket = listener;
  loop_count = threads_for_cores(2, 2, MOST_LOOPS);
  for (loop_t *loop = loops; loop < loops + loop_count; loop++) {
    loop->poller = epoll_create1(EPOLL_CLOEXEC);
    loop->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&loop->lock, NULL);
    STAILQ_INIT(&loop->finished);
    if (!watch(loop, EPOLL_CTL_ADD, loop->bell, EPOLLIN, loop)) {
      err(EXIT_CANNOT_START, "cannot start to serve gRPC");
    }
  }
  for (size_t i = 0; i < loop_count; i++) {
    loops[i].thread = start_thread("grpc", run_loop, &loops[i]);
  }
}

void grpc_quiesce(void) {
  for (size_t i = 0; i < loop_count; i++) raise_flag(&loops[i], &loops[i].must_tend);
}

void grpc_stop(void) {
  for (size_t i = 0; i < loop_count; i++) raise_flag(&loops[i], &loops[i].must_stop);
  for (size_t i = 0; i < loop_count; i++) pthread_join(loops[i].thread, NULL);
  for (loop_t *loop = loops; loop < loops + loop_count; loop++) {
    answer_bell(loop);
    for (client_t *next, *client = LIST_FIRST(&loop->clients); client; client = next) {
      next = LIST_NEXT(client, link);
      drop(client);
    }
    close(loop->poller);
    close(loop->bell);
  }
}
