#include "pipeline/image/device/placement.h"

#include "base/numbers.h"
#include "base/thread.h"
#include "engine/model/claim.h"

enum { MOST_DEVICE_PIXELS = 1 << 26 };

/* The choices that DECODE_ANY makes. */
enum {
  /* Without engines, a smaller image costs the host as much as decoding it there. */
  LEAST_PIXELS_WITHOUT_ENGINES = 2 << 20,
  /* The device decodes about this many pixels while a core decodes one. */
  DEVICE_SPEEDUP = 10,
  /* The decoders' memory may be an eighth of the pool's budget. */
  BUDGET_FOR_EACH_DECODER_BYTE = 8,
};

/* Without engines, nvJPEG keeps the coefficients, the samples and the file's bits. */
static size_t scratch_for(const placement_t *placement) {
  enum { BYTES_A_BLOCK = 3 * 64, BYTES_A_FILE_BYTE = 4 };
  const plain_jpeg_t *jpeg = &placement->jpeg;
  if (placement->has_engines) return 0;
  return jpeg->mcu_count * jpeg->block_count * BYTES_A_BLOCK + jpeg->bytes * BYTES_A_FILE_BYTE +
         MIB;
}

/* ---- Choosing. The static functions here need the decoders' lock, up to check_file. ---------- */

static bool is_affordable(const decoders_t *decoders, size_t bytes) {
  return bytes <= pool_budget(decoders->runtime->pool) / BUDGET_FOR_EACH_DECODER_BYTE;
}

/* Until the decoders have started, they are taken to have engines. */
static bool suits_device(const placement_t *placement) {
  const int64_t pixels = plain_jpeg_pixels(&placement->jpeg);
  if (placement->has_engines || !placement->found_running) {
    return is_affordable(placement->decoders, decoders_engine_bytes(pixels));
  }
  return pixels >= LEAST_PIXELS_WITHOUT_ENGINES &&
         is_affordable(placement->decoders, scratch_for(placement));
}

/* The host helps when the decoders are all taken, or have more to do than it would. It uses only
 * cores that the rest of the requests' work does not need: where cores are few, requests queue for
 * the decoders because their threads wait for a core, and decoding there would make that worse. */
static bool host_is_better(const decoders_t *decoders, int64_t pixels) {
  const decode_load_t *load = &decoders->load;
  return load->host_count < decoders->cores / 2 - 1 &&
         (load->device_count >= JPEG_DECODERS || load->device_pixels > DEVICE_SPEEDUP * pixels);
}

static void set_pending(placement_t *placement, bool is_pending) {
  decode_load_t *load = &placement->decoders->load;
  const int change = is_pending - placement->is_pending;
  placement->is_pending = is_pending;
  *(placement->on_device ? &load->device_count : &load->host_count) += change;
  if (placement->on_device) load->device_pixels += change * plain_jpeg_pixels(&placement->jpeg);
}

static void place(placement_t *placement) {
  decoders_t *decoders = placement->decoders;
  const int64_t pixels = plain_jpeg_pixels(&placement->jpeg);
  placement->found_running = decoders->context != NULL;
  placement->has_engines = decoders->context && decoders->context->has_engines;
  if (placement->wish == DECODE_DEVICE) {
    placement->on_device = true;
  } else if (suits_device(placement)) {
    placement->on_device = placement->found_running && !host_is_better(decoders, pixels);
    if (!placement->found_running) decoders_note_missed(decoders, pixels);
  }
  set_pending(placement, true);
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
  placement->has_checker = placement->jpeg.bytes > CHECKED_FIRST_BYTES && placement->has_engines &&
                           thread_start(&placement->checker, check_file, placement);
  if (placement->has_checker) return;
  check_file(placement);
  if (!placement->is_whole) placement_end(placement);
}

void placement_choose(decoders_t *decoders, decode_place_t wish, const void *data, size_t bytes,
                      placement_t *out) {
  *out = (placement_t){.wish = wish};
  if (wish == DECODE_HOST || !decoders->library || !plain_jpeg_read(data, bytes, &out->jpeg) ||
      plain_jpeg_pixels(&out->jpeg) > MOST_DEVICE_PIXELS) {
    return;
  }
  out->decoders = decoders;
  pthread_mutex_lock(&decoders->lock);
  place(out);
  pthread_mutex_unlock(&decoders->lock);
  if (out->on_device) begin_check(out);
}

bool placement_is_whole(placement_t *placement) {
  if (placement->has_checker) pthread_join(placement->checker, NULL);
  placement->has_checker = false;
  return placement->is_whole;
}

static void stop_counting(placement_t *placement) {
  if (!placement->is_pending) return;
  pthread_mutex_lock(&placement->decoders->lock);
  set_pending(placement, false);
  pthread_mutex_unlock(&placement->decoders->lock);
}

void placement_end(placement_t *placement) {
  placement_is_whole(placement);
  stop_counting(placement);
  *placement = (placement_t){0};
}

/* ---- Decoding -------------------------------------------------------------------------------- */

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

static pipeline_status_t decode(placement_t *placement, seat_t *seat, view_t *out, bool *is_done,
                                pipeline_error_t *error) {
  const plain_jpeg_t *jpeg = &placement->jpeg;
  const bool is_turned = jpeg->orientation > 1;
  const upright_walk_t walk = walk_upright(jpeg->width, jpeg->height, jpeg->orientation);
  const size_t image_bytes = edge_size(3 * plain_jpeg_pixels(jpeg));
  const size_t scratch_bytes = scratch_for(placement);
  const size_t passing_bytes = (is_turned ? image_bytes : 0) + scratch_bytes;
  const size_t top = seat->edges.top;
  void *memory = NULL;
  pipeline_status_t status = claim_edge(seat, image_bytes + passing_bytes, &memory, error);
  if (status != PIPELINE_OK) return status;
  *out = view_dense(memory, DTYPE_U8, &(shape_t){3, {walk.height, walk.width, 3}});
  char *stored = (char *)memory + (is_turned ? image_bytes : 0);
  const jpeg_job_t job = {jpeg,          seat->launcher.stream, stored, stored + image_bytes,
                          scratch_bytes, placement->has_engines};
  trace_begin(TRACE_STEP, "decode on the device");
  status = decoders_run(placement->decoders, seat, &job, placement->wish == DECODE_DEVICE, is_done,
                        error);
  trace_end();
  stop_counting(placement);
  if (!status && *is_done && is_turned) status = set_upright(seat, &walk, stored, out, error);
  seat->edges.top = top + image_bytes;
  return status;
}

pipeline_status_t placement_decode(placement_t *placement, seat_t *seat, view_t *out, bool *is_done,
                                   pipeline_error_t *error) {
  *is_done = false;
  const pipeline_status_t status =
      placement->found_running
          ? PIPELINE_OK
          : decoders_start(placement->decoders, seat, &placement->has_engines, error);
  return status ? status : decode(placement, seat, out, is_done, error);
}
