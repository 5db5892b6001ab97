/* A program as it was written for 0.2.0. Each struct that it hands to the library ends where an
 * unreadable page begins, so a library that assumes a later, larger struct crashes it.
 *
 *   program CONFIG IMAGE
 *
 * The config's inputs are the images `first` and `second`, or there is one image alone. Each
 * request's outputs are printed as a line of JSON, and then the figures.
 */
#include <err.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "0.2.0/pipeline.h"
#include "examples/read_file.h"

static pipeline_error_t error;

static void check(pipeline_status_t status) {
  if (status != PIPELINE_OK) errx(1, "%s: %s", pipeline_status_name(status), error.message);
}

static void *copy_before_fence(const void *value, size_t bytes) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE)) err(1, "cannot map a fence");
  return memcpy(pages + page - bytes, value, bytes);
}
#define FENCED(value) copy_before_fence(&(value), sizeof(value))

static pipeline_status_t count_above(pipeline_call_t *call, void *context,
                                     pipeline_error_t *failure) {
  (void)context, (void)failure;
  const pipeline_tensor_t *image = pipeline_call_tensor(call, "image");
  const double level = pipeline_call_number(call, "level");
  int32_t *count = pipeline_call_new_tensor(call, "count", 0, NULL);
  if (!count) return PIPELINE_OK;
  *count = 0;
  for (size_t i = 0; i < image->bytes; i++) *count += ((const uint8_t *)image->data)[i] > level;
  return PIPELINE_OK;
}

/* The lists have a second entry where they can, which is found by the size of the first. */
static void register_count_above(void) {
  const pipeline_port_t image = {sizeof image, "image", PIPELINE_PORT_IMAGE};
  const pipeline_port_t outputs[] = {
      {sizeof *outputs, "count", PIPELINE_PORT_TENSOR, PIPELINE_INT32}};
  const pipeline_setting_t settings[] = {
      {sizeof *settings, "note", PIPELINE_SETTING_TEXT, .default_text = "unused"},
      {sizeof *settings, "level", PIPELINE_SETTING_INTEGER, .default_number = 127, .high = 255}};
  const pipeline_step_t step = {.size = sizeof step,
                                .name = "count_above",
                                .inputs = FENCED(image),
                                .input_count = 1,
                                .outputs = FENCED(outputs),
                                .output_count = 1,
                                .settings = FENCED(settings),
                                .setting_count = 2,
                                .run = count_above};
  check(pipeline_register_step(FENCED(step), &error));
}

static void print_and_release(pipeline_result_t *result) {
  puts(pipeline_result_json(result));
  pipeline_result_release(result);
}

static void on_answer(pipeline_result_t *result, const pipeline_error_t *failure, void *answered) {
  if (failure) errx(1, "%s", failure->message);
  print_and_release(result);
  sem_post(answered);
}

static void run(pipeline_t *pipeline, pipeline_request_t request) {
  pipeline_result_t *result = NULL;
  check(pipeline_run(pipeline, FENCED(request), &result, &error));
  print_and_release(result);
}

static void submit(pipeline_t *pipeline, pipeline_request_t request) {
  static sem_t answered;
  sem_init(&answered, 0, 0);
  check(pipeline_submit(pipeline, FENCED(request), on_answer, &answered, NULL, &error));
  sem_wait(&answered);
}

/* The decoded image's `size` tells the library where the array's second element is. */
static void use_two_inputs(pipeline_t *pipeline, pipeline_input_t decoded, pipeline_input_t file) {
  pipeline_input_t inputs[] = {decoded, file};
  inputs[0].name = "first";
  inputs[1].name = "second";
  pipeline_request_t request = {
      .size = sizeof request, .inputs = FENCED(inputs), .input_count = 2, .timeout_seconds = 600};
  run(pipeline, request);
  const pipeline_override_t overrides[] = {{sizeof *overrides, "a.level", "10"},
                                           {sizeof *overrides, "b.level", "200"}};
  request.overrides = FENCED(overrides);
  request.override_count = 2;
  submit(pipeline, request);
}

static void print_figures(pipeline_t *pipeline, const char *model) {
  const pipeline_pool_stats_t no_pool = {.size = sizeof no_pool};
  const pipeline_model_stats_t no_account = {.size = sizeof no_account};
  pipeline_pool_stats_t *pool = FENCED(no_pool);
  pipeline_model_stats_t *account = FENCED(no_account);
  check(pipeline_pool_stats("cpu", pool, &error));
  if (model) check(pipeline_model_account(pipeline, model, account, &error));
  if (pool->size != sizeof *pool || account->size != sizeof *account) errx(1, "a size has changed");
  printf("{\"budget\": %llu, \"runs\": %llu, \"pinned\": %u}\n",
         (unsigned long long)pool->budget_bytes, (unsigned long long)account->runs,
         account->pinned);
}

int main(int argc, char **argv) {
  if (argc != 3) errx(2, "usage: program CONFIG IMAGE");
  pipeline_input_t file = {.size = sizeof file}, *decoded = NULL;
  void *bytes = read_file(argv[2], &file.bytes);
  file.data = bytes;
  check(pipeline_image_decode(file.data, file.bytes, &decoded, &error));

  register_count_above();
  const pipeline_pool_options_t limits = {.size = sizeof limits, .budget_bytes = 3U << 30};
  check(pipeline_pool_configure("cpu", FENCED(limits), &error));
  const pipeline_options_t options = {
      .size = sizeof options, .device = "cpu", .queue_size = 4, .threads = 2};
  pipeline_t *pipeline = NULL;
  pipeline_result_t *description = NULL;
  check(pipeline_load(argv[1], FENCED(options), &pipeline, &error));
  check(pipeline_describe(pipeline, &description, &error));
  const pipeline_value_t *parts = pipeline_result_outputs(description);

  if (pipeline_result_count(pipeline_result_field(parts, "inputs")) == 2) {
    use_two_inputs(pipeline, *decoded, file);
  } else {
    pipeline_request_t request = {.size = sizeof request, .inputs = FENCED(file), .input_count = 1};
    run(pipeline, request);
    request.inputs = FENCED(*decoded);
    submit(pipeline, request);
  }
  print_figures(pipeline, pipeline_result_field_name(pipeline_result_field(parts, "models"), 0));

  pipeline_result_release(description);
  pipeline_release(pipeline);
  pipeline_image_free(decoded);
  free(bytes);
  const pipeline_shutdown_options_t ending = {.size = sizeof ending};
  check(pipeline_shutdown(FENCED(ending), &error));
  return 0;
}
