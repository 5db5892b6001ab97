/* An image as a tensor of 1 x 3 x height x width. This step only works out what to sample; the
 * model that reads the tensor has it written straight into its own input. */
#include "pipeline/steps/step.h"

enum { SIDE_LIMIT = 1 << 16, MOST_TAPS = 16 };
enum { FIT_STRETCH, FIT_CROP_OR_PAD };
enum { CHANNELS_RGB, CHANNELS_BGR };

typedef struct settings {
  int height;
  int width;
  int fit;
  int windows;
  int min_width;
  int max_width;
  int width_step;
  int min_side;
  int max_side;
  int max_pixels;
  int multiple_of;
  int channels;
  double mean[SAMPLE_CHANNELS];
  double std[SAMPLE_CHANNELS];
  normalization_t normalization;
} settings_t;

/* The image is scaled to `content` x `height`. Where that is wider than the tensor, the tensor's
 * first axis holds windows onto it. */
typedef struct layout {
  int32_t height;
  int32_t width;
  int32_t content;
  int32_t windows;
} layout_t;

static int32_t nearest_multiple(double size, int multiple) {
  return (int32_t)fmax(1, round(fmin(size, SIDE_LIMIT) / multiple)) * multiple;
}

/* Shrinking stops when the short side reaches `min_side`, or a long receipt would be unreadable. */
static layout_t layout_by_sides(const settings_t *settings, double width, double height) {
  const double short_side = fmin(width, height);
  const double to_min = settings->min_side / short_side;
  const double to_max = settings->max_side / fmax(width, height);
  const double most_pixels =
      settings->max_pixels ? settings->max_pixels : pow(settings->max_side, 2);
  double scale = to_max >= 1 ? fmin(fmax(1, to_min), to_max) : fmax(to_max, fmin(1, to_min));
  scale = fmin(scale, sqrt(most_pixels / (width * height)));
  int32_t across = nearest_multiple(width * scale, settings->multiple_of);
  return (layout_t){nearest_multiple(height * scale, settings->multiple_of), across, across, 1};
}

static layout_t layout_for(const settings_t *settings, double width, double height) {
  if (!settings->height) return layout_by_sides(settings, width, height);
  int32_t content = (int32_t)fmin(ceil(settings->height * width / height), INT32_MAX / 2);
  if (!settings->width) {
    content = (int32_t)min_int(content, settings->max_width);
    int64_t padded = max_int(settings->min_width, round_up(content, settings->width_step));
    return (layout_t){settings->height, (int32_t)min_int(padded, settings->max_width), content, 1};
  }
  if (settings->fit == FIT_STRETCH) content = settings->width;
  int64_t windows = min_int(settings->windows, divide_up(content, settings->width));
  return (layout_t){settings->height, settings->width, content, (int32_t)windows};
}

static shape_t shape_for(const layout_t *layout) {
  return (shape_t){4, {layout->windows, SAMPLE_CHANNELS, layout->height, layout->width}};
}

static pipeline_status_t forbid(loader_t *loader, const tree_t *tree, bool forbidden,
                                const char *const *keys, const char *reason) {
  for (; forbidden && *keys; keys++) {
    const tree_t *given = tree_get(tree, *keys);
    if (given) return tree_error(given, loader->error, "'%s' applies only %s", *keys, reason);
  }
  return PIPELINE_OK;
}

static pipeline_status_t check_combination(loader_t *loader, const settings_t *settings,
                                           const tree_t *tree) {
  static const char *const by_sides[] = {"min_side", "max_side", "max_pixels", "multiple_of", NULL};
  static const char *const by_height[] = {"min_width", "max_width", "width_step", NULL};
  const struct {
    bool forbidden;
    const char *const *keys;
    const char *reason;
  } rules[] = {
      {settings->height, by_sides, "without 'height'"},
      {!settings->height, (const char *[]){"width", NULL}, "with 'height'"},
      {!settings->height || settings->width, by_height, "with 'height' and without 'width'"},
      {!settings->width, (const char *[]){"fit", NULL}, "with 'height' and 'width'"},
      {settings->fit != FIT_CROP_OR_PAD, (const char *[]){"windows", NULL},
       "with 'fit: crop_or_pad'"},
      {settings->min_side > settings->max_side, by_sides, "up to 'max_side'"},
      {settings->min_width > settings->max_width, by_height, "up to 'max_width'"},
  };
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < COUNT_OF(rules) && !status; i++) {
    status = forbid(loader, tree, rules[i].forbidden, rules[i].keys, rules[i].reason);
  }
  return status;
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  enum { EXAMPLE_SIDE = 256, EXAMPLE_ASPECT = 4 };
  settings_t *settings = step->settings;
  pipeline_status_t status = check_combination(loader, settings, tree);
  if (status != PIPELINE_OK) return status;
  for (int c = 0; c < SAMPLE_CHANNELS; c++) {
    settings->normalization.scale[c] = (float)(1 / (255 * settings->std[c]));
    settings->normalization.shift[c] = (float)(-settings->mean[c] / settings->std[c]);
  }
  layout_t layout =
      layout_for(settings, EXAMPLE_SIDE * (settings->height ? EXAMPLE_ASPECT : 1), EXAMPLE_SIDE);
  layout.windows = 1;
  step->outputs[0].example = shape_for(&layout);
  return PIPELINE_OK;
}

/* Each sample stands for about one pixel of the source, so that thin strokes survive shrinking. */
static uint8_t taps_for(double source_pixels, int32_t samples) {
  return (uint8_t)fmin(MOST_TAPS, fmax(1, ceil(source_pixels / samples - 0.25)));
}

/* The part of the image that one window shows. Windows are spread evenly, and lie within it. */
static image_view_t window_view(const image_view_t *image, const layout_t *layout, int32_t window) {
  const double centre = layout->content * (window + 0.5) / layout->windows;
  const double left =
      fmax(0, fmin(round(centre - layout->width / 2.0), layout->content - layout->width));
  const double share = (double)layout->width / layout->content;
  const transform_t part =
      transform_scaling((point_t){share, 1}, (point_t){left / layout->content, 0});
  return (image_view_t){image->pixels, transform_compose(&image->to_pixels, &part),
                        image->width * share, image->height};
}

static sample_job_t job_for(const settings_t *settings, const image_view_t *view,
                            const layout_t *layout) {
  sample_job_t job = {
      .pixels = *view->pixels,
      .content_width = layout->content,
      .taps = {taps_for(view->height, layout->height), taps_for(view->width, layout->width)},
  };
  for (int c = 0; settings->channels == CHANNELS_BGR && c < SAMPLE_CHANNELS; c++) {
    job.pixels.channel_offsets[c] = view->pixels->channel_offsets[SAMPLE_CHANNELS - 1 - c];
  }
  const transform_t to_unit =
      transform_scaling((point_t){1.0 / layout->width, 1.0 / layout->height}, (point_t){0, 0});
  const transform_t to_pixels = transform_compose(&view->to_pixels, &to_unit);
  for (int i = 0; i < 9; i++) job.to_pixels[i] = (float)to_pixels.m[i];
  return job;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  const image_view_t *image = &call->in[0]->image;
  const layout_t layout = layout_for(settings, image->width, image->height);
  const shape_t shape = shape_for(&layout);
  if (shape_elements(&shape) > INT32_MAX) {
    return error_set(error, PIPELINE_BAD_INPUT, "a tensor of %s is past the limit of 2^31 elements",
                     shape_text(&shape).text);
  }
  sample_job_t *jobs = arena_zeroed(&call->request->arena, layout.windows, sizeof *jobs);
  tensor_cell_t *tensor = arena_take(&call->request->arena, sizeof *tensor);
  if (!jobs || !tensor) return error_no_memory(error);
  *tensor =
      (tensor_cell_t){DTYPE_F32, shape, .jobs = jobs, .normalization = &settings->normalization};
  for (int32_t window = 0; window < layout.windows; window++) {
    const image_view_t view = window_view(image, &layout, window);
    jobs[window] = job_for(settings, &view, &layout);
    if (layout.windows == 1) tensor->frame = view;
  }
  *call->out = (cell_t){KIND_TENSOR, .tensor = tensor};
  return PIPELINE_OK;
}

static const char *const fits[] = {"stretch", "crop_or_pad", NULL};
static const char *const channel_orders[] = {"rgb", "bgr", NULL};

static const param_t params[] = {
    {PARAM(settings_t, height, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, width, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, fit, PARAM_CHOICE), .choices = fits},
    {PARAM(settings_t, windows, PARAM_INTEGER), 1, 16},
    {PARAM(settings_t, min_width, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, max_width, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, width_step, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, min_side, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, max_side, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, max_pixels, PARAM_INTEGER), 1, 1 << 28},
    {PARAM(settings_t, multiple_of, PARAM_INTEGER), 1, 1024},
    {PARAM(settings_t, channels, PARAM_CHOICE), .choices = channel_orders},
    {PARAM(settings_t, mean, PARAM_TRIPLE), 0, 1},
    {PARAM(settings_t, std, PARAM_TRIPLE), 0.001, 1},
    {0},
};

const step_type_t to_tensor_step = {
    .name = "to_tensor",
    .inputs = {{"image", KIND_IMAGE}},
    .outputs = {{"tensor", KIND_TENSOR}},
    .params = params,
    .defaults = &(const settings_t){.windows = 1,
                                    .max_width = 8192,
                                    .width_step = 1,
                                    .max_side = 4096,
                                    .multiple_of = 1,
                                    .std = {1, 1, 1}},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = run,
};
