#include "bench/load/fleet.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OPENING_THREADS = 16 };

typedef enum form { FORM_PIXELS, FORM_ENCODED, FORM_TENSOR } form_t;
static const char *const form_names[] = {"pixels", "encoded", "tensor", NULL};

typedef struct opening {
  fleet_t *fleet;
  const char *device;
  json_t *paths;
  bool sessions;
  atomic_size_t next; /* The first member that no thread has taken. */
} opening_t;

static const char *text_at(const json_t *list, size_t index) {
  const char *text = json_string_value(json_array_get(list, index));
  if (!text) fail("a list of paths or names holds something that is not text");
  return text;
}

static pipeline_t *load_pipeline(const char *path, const char *device) {
  const pipeline_options_t options = {.size = sizeof options, .device = device};
  pipeline_t *pipeline;
  pipeline_error_t error;
  require_ok(pipeline_load(path, &options, &pipeline, &error), &error);
  return pipeline;
}

static pipeline_session_t *open_session(const char *path, const char *device) {
  const pipeline_session_options_t options = {
      .size = sizeof options, .device = device, .precision = "fp16", .batching = 1};
  pipeline_session_t *session;
  pipeline_error_t error;
  require_ok(pipeline_session_open(path, &options, &session, &error), &error);
  return session;
}

static pipeline_input_t read_encoded(const char *path) {
  FILE *file = fopen(path, "rb");
  const long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  if (size < 0 || fseek(file, 0, SEEK_SET) != 0) fail("%s: %s", path, strerror(errno));
  void *data = allocated(malloc((size_t)size + 1));
  const size_t bytes = fread(data, 1, (size_t)size, file);
  fclose(file);
  return (pipeline_input_t){.size = sizeof(pipeline_input_t), .data = data, .bytes = bytes};
}

static pipeline_input_t as_pixels(pipeline_input_t encoded) {
  pipeline_input_t *image;
  pipeline_error_t error;
  require_ok(pipeline_image_decode(encoded.data, encoded.bytes, &image, &error), &error);
  free((void *)encoded.data);
  return *image;
}

/* A pipeline makes the tensor, since the public header has no other way to device memory. */
static pipeline_input_t as_tensor(pipeline_input_t image, pipeline_t *maker) {
  const pipeline_request_t request = {.size = sizeof request,
                                      .inputs = &image,
                                      .input_count = 1,
                                      .output_memory = PIPELINE_MEMORY_DEVICE};
  pipeline_result_t *result;
  pipeline_error_t error;
  require_ok(pipeline_run(maker, &request, &result, &error), &error);
  const pipeline_tensor_t *tensor = pipeline_result_tensor(result, 0);
  if (!tensor) fail("the maker's output is not a tensor");
  return (pipeline_input_t){.size = sizeof(pipeline_input_t),
                            .kind = PIPELINE_INPUT_TENSOR,
                            .memory = tensor->memory,
                            .data = tensor->data,
                            .bytes = tensor->bytes,
                            .dtype = tensor->dtype,
                            .rank = tensor->rank,
                            .shape = tensor->shape};
}

static void send_each_input(const fleet_t *fleet, const member_t *member) {
  for (size_t i = 0; i < fleet->input_count; i++) {
    const pipeline_request_t request = {sizeof request, &fleet->inputs[i], 1};
    pipeline_result_t *result;
    pipeline_error_t error;
    require_ok(member_run(member, &request, &result, &error), &error);
    pipeline_result_release(result);
  }
}

static void *open_members(void *argument) {
  opening_t *opening = argument;
  for (size_t i = opening->next++; i < opening->fleet->member_count; i = opening->next++) {
    member_t *member = &opening->fleet->members[i];
    if (opening->sessions) {
      member->session = open_session(text_at(opening->paths, i), opening->device);
    } else {
      member->pipeline = load_pipeline(text_at(opening->paths, i), opening->device);
    }
    send_each_input(opening->fleet, member);
  }
  return NULL;
}

fleet_t *fleet_open(const char *device, json_t *order) {
  fleet_t *fleet = allocated(calloc(1, sizeof *fleet));
  json_t *paths, *inputs;
  const char *form_name = "pixels", *maker_path = NULL;
  unpack(order, "{s:o, s:o, s?s, s?s, s?O}", "paths", &paths, "inputs", &inputs, "form", &form_name,
         "maker", &maker_path, "models", &fleet->models);
  const form_t form = word_index("form", form_name, form_names);
  const bool sessions = form == FORM_TENSOR;
  fleet->member_count = json_array_size(paths);
  fleet->input_count = json_array_size(inputs);
  if (!fleet->member_count || !fleet->input_count) fail("a fleet needs 'paths' and 'inputs'");
  if (sessions && !maker_path) fail("a fleet that takes tensors needs a 'maker'");
  fleet->members = allocated(calloc(fleet->member_count, sizeof *fleet->members));
  fleet->inputs = allocated(calloc(fleet->input_count, sizeof *fleet->inputs));

  pipeline_t *maker = sessions ? load_pipeline(maker_path, device) : NULL;
  for (size_t i = 0; i < fleet->input_count; i++) {
    fleet->inputs[i] = read_encoded(text_at(inputs, i));
    if (form != FORM_ENCODED) fleet->inputs[i] = as_pixels(fleet->inputs[i]);
    if (sessions) fleet->inputs[i] = as_tensor(fleet->inputs[i], maker);
  }
  pipeline_release(maker);

  opening_t opening = {fleet, device, paths, sessions};
  pthread_t threads[OPENING_THREADS];
  for (int i = 0; i < OPENING_THREADS; i++) threads[i] = start_thread(open_members, &opening);
  for (int i = 0; i < OPENING_THREADS; i++) pthread_join(threads[i], NULL);
  return fleet;
}

pipeline_status_t member_run(const member_t *member, const pipeline_request_t *request,
                             pipeline_result_t **out, pipeline_error_t *error) {
  return member->session ? pipeline_session_run(member->session, request, out, error)
                         : pipeline_run(member->pipeline, request, out, error);
}

pipeline_status_t member_submit(const member_t *member, const pipeline_request_t *request,
                                pipeline_callback_t *callback, void *context,
                                pipeline_error_t *error) {
  return member->session
             ? pipeline_session_submit(member->session, request, callback, context, NULL, error)
             : pipeline_submit(member->pipeline, request, callback, context, NULL, error);
}

static void add_account(tally_t *tally, const member_t *member, const char *model) {
  pipeline_model_stats_t stats = {.size = sizeof stats};
  pipeline_error_t error;
  require_ok(member->session ? pipeline_session_account(member->session, &stats, &error)
                             : pipeline_model_account(member->pipeline, model, &stats, &error),
             &error);
  tally->runs += stats.runs;
  tally->batched_requests += stats.batched_requests;
  tally->hits += stats.hits;
  tally->misses += stats.misses;
  tally->loads += stats.loads;
  tally->file_loads += stats.file_loads;
  tally->graphs_built += stats.graphs_built;
  tally->resident += stats.resident;
}

tally_t fleet_tally(const fleet_t *fleet) {
  tally_t tally = {0};
  for (size_t i = 0; i < fleet->member_count; i++) {
    const member_t *member = &fleet->members[i];
    if (member->session) add_account(&tally, member, NULL);
    for (size_t k = 0; member->pipeline && k < json_array_size(fleet->models); k++) {
      add_account(&tally, member, text_at(fleet->models, k));
    }
  }
  return tally;
}

size_t fleet_models_held(const fleet_t *fleet) {
  if (!fleet->members[0].pipeline) return 0;
  pipeline_result_t *accounts;
  pipeline_error_t error;
  require_ok(pipeline_accounts(fleet->members[0].pipeline, &accounts, &error), &error);
  const size_t count =
      pipeline_result_count(pipeline_result_field(pipeline_result_outputs(accounts), "sessions"));
  pipeline_result_release(accounts);
  return count;
}
