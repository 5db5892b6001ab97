/* tarn init. Recipes are tried from the most particular to the plainest, and the first whose config
 * loads is printed. So what is printed always passes `tarn check`. All runs on the CPU. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/init/draft.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct attempt {
  char *text;
  pipeline_t *pipeline; /* NULL unless the text is a config that loads. */
  pipeline_error_t error;
} attempt_t;

static void attempt_clear(attempt_t *attempt) {
  free(attempt->text);
  pipeline_release(attempt->pipeline);
  attempt->text = NULL;
  attempt->pipeline = NULL;
}

static pipeline_status_t load_text(const char *text, pipeline_t **out, pipeline_error_t *error) {
  const int file = memfd_create("config", MFD_CLOEXEC);
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  const pipeline_options_t options = {sizeof options, "cpu"};
  const pipeline_status_t status =
      file < 0 || dprintf(file, "%s", text) < 0
          ? error_set(error, PIPELINE_OUT_OF_MEMORY, "cannot hold a config in memory: %m")
          : pipeline_load(path, &options, out, error);
  if (file >= 0) close(file);
  /* A place in a file that nobody has seen would only puzzle. */
  const char *cause = status && strstr(error->message, path) == error->message
                          ? strstr(error->message, ": ")
                          : NULL;
  if (cause) memmove(error->message, cause + 2, strlen(cause + 2) + 1);
  return status;
}

/* Replaces `attempt` with the recipe's config. Returns whether that loads. */
static bool try_recipe(recipe_t *recipe, draft_t draft, attempt_t *attempt) {
  attempt_clear(attempt);
  size_t bytes = 0;
  draft.file = open_memstream(&attempt->text, &bytes);
  const bool fits = draft.file && recipe(&draft);
  if (!draft.file || fclose(draft.file) != 0) {
    (void)error_no_memory(&attempt->error);
    return false;
  }
  return fits && load_text(attempt->text, &attempt->pipeline, &attempt->error) == PIPELINE_OK;
}

/* ---- Models of images ------------------------------------------------------------------------ */

/* Runs a config of images on coloured squares. The caller releases the result, which is NULL on
 * failure. */
static pipeline_result_t *run_test_picture(attempt_t *attempt) {
  enum { SIDE = 128, SQUARE = 24 };
  uint8_t rgb[SIDE][SIDE][3];
  for (int y = 0; y < SIDE; y++) {
    for (int x = 0; x < SIDE; x++) {
      rgb[y][x][0] = 2 * x;
      rgb[y][x][1] = 2 * y;
      rgb[y][x][2] = (x / SQUARE + y / SQUARE) % 2 * UINT8_MAX;
    }
  }
  const pipeline_input_t input = {sizeof input,  .kind = PIPELINE_INPUT_PIXELS,
                                  .data = rgb,   .bytes = sizeof rgb,
                                  .width = SIDE, .height = SIDE};
  const pipeline_request_t request = {sizeof request, &input, 1, .tensors_by_reference = true};
  pipeline_result_t *result = NULL;
  pipeline_run(attempt->pipeline, &request, &result, &attempt->error);
  return result;
}

typedef struct size {
  int64_t height;
  int64_t width;
} size_2d_t;

/* A small size comes first, since a model's time may grow with the square of its pixels. */
static const size_2d_t usual_sizes[] = {{224, 224}, {640, 640}, {48, 320},
                                        {32, 320},  {384, 384}, {1024, 1024}};

/* The size that the model hints at, where it leaves that free, or zeros. */
static size_2d_t hinted_size(const model_t *model) {
  enum { MOST = 4096, TEXT_HEIGHT = 48, TEXT_WIDTH = 320, TALLEST_TEXT = 100 };
  long stated[2];
  if (model_metadata_pair(model, "imgsz", MOST, stated)) return (size_2d_t){stated[0], stated[1]};
  const int64_t height = model->image.fixed_height;
  if (height != FREE) return (size_2d_t){height, height <= TALLEST_TEXT ? TEXT_WIDTH : height};
  const bool reads_text = model->outputs->rank == 3 && *model_metadata(model, "character");
  return reads_text ? (size_2d_t){TEXT_HEIGHT, TEXT_WIDTH} : (size_2d_t){0};
}

/* Finds a size that the model runs at, and takes its outputs there as samples. The caller releases
 * the result that holds them, which is NULL if no size will do. */
static pipeline_result_t *take_samples(model_t *model, attempt_t *attempt) {
  const size_2d_t hint = hinted_size(model);
  image_port_t *image = &model->image;
  for (size_t i = !hint.height; image->port && i <= COUNT_OF(usual_sizes); i++) {
    const size_2d_t size = i ? usual_sizes[i - 1] : hint;
    image->height = image->fixed_height == FREE ? size.height : image->fixed_height;
    image->width = image->fixed_width == FREE ? size.width : image->fixed_width;
    image->is_size_arbitrary = i == 1 && image->fixed_height == FREE && image->fixed_width == FREE;
    pipeline_result_t *result = try_recipe(write_image_tensors, (draft_t){model}, attempt)
                                    ? run_test_picture(attempt)
                                    : NULL;
    if (result) model_take_samples(model, result);
    if (result || (image->fixed_height != FREE && image->fixed_width != FREE)) return result;
  }
  return NULL;
}

static bool try_image_recipes(const model_t *model, attempt_t *attempt) {
  static recipe_t *const recipes[] = {
      write_text_recognizer, write_binned_boxes,  write_face_detector,
      write_yolo_v4,         write_detr,          write_plain_boxes,
      write_yolo_table,      write_yolo_grids,    write_classifier,
      write_text_detector,   write_semantic_mask,
  };
  for (size_t i = 0; i < COUNT_OF(recipes); i++) {
    if (try_recipe(recipes[i], (draft_t){model, .uses_metadata = true}, attempt) ||
        try_recipe(recipes[i], (draft_t){model}, attempt)) {
      return true;
    }
  }
  /* One channel and no known kind of output is more often sound than a picture. */
  return !model->image.is_gray && try_recipe(write_image_tensors, (draft_t){model}, attempt);
}

static bool try_as_image(model_t *model, attempt_t *attempt) {
  attempt_t sampling = {0}; /* It stays loaded, so that the other attempts share its weights. */
  pipeline_result_t *samples = take_samples(model, &sampling);
  const bool loads = samples && try_image_recipes(model, attempt);
  pipeline_result_t *answer = loads ? run_test_picture(attempt) : NULL;
  if (loads && !answer) {
    complain("this config loads, but fails on a test picture: %s", attempt->error.message);
  }
  pipeline_result_release(answer);
  pipeline_result_release(samples);
  attempt_clear(&sampling);
  return loads;
}

/* ---- Any model ------------------------------------------------------------------------------- */

/* A config is checked with 1 for a free first axis, which is too short for some models of sound. */
static bool try_as_tensors(const model_t *model, attempt_t *attempt) {
  static const int64_t first_axes[] = {FREE, 2, 64, 1024, 16000};
  if (try_recipe(write_sentence_embedding, (draft_t){model, .first_axis = FREE}, attempt)) {
    return true;
  }
  pipeline_error_t first_error = {0};
  for (size_t i = 0; i < COUNT_OF(first_axes); i++) {
    if (try_recipe(write_tensors, (draft_t){model, .first_axis = first_axes[i]}, attempt)) {
      return true;
    }
    if (i == 0) first_error = attempt->error;
  }
  attempt->error = first_error;
  return false;
}

static int print_config(model_t *model, const char *subject, const pipeline_value_t *report) {
  const pipeline_value_t *unsupported = pipeline_result_field(report, "unsupported");
  if (pipeline_result_count(unsupported)) {
    return complain(
        "%s: Tarn cannot run this model: %s; tarn inspect lists all that is unsupported", subject,
        pipeline_result_text(child_of(unsupported, 0)));
  }
  if (!model->path) return complain("cannot find the model's whole path: %m");
  if (model->path[text_utf8_span(model->path)]) {
    return complain("%s: a config cannot hold a path that is not UTF-8; rename it", model->path);
  }
  if (!model_read(model, report)) return complain("out of host memory");
  if (!model->input_count) {
    return complain("%s: the model has no input, and a config needs one", subject);
  }
  attempt_t attempt = {0};
  const bool loads = try_as_image(model, &attempt) || try_as_tensors(model, &attempt);
  if (loads) fputs(attempt.text, stdout);
  attempt_clear(&attempt);
  return loads ? EXIT_SUCCESS
               : complain("%s: no config for it would load: %s", subject, attempt.error.message);
}

/* The config may be saved anywhere, so it names the model from the root. The file itself may be a
 * link, which is kept, since its weights may lie beside it. The caller frees the path. */
static char *whole_path(const char *path) {
  const char *name = basename(path);
  char *given = format_text("%.*s.", (int)(name - path), path);
  char *folder = given ? realpath(given, NULL) : NULL;
  char *whole = folder ? format_text("%s/%s", folder[1] ? folder : "", name) : NULL;
  free(given);
  free(folder);
  return whole;
}

int command_init(const options_t *options) {
  pipeline_result_t *report = NULL;
  pipeline_error_t error;
  if (pipeline_session_inspect(options->subject, &report, &error)) {
    return complain("%s", error.message);
  }
  char *path = whole_path(options->subject);
  model_t model = {path};
  const int status = print_config(&model, options->subject, pipeline_result_outputs(report));
  model_clear(&model);
  free(path);
  pipeline_result_release(report);
  return status;
}
