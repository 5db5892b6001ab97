#include "pipeline/api/submission.h"

#include <string.h>

#include "base/memory.h"
#include "pipeline/api/arguments.h"

/* Points `*text`, unless it is NULL, at a copy. */
static pipeline_status_t keep_text(arena_t *arena, const char **text, pipeline_error_t *error) {
  if (!*text) return PIPELINE_OK;
  *text = arena_text(arena, *text, strlen(*text));
  return *text ? PIPELINE_OK : error_no_memory(error);
}

static pipeline_status_t keep_shape(arena_t *arena, pipeline_input_t *input,
                                    pipeline_error_t *error) {
  const int64_t *given = input->shape;
  input->shape = NULL;
  if (!given || input->kind != PIPELINE_INPUT_TENSOR || input->rank > MAX_RANK) return PIPELINE_OK;
  input->shape = arena_copy(arena, given, input->rank * sizeof *given);
  return input->shape ? PIPELINE_OK : error_no_memory(error);
}

static pipeline_status_t keep_inputs(arena_t *arena, pipeline_request_t *request,
                                     pipeline_error_t *error) {
  const void *next = request->inputs;
  if (!next) return PIPELINE_OK;
  pipeline_input_t *inputs = arena_zeroed(arena, request->input_count, sizeof *inputs);
  if (!inputs) return error_no_memory(error);
  request->inputs = inputs;
  pipeline_status_t status = PIPELINE_OK;
  for (pipeline_input_t *input = inputs; input < inputs + request->input_count && !status;
       input++) {
    status = read_next(input, sizeof *input, &next, "pipeline_input_t", error);
    input->size = sizeof *input;
    if (!status) status = keep_text(arena, &input->name, error);
    if (!status) status = keep_shape(arena, input, error);
  }
  return status;
}

static pipeline_status_t keep_overrides(arena_t *arena, pipeline_request_t *request,
                                        pipeline_error_t *error) {
  const void *next = request->overrides;
  if (!next) return PIPELINE_OK;
  pipeline_override_t *overrides = arena_zeroed(arena, request->override_count, sizeof *overrides);
  if (!overrides) return error_no_memory(error);
  request->overrides = overrides;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < request->override_count && !status; i++) {
    status = read_next(&overrides[i], sizeof *overrides, &next, "pipeline_override_t", error);
    overrides[i].size = sizeof *overrides;
    if (!status) status = keep_text(arena, &overrides[i].name, error);
    if (!status) status = keep_text(arena, &overrides[i].value, error);
  }
  return status;
}

static pipeline_status_t keep_outputs(arena_t *arena, pipeline_request_t *request,
                                      pipeline_error_t *error) {
  if (!request->outputs) return PIPELINE_OK;
  const char **names = arena_zeroed(arena, request->output_count, sizeof *names);
  pipeline_status_t status = names ? PIPELINE_OK : error_no_memory(error);
  for (size_t i = 0; i < request->output_count && !status; i++) {
    names[i] = request->outputs[i];
    status = keep_text(arena, &names[i], error);
  }
  request->outputs = names;
  return status;
}

pipeline_status_t submission_create(const visit_t *visit, submission_t **out,
                                    pipeline_error_t *error) {
  *out = NULL;
  submission_t *submission = memory_zeroed(1, sizeof *submission);
  if (!submission) return error_no_memory(error);
  submission->visit = *visit;
  pipeline_request_t *own = &submission->visit.request;
  pipeline_status_t status = keep_inputs(&submission->arena, own, error);
  if (!status) status = keep_overrides(&submission->arena, own, error);
  if (!status) status = keep_outputs(&submission->arena, own, error);
  if (!status) status = keep_text(&submission->arena, &own->sequence, error);
  if (status != PIPELINE_OK) {
    submission_destroy(submission);
    return status;
  }
  *out = submission;
  return PIPELINE_OK;
}

void submission_destroy(submission_t *submission) {
  arena_clear(&submission->arena);
  memory_free(submission);
}
