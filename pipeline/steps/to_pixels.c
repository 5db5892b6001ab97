/* An image as bytes, which a result hands to the caller as they are. */
#include "pipeline/run/tensors.h"
#include "pipeline/steps/sampling.h"
#include "pipeline/steps/step.h"

typedef struct settings {
  int height;
  int width;
} settings_t;

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  tensor_cell_t pixels;
  pipeline_status_t status = sample_pixels(call->request->seat, &call->in[0]->image,
                                           settings->width, settings->height, &pixels, error);
  pixels.by_reference = true;
  return status ? status : tensor_store(call->request, &pixels, call->out, error);
}

static const param_t params[] = {
    {PARAM(settings_t, height, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, width, PARAM_INTEGER), 1, SIDE_LIMIT},
    {0},
};

const step_type_t to_pixels_step = {
    .name = "to_pixels",
    .inputs = {{"image", KIND_IMAGE}},
    .outputs = {{"pixels", KIND_TENSOR, DTYPE_U8}},
    .params = params,
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .run = run,
};
