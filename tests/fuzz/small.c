/* The small parsers. The first byte chooses one, in the order that seeds.py knows. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/npy.h"
#include "base/numbers.h"
#include "base/text.h"
#include "pipeline/run/json.h"
#include "tests/fuzz/target.h"

typedef void parser_t(char *text, size_t bytes);

/* It has nearly every step. */
static pipeline_t *kept_pipeline(void) {
  static pipeline_t *pipeline;
  if (!pipeline) pipeline = load_config("steps.yaml");
  require(pipeline);
  return pipeline;
}

static void run_once(const char *config) {
  pipeline_t *pipeline = load_config(config);
  if (pipeline) run_request(pipeline, (pipeline_request_t){0}, NULL);
  pipeline_release(pipeline);
}

/* As a size, a number, a device and a name to quote. */
static void parse_word(char *text, size_t bytes) {
  (void)bytes;
  uint64_t size = 0;
  double number = 0;
  pipeline_error_t error;
  if (succeeded(pipeline_parse_size(text, &size, &error), &error)) require(size > 0);
  if (parse_number(text, &number)) require(isfinite(number));
  succeeded(
      pipeline_pool_stats(text, &(pipeline_pool_stats_t){sizeof(pipeline_pool_stats_t)}, &error),
      &error);
  json_t *strict = json_string(text);
  require(!strict == (text_utf8_span(text) < strlen(text)));
  json_decref(strict);
}

static void parse_array(char *file, size_t bytes) {
  npy_t npy;
  pipeline_error_t error;
  if (!succeeded(npy_parse(file, bytes, &npy, &error), &error)) return;
  for (pipeline_dtype_t dtype = PIPELINE_FLOAT32; dtype_exists(dtype); dtype++) {
    void *items = memory_take(npy_bytes(&npy, dtype));
    require(items);
    const bool read = succeeded(npy_read(&npy, dtype, items, &error), &error);
    const pipeline_input_t boxes = {sizeof boxes,
                                    "regions",
                                    PIPELINE_INPUT_TENSOR,
                                    .data = items,
                                    npy_bytes(&npy, dtype),
                                    .dtype = dtype,
                                    npy.rank,
                                    npy.shape};
    const pipeline_request_t request = {.outputs = (const char *[]){"given"}, .output_count = 1};
    if (read && dtype == npy.dtype) run_request(kept_pipeline(), request, &boxes);
    memory_free(items);
  }
}

static void parse_gallery(char *file, size_t bytes) {
  write_file("case.npy", file, bytes);
  run_once("rows.yaml");
}

/* As labels, and as a gallery's ids. */
static void parse_lines(char *text, size_t bytes) {
  write_file("case.txt", text, bytes);
  run_once("labels.yaml");
  run_once("ids.yaml");
}

/* As an alphabet in a model's metadata, which a protobuf may have at its end. */
static void parse_metadata(char *text, size_t bytes) {
  enum { LONGEST = 120 };
  static const char key[] = "\x0a\x01k\x12";
  file_content_t model;
  require(file_read("same.onnx", KIB, PIPELINE_BAD_MODEL, &model, NULL) == PIPELINE_OK);
  char file[2 * KIB];
  bytes = min_int(bytes, LONGEST);
  char *end = mempcpy(file, model.data, model.bytes);
  memory_free(model.data);
  *end++ = 14 << 3 | 2;
  *end++ = (char)(sizeof key + bytes);
  end = stpcpy(end, key);
  *end++ = (char)bytes;
  write_file("case.onnx", file, (char *)mempcpy(end, text, bytes) - file);
  run_once("metadata.yaml");
}

/* Each line is STEP.SETTING=VALUE, or the name of an output. */
static void parse_choices(char *text, size_t bytes) {
  enum { MOST = 6 };
  (void)bytes;
  pipeline_override_t overrides[MOST];
  const char *outputs[MOST];
  pipeline_request_t request = {.overrides = overrides, .outputs = outputs};
  for (int i = 0; i < MOST && text; i++) {
    char *value = strsep(&text, "\n");
    const char *name = strsep(&value, "=");
    if (value) {
      overrides[request.override_count++] = (pipeline_override_t){sizeof *overrides, name, value};
    } else {
      outputs[request.output_count++] = name;
    }
  }
  run_request(kept_pipeline(), request, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  static parser_t *const parsers[] = {parse_word,  parse_array,    parse_gallery,
                                      parse_lines, parse_metadata, parse_choices};
  if (!bytes) return 0;
  char *text = text_of(data + 1, bytes - 1);
  parsers[*data % COUNT_OF(parsers)](text, bytes - 1);
  free(text);
  return 0;
}
