#include "bench/load/cameras.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "bench/load/record.h"

enum { FRAMES_IN_A_RESULT = 30, STEP_LIMIT = 32, MODEL_LIMIT = 4, QUEUE_SIZE = 1 << 16 };

/* The loop of frames. It lasts until the process ends. */
typedef struct reel {
  pipeline_input_t *frames;
  size_t count;
} reel_t;

/* Sums over the frames that were answered within the window. */
typedef struct sums {
  double frames, objects, new_tracks, unclassified;
  double step_ms[STEP_LIMIT];
} sums_t;

typedef struct studio {
  pipeline_t *pipeline;
  reel_t reel;
  json_t *models;
  int camera_count;

  /* For one measurement. */
  window_t window;
  int in_flight;
  double per_second;
  struct camera *cameras;
  record_t *record;
  sem_t ended;          /* Posted for each frame that ends and is not followed by another. */
  pthread_mutex_t lock; /* Guards the rest. */
  sums_t sums;
  json_t *step_names;
} studio_t;

typedef struct camera {
  studio_t *studio;
  char name[24];
  pthread_mutex_t lock; /* Held while a frame is sent, so that they go in order. */
  size_t first_frame;
  size_t sent;
} camera_t;

typedef struct shot {
  camera_t *camera;
  double due;
} shot_t;

/* ---- Setting up ------------------------------------------------------------------------------ */

/* A pipeline moves the bytes, since the public header has no other way to device memory. */
static const pipeline_tensor_t *upload(pipeline_t *maker, const void *data, size_t bytes) {
  const pipeline_input_t input = {.size = sizeof input,
                                  .kind = PIPELINE_INPUT_TENSOR,
                                  .data = data,
                                  .bytes = bytes,
                                  .dtype = PIPELINE_UINT8,
                                  .rank = 1,
                                  .shape = &(int64_t){(int64_t)bytes}};
  const pipeline_request_t request = {sizeof request, &input, 1, PIPELINE_MEMORY_DEVICE};
  pipeline_result_t *result;
  pipeline_error_t error;
  require_ok(pipeline_run(maker, &request, &result, &error), &error);
  return allocated((void *)pipeline_result_tensor(result, 0));
}

static reel_t load_reel(const char *path, int width, int height, pipeline_t *maker) {
  const size_t bytes = (size_t)width * height * 3 / 2;
  FILE *file = fopen(path, "rb");
  if (!file) fail("%s: %s", path, strerror(errno));
  char *buffer = allocated(malloc(FRAMES_IN_A_RESULT * bytes));
  reel_t reel = {0};
  for (size_t count = FRAMES_IN_A_RESULT; count == FRAMES_IN_A_RESULT;) {
    count = fread(buffer, bytes, FRAMES_IN_A_RESULT, file);
    if (!count) break;
    const pipeline_tensor_t *tensor = upload(maker, buffer, count * bytes);
    reel.frames = allocated(realloc(reel.frames, (reel.count + count) * sizeof *reel.frames));
    for (size_t i = 0; i < count; i++) {
      reel.frames[reel.count++] = (pipeline_input_t){.size = sizeof(pipeline_input_t),
                                                     .kind = PIPELINE_INPUT_PIXELS,
                                                     .memory = tensor->memory,
                                                     .data = (const char *)tensor->data + i * bytes,
                                                     .bytes = bytes,
                                                     .width = width,
                                                     .height = height,
                                                     .format = PIPELINE_PIXELS_NV12_BT709};
    }
  }
  free(buffer);
  fclose(file);
  if (!reel.count) fail("%s holds no frame", path);
  return reel;
}

/* ---- Frames ---------------------------------------------------------------------------------- */

static void add_to_sums(studio_t *studio, const pipeline_result_t *result) {
  const pipeline_value_t *objects =
      pipeline_result_field(pipeline_result_outputs(result), "objects");
  const pipeline_value_t *steps =
      pipeline_result_field(pipeline_result_details(result), "milliseconds");
  sums_t own = {1, (double)pipeline_result_count(objects)};
  for (size_t i = 0; i < pipeline_result_count(objects); i++) {
    const pipeline_value_t *object = pipeline_result_item(objects, i);
    own.new_tracks += pipeline_result_number(pipeline_result_field(object, "age")) == 0;
    own.unclassified += !pipeline_result_text(pipeline_result_field(object, "kind"));
  }
  const char *names[STEP_LIMIT];
  size_t count = 0;
  for (; count < STEP_LIMIT && (names[count] = pipeline_result_field_name(steps, count)); count++) {
    own.step_ms[count] = pipeline_result_number(pipeline_result_field(steps, names[count]));
  }
  pthread_mutex_lock(&studio->lock);
  for (size_t i = 0; i < count; i++) {
    if (!studio->sums.frames) json_array_append_new(studio->step_names, json_string(names[i]));
    studio->sums.step_ms[i] += own.step_ms[i];
  }
  studio->sums.frames += own.frames;
  studio->sums.objects += own.objects;
  studio->sums.new_tracks += own.new_tracks;
  studio->sums.unclassified += own.unclassified;
  pthread_mutex_unlock(&studio->lock);
}

static void send_frame(camera_t *camera, double due);

static void end_frame(pipeline_result_t *result, const pipeline_error_t *error, void *context) {
  const shot_t shot = *(shot_t *)context;
  free(context);
  studio_t *studio = shot.camera->studio;
  const double ended = now();
  if (result && ended >= studio->window.start && ended < studio->window.end) {
    add_to_sums(studio, result);
  }
  record_add(studio->record, shot.due, 0, result, error);
  if (studio->in_flight && !error && ended < studio->window.end) {
    send_frame(shot.camera, now());
  } else {
    sem_post(&studio->ended);
  }
}

static void send_frame(camera_t *camera, double due) {
  const studio_t *studio = camera->studio;
  shot_t *shot = allocated(malloc(sizeof *shot));
  *shot = (shot_t){camera, due};
  pipeline_error_t error;
  pthread_mutex_lock(&camera->lock);
  const size_t frame = (camera->first_frame + camera->sent) % studio->reel.count;
  const pipeline_request_t request = {sizeof request, &studio->reel.frames[frame], 1,
                                      .sequence = camera->name, .starts_sequence = !camera->sent};
  const pipeline_status_t status =
      pipeline_submit(studio->pipeline, &request, end_frame, shot, NULL, &error);
  camera->sent += status == PIPELINE_OK;
  pthread_mutex_unlock(&camera->lock);
  if (status != PIPELINE_OK) end_frame(NULL, &error, shot);
}

static void *send_frames(void *argument) {
  studio_t *studio = argument;
  prctl(PR_SET_TIMERSLACK, 1); /* By default a sleep may last 50 microseconds too long. */
  const double start = now();
  size_t sent = 0;
  for (; sent < (size_t)studio->in_flight * studio->camera_count; sent++) {
    send_frame(&studio->cameras[sent % studio->camera_count], now());
  }
  for (; !studio->in_flight; sent++) {
    const double due = start + (double)sent / studio->per_second;
    if (due >= studio->window.end) break;
    sleep_until(due);
    send_frame(&studio->cameras[sent % studio->camera_count], due);
  }
  while (sent) sent -= sem_wait(&studio->ended) == 0;
  return NULL;
}

/* ---- A measurement --------------------------------------------------------------------------- */

static void read_accounts(const studio_t *studio, pipeline_model_stats_t *out) {
  for (size_t i = 0; i < json_array_size(studio->models); i++) {
    const char *model = json_string_value(json_array_get(studio->models, i));
    pipeline_error_t error;
    out[i] = (pipeline_model_stats_t){.size = sizeof *out};
    require_ok(pipeline_model_account(studio->pipeline, model, &out[i], &error), &error);
  }
}

static json_t *mean(double sum, double count) {
  return count ? json_real(sum / count) : json_null();
}

static json_t *frame_figures(const studio_t *studio, const pipeline_model_stats_t *before,
                             const pipeline_model_stats_t *after) {
  const sums_t *sums = &studio->sums;
  json_t *steps = json_object(), *batches = json_object(), *rows = json_object();
  for (size_t i = 0; i < json_array_size(studio->step_names); i++) {
    json_object_set_new(steps, json_string_value(json_array_get(studio->step_names, i)),
                        mean(sums->step_ms[i], sums->frames));
  }
  json_int_t graphs = 0;
  for (size_t i = 0; i < json_array_size(studio->models); i++) {
    const char *model = json_string_value(json_array_get(studio->models, i));
    const double run_rows = (double)(after[i].rows - before[i].rows);
    json_object_set_new(batches, model, mean(run_rows, (double)(after[i].runs - before[i].runs)));
    json_object_set_new(rows, model, mean(run_rows, sums->frames));
    graphs += (json_int_t)(after[i].graphs_built - before[i].graphs_built);
  }
  return allocated(json_pack("{so so so so so so sI}", "objects", mean(sums->objects, sums->frames),
                             "new_tracks", mean(sums->new_tracks, sums->frames), "unclassified",
                             mean(sums->unclassified, sums->frames), "step_ms", steps, "batches",
                             batches, "rows", rows, "graphs_built", graphs));
}

static json_t *measure(studio_t *studio, json_t *load, double warm_up, double seconds) {
  studio->in_flight = 0;
  studio->per_second = 0;
  unpack(load, "{s?i, s?F}", "in_flight", &studio->in_flight, "per_second", &studio->per_second);
  if (studio->in_flight < 0 || (studio->in_flight > 0) == (studio->per_second > 0)) {
    fail("a load needs just one of 'in_flight' and 'per_second' above 0");
  }
  studio->window = (window_t){now() + warm_up, now() + warm_up + seconds};
  studio->record = record_create(studio->window, 1);
  studio->sums = (sums_t){0};
  json_array_clear(studio->step_names);
  for (int i = 0; i < studio->camera_count; i++) studio->cameras[i].sent = 0;

  pipeline_model_stats_t before[MODEL_LIMIT] = {0}, after[MODEL_LIMIT] = {0};
  const pthread_t sender = start_thread(send_frames, studio);
  sleep_until(studio->window.start);
  read_accounts(studio, before);
  sleep_until(studio->window.end);
  read_accounts(studio, after);
  pthread_join(sender, NULL);
  json_t *figures = record_finish(studio->record);
  json_object_update_new(figures, frame_figures(studio, before, after));
  return figures;
}

json_t *cameras_measure(const char *device, json_t *order) {
  studio_t studio = {.lock = PTHREAD_MUTEX_INITIALIZER, .step_names = json_array()};
  pipeline_options_t options = {.size = sizeof options, .device = device, .queue_size = QUEUE_SIZE};
  const char *config, *frames, *maker_path;
  int width, height, threads = 0;
  double warm_up, seconds;
  json_t *loads;
  unpack(order, "{s:s, s:s, s:o, s?i, s:s, s:i, s:i, s:s, s:i, s:F, s:F, s:o}", "config", &config,
         "model_folder", &options.model_folder, "models", &studio.models, "threads", &threads,
         "frames", &frames, "width", &width, "height", &height, "maker", &maker_path, "cameras",
         &studio.camera_count, "warm_up", &warm_up, "seconds", &seconds, "loads", &loads);
  if (studio.camera_count < 1 || json_array_size(studio.models) > MODEL_LIMIT) {
    fail("give at least one camera, and at most %d models", MODEL_LIMIT);
  }
  options.threads = threads;
  pipeline_t *maker;
  pipeline_error_t error;
  require_ok(pipeline_load(maker_path, &options, &maker, &error), &error);
  studio.reel = load_reel(frames, width, height, maker);
  pipeline_release(maker);
  require_ok(pipeline_load(config, &options, &studio.pipeline, &error), &error);
  studio.cameras = allocated(calloc(studio.camera_count, sizeof *studio.cameras));
  for (int i = 0; i < studio.camera_count; i++) {
    camera_t *camera = &studio.cameras[i];
    *camera = (camera_t){&studio, .lock = PTHREAD_MUTEX_INITIALIZER,
                         .first_frame = i * studio.reel.count / studio.camera_count};
    snprintf(camera->name, sizeof camera->name, "camera %d", i);
  }
  sem_init(&studio.ended, 0, 0);
  json_t *figures = json_array();
  for (size_t i = 0; i < json_array_size(loads); i++) {
    json_array_append_new(figures, measure(&studio, json_array_get(loads, i), warm_up, seconds));
  }
  pipeline_release(studio.pipeline);
  sem_destroy(&studio.ended);
  json_decref(studio.step_names);
  free(studio.cameras);
  free(studio.reel.frames);
  return json_pack("{so}", "loads", figures);
}
