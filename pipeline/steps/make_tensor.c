#include "pipeline/steps/make_tensor.h"

#include <float.h>

#include "pipeline/run/tensors.h"

/* What a term stands for. The sizes are in the order of their names. */
typedef enum measure {
  MEASURE_HEIGHT,
  MEASURE_WIDTH,
  MEASURE_CONTENT_HEIGHT,
  MEASURE_CONTENT_WIDTH,
  MEASURE_IMAGE_HEIGHT,
  MEASURE_IMAGE_WIDTH,
  MEASURE_SCALE_Y,
  MEASURE_SCALE_X,
  MEASURE_COUNT,
  MEASURE_CONSTANT = MEASURE_COUNT,
} measure_t;

static const char *const measure_names[MEASURE_COUNT] = {
    "height",       "width",       "content_height", "content_width",
    "image_height", "image_width", "scale_y",        "scale_x"};

typedef struct term {
  measure_t measure;
  double constant;
} term_t;

/* A number or a name, or lists of them, by rows. */
typedef struct terms {
  shape_t shape;
  size_t count;
  term_t at[NUMBERS_LIMIT];
  bool has_measures;
} terms_t;

typedef struct settings {
  const tree_t *values;
  const tree_t *shape;
  terms_t elements;
  terms_t sides;
} settings_t;

/* ---- At load --------------------------------------------------------------------------------- */

static pipeline_status_t read_term(const tree_t *tree, const char *key, terms_t *out,
                                   pipeline_error_t *error) {
  if (out->count == NUMBERS_LIMIT) {
    return tree_error(tree, error, "'%s' takes at most %d numbers", key, NUMBERS_LIMIT);
  }
  term_t *term = &out->at[out->count++];
  term->measure = MEASURE_CONSTANT;
  if (parse_number(tree->text, &term->constant) && fabs(term->constant) <= FLT_MAX) {
    return PIPELINE_OK;
  }
  out->has_measures = true;
  suggestion_t suggestion = {tree->text};
  for (term->measure = 0; term->measure < MEASURE_COUNT; term->measure++) {
    if (strcmp(tree->text, measure_names[term->measure]) == 0) return PIPELINE_OK;
    suggestion_offer(&suggestion, measure_names[term->measure]);
  }
  (void)tree_error(tree, error, "'%s' takes numbers and the names of sizes, not '%s'", key,
                   tree->text);
  return suggestion_append(&suggestion, error);
}

static pipeline_status_t read_axis(const tree_t *tree, const char *key, int axis, terms_t *out,
                                   pipeline_error_t *error) {
  const bool is_list = tree->kind == TREE_LIST;
  if (axis == out->shape.rank && !is_list) return read_term(tree, key, out, error);
  if (axis == out->shape.rank || !is_list || tree->count != (size_t)out->shape.dims[axis]) {
    return tree_error(tree, error, "the lists in '%s' must be alike in length and depth", key);
  }
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < tree->count && !status; i++) {
    status = read_axis(tree->items[i], key, axis + 1, out, error);
  }
  return status;
}

static pipeline_status_t read_terms(const tree_t *tree, const char *key, terms_t *out,
                                    pipeline_error_t *error) {
  for (const tree_t *list = tree; list->kind == TREE_LIST; list = list->items[0]) {
    if (out->shape.rank == MAX_RANK) {
      return tree_error(list, error, "a tensor has at most %d axes", MAX_RANK);
    }
    out->shape.dims[out->shape.rank++] = (int32_t)list->count;
    if (!list->count) break;
  }
  return read_axis(tree, key, 0, out, error);
}

static bool is_whole(const term_t *term, double low, double high) {
  if (term->measure != MEASURE_CONSTANT) return term->measure < MEASURE_SCALE_Y;
  return term->constant >= low && term->constant <= high && term->constant == floor(term->constant);
}

/* The values are repeated along the axes of `shape` that come before their own. */
static pipeline_status_t check_sides(const settings_t *settings, pipeline_error_t *error) {
  const terms_t *sides = &settings->sides;
  const shape_t *own = &settings->elements.shape;
  if (sides->shape.rank != 1 || sides->count > MAX_RANK) {
    return tree_error(settings->shape, error, "'shape' must be a list of at most %d sizes",
                      MAX_RANK);
  }
  for (size_t axis = 0; axis < sides->count; axis++) {
    if (is_whole(&sides->at[axis], 0, INT32_MAX)) continue;
    return tree_error(settings->shape->items[axis], error, "a size must be a whole number");
  }
  bool ends_alike = (size_t)own->rank <= sides->count;
  for (int axis = 0; axis < own->rank && ends_alike; axis++) {
    const term_t *side = &sides->at[sides->count - own->rank + axis];
    ends_alike = side->measure == MEASURE_CONSTANT && side->constant == own->dims[axis];
  }
  if (ends_alike) return PIPELINE_OK;
  return tree_error(settings->shape, error,
                    "'shape' must end with the shape of 'values', %s; to fill it with one number, "
                    "give that without brackets",
                    shape_text(own).text);
}

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  settings_t *settings = own;
  const slot_t *source = step->inputs[0];
  pipeline_status_t status = read_terms(settings->values, "values", &settings->elements, error);
  if (!status && settings->shape) {
    status = read_terms(settings->shape, "shape", &settings->sides, error);
    if (!status) status = check_sides(settings, error);
  }
  if (status || source->kind == KIND_IMAGE || source->example_frame.width ||
      !(settings->elements.has_measures || settings->sides.has_measures)) {
    return status;
  }
  return tree_error(tree_get(tree, "from"), error,
                    "step '%s' needs sizes, so it must read an image or what 'to_tensor' made of "
                    "one, which '%s' is not",
                    step->name, source->owner);
}

pipeline_status_t make_tensor_check_type(const step_t *step, dtype_t dtype,
                                         pipeline_error_t *error) {
  enum { EXACT_IN_FLOAT32 = 1 << 24 };
  const settings_t *settings = step->settings;
  const int high = dtype == DTYPE_BOOL ? 1 : (int)min_int(dtype_highest(dtype), EXACT_IN_FLOAT32);
  const int low = (int)max_int(dtype_lowest(dtype), -EXACT_IN_FLOAT32);
  for (size_t i = 0; i < settings->elements.count && !dtype_is_float(dtype); i++) {
    if (is_whole(&settings->elements.at[i], low, high)) continue;
    return tree_error(settings->values, error,
                      "a model reads '%s' as %s, so its values must be whole numbers from %d to %d",
                      step->name, dtype_name(dtype), low, high);
  }
  return PIPELINE_OK;
}

/* ---- For each item --------------------------------------------------------------------------- */

static double value_of(const term_t *term, const double *measures) {
  return term->measure == MEASURE_CONSTANT ? term->constant : measures[term->measure];
}

static shape_t shape_for(const settings_t *settings, const double *measures) {
  if (!settings->shape) return settings->elements.shape;
  shape_t shape = {(int32_t)settings->sides.count};
  for (int axis = 0; axis < shape.rank; axis++) {
    shape.dims[axis] = (int32_t)fmin(value_of(&settings->sides.at[axis], measures), INT32_MAX);
  }
  return shape;
}

/* A crop's sides need not be whole, so they are rounded, and the scales are those of the result. */
static pipeline_status_t measure(const cell_t *source, double *out, pipeline_error_t *error) {
  if (source->kind == KIND_IMAGE) {
    const double sides[] = {source->image.height, source->image.width};
    for (int i = 0; i < MEASURE_SCALE_Y; i++) out[i] = fmax(1, round(sides[i % 2]));
    out[MEASURE_SCALE_Y] = out[MEASURE_SCALE_X] = 1;
    return PIPELINE_OK;
  }
  const frame_t *frame = &source->tensor->frame;
  if (!frame->view.pixels) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "what it reads does not come from one image, so it has no sizes");
  }
  out[MEASURE_HEIGHT] = frame->height;
  out[MEASURE_WIDTH] = frame->width;
  out[MEASURE_CONTENT_HEIGHT] = frame->content.bottom - frame->content.top;
  out[MEASURE_CONTENT_WIDTH] = frame->content.right - frame->content.left;
  const double spans[] = {frame->view.height, frame->view.width};
  for (int axis = 0; axis < 2; axis++) {
    const double content = out[MEASURE_CONTENT_HEIGHT + axis];
    const double side = fmax(1, round(spans[axis] * content / out[MEASURE_HEIGHT + axis]));
    out[MEASURE_IMAGE_HEIGHT + axis] = side;
    out[MEASURE_SCALE_Y + axis] = content / side;
  }
  return PIPELINE_OK;
}

/* Repeats a tensor of `count` elements until it has the shape. */
static pipeline_status_t repeat(seat_t *seat, tensor_cell_t *tensor, int32_t count,
                                pipeline_error_t *error) {
  view_t whole;
  pipeline_status_t status = view_claim(seat, DTYPE_F32, &tensor->shape, &whole, error);
  if (status != PIPELINE_OK) return status;
  const shape_t rows = {2, {(int32_t)(shape_elements(&tensor->shape) / count), count}};
  const view_t to = view_dense(whole.data, DTYPE_F32, &rows);
  const view_t from = {(void *)tensor->device, DTYPE_F32, rows, {0, 1}};
  *tensor = (tensor_cell_t){DTYPE_F32, whole.shape, whole.data};
  return view_copy(seat, &to, &from, error);
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  const terms_t *elements = &settings->elements;
  seat_t *seat = call->request->seat;
  double measures[MEASURE_COUNT] = {0};
  pipeline_status_t status = elements->has_measures || settings->sides.has_measures
                                 ? measure(call->in[0], measures, error)
                                 : PIPELINE_OK;
  if (status != PIPELINE_OK) return status;
  float *values = arena_zeroed(&call->request->arena, elements->count + 1, sizeof *values);
  if (!values) return error_no_memory(error);
  for (size_t i = 0; i < elements->count; i++) {
    values[i] = (float)value_of(&elements->at[i], measures);
  }
  tensor_cell_t tensor = {DTYPE_F32, shape_for(settings, measures), .host = values};
  status = bytes_to_device(seat, values, elements->count * sizeof *values, &tensor.device, error);
  if (!status && elements->count && shape_elements(&tensor.shape) > (int64_t)elements->count) {
    status = repeat(seat, &tensor, (int32_t)elements->count, error);
  }
  return status ? status : tensor_store(call->request, &tensor, call->out, error);
}

/* Gives the output an example shape, unless that needs a size other than the input tensor's height
 * and width, which are all that is known at load. */
static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  (void)tree;
  const settings_t *settings = step->settings;
  const frame_t *frame = &step->inputs[0]->example_frame;
  const double measures[MEASURE_COUNT] = {frame->height, frame->width};
  for (const term_t *side = settings->sides.at; side < settings->sides.at + settings->sides.count;
       side++) {
    if (side->measure != MEASURE_CONSTANT && !measures[side->measure]) return PIPELINE_OK;
  }
  step->outputs->example = shape_for(settings, measures);
  const bool fits = !tensor_check_size(&step->outputs->example, NULL);
  return fits ? PIPELINE_OK
              : tree_error(settings->shape, loader->error, "a tensor has under 2^31 elements");
}

static const param_t params[] = {
    {PARAM(settings_t, values, PARAM_TREE), .required = true},
    {PARAM(settings_t, shape, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t make_tensor_step = {
    .name = "make_tensor",
    .inputs = {{"image"}},
    .outputs = {{"tensor", KIND_TENSOR, DTYPE_F32}},
    .on_device = true,
    .params = params,
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = prepare,
    .run = run,
};
