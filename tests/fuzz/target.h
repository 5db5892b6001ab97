/* What the fuzz targets share. They run in the folder of toy models and lists that seeds.py writes,
 * and abort on a finding. */
#ifndef TARN_TESTS_FUZZ_TARGET_H
#define TARN_TESTS_FUZZ_TARGET_H

#include <tarn/pipeline.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#define require(condition) ((condition) ? (void)0 : report_finding(#condition, __FILE__, __LINE__))
_Noreturn void report_finding(const char *condition, const char *file, int line);

/* True for success. A failure must blame the input or the memory, in one line of UTF-8. */
bool succeeded(pipeline_status_t status, const pipeline_error_t *error);

void write_file(const char *name, const void *data, size_t bytes);
/* With a terminator. The caller frees it. */
char *text_of(const uint8_t *data, size_t bytes);

/* NULL if it is refused. */
pipeline_t *load_config(const char *name);
/* Gives the pipeline whichever it has of the inputs `page`, `row` and `regions`. `request` has the
 * rest, and `regions` may be NULL. */
void run_request(pipeline_t *pipeline, pipeline_request_t request, const pipeline_input_t *regions);

#endif
