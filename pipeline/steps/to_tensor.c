/* An image as a model's input. This step only works out what to sample; the model that reads the
 * tensor has it written straight into its own input. */
#include "pipeline/run/tensors.h"
#include "pipeline/steps/sampling.h"
#include "pipeline/steps/step.h"

enum { FIT_STRETCH, FIT_CROP_OR_PAD, FIT_LETTERBOX, FIT_COVER };
enum { PLACE_TOP_LEFT, PLACE_CENTRE };
enum { CHANNELS_RGB, CHANNELS_BGR, CHANNELS_GRAY, CHANNELS_GREY };
enum { ROUNDING_NEAREST, ROUNDING_DOWN };
enum { LAYOUT_NCHW, LAYOUT_NHWC };
enum { TYPE_FLOAT32, TYPE_UINT8 };

typedef struct settings {
  int height;
  int width;
  int fit;
  int place;
  double crop_ratio;
  int windows;
  bool overlap;
  int min_width;
  int max_width;
  int width_step;
  int short_side;
  int min_side;
  double max_scale;
  int max_side;
  int max_pixels;
  int multiple_of;
  int rounding;
  int interpolation;
  int channels;
  int layout;
  int type;
  double range;
  double mean[SAMPLE_CHANNELS];
  double std[SAMPLE_CHANNELS];
  double pad[SAMPLE_CHANNELS];
  sampling_t sampling;
} settings_t;

/* The image is scaled to the content's size, which may be more or less than the tensor's. Where it
 * is wider, the tensor's first axis may hold several windows onto it. */
typedef struct sizes {
  int32_t height;
  int32_t width;
  double content_height;
  double content_width;
  int32_t windows;
  /* What `rounding: down` cut off the sides of a letterbox's content. */
  point_t cut_off;
} sizes_t;

static int32_t nearest_multiple(double size, int multiple) {
  return (int32_t)fmax(1, round(fmin(size, SIDE_LIMIT) / multiple)) * multiple;
}

/* Shrinking stops when the short side reaches `min_side`, or a long receipt would be unreadable. */
static point_t size_within_bounds(const settings_t *settings, double width, double height) {
  const double short_side = fmin(width, height);
  const double to_min = fmin(settings->min_side / short_side, settings->max_scale);
  const double to_max = settings->max_side / fmax(width, height);
  const double most_pixels =
      settings->max_pixels ? settings->max_pixels : pow(settings->max_side, 2);
  double scale = to_max >= 1 ? fmin(fmax(1, to_min), to_max) : fmax(to_max, fmin(1, to_min));
  scale = fmin(scale, sqrt(most_pixels / (width * height)));
  return (point_t){width * scale, height * scale};
}

/* The arithmetic is in the order of transformers', so that both drop the same fraction. */
static point_t size_by_short_side(const settings_t *settings, double width, double height) {
  const double least = fmin(width, height);
  const double most = fmax(width, height);
  const double shorter = fmin(settings->short_side, settings->max_side * least / most);
  const double longer =
      (settings->rounding == ROUNDING_DOWN ? floor : round)(shorter * most / least);
  return width < height ? (point_t){rint(shorter), longer} : (point_t){longer, rint(shorter)};
}

static sizes_t sizes_by_sides(const settings_t *settings, double width, double height) {
  const point_t size =
      (settings->short_side ? size_by_short_side : size_within_bounds)(settings, width, height);
  const int multiple = settings->multiple_of;
  const int stretched_to = settings->fit == FIT_STRETCH ? multiple : 1;
  const int32_t across = nearest_multiple(size.x, stretched_to);
  const int32_t down = nearest_multiple(size.y, stretched_to);
  return (sizes_t){(int32_t)round_up(down, multiple), (int32_t)round_up(across, multiple), down,
                   across, 1};
}

static sizes_t sizes_for(const settings_t *settings, double width, double height) {
  if (!settings->height) return sizes_by_sides(settings, width, height);
  sizes_t sizes = {settings->height, settings->width, settings->height, settings->width, 1};
  const int32_t natural = (int32_t)fmin(ceil(sizes.height * width / height), INT32_MAX / 2);
  if (!sizes.width) {
    const int64_t content = min_int(natural, settings->max_width);
    const int64_t padded = max_int(settings->min_width, round_up(content, settings->width_step));
    sizes.content_width = (double)content;
    sizes.width = (int32_t)min_int(padded, settings->max_width);
  } else if (settings->fit == FIT_CROP_OR_PAD) {
    sizes.content_width = natural;
    const int64_t useful =
        settings->overlap ? divide_up(natural, sizes.width) : natural / sizes.width;
    sizes.windows = (int32_t)clamp_int(useful, 1, settings->windows);
  } else if (settings->fit != FIT_STRETCH) {
    const double scale =
        settings->fit == FIT_LETTERBOX
            ? fmin(sizes.width / width, sizes.height / height)
            : fmax(sizes.width / width, sizes.height / height) / settings->crop_ratio;
    const bool cuts = settings->rounding == ROUNDING_DOWN;
    sizes.content_width = fmax(1, (cuts ? floor : round)(width * scale));
    sizes.content_height = fmax(1, (cuts ? floor : round)(height * scale));
    if (cuts) {
      sizes.cut_off = (point_t){fmax(0, width * scale - sizes.content_width),
                                fmax(0, height * scale - sizes.content_height)};
    }
  }
  return sizes;
}

/* Where the content starts along one side of a window. Windows are spread evenly, and lie within
 * it. */
static double content_start(const settings_t *settings, double content, int32_t side,
                            double share) {
  if (content > side) return -fmax(0, fmin(round(content * share - side / 2.0), content - side));
  const bool centred = settings->fit == FIT_LETTERBOX && settings->place != PLACE_TOP_LEFT;
  return centred ? floor((side - content) / 2) : 0;
}

/* `more` is added to the content's sides, and leaves its start where it is. */
static frame_t window_frame(const settings_t *settings, const image_view_t *image,
                            const sizes_t *sizes, int32_t window, point_t more) {
  const double across = sizes->content_width + more.x;
  const double down = sizes->content_height + more.y;
  const double left =
      content_start(settings, sizes->content_width, sizes->width, (window + 0.5) / sizes->windows);
  const double top = content_start(settings, sizes->content_height, sizes->height, 0.5);
  const image_view_t view =
      image_view_part(image, (box_t){-left / across, -top / down, (sizes->width - left) / across,
                                     (sizes->height - top) / down});
  frame_t frame = frame_of_image(&view, sizes->width, sizes->height);
  frame.content = box_intersection(frame.content, (box_t){left, top, left + across, top + down});
  return frame;
}

static bool is_gray(const settings_t *settings) {
  return settings->channels == CHANNELS_GRAY || settings->channels == CHANNELS_GREY;
}

static shape_t shape_for(const settings_t *settings, const sizes_t *sizes) {
  const int32_t channels = is_gray(settings) ? 1 : SAMPLE_CHANNELS;
  if (settings->layout == LAYOUT_NHWC) {
    return (shape_t){4, {sizes->windows, sizes->height, sizes->width, channels}};
  }
  return (shape_t){4, {sizes->windows, channels, sizes->height, sizes->width}};
}

static double largest(const double *channels) {
  return fmax(channels[0], fmax(channels[1], channels[2]));
}

static bool differ(const double *channels) {
  return channels[0] != channels[1] || channels[0] != channels[2];
}

static pipeline_status_t check_combination(const settings_t *s, const tree_t *tree,
                                           pipeline_error_t *error) {
  const char *in_range = "up to 'range'; for values from 0 to 255, add 'range: 255'";
  const char *as_one = "as one number when 'channels' is gray";
  const step_rule_t rules[] = {
      {s->height, {"min_side", "max_side", "max_pixels", "multiple_of"}, "without 'height'"},
      {s->height, {"max_scale", "short_side"}, "without 'height'"},
      {s->short_side, {"min_side", "max_scale", "max_pixels"}, "without 'short_side'"},
      {s->height ? s->fit != FIT_LETTERBOX : !s->short_side,
       {"rounding"},
       "to a letterbox of a fixed size, or with 'short_side'"},
      {!s->height, {"width"}, "with 'height'"},
      {!s->height || s->width,
       {"min_width", "max_width", "width_step"},
       "with 'height' and without 'width'"},
      {!s->width && (s->height || s->fit != FIT_LETTERBOX),
       {"fit"},
       "with 'height' and 'width', or as 'letterbox' with neither"},
      {s->fit != FIT_CROP_OR_PAD, {"windows", "overlap"}, "with 'fit: crop_or_pad'"},
      {s->fit != FIT_LETTERBOX, {"place"}, "with 'fit: letterbox'"},
      {s->fit != FIT_COVER, {"crop_ratio"}, "with 'fit: cover'"},
      {s->min_side > s->max_side, {"min_side"}, "up to 'max_side'"},
      {s->short_side > s->max_side, {"short_side"}, "up to 'max_side'"},
      {s->min_width > s->max_width, {"min_width"}, "up to 'max_width'"},
      {s->type == TYPE_UINT8, {"range", "mean", "std"}, "without 'type: uint8'"},
      {largest(s->mean) > s->range, {"mean"}, in_range},
      {largest(s->std) > s->range, {"std"}, in_range},
      {is_gray(s) && differ(s->mean), {"mean"}, as_one},
      {is_gray(s) && differ(s->std), {"std"}, as_one},
      {is_gray(s) && differ(s->pad), {"pad"}, as_one},
  };
  return step_check_rules(tree, rules, COUNT_OF(rules), error);
}

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  (void)step;
  settings_t *settings = own;
  normalization_t *normalization = &settings->sampling.normalization;
  const bool bytes = settings->type == TYPE_UINT8;
  const bool pads_with_pixels = bytes || settings->fit == FIT_LETTERBOX || tree_get(tree, "pad");
  settings->sampling.channels_last = settings->layout == LAYOUT_NHWC;
  settings->sampling.sampler = settings->interpolation;
  for (int c = 0; c < SAMPLE_CHANNELS; c++) {
    /* Storing a byte truncates, so the half rounds. */
    const double scale = bytes ? 1 : settings->range / (255 * settings->std[c]);
    const double shift = bytes ? 0.5 : -settings->mean[c] / settings->std[c];
    normalization->scale[c] = (float)scale;
    normalization->shift[c] = (float)shift;
    normalization->padding[c] = pads_with_pixels ? (float)(settings->pad[c] * scale + shift) : 0;
  }
  return check_combination(settings, tree, error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  enum { EXAMPLE_SIDE = 256, EXAMPLE_ASPECT = 4 };
  (void)loader;
  (void)tree;
  const settings_t *settings = step->settings;
  sizes_t sizes =
      sizes_for(settings, EXAMPLE_SIDE * (settings->height ? EXAMPLE_ASPECT : 1), EXAMPLE_SIDE);
  sizes.windows = 1;
  step->outputs->dtype = settings->type == TYPE_UINT8 ? DTYPE_U8 : DTYPE_F32;
  step->outputs->example = shape_for(settings, &sizes);
  step->outputs->example_frame = (frame_t){.width = sizes.width, .height = sizes.height};
  return PIPELINE_OK;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  const image_view_t *image = &call->in[0]->image;
  const sizes_t sizes = sizes_for(settings, image->width, image->height);
  sample_job_t *jobs = arena_zeroed(&call->request->arena, sizes.windows, sizeof *jobs);
  if (!jobs) return error_no_memory(error);
  tensor_cell_t tensor = {call->step->outputs->dtype, shape_for(settings, &sizes), .jobs = jobs,
                          .sampling = &settings->sampling};
  for (int32_t window = 0; window < sizes.windows; window++) {
    const frame_t frame = window_frame(settings, image, &sizes, window, (point_t){0, 0});
    jobs[window] = sample_job_for(&frame, settings->channels == CHANNELS_BGR);
    if (sizes.windows == 1) tensor.frame = frame;
  }
  /* Code that rounds a letterbox down still divides its boxes by the exact scale, and the model was
   * trained so. */
  if (sizes.cut_off.x != 0 || sizes.cut_off.y != 0) {
    tensor.frame = window_frame(settings, image, &sizes, 0, sizes.cut_off);
  }
  pipeline_status_t status = tensor_check_size(&tensor.shape, error);
  return status ? status : tensor_store(call->request, &tensor, call->out, error);
}

static const char *const fits[] = {"stretch", "crop_or_pad", "letterbox", "cover", NULL};
static const char *const places[] = {"top_left", "centre", "center", NULL};
static const char *const roundings[] = {"nearest", "down", NULL};
static const char *const interpolations[] = {[SAMPLER_BILINEAR] = "bilinear",
                                             [SAMPLER_BICUBIC] = "bicubic",
                                             [SAMPLER_OPENCV_LINEAR] = "opencv_linear",
                                             [SAMPLER_PILLOW_BILINEAR] = "pillow_bilinear",
                                             NULL};
static const char *const channel_orders[] = {"rgb", "bgr", "gray", "grey", NULL};
static const char *const layouts[] = {"nchw", "nhwc", NULL};
static const char *const types[] = {"float32", "uint8", NULL};

static const param_t params[] = {
    {PARAM(settings_t, height, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, width, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, fit, PARAM_CHOICE), .choices = fits},
    {PARAM(settings_t, place, PARAM_CHOICE), .choices = places},
    {PARAM(settings_t, crop_ratio, PARAM_NUMBER), 0.01, 1},
    {PARAM(settings_t, windows, PARAM_INTEGER), 1, 16},
    {PARAM(settings_t, overlap, PARAM_FLAG)},
    {PARAM(settings_t, min_width, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, max_width, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, width_step, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, short_side, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, min_side, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, max_scale, PARAM_NUMBER), 1, SIDE_LIMIT},
    {PARAM(settings_t, max_side, PARAM_INTEGER), 1, SIDE_LIMIT},
    {PARAM(settings_t, max_pixels, PARAM_INTEGER), 1, 1 << 28},
    {PARAM(settings_t, multiple_of, PARAM_INTEGER), 1, 1024},
    {PARAM(settings_t, interpolation, PARAM_CHOICE), .choices = interpolations},
    {PARAM(settings_t, rounding, PARAM_CHOICE), .choices = roundings},
    {PARAM(settings_t, channels, PARAM_CHOICE), .choices = channel_orders},
    {PARAM(settings_t, layout, PARAM_CHOICE), .choices = layouts, .fixed = true},
    {PARAM(settings_t, type, PARAM_CHOICE), .choices = types, .fixed = true},
    {PARAM(settings_t, range, PARAM_NUMBER), 1, 255},
    {PARAM(settings_t, mean, PARAM_TRIPLE), 0, 255},
    {PARAM(settings_t, std, PARAM_TRIPLE), 0.001, 255},
    {PARAM(settings_t, pad, PARAM_TRIPLE), 0, 255},
    {0},
};

const step_type_t to_tensor_step = {
    .name = "to_tensor",
    .inputs = {{"image", KIND_IMAGE}},
    .outputs = {{"tensor", KIND_TENSOR}},
    .samples_lazily = true,
    .params = params,
    .defaults = &(const settings_t){.place = PLACE_CENTRE,
                                    .crop_ratio = 1,
                                    .windows = 1,
                                    .overlap = true,
                                    .max_width = 8192,
                                    .width_step = 1,
                                    .max_scale = INFINITY,
                                    .max_side = 4096,
                                    .multiple_of = 1,
                                    .range = 1,
                                    .std = {1, 1, 1}},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = prepare,
    .run = run,
};
