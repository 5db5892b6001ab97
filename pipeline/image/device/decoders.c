#include "pipeline/image/device/decoders.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "engine/model/claim.h"
#include "engine/runtime/turns.h"

/* The choices that DECODE_ANY makes. */
enum {
  /* Starting takes about a second, which a few images do not repay. */
  PIXELS_BEFORE_STARTING = 20 << 20,
  /* Without engines, a smaller image costs the host as much as decoding it there. */
  LEAST_PIXELS_WITHOUT_ENGINES = 2 << 20,
  /* The device decodes about this many pixels while a core decodes one. */
  DEVICE_SPEEDUP = 10,
  /* The decoders' memory may be an eighth of the pool's budget. */
  BUDGET_FOR_EACH_DECODER_BYTE = 8,
};

/* What the driver takes outside the pool for a decoder that uses engines. It follows the image. */
enum { ENGINE_BYTES = 8 << 20, ENGINE_BYTES_A_PIXEL = 5, MOST_ENGINE_PIXELS = 1 << 26 };

typedef enum state { STOPPED, STARTING, RUNNING, UNAVAILABLE } state_t;

struct decoders {
  /* Guarded by `all_lock`. */
  LIST_ENTRY(decoders) link;
  size_t references;

  runtime_t *runtime;
  const jpeg_library_t *library; /* NULL if the device has none. */
  int cores;

  pthread_mutex_t lock;
  pthread_cond_t started;
  state_t state;
  jpeg_context_t *context;
  int users; /* The placements on the device, which keep `context` open. */
  pthread_t starter;
  bool has_starter;             /* Whether that thread is still to be joined. */
  int64_t pixels_while_stopped; /* Of the images that the device could have decoded. */
  /* The load: the images that are placed and not yet decoded. */
  int64_t device_pixels;
  int device_count;
  int host_count;
  bool is_taken[JPEG_DECODERS];
  struct turns waiting; /* For a decoder. */
};

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, decoders) all;

/* ---- Starting and stopping ------------------------------------------------------------------- */

/* Ends the state STARTING. The caller does not hold the lock. */
static pipeline_status_t start(decoders_t *decoders, pipeline_error_t *error) {
  runtime_t *runtime = decoders->runtime;
  jpeg_context_t *context = NULL;
  trace_begin(TRACE_LOAD, "start the JPEG decoders");
  const pipeline_status_t status =
      decoders->library->open(runtime->device, runtime->saves, &context, error);
  trace_end();
  pthread_mutex_lock(&decoders->lock);
  decoders->context = context;
  decoders->state = status ? UNAVAILABLE : RUNNING;
  pthread_cond_broadcast(&decoders->started);
  pthread_mutex_unlock(&decoders->lock);
  return status;
}

static void *start_in_background(void *argument) {
  pipeline_error_t error;
  if (start(argument, &error) != PIPELINE_OK) {
    log_note(PIPELINE_LOG_INFO, "JPEGs are decoded on the host: %s", error.message);
  }
  return NULL;
}

/* With the lock held, waits until the state is not STARTING. */
static void await_start(decoders_t *decoders) {
  while (decoders->state == STARTING) pthread_cond_wait(&decoders->started, &decoders->lock);
  if (decoders->has_starter) pthread_join(decoders->starter, NULL);
  decoders->has_starter = false;
}

static void stop_if_unused(decoders_t *decoders) {
  jpeg_context_t *context = NULL;
  pthread_mutex_lock(&decoders->lock);
  await_start(decoders);
  if (!decoders->users) {
    context = decoders->context;
    decoders->context = NULL;
    decoders->state = STOPPED;
    decoders->pixels_while_stopped = 0;
  }
  pthread_mutex_unlock(&decoders->lock);
  if (context) decoders->library->close(context);
}

/* The caller holds `all_lock`. */
static decoders_t *find(const runtime_t *runtime) {
  decoders_t *decoders = LIST_FIRST(&all);
  while (decoders && decoders->runtime != runtime) decoders = LIST_NEXT(decoders, link);
  if (decoders) decoders->references++;
  return decoders;
}

pipeline_status_t decoders_get(runtime_t *runtime, decoders_t **out, pipeline_error_t *error) {
  pthread_mutex_lock(&all_lock);
  decoders_t *decoders = find(runtime);
  if (!decoders && (decoders = memory_take(sizeof *decoders))) {
    *decoders = (decoders_t){
        .references = 1,
        .runtime = runtime,
        .library = runtime->device->id.kind == DEVICE_CUDA ? &nvjpeg_library : NULL,
        .cores = thread_core_count(),
    };
    pthread_mutex_init(&decoders->lock, NULL);
    pthread_cond_init(&decoders->started, NULL);
    TAILQ_INIT(&decoders->waiting);
    LIST_INSERT_HEAD(&all, decoders, link);
  }
  pthread_mutex_unlock(&all_lock);
  *out = decoders;
  return decoders ? PIPELINE_OK : error_no_memory(error);
}

void decoders_release(decoders_t *decoders) {
  if (!decoders) return;
  pthread_mutex_lock(&all_lock);
  const bool is_last = !--decoders->references;
  if (is_last) LIST_REMOVE(decoders, link);
  pthread_mutex_unlock(&all_lock);
  if (!is_last) return;
  stop_if_unused(decoders);
  pthread_cond_destroy(&decoders->started);
  pthread_mutex_destroy(&decoders->lock);
  memory_free(decoders);
}

void decoders_trim(runtime_t *runtime) {
  pthread_mutex_lock(&all_lock);
  decoders_t *decoders = find(runtime);
  pthread_mutex_unlock(&all_lock);
  if (decoders) stop_if_unused(decoders);
  decoders_release(decoders);
}

void decoders_use_library(decoders_t *decoders, const jpeg_library_t *library) {
  decoders->library = library;
}

/* ---- Choosing. The static functions here need the lock, up to check_file. -------------------- */

static int64_t pixels_of(const plain_jpeg_t *jpeg) {
  return (int64_t)jpeg->width * jpeg->height;
}

/* Without engines, nvJPEG keeps the coefficients, the samples and the file's bits. */
static size_t scratch_for(const jpeg_context_t *context, const plain_jpeg_t *jpeg) {
  enum { BYTES_A_BLOCK = 3 * 64, BYTES_A_FILE_BYTE = 4 };
  if (context->has_engines) return 0;
  return jpeg->mcu_count * jpeg->block_count * BYTES_A_BLOCK + jpeg->bytes * BYTES_A_FILE_BYTE +
         MIB;
}

static bool is_affordable(const decoders_t *decoders, size_t bytes) {
  return bytes <= pool_budget(decoders->runtime->pool) / BUDGET_FOR_EACH_DECODER_BYTE;
}

static size_t engine_bytes_for(const plain_jpeg_t *jpeg) {
  return JPEG_DECODERS * (ENGINE_BYTES + ENGINE_BYTES_A_PIXEL * pixels_of(jpeg));
}

/* Starts the decoders on this thread, unless they are running. */
static pipeline_status_t insist(decoders_t *decoders, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (await_start(decoders); !status && decoders->state != RUNNING; await_start(decoders)) {
    decoders->state = STARTING;
    pthread_mutex_unlock(&decoders->lock);
    status = start(decoders, error);
    pthread_mutex_lock(&decoders->lock);
  }
  return status;
}

static void start_if_worthwhile(decoders_t *decoders, const plain_jpeg_t *jpeg) {
  if (decoders->state != STOPPED || !is_affordable(decoders, engine_bytes_for(jpeg))) return;
  decoders->pixels_while_stopped += pixels_of(jpeg);
  if (decoders->pixels_while_stopped < PIXELS_BEFORE_STARTING) return;
  decoders->has_starter = thread_start(&decoders->starter, start_in_background, decoders);
  if (decoders->has_starter) decoders->state = STARTING;
}

static bool suits_device(const decoders_t *decoders, const plain_jpeg_t *jpeg) {
  if (decoders->context->has_engines) return is_affordable(decoders, engine_bytes_for(jpeg));
  return pixels_of(jpeg) >= LEAST_PIXELS_WITHOUT_ENGINES &&
         is_affordable(decoders, scratch_for(decoders->context, jpeg));
}

/* The host helps out with cores that the rest of the requests' work does not need, and with any of
 * its cores if the wait for the device would be longer than its own decode. */
static bool host_is_better(const decoders_t *decoders, const plain_jpeg_t *jpeg) {
  if (decoders->device_pixels > DEVICE_SPEEDUP * pixels_of(jpeg)) {
    return decoders->host_count < decoders->cores / 2;
  }
  return decoders->device_count >= JPEG_DECODERS && decoders->host_count < decoders->cores / 2 - 1;
}

static void set_pending(placement_t *placement, bool is_pending) {
  decoders_t *decoders = placement->decoders;
  const int change = is_pending - placement->is_pending;
  placement->is_pending = is_pending;
  *(placement->on_device ? &decoders->device_count : &decoders->host_count) += change;
  if (placement->on_device) decoders->device_pixels += change * pixels_of(&placement->jpeg);
}

static pipeline_status_t place(placement_t *placement, decode_place_t wish,
                               pipeline_error_t *error) {
  decoders_t *decoders = placement->decoders;
  const plain_jpeg_t *jpeg = &placement->jpeg;
  pipeline_status_t status = PIPELINE_OK;
  if (wish == DECODE_DEVICE) {
    status = insist(decoders, error);
    placement->on_device = !status;
  } else {
    start_if_worthwhile(decoders, jpeg);
    placement->on_device = decoders->state == RUNNING && suits_device(decoders, jpeg) &&
                           !host_is_better(decoders, jpeg);
  }
  decoders->users += placement->on_device;
  set_pending(placement, true);
  return status;
}

static void *check_file(void *argument) {
  placement_t *placement = argument;
  placement->is_whole = plain_jpeg_is_whole(&placement->jpeg);
  return NULL;
}

/* Checking a large file takes longer than the engines do, which damage does not upset, so it goes
 * on beside them. Any other file is checked first. */
static void begin_check(placement_t *placement) {
  enum { CHECKED_FIRST_BYTES = 256 << 10 };
  placement->has_checker = placement->jpeg.bytes > CHECKED_FIRST_BYTES &&
                           placement->decoders->context->has_engines &&
                           thread_start(&placement->checker, check_file, placement);
  if (placement->has_checker) return;
  check_file(placement);
  if (!placement->is_whole) placement_end(placement);
}

pipeline_status_t placement_choose(decoders_t *decoders, decode_place_t wish, const void *data,
                                   size_t bytes, placement_t *out, pipeline_error_t *error) {
  *out = (placement_t){0};
  if (wish == DECODE_HOST || !decoders->library || !plain_jpeg_read(data, bytes, &out->jpeg) ||
      pixels_of(&out->jpeg) > MOST_ENGINE_PIXELS) {
    return PIPELINE_OK;
  }
  out->decoders = decoders;
  pthread_mutex_lock(&decoders->lock);
  const pipeline_status_t status = place(out, wish, error);
  pthread_mutex_unlock(&decoders->lock);
  if (out->on_device) begin_check(out);
  return status;
}

bool placement_is_whole(placement_t *placement) {
  if (placement->has_checker) pthread_join(placement->checker, NULL);
  placement->has_checker = false;
  return placement->is_whole;
}

void placement_end(placement_t *placement) {
  placement_is_whole(placement);
  if (placement->decoders) {
    pthread_mutex_lock(&placement->decoders->lock);
    set_pending(placement, false);
    placement->decoders->users -= placement->on_device;
    pthread_mutex_unlock(&placement->decoders->lock);
  }
  *placement = (placement_t){0};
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

static pipeline_status_t run_job(placement_t *placement, seat_t *seat, const jpeg_job_t *job,
                                 pipeline_error_t *error) {
  decoders_t *decoders = placement->decoders;
  int decoder = 0;
  pipeline_status_t status = take_decoder(decoders, seat, &decoder, error);
  if (status != PIPELINE_OK) return status;
  const bool started = decoders->library->start(decoders->context, decoder, job);
  status = seat_wait(seat, error);
  decoders->library->finish(decoders->context, decoder);
  pthread_mutex_lock(&decoders->lock);
  decoders->is_taken[decoder] = false;
  set_pending(placement, false);
  call_next(decoders);
  pthread_mutex_unlock(&decoders->lock);
  if (status || started) return status;
  return error_set(error, PIPELINE_UNSUPPORTED, "the device cannot decode this JPEG");
}

/* Queues the copy of the stored pixels to their upright places. */
static pipeline_status_t set_upright(seat_t *seat, const upright_walk_t *walk, char *stored,
                                     const view_t *upright, pipeline_error_t *error) {
  const view_t from = {stored + walk->origin,
                       DTYPE_U8,
                       upright->shape,
                       {(int32_t)walk->down, (int32_t)walk->across, 1}};
  kernel_t copy = kernel_copy(upright, &from);
  return kernel_launch(&seat->launcher, &copy, error);
}

pipeline_status_t placement_decode(placement_t *placement, seat_t *seat, view_t *out,
                                   pipeline_error_t *error) {
  const plain_jpeg_t *jpeg = &placement->jpeg;
  const bool is_turned = jpeg->orientation > 1;
  const upright_walk_t walk = walk_upright(jpeg->width, jpeg->height, jpeg->orientation);
  const size_t image_bytes = edge_size(3 * pixels_of(jpeg));
  const size_t scratch_bytes = scratch_for(placement->decoders->context, jpeg);
  const size_t passing_bytes = (is_turned ? image_bytes : 0) + scratch_bytes;
  const size_t top = seat->edges.top;
  void *memory = NULL;
  pipeline_status_t status = claim_edge(seat, image_bytes + passing_bytes, &memory, error);
  if (status != PIPELINE_OK) return status;
  *out = view_dense(memory, DTYPE_U8, &(shape_t){3, {walk.height, walk.width, 3}});
  char *stored = (char *)memory + (is_turned ? image_bytes : 0);
  const jpeg_job_t job = {jpeg, seat->launcher.stream, stored, stored + image_bytes, scratch_bytes};
  trace_begin(TRACE_STEP, "decode on the device");
  status = run_job(placement, seat, &job, error);
  trace_end();
  if (!status && is_turned) status = set_upright(seat, &walk, stored, out, error);
  seat->edges.top = top + image_bytes;
  return status;
}
