/* Swaps the recognizer for another, and back, while threads read a page; then prints the accounts.
 *
 *   hot_swap configs/ocr-v4.yaml page.jpg ppocr-v6/rec.onnx ppocr-v4/rec.onnx
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <tarn/pipeline.h>

#include "read_file.h"

enum { READERS = 4 };

typedef struct service {
  pipeline_t *pipeline;
  pipeline_request_t request;
  atomic_bool stopping;
  atomic_int pages;
  atomic_int failures;
} service_t;

static pipeline_result_t *read_page(service_t *service) {
  pipeline_result_t *result = NULL;
  pipeline_error_t error;
  if (pipeline_run(service->pipeline, &service->request, &result, &error) != PIPELINE_OK) {
    fprintf(stderr, "%s\n", error.message);
    service->failures++;
  }
  service->pages++;
  return result;
}

static void *keep_reading(void *context) {
  service_t *service = context;
  while (!service->stopping && !service->failures) pipeline_result_release(read_page(service));
  return NULL;
}

static void show_who_answers(service_t *service) {
  pipeline_result_t *result = read_page(service);
  const pipeline_value_t *models = pipeline_result_field(pipeline_result_details(result), "models");
  const pipeline_value_t *lines = pipeline_result_field(pipeline_result_outputs(result), "lines");
  const char *version = pipeline_result_text(pipeline_result_field(models, "recognizer"));
  const char *text =
      pipeline_result_text(pipeline_result_field(pipeline_result_item(lines, 0), "text"));
  if (version) printf("recognizer %.12s reads: %s\n", version, text ? text : "(nothing)");
  pipeline_result_release(result);
}

static void swap_under_traffic(service_t *service, char **paths, int count) {
  pthread_t readers[READERS];
  int started = 0;
  while (started < READERS && pthread_create(&readers[started], NULL, keep_reading, service) == 0) {
    started++;
  }
  show_who_answers(service);
  for (int i = 0; i < count; i++) {
    pipeline_error_t error;
    if (pipeline_swap_model(service->pipeline, "recognizer", paths[i], NULL, &error) !=
        PIPELINE_OK) {
      fprintf(stderr, "the old recognizer stays: %s\n", error.message);
      service->failures++;
    }
    show_who_answers(service);
  }
  service->stopping = true;
  while (started) pthread_join(readers[--started], NULL);
}

int main(int argc, char **argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: hot_swap CONFIG IMAGE RECOGNIZER.onnx...\n");
    return 2;
  }
  pipeline_input_t page = {.size = sizeof page};
  void *file = read_file(argv[2], &page.bytes);
  if (!file) return 1;
  page.data = file;
  service_t service = {
      .request = {.size = sizeof service.request, .inputs = &page, .input_count = 1}};

  pipeline_result_t *table = NULL;
  pipeline_error_t error;
  pipeline_status_t status = pipeline_load(argv[1], NULL, &service.pipeline, &error);
  if (status == PIPELINE_OK) {
    swap_under_traffic(&service, argv + 3, argc - 3);
    printf("%d pages read, %d failures\n\n", service.pages, service.failures);
    status = pipeline_accounts_table(service.pipeline, &table, &error);
  }
  if (status == PIPELINE_OK) fputs(pipeline_result_text(pipeline_result_outputs(table)), stdout);
  if (status != PIPELINE_OK) fprintf(stderr, "%s\n", error.message);

  pipeline_result_release(table);
  pipeline_release(service.pipeline);
  free(file);
  return status != PIPELINE_OK || service.failures;
}
