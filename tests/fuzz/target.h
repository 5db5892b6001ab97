/* What the fuzz targets share, so that all hold the library to the same rules. They run in the
 * folder of toy models and lists that seeds.py writes, and abort on a finding. */
#ifndef TARN_TESTS_FUZZ_TARGET_H
#define TARN_TESTS_FUZZ_TARGET_H

#include <tarn/pipeline.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#define require(condition) ((condition) ? (void)0 : report_finding(#condition, __FILE__, __LINE__))
_Noreturn void report_finding(const char *condition, const char *file, int line);

/* Returns whether `status` is PIPELINE_OK. Aborts on a failure that does not blame the input or the
 * memory, or whose message is not one line of UTF-8. */
bool succeeded(pipeline_status_t status, const pipeline_error_t *error);

void write_file(const char *name, const void *data, size_t bytes);
/* A copy of `data` with a NUL after it. The caller frees it. */
char *text_of(const uint8_t *data, size_t bytes);

/* Loads the config file `name` on the CPU, or returns NULL if the library refuses it. The caller
 * releases the pipeline. */
pipeline_t *load_config(const char *name);
/* Runs one request, with whichever of the inputs `page`, `row` and `regions` the pipeline declares.
 * `request` has the request options. If `regions` is NULL, a small tensor stands in for it. */
void run_request(pipeline_t *pipeline, pipeline_request_t request, const pipeline_input_t *regions);

#endif
