/* Prints the lines of text in an image.
 *
 *   cc examples/ocr.c -Iout/include -Lout/lib -ltarn -Wl,-rpath,out/lib -o ocr
 *   ./ocr configs/ocr.yaml page.jpg
 */
#include <stdio.h>
#include <stdlib.h>
#include <tarn/pipeline.h>

#include "read_file.h"

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: ocr CONFIG IMAGE\n");
    return 2;
  }
  pipeline_input_t page = {.size = sizeof page, .kind = PIPELINE_INPUT_ENCODED};
  void *file = read_file(argv[2], &page.bytes);
  if (!file) return 1;
  page.data = file;
  const pipeline_request_t request = {.size = sizeof request, .inputs = &page, .input_count = 1};

  pipeline_t *pipeline = NULL;
  pipeline_result_t *result = NULL;
  pipeline_error_t error;
  pipeline_status_t status = pipeline_load(argv[1], NULL, &pipeline, &error);
  if (status == PIPELINE_OK) status = pipeline_run(pipeline, &request, &result, &error);
  if (status != PIPELINE_OK) {
    fprintf(stderr, "%s: %s\n", pipeline_status_name(status), error.message);
  }

  const pipeline_value_t *lines = pipeline_result_field(pipeline_result_outputs(result), "lines");
  for (size_t i = 0; i < pipeline_result_count(lines); i++) {
    const char *text =
        pipeline_result_text(pipeline_result_field(pipeline_result_item(lines, i), "text"));
    if (text) puts(text);
  }

  pipeline_result_release(result);
  pipeline_release(pipeline);
  free(file);
  return status == PIPELINE_OK ? 0 : 1;
}
