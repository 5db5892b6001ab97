#include "tests/fuzz/target.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

void report_finding(const char *condition, const char *file, int line) {
  fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
  abort();
}

bool succeeded(pipeline_status_t status, const pipeline_error_t *error) {
  if (status == PIPELINE_OK) return true;
  if (getenv("TARN_FUZZ_MESSAGES")) fprintf(stderr, "%s\n", error->message);
  require(status <= PIPELINE_OUT_OF_MEMORY && error->status == status && *error->message);
  json_t *utf8 = json_string(error->message);
  require(utf8 && !strpbrk(error->message, "\r\n\x1b"));
  json_decref(utf8);
  return false;
}

void write_file(const char *name, const void *data, size_t bytes) {
  remove(name); /* A model that is loaded may not be overwritten. */
  FILE *file = fopen(name, "wb");
  require(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
}

char *text_of(const uint8_t *data, size_t bytes) {
  char *text = calloc(bytes + 1, 1);
  require(text);
  return memcpy(text, data, bytes);
}

pipeline_t *load_config(const char *name) {
  const pipeline_options_t options = {sizeof options, "cpu", "."};
  pipeline_t *pipeline = NULL;
  pipeline_error_t error;
  const pipeline_status_t status = pipeline_load(name, &options, &pipeline, &error);
  if (succeeded(status, &error)) return pipeline;
  require(!pipeline && status != PIPELINE_OUT_OF_MEMORY);
  require(status != PIPELINE_BAD_CONFIG || strncmp(error.message, name, strlen(name)) == 0);
  return NULL;
}

/* Two bright patches on black. */
static pipeline_input_t page(void) {
  enum { WIDTH = 20, HEIGHT = 16 };
  static uint8_t gray[HEIGHT][WIDTH];
  for (int y = 2; y < 6; y++) {
    memset(&gray[y][1], 255, 9);
    memset(&gray[y + 8][y + 4], 200, 8);
  }
  return (pipeline_input_t){sizeof(pipeline_input_t),
                            "page",
                            PIPELINE_INPUT_PIXELS,
                            .data = gray,
                            sizeof gray,
                            WIDTH,
                            HEIGHT,
                            .format = PIPELINE_PIXELS_GRAY};
}

static pipeline_input_t four_floats(const char *name) {
  static const float numbers[] = {1, 2, 9, 7};
  static const int64_t shape[] = {1, COUNT_OF(numbers)};
  return (pipeline_input_t){
      sizeof(pipeline_input_t), name, PIPELINE_INPUT_TENSOR, .data = numbers, sizeof numbers,
      .rank = COUNT_OF(shape),  shape};
}

void run_request(pipeline_t *pipeline, pipeline_request_t request,
                 const pipeline_input_t *regions) {
  pipeline_result_t *result = NULL;
  pipeline_error_t error;
  require(pipeline_describe(pipeline, &result, &error) == PIPELINE_OK);
  const pipeline_value_t *declared =
      pipeline_result_field(pipeline_result_outputs(result), "inputs");
  pipeline_input_t inputs[] = {page(), four_floats("row"),
                               regions ? *regions : four_floats("regions")};
  request.size = sizeof request;
  request.inputs = inputs;
  for (size_t i = 0; i < COUNT_OF(inputs); i++) {
    if (pipeline_result_field(declared, inputs[i].name)) inputs[request.input_count++] = inputs[i];
  }
  pipeline_result_release(result);
  const pipeline_status_t status = pipeline_run(pipeline, &request, &result, &error);
  require(status != PIPELINE_OUT_OF_MEMORY);
  if (succeeded(status, &error)) require(pipeline_result_json(result));
  pipeline_result_release(result);
}
