/* A pipeline's life. */
#include "base/memory.h"
#include "base/trace.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/handle.h"

pipeline_status_t pipeline_load(const char *yaml_path, const pipeline_options_t *options,
                                pipeline_t **out, pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!yaml_path || !out) return error_null_argument(error);
  pipeline_options_t own;
  pipeline_status_t status = read_sized(&own, sizeof own, options, "pipeline_options_t", error);
  if (status != PIPELINE_OK) return status;
  pipeline_t *pipeline = memory_zeroed(1, sizeof *pipeline);
  if (!pipeline) return error_no_memory(error);
  pipeline->references = 1;
  trace_begin(TRACE_LOAD, yaml_path);
  status = definition_load(yaml_path, &own, &pipeline->definition, error);
  trace_end();
  if (status != PIPELINE_OK) {
    pipeline_release(pipeline);
    return status;
  }
  *out = pipeline;
  return PIPELINE_OK;
}

pipeline_t *pipeline_retain(pipeline_t *pipeline) {
  if (pipeline) pipeline->references++;
  return pipeline;
}

void pipeline_release(pipeline_t *pipeline) {
  if (!pipeline || --pipeline->references) return;
  definition_destroy(pipeline->definition);
  memory_free(pipeline);
}
