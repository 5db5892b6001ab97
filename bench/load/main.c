/* A load generator: `load DEVICE`. It reads orders from standard input and answers each on standard
 * output, both as one line of JSON, so that one process serves several measurements.
 *
 *   {"pool": {"budget_bytes": N, "host_budget_bytes": N}}
 *       Sets those that are given, and answers with the pool's figures.
 *   {"open": FLEET}
 *       Opens a fleet (see fleet.h), and answers with its index.
 *   {"measure": {"warm_up": SECONDS, "seconds": SECONDS, "streams": [STREAM...]}}
 *       Runs the streams (see stream.h) at once. It answers with the figures of each, and with the
 *       pool's from before the warm-up and after the last answer.
 *   {"cameras": CAMERAS}
 *       Measures sequences of frames; see cameras.h. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "bench/load/cameras.h"
#include "bench/load/stream.h"

enum { FLEET_LIMIT = 16, STREAM_LIMIT = 16 };

typedef struct generator {
  const char *device;
  fleet_t *fleets[FLEET_LIMIT];
  size_t fleet_count;
} generator_t;

#define FIGURE(member) #member, (json_int_t)stats.member

static json_t *pool_figures(const char *device) {
  pipeline_pool_stats_t stats = {.size = sizeof stats};
  pipeline_error_t error;
  require_ok(pipeline_pool_stats(device, &stats, &error), &error);
  return json_pack("{sI sI sI sI sI sI sI sI sI sI sI}", FIGURE(budget_bytes), FIGURE(held_bytes),
                   FIGURE(peak_held_bytes), FIGURE(weight_bytes), FIGURE(scratch_bytes),
                   FIGURE(outside_bytes), FIGURE(host_bytes), FIGURE(host_pinned_bytes),
                   FIGURE(host_staging_bytes), FIGURE(host_plan_bytes), FIGURE(driver_objects));
}

static json_t *configure_pool(const generator_t *generator, json_t *order) {
  json_int_t budget = 0, host_budget = 0;
  unpack(order, "{s?I, s?I}", "budget_bytes", &budget, "host_budget_bytes", &host_budget);
  const pipeline_pool_options_t options = {sizeof options, (uint64_t)budget, (uint64_t)host_budget};
  pipeline_error_t error;
  if (budget || host_budget) {
    require_ok(pipeline_pool_configure(generator->device, &options, &error), &error);
  }
  return pool_figures(generator->device);
}

static json_t *open_fleet(generator_t *generator, json_t *order) {
  if (generator->fleet_count == FLEET_LIMIT) fail("at most %d fleets can be open", FLEET_LIMIT);
  const size_t index = generator->fleet_count++;
  generator->fleets[index] = fleet_open(generator->device, order);
  return json_pack("{sI sI}", "fleet", (json_int_t)index, "models_held",
                   (json_int_t)fleet_models_held(generator->fleets[index]));
}

static json_t *measure(const generator_t *generator, json_t *order) {
  double warm_up = 0, seconds = 0;
  json_t *orders;
  unpack(order, "{s?F, s:F, s:o}", "warm_up", &warm_up, "seconds", &seconds, "streams", &orders);
  const size_t count = json_array_size(orders);
  if (!count || count > STREAM_LIMIT) fail("give from 1 to %d streams", STREAM_LIMIT);
  if (seconds <= 0 || warm_up < 0) fail("'seconds' must be above 0, and 'warm_up' at least 0");

  json_t *before = pool_figures(generator->device), *figures = json_array();
  const double start = now() + warm_up;
  const window_t window = {start, start + seconds};
  stream_t *streams[STREAM_LIMIT];
  for (size_t i = 0; i < count; i++) {
    streams[i] =
        stream_start(json_array_get(orders, i), generator->fleets, generator->fleet_count, window);
  }
  sleep_until(window.start);
  for (size_t i = 0; i < count; i++) stream_open_accounts(streams[i]);
  sleep_until(window.end);
  for (size_t i = 0; i < count; i++) stream_close_accounts(streams[i]);
  for (size_t i = 0; i < count; i++) json_array_append_new(figures, stream_finish(streams[i]));
  return json_pack("{so so so}", "streams", figures, "before", before, "after",
                   pool_figures(generator->device));
}

static json_t *obey(generator_t *generator, json_t *order) {
  json_t *pool = NULL, *fleet = NULL, *measurement = NULL, *cameras = NULL;
  unpack(order, "{s?o, s?o, s?o, s?o}", "pool", &pool, "open", &fleet, "measure", &measurement,
         "cameras", &cameras);
  if (json_object_size(order) != 1) {
    fail("an order is one of 'pool', 'open', 'measure' and 'cameras'");
  }
  if (pool) return configure_pool(generator, pool);
  if (cameras) return cameras_measure(generator->device, cameras);
  return fleet ? open_fleet(generator, fleet) : measure(generator, measurement);
}

/* Each model keeps its files open. */
static void allow_many_files(void) {
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

int main(int argc, char **argv) {
  if (argc != 2) fail("usage: load DEVICE, with orders in JSON on standard input");
  static generator_t generator;
  generator.device = argv[1];
  allow_many_files();
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, stdin) > 0) {
    json_error_t error;
    json_t *order = json_loads(line, 0, &error);
    if (!order) fail("an order is not JSON: %s", error.text);
    json_t *answer = allocated(obey(&generator, order));
    json_dumpf(answer, stdout, JSON_COMPACT | JSON_REAL_PRECISION(7));
    putchar('\n');
    fflush(stdout);
    json_decref(answer);
    json_decref(order);
  }
  free(line);
  return 0;
}
