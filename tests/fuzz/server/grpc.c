/* What a client sends on a gRPC connection after the preface. The first byte says in what pieces it
 * arrives, and whether the client then waits for its replies, leaves, or outstays the time-out. */
#include "server/grpc/connection.h"
#include "tests/fuzz/server/harness.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, job) finished = STAILQ_HEAD_INITIALIZER(finished);
static job_t *foretold;

static void foretell(job_t *job) {
  pthread_mutex_lock(&lock);
  foretold = job;
  pthread_mutex_unlock(&lock);
}

static void hand_back(job_t *job) {
  check_failure(&job->rpc.call.failure);
  pthread_mutex_lock(&lock);
  STAILQ_INSERT_TAIL(&finished, job, in_owner);
  pthread_mutex_unlock(&lock);
}

static void deliver_finished(void) {
  pthread_mutex_lock(&lock);
  if (foretold) job_announce(foretold);
  foretold = NULL;
  for (job_t *job; (job = STAILQ_FIRST(&finished));) {
    STAILQ_REMOVE_HEAD(&finished, in_owner);
    job_deliver(job);
  }
  pthread_mutex_unlock(&lock);
}

static bool take_output(connection_t *connection) {
  const uint8_t *unused;
  ssize_t bytes;
  deliver_finished();
  do {
    bytes = connection_output(connection, &unused);
  } while (bytes > 0);
  return bytes == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  static const char preface[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
  static const job_hooks_t hooks = {foretell, hand_back};
  enum { WAITS = 1, OUTSTAYS = 2, MOST_WAITS = 4 };
  if (!bytes) return 0;
  harness_start();
  const size_t piece = (size_t)1 << (*data >> 4);
  connection_t *connection = connection_create(&hooks, NULL, NULL);
  bool is_sound = connection_receive(connection, preface, sizeof preface - 1);
  for (size_t at = 1; is_sound && at < bytes; at += piece) {
    is_sound = connection_receive(connection, data + at, MIN(piece, bytes - at)) &&
               take_output(connection);
  }
  for (int i = 0; is_sound && *data & WAITS && calls_open_count() && i < MOST_WAITS; i++) {
    sleep_for(1e-4);
    is_sound = take_output(connection);
  }
  if (is_sound && *data & OUTSTAYS && connection_tend(connection, clock_now() + 100)) {
    take_output(connection);
  }
  connection_destroy(connection);
  for (; calls_open_count(); sleep_for(2e-5)) deliver_finished();
  require(allowances_charged() == 0);
  return 0;
}
