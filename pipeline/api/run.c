/* pipeline_run. Inputs are checked before a seat is taken, so that a bad one holds up no other
 * request. */
#include "pipeline/api/arguments.h"
#include "pipeline/api/boxes.h"
#include "pipeline/api/custom.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/result.h"
#include "pipeline/api/run_images.h"
#include "pipeline/run/outputs.h"
#include "pipeline/run/pixels.h"
#include "pipeline/run/tensors.h"

typedef struct run {
  const definition_t *definition;
  arena_t arena; /* For the lists that follow, which have an entry for each input. */
  const char **names;
  pipeline_input_t *inputs;
  run_images_t images;
  pixels_t *pixels;
  pixels_t *on_device;
  shape_t *shapes;
  pipeline_request_t request;
  const ticket_t *ticket;
  state_change_t *state;
  request_options_t options;
  size_t chunk_items;
  bool chunk_too_large;
  pipeline_result_t *result;
} run_t;

static bool is_needed(const run_t *run, const input_t *input) {
  const demand_t *demand = &run->options.demand;
  return input->boxes ? demand->scopes[input->boxes->index]
                      : demand->slots[input->slots->index].read;
}

static pipeline_status_t read_input(run_t *run, size_t index, pipeline_error_t *error) {
  const input_t *declared = &run->definition->inputs[index];
  pipeline_input_t *input = &run->inputs[index];
  if (!input->name) {
    const bool spared = run->request.output_count && !is_needed(run, declared);
    return spared ? PIPELINE_OK : expect_input(input, declared->name, error);
  }
  if (declared->boxes) return boxes_check(input, &run->shapes[index], error);
  if (declared->slots->kind == KIND_TENSOR) {
    return read_tensor_input(input, declared->slots->dtype, &declared->shape, &run->shapes[index],
                             error);
  }
  if (input->kind == PIPELINE_INPUT_ENCODED && input->memory == PIPELINE_MEMORY_HOST) {
    run->images.at[index] =
        (run_image_t){input, is_needed(run, declared) ? declared->decode : DECODE_HOST};
    return PIPELINE_OK;
  }
  return pixels_read(input, &run->pixels[index], error);
}

/* Gives an encoded image's pixels, on the host or on the device, in place of its file. */
static pipeline_status_t find_pixels(run_t *run, seat_t *seat, size_t index, pipeline_input_t *out,
                                     pipeline_error_t *error) {
  const run_image_t *image = &run->images.at[index];
  *out = bitmap_as_input(&image->bitmap, image->file->name);
  const pipeline_status_t status =
      image->placement.on_device ? run_images_decode_in_seat(&run->images, index, seat, out, error)
                                 : PIPELINE_OK;
  return status ? status : pixels_read(out, &run->pixels[index], error);
}

static pipeline_status_t enter_input(run_t *run, request_t *request, size_t index,
                                     pipeline_error_t *error) {
  const input_t *declared = &run->definition->inputs[index];
  const slot_t *slot = declared->slots;
  const pipeline_input_t *input = &run->inputs[index];
  if (!is_needed(run, declared)) return PIPELINE_OK;
  if (declared->boxes) {
    return boxes_enter(request, declared->boxes, input, &run->shapes[index], error);
  }
  pipeline_input_t decoded;
  if (run->images.at[index].file) {
    const pipeline_status_t status = find_pixels(run, request->seat, index, &decoded, error);
    if (status != PIPELINE_OK) return status;
    input = &decoded;
  }
  const bool on_host = input->memory == PIPELINE_MEMORY_HOST;
  const void *device = input->data;
  pipeline_status_t status =
      on_host ? bytes_to_device(request->seat, input->data, input->bytes, &device, error)
              : PIPELINE_OK;
  if (status != PIPELINE_OK) return error_prefix(error, status, "input '%s'", input->name);
  cell_t *cell = request_cell(request, slot, slot->scope, 0);
  if (slot->kind == KIND_IMAGE) {
    return pixels_enter(request->seat, input, &run->pixels[index], device, &run->on_device[index],
                        cell, error);
  }
  const tensor_cell_t given = {slot->dtype, run->shapes[index], device,
                               on_host ? input->data : NULL};
  return tensor_store(request, &given, cell, error);
}

static pipeline_status_t keep_host_outputs(request_t *request, pipeline_result_t *result,
                                           pipeline_error_t *error) {
  for (size_t i = 0; i < request->kept_count; i++) {
    const tensor_cell_t *tensor = request->kept[i].tensor;
    void *copy =
        arena_copy(&result->arena, tensor->host, tensor_bytes(tensor->dtype, &tensor->shape));
    const view_t view = view_dense(copy, tensor->dtype, &tensor->shape);
    if (!copy || !result_add_tensor(result, request->kept[i].name, &view, PIPELINE_MEMORY_HOST)) {
      return error_no_memory(error);
    }
  }
  return PIPELINE_OK;
}

/* Copies the output tensors out of the request's edges into edges of their own, so that the result
 * holds no other device memory. */
static pipeline_status_t keep_device_outputs(request_t *request, pipeline_result_t *result,
                                             pipeline_error_t *error) {
  seat_t *seat = request->seat;
  size_t bytes = 0;
  for (size_t i = 0; i < request->kept_count; i++) {
    bytes +=
        edge_size(tensor_bytes(request->kept[i].tensor->dtype, &request->kept[i].tensor->shape));
  }
  pipeline_status_t status = claim_results(seat, bytes, error);
  for (size_t i = 0; i < request->kept_count && !status; i++) {
    const tensor_cell_t *tensor = request->kept[i].tensor;
    view_t to = view_dense(NULL, tensor->dtype, &tensor->shape);
    status = edges_take(&seat->results, tensor_bytes(to.dtype, &to.shape), &to.data, error);
    if (!status) status = tensor_write(seat, tensor, &to, error);
    if (!status && !result_add_tensor(result, request->kept[i].name, &to, PIPELINE_MEMORY_DEVICE)) {
      status = error_no_memory(error);
    }
  }
  if (status == PIPELINE_OK) result_keep_edges(result, request->definition->runtime, seat);
  return status;
}

static pipeline_status_t make_result(request_t *request, pipeline_result_t **out,
                                     pipeline_error_t *error) {
  pipeline_status_t status = result_create(request_outputs_json(request), out, error);
  if (status != PIPELINE_OK) return status;
  (*out)->details = request_details_json(request);
  if (!(*out)->details) return error_no_memory(error);
  if (!request->kept_count) return PIPELINE_OK;
  if (!result_expect_tensors(*out, request->kept_count)) return error_no_memory(error);
  return (request->outputs_on_device ? keep_device_outputs : keep_host_outputs)(request, *out,
                                                                                error);
}

/* Tells the next request of the sequence, if there is one, what succession_note_seat does. */
static void note_seat(const run_t *run, const seat_t *seat) {
  if (run->state->successor) succession_note_seat(run->state->successor, seat);
}

static pipeline_status_t run_in_seat(void *context, seat_t *seat, pipeline_error_t *error) {
  run_t *run = context;
  pipeline_result_release(run->result);
  run->result = NULL;
  state_clear(&run->state->written);
  note_seat(run, seat);
  request_t request;
  pipeline_status_t status = request_init(&request, run->definition, &run->options, seat, error);
  request.outputs_on_device = run->request.output_memory == PIPELINE_MEMORY_DEVICE;
  request.tensors_by_reference = run->request.tensors_by_reference;
  request.state = run->state;
  request.chunk_items = run->chunk_items;
  if (status == PIPELINE_OK) status = follow_caller(seat, &run->request, error);
  for (size_t i = 0; i < run->definition->input_count && !status; i++) {
    status = enter_input(run, &request, i, error);
  }
  if (status == PIPELINE_OK) status = request_run_steps(&request, error);
  if (status == PIPELINE_OK) status = make_result(&request, &run->result, error);
  run->chunk_too_large = request.chunk_too_large;
  request_clear(&request);
  return status;
}

/* A request whose chunks cannot fit in the budget, or on the device, starts again with smaller
 * ones. */
static pipeline_status_t run_in_chunks(run_t *run, pipeline_error_t *error) {
  const definition_t *definition = run->definition;
  for (run->chunk_items = CHUNK_ITEMS;; run->chunk_items /= 4) {
    pipeline_status_t status = seats_run(&definition->runtime->seats, run->ticket,
                                         definition->account, run_in_seat, run, error);
    if (!is_memory_shortage(status) || !run->chunk_too_large) return status;
    note_seat(run, NULL);
  }
}

static bool has_custom_steps(const definition_t *definition) {
  for (size_t i = 0; i < definition->step_count; i++) {
    if (step_is_custom(definition->steps[i])) return true;
  }
  return false;
}

static bool must_go_back(const run_t *run) {
  return run->state->successor && run->state->successor->must_go_back;
}

static pipeline_status_t decode_and_run(run_t *run, pipeline_error_t *error) {
  pipeline_status_t status;
  run_images_begin(&run->images, run->ticket);
  while ((status = run_images_decode(&run->images, error)) == PIPELINE_OK) {
    status = run_in_chunks(run, error);
    if (must_go_back(run) || !run_images_fall_back(&run->images, status)) break;
    note_seat(run, NULL);
  }
  run_images_end(&run->images);
  return status;
}

/* A request starts afresh, holding nothing, if the one before it in its sequence needs a new seat.
 */
static pipeline_status_t run_in_sequence(run_t *run, pipeline_error_t *error) {
  pipeline_status_t status = decode_and_run(run, error);
  while (must_go_back(run)) {
    note_seat(run, NULL);
    status = succession_await_start(run->state->successor, run->ticket, error);
    if (!status) status = decode_and_run(run, error);
  }
  return status;
}

static pipeline_status_t read_options(run_t *run, pipeline_error_t *error) {
  const pipeline_request_t *request = &run->request;
  pipeline_status_t status = request_options_init(&run->options, run->definition, request->outputs,
                                                  request->output_count, error);
  const void *next = request->overrides;
  for (size_t i = 0; i < request->override_count && !status; i++) {
    pipeline_override_t override;
    status = read_next(&override, sizeof override, &next, "pipeline_override_t", error);
    if (status == PIPELINE_OK) status = request_options_override(&run->options, &override, error);
  }
  return status ? status : request_options_settle(&run->options, error);
}

static bool make_lists(run_t *run) {
  const size_t count = run->definition->input_count;
  run->names = arena_zeroed(&run->arena, count, sizeof *run->names);
  run->inputs = arena_zeroed(&run->arena, count, sizeof *run->inputs);
  run->images.at = arena_zeroed(&run->arena, count, sizeof *run->images.at);
  run->pixels = arena_zeroed(&run->arena, count, sizeof *run->pixels);
  run->on_device = arena_zeroed(&run->arena, count, sizeof *run->on_device);
  run->shapes = arena_zeroed(&run->arena, count, sizeof *run->shapes);
  for (size_t i = 0; run->names && i < count; i++) run->names[i] = run->definition->inputs[i].name;
  return run->names && run->inputs && run->images.at && run->pixels && run->on_device &&
         run->shapes;
}

pipeline_status_t answer_with_pipeline(service_t *service, const pipeline_request_t *request,
                                       const ticket_t *ticket, sequence_place_t *place,
                                       pipeline_result_t **out, pipeline_error_t *error) {
  pipeline_t *pipeline = (pipeline_t *)service;
  const definition_t *definition = version_take(pipeline);
  run_t run = {.definition = definition,
               .request = *request,
               .ticket = ticket,
               .state = &place->state,
               .images = {pipeline->decoders, pipeline->allow_pdf, has_custom_steps(definition),
                          definition->input_count}};
  pipeline_status_t status = make_lists(&run)
                                 ? read_inputs(request, service->seats->device, run.names,
                                               definition->input_count, run.inputs, error)
                                 : error_no_memory(error);
  if (!status) status = read_options(&run, error);
  for (size_t i = 0; i < definition->input_count && !status; i++) {
    status = read_input(&run, i, error);
  }
  if (!status) status = run_in_sequence(&run, error);
  request_options_clear(&run.options);
  arena_clear(&run.arena);
  version_give_back(pipeline, definition);
  if (status != PIPELINE_OK) pipeline_result_release(run.result);
  if (status == PIPELINE_OK) *out = run.result;
  return status;
}
