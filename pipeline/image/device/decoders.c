#include "pipeline/image/device/decoders.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "engine/model/claim.h"

/* Starting takes about a second, which a few images do not repay. */
enum { PIXELS_BEFORE_STARTING = 20 << 20 };
/* That second, against copying their memory's worth of weights from the host. */
static const double EVICTION_COST = 1000;

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, decoders) all;

/* Measured on an H100, since nvJPEG neither asks its allocator for this memory nor reports it. */
size_t decoders_engine_bytes(int64_t pixels) {
  enum { FIXED_BYTES = 8 << 20, BYTES_A_PIXEL = 5 };
  return JPEG_DECODERS * (FIXED_BYTES + BYTES_A_PIXEL * pixels);
}

/* ---- Starting and stopping ------------------------------------------------------------------- */

static jpeg_context_t *running_context(decoders_t *decoders) {
  pthread_mutex_lock(&decoders->lock);
  jpeg_context_t *context = decoders->context;
  pthread_mutex_unlock(&decoders->lock);
  return context;
}

static pipeline_status_t charge(decoders_t *decoders, size_t bytes, pipeline_error_t *error) {
  return pool_claim(decoders->region, decoders->account, POOL_SCRATCH, bytes, error);
}

/* Only starting tells whether the device has engines, so room is made for them first. */
static pipeline_status_t start(decoders_t *decoders, jpeg_context_t **out,
                               pipeline_error_t *error) {
  runtime_t *runtime = decoders->runtime;
  pipeline_status_t status = charge(decoders, decoders_engine_bytes(0), error);
  if (status != PIPELINE_OK) return status;
  trace_begin(TRACE_LOAD, "start the JPEG decoders");
  status = decoders->library->open(runtime->device, runtime->saves, out, error);
  trace_end();
  if (status || !(*out)->has_engines) (void)charge(decoders, 0, NULL);
  pthread_mutex_lock(&decoders->lock);
  decoders->context = *out;
  decoders->is_unavailable = status == PIPELINE_UNSUPPORTED;
  pthread_mutex_unlock(&decoders->lock);
  return status;
}

/* Has them running, and charged for an image of `pixels`. `*context` is NULL if they were not
 * running when the caller, who holds the region, last looked. On success it is set. */
static pipeline_status_t prepare(decoders_t *decoders, int64_t pixels, jpeg_context_t **context,
                                 pipeline_error_t *error) {
  const size_t bytes = decoders_engine_bytes(pixels);
  pthread_mutex_lock(&decoders->preparing);
  if (!*context) *context = running_context(decoders);
  pipeline_status_t status = *context ? PIPELINE_OK : start(decoders, context, error);
  if (!status && (*context)->has_engines &&
      bytes > pool_account_balance(decoders->account).bytes[POOL_SCRATCH]) {
    status = charge(decoders, bytes, error);
  }
  pthread_mutex_unlock(&decoders->preparing);
  pool_note_use(decoders->region);
  return status;
}

static pipeline_status_t start_in_seat(void *decoders, seat_t *seat, pipeline_error_t *error) {
  bool has_engines;
  return decoders_start(decoders, seat, &has_engines, error);
}

/* It takes a seat, so that a request that needs the memory meanwhile knows to wait for it. */
static void *start_in_background(void *argument) {
  decoders_t *decoders = argument;
  pipeline_error_t error;
  const pipeline_status_t status =
      seats_run_load(&decoders->runtime->seats, decoders->account, start_in_seat, decoders, &error);
  if (status) log_note(PIPELINE_LOG_INFO, "JPEGs are decoded on the host: %s", error.message);
  pthread_mutex_lock(&decoders->lock);
  decoders->setbacks += is_memory_shortage(status);
  decoders->missed_pixels = 0;
  decoders->is_starting = false;
  pthread_mutex_unlock(&decoders->lock);
  return NULL;
}

/* Each setback doubles the wait, so that a budget with no room for them does not start and stop
 * them for ever. */
void decoders_note_missed(decoders_t *decoders, int64_t pixels) {
  enum { MOST_DOUBLINGS = 10 };
  if (decoders->is_unavailable || decoders->is_starting) return;
  decoders->missed_pixels += pixels;
  const int64_t doublings = min_int(decoders->setbacks, MOST_DOUBLINGS);
  if (decoders->missed_pixels < (int64_t)PIXELS_BEFORE_STARTING << doublings) return;
  if (decoders->has_starter) pthread_join(decoders->starter, NULL);
  decoders->has_starter = thread_start(&decoders->starter, start_in_background, decoders);
  decoders->is_starting = decoders->has_starter;
}

/* The region's pool_saver_t. */
static void stop(void *argument, bool for_room) {
  decoders_t *decoders = argument;
  pthread_mutex_lock(&decoders->lock);
  jpeg_context_t *context = decoders->context;
  decoders->context = NULL;
  decoders->is_unavailable &= for_room;
  decoders->missed_pixels = 0;
  decoders->setbacks = for_room ? decoders->setbacks + 1 : 0;
  pthread_mutex_unlock(&decoders->lock);
  if (!context) return;
  trace_begin(TRACE_LOAD, "stop the JPEG decoders");
  decoders->library->close(context);
  trace_end();
}

static void stop_if_unused(decoders_t *decoders) {
  pthread_mutex_lock(&decoders->lock);
  const bool has_starter = decoders->has_starter;
  const pthread_t starter = decoders->starter;
  decoders->has_starter = false;
  pthread_mutex_unlock(&decoders->lock);
  if (has_starter) pthread_join(starter, NULL);
  if (decoders->region) pool_evict(decoders->region);
}

/* ---- One set for each device ----------------------------------------------------------------- */

static void destroy(decoders_t *decoders) {
  stop_if_unused(decoders);
  pool_region_destroy(decoders->region);
  pool_account_close(decoders->account);
  pthread_mutex_destroy(&decoders->preparing);
  pthread_mutex_destroy(&decoders->lock);
  memory_free(decoders);
}

/* The caller of create and find holds `all_lock`. */
static pipeline_status_t create(runtime_t *runtime, decoders_t **out, pipeline_error_t *error) {
  decoders_t *decoders = memory_take(sizeof *decoders);
  if (!decoders) return error_no_memory(error);
  *decoders = (decoders_t){
      .references = 1,
      .runtime = runtime,
      .library = runtime->device->id.kind == DEVICE_CUDA ? &nvjpeg_library : NULL,
      .cores = thread_core_count(),
  };
  pthread_mutex_init(&decoders->preparing, NULL);
  pthread_mutex_init(&decoders->lock, NULL);
  TAILQ_INIT(&decoders->waiting);
  pipeline_status_t status =
      pool_account_open(runtime->pool, "decoder", "JPEG", 0, &decoders->account, error);
  if (!status) status = pool_region_foreign(runtime->pool, &decoders->region, error);
  if (status != PIPELINE_OK) {
    destroy(decoders);
    return status;
  }
  pool_set_cost(decoders->region, EVICTION_COST);
  pool_make_evictable(decoders->region, stop, decoders);
  LIST_INSERT_HEAD(&all, decoders, link);
  *out = decoders;
  return PIPELINE_OK;
}

static decoders_t *find(const runtime_t *runtime) {
  decoders_t *decoders = LIST_FIRST(&all);
  while (decoders && decoders->runtime != runtime) decoders = LIST_NEXT(decoders, link);
  if (decoders) decoders->references++;
  return decoders;
}

pipeline_status_t decoders_get(runtime_t *runtime, decoders_t **out, pipeline_error_t *error) {
  pthread_mutex_lock(&all_lock);
  *out = find(runtime);
  const pipeline_status_t status = *out ? PIPELINE_OK : create(runtime, out, error);
  pthread_mutex_unlock(&all_lock);
  return status;
}

void decoders_release(decoders_t *decoders) {
  if (!decoders) return;
  pthread_mutex_lock(&all_lock);
  const bool is_last = !--decoders->references;
  if (is_last) LIST_REMOVE(decoders, link);
  pthread_mutex_unlock(&all_lock);
  if (is_last) destroy(decoders);
}

void decoders_trim(runtime_t *runtime) {
  pthread_mutex_lock(&all_lock);
  decoders_t *decoders = find(runtime);
  pthread_mutex_unlock(&all_lock);
  if (decoders) stop_if_unused(decoders);
  decoders_release(decoders);
}

/* ---- Decoding -------------------------------------------------------------------------------- */

/* The caller holds the lock. Gives JPEG_DECODERS if all are taken. */
static int first_free(const decoders_t *decoders) {
  int index = 0;
  while (index < JPEG_DECODERS && decoders->is_taken[index]) index++;
  return index;
}

static void call_next(decoders_t *decoders) {
  if (first_free(decoders) < JPEG_DECODERS) turns_call_first(&decoders->waiting);
}

/* Whoever has a decoder waits only for the device, so this wait is short and cannot deadlock. */
static pipeline_status_t take_decoder(decoders_t *decoders, const seat_t *seat, int *out,
                                      pipeline_error_t *error) {
  waiter_t waiter;
  pthread_mutex_lock(&decoders->lock);
  turns_join(&decoders->waiting, &waiter, seat->ticket);
  pipeline_status_t status = PIPELINE_OK;
  while (!status && (TAILQ_FIRST(&decoders->waiting) != &waiter ||
                     (*out = first_free(decoders)) == JPEG_DECODERS)) {
    turns_wait(&waiter, &decoders->lock);
    status = seats_check(seat->seats, seat->ticket, "while it waited for a decoder", error);
  }
  turns_leave(&decoders->waiting, &waiter);
  if (status == PIPELINE_OK) decoders->is_taken[*out] = true;
  call_next(decoders);
  pthread_mutex_unlock(&decoders->lock);
  return status;
}

/* One request's use of the decoders. */
typedef struct use {
  decoders_t *decoders;
  const jpeg_job_t *job; /* NULL only to start them. */
  bool may_start;
  bool has_engines;
  bool is_done;
} use_t;

static pipeline_status_t decode(use_t *use, jpeg_context_t *context, seat_t *seat,
                                pipeline_error_t *error) {
  decoders_t *decoders = use->decoders;
  int decoder = 0;
  pipeline_status_t status = take_decoder(decoders, seat, &decoder, error);
  if (status != PIPELINE_OK) return status;
  use->is_done = decoders->library->start(context, decoder, use->job);
  status = seat_wait(seat, error);
  decoders->library->finish(context, decoder);
  pthread_mutex_lock(&decoders->lock);
  decoders->is_taken[decoder] = false;
  call_next(decoders);
  pthread_mutex_unlock(&decoders->lock);
  return status;
}

static int64_t pixels_of(const use_t *use) {
  return use->job ? plain_jpeg_pixels(use->job->jpeg) : 0;
}

static pipeline_status_t check(void *context, seat_t *seat, pipeline_error_t *error) {
  const use_t *use = context;
  pool_demand_t demand = claim_demand(seat, 0, 0);
  demand.account = use->decoders->account;
  if (use->job && use->job->is_for_engines) {
    demand.scratch_bytes = decoders_engine_bytes(pixels_of(use));
  }
  return pool_check_demand(&demand, error);
}

static pipeline_status_t take_and_decode(void *context, seat_t *seat, pipeline_error_t *error) {
  use_t *use = context;
  decoders_t *decoders = use->decoders;
  pipeline_status_t status = PIPELINE_OK;
  pool_hold(decoders->region);
  jpeg_context_t *running = running_context(decoders);
  if (running || use->may_start) status = prepare(decoders, pixels_of(use), &running, error);
  use->has_engines = running && running->has_engines;
  if (!status && running && use->job && use->job->is_for_engines == use->has_engines) {
    status = decode(use, running, seat, error);
  }
  pool_let_go(decoders->region);
  return status;
}

static pipeline_status_t claim_and_use(use_t *use, seat_t *seat, pipeline_error_t *error) {
  const pipeline_status_t status = memory_claim(seat, check, take_and_decode, use, error);
  memory_released(seat);
  return status;
}

pipeline_status_t decoders_start(decoders_t *decoders, seat_t *seat, bool *has_engines,
                                 pipeline_error_t *error) {
  use_t use = {decoders, .may_start = true};
  const pipeline_status_t status = claim_and_use(&use, seat, error);
  *has_engines = use.has_engines;
  return status;
}

pipeline_status_t decoders_run(decoders_t *decoders, seat_t *seat, const jpeg_job_t *job,
                               bool may_start, bool *is_done, pipeline_error_t *error) {
  use_t use = {decoders, job, may_start};
  const pipeline_status_t status = claim_and_use(&use, seat, error);
  *is_done = use.is_done;
  return status;
}
