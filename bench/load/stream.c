#include "bench/load/stream.h"

#include <math.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>

static const char *const choice_names[] = {"cycle", "zipf", NULL};
static const char *const priority_names[] = {"default", "low", "normal", "high", NULL};

struct stream {
  const fleet_t *fleet;
  window_t window;
  int callers, in_flight;
  double per_second;
  pipeline_priority_t priority;
  double *zipf_sums; /* For each member, the sum of the weights up to its own; NULL for a cycle. */
  atomic_size_t sent;
  sem_t ended; /* Posted as each submitted request ends. */
  record_t *record;
  tally_t before, after;
  pthread_t *threads;
  int thread_count;
};

/* One request, from when it is chosen until it ends. */
typedef struct turn {
  stream_t *stream;
  double due;
  const member_t *member;
  size_t input;
  pipeline_request_t request;
} turn_t;

/* The n-th number of a fixed random sequence in (0, 1), by SplitMix64. It has no state, so threads
 * share it, and every run sends the same requests. */
static double random_at(uint64_t n) {
  uint64_t bits = (n + 1) * 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
  return ((double)((bits ^ bits >> 31) >> 12) + 0.5) * 0x1p-52;
}

static size_t choose_member(const stream_t *stream, size_t n) {
  if (!stream->zipf_sums) return n % stream->fleet->member_count;
  size_t low = 0, high = stream->fleet->member_count - 1;
  const double point = random_at(2 * n) * stream->zipf_sums[high];
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (stream->zipf_sums[middle] < point) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static turn_t next_turn(stream_t *stream, double due) {
  const fleet_t *fleet = stream->fleet;
  const size_t n = stream->sent++, input = n % fleet->input_count;
  const pipeline_request_t request = {sizeof request, &fleet->inputs[input], 1,
                                      .priority = stream->priority};
  return (turn_t){stream, due, &fleet->members[choose_member(stream, n)], input, request};
}

/* However slow the answers are, each caller sends at least one request that counts. */
static void *call_in_loop(void *argument) {
  stream_t *stream = argument;
  turn_t turn;
  do {
    turn = next_turn(stream, now());
    pipeline_result_t *result;
    pipeline_error_t error;
    const pipeline_status_t status = member_run(turn.member, &turn.request, &result, &error);
    record_add(stream->record, turn.due, turn.input, result, status ? &error : NULL);
  } while (now() < stream->window.end || turn.due < stream->window.start);
  return NULL;
}

static void end_turn(pipeline_result_t *result, const pipeline_error_t *error, void *context) {
  turn_t *turn = context;
  stream_t *stream = turn->stream;
  record_add(stream->record, turn->due, turn->input, result, error);
  free(turn);
  sem_post(&stream->ended);
}

static void submit(stream_t *stream, double due) {
  turn_t *turn = allocated(malloc(sizeof *turn));
  *turn = next_turn(stream, due);
  pipeline_error_t error;
  if (member_submit(turn->member, &turn->request, end_turn, turn, &error) != PIPELINE_OK) {
    end_turn(NULL, &error, turn);
  }
}

static void wait_for_ends(stream_t *stream, size_t count) {
  while (count) count -= sem_wait(&stream->ended) == 0;
}

static void *keep_in_flight(void *argument) {
  stream_t *stream = argument;
  for (int i = 1; i < stream->in_flight; i++) submit(stream, now());
  double due;
  do {
    due = now();
    submit(stream, due);
    wait_for_ends(stream, 1);
  } while (now() < stream->window.end || due < stream->window.start);
  wait_for_ends(stream, (size_t)stream->in_flight - 1);
  return NULL;
}

static void *send_arrivals(void *argument) {
  stream_t *stream = argument;
  prctl(PR_SET_TIMERSLACK, 1); /* By default a sleep may last 50 microseconds too long. */
  double due = now();
  while (due < stream->window.end) {
    sleep_until(due);
    submit(stream, due);
    due -= log(random_at(2 * stream->sent + 1)) / stream->per_second;
  }
  wait_for_ends(stream, stream->sent);
  return NULL;
}

static double *zipf_sums(size_t count) {
  double *sums = allocated(calloc(count, sizeof *sums));
  for (size_t i = 0; i < count; i++) sums[i] = (i ? sums[i - 1] : 0) + 1 / (double)(i + 1);
  return sums;
}

stream_t *stream_start(json_t *order, fleet_t *const *fleets, size_t fleet_count, window_t window) {
  stream_t *stream = allocated(calloc(1, sizeof *stream));
  const char *choice = "cycle", *priority = "default";
  int fleet = 0;
  unpack(order, "{s:i, s?i, s?i, s?F, s?s, s?s}", "fleet", &fleet, "callers", &stream->callers,
         "in_flight", &stream->in_flight, "per_second", &stream->per_second, "choice", &choice,
         "priority", &priority);
  if (fleet < 0 || (size_t)fleet >= fleet_count) fail("there is no fleet %d; open it first", fleet);
  if ((stream->callers > 0) + (stream->in_flight > 0) + (stream->per_second > 0) != 1) {
    fail("a stream needs just one of 'callers', 'in_flight' and 'per_second' above 0");
  }
  stream->fleet = fleets[fleet];
  stream->window = window;
  stream->priority = word_index("priority", priority, priority_names);
  if (word_index("choice", choice, choice_names)) {
    stream->zipf_sums = zipf_sums(stream->fleet->member_count);
  }
  stream->record = record_create(window, stream->fleet->input_count);
  sem_init(&stream->ended, 0, 0);

  void *(*send)(void *) = stream->in_flight > 0 ? keep_in_flight : send_arrivals;
  if (stream->callers > 0) send = call_in_loop;
  stream->thread_count = stream->callers > 0 ? stream->callers : 1;
  stream->threads = allocated(calloc((size_t)stream->thread_count, sizeof(pthread_t)));
  for (int i = 0; i < stream->thread_count; i++) stream->threads[i] = start_thread(send, stream);
  return stream;
}

void stream_open_accounts(stream_t *stream) {
  stream->before = fleet_tally(stream->fleet);
}

void stream_close_accounts(stream_t *stream) {
  stream->after = fleet_tally(stream->fleet);
}

static json_t *ratio(uint64_t part, uint64_t whole) {
  return whole ? json_real((double)part / (double)whole) : json_null();
}

static json_t *account_figures(const tally_t *before, const tally_t *after) {
  const uint64_t misses = after->misses - before->misses;
  return allocated(json_pack(
      "{so so sI sI sI sI}", "mean_batch",
      ratio(after->batched_requests - before->batched_requests, after->runs - before->runs),
      "miss_rate", ratio(misses, misses + after->hits - before->hits), "loads",
      (json_int_t)(after->loads - before->loads), "file_loads",
      (json_int_t)(after->file_loads - before->file_loads), "graphs_built",
      (json_int_t)(after->graphs_built - before->graphs_built), "resident",
      (json_int_t)after->resident));
}

json_t *stream_finish(stream_t *stream) {
  for (int i = 0; i < stream->thread_count; i++) pthread_join(stream->threads[i], NULL);
  json_t *figures = record_finish(stream->record);
  json_object_update_new(figures, account_figures(&stream->before, &stream->after));
  sem_destroy(&stream->ended);
  free(stream->threads);
  free(stream->zipf_sums);
  free(stream);
  return figures;
}
