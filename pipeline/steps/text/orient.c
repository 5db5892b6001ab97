/* Turns the images of a set so that they stand as most of them do. A classifier that sees one line
 * at a time cannot tell 6 from 9, or the digit 1 from a column of text; the rest of the page can.
 */
#include <float.h>

#include "pipeline/reading/page_frame.h"
#include "pipeline/steps/step.h"

enum { IMAGE, CONFIDENCE };

/* Widths over heights. Under the first, an image's own slant means nothing. Under the second it may
 * be one character, which is as likely to be tall as wide. */
static const double ROUND = 1.5;
static const double SQUAT = 2.2;
/* The vote for text that runs to the right, or else down, before any image is counted. */
static const double HEAD_START = 1;

typedef struct settings {
  double min_confidence;
  double min_aspect;
  const tree_t *across;
} settings_t;

typedef struct voter {
  point_t run; /* The unit vector along its text. */
  double aspect;
  bool sure;
} voter_t;

static double dot(point_t a, point_t b) {
  return a.x * b.x + a.y * b.y;
}

static point_t run_of(const image_view_t *image) {
  const text_line_t line = {image_view_corners(image)};
  return text_direction(&line, 1);
}

static voter_t voter_of(const step_call_t *call, size_t member) {
  const cell_t *image = step_member_input(call, IMAGE, member);
  const cell_t *confidence = step_member_input(call, CONFIDENCE, member);
  if (!image->kind) return (voter_t){{1, 0}};
  const double least = ((const settings_t *)call->settings)->min_confidence;
  return (voter_t){
      run_of(&image->image), image->image.width / image->image.height,
      !call->step->inputs[CONFIDENCE] || (confidence->kind && confidence->number >= least)};
}

static bool lies_along(point_t run, point_t direction) {
  return fabs(dot(run, direction)) >= M_SQRT1_2;
}

/* Images vote by how much longer they are than a character. All say whether the text lies across or
 * down, and those that are sure say which way it runs. */
static point_t page_direction(const step_call_t *call) {
  double lengths[2] = {HEAD_START, 0};
  double forwards[2] = {HEAD_START, HEAD_START};
  point_t sums[2] = {{0}};
  for (size_t member = call->members.first; member < call->members.end; member++) {
    const voter_t voter = voter_of(call, member);
    const int axis = !lies_along(voter.run, (point_t){1, 0});
    const double weight = fmax(0, voter.aspect - 2);
    const double vote = copysign(weight, axis ? voter.run.y : voter.run.x);
    lengths[axis] += weight;
    forwards[axis] += voter.sure ? vote : 0;
    sums[axis] = (point_t){sums[axis].x + voter.run.x * vote, sums[axis].y + voter.run.y * vote};
  }
  const int axis = lengths[1] > lengths[0];
  const double norm = copysign(hypot(sums[axis].x, sums[axis].y), forwards[axis]);
  return norm != 0 ? (point_t){sums[axis].x / norm, sums[axis].y / norm} : (point_t){1, 0};
}

static image_view_t turned_towards(const image_view_t *image, point_t direction) {
  const point_t run = run_of(image);
  const double angle = atan2(run.y * direction.x - run.x * direction.y, dot(run, direction));
  return image_view_turned(image, (int)lround(angle / M_PI_2));
}

/* The same pixels and a few more, in a rectangle that lies along `direction`. */
static image_view_t squared_to(const image_view_t *image, point_t direction) {
  const quadrangle_t corners = image_view_corners(image);
  const quadrangle_t quad = quad_around(&corners, &corners, direction);
  const point_t size = quad_size(&quad);
  return (image_view_t){image->pixels, transform_to_quad(&quad), fmax(1, size.x), fmax(1, size.y),
                        image->black_border};
}

static image_view_t oriented(const settings_t *settings, const image_view_t *image, voter_t voter,
                             point_t direction) {
  const double askew = 0.98; /* The cosine of 11 degrees. */
  const bool knows_better = voter.sure && voter.aspect >= settings->min_aspect;
  const double length = fmax(voter.aspect, 1 / voter.aspect);
  if (knows_better || (length >= SQUAT && !lies_along(voter.run, direction))) return *image;
  const image_view_t turned = turned_towards(image, direction);
  return length < ROUND && dot(run_of(&turned), direction) < askew ? squared_to(image, direction)
                                                                   : turned;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  (void)error;
  const point_t direction = page_direction(call);
  for (size_t member = call->members.first; member < call->members.end; member++) {
    const cell_t *image = step_member_input(call, IMAGE, member);
    if (!image->kind) continue;
    *step_member_outputs(call, member) = (cell_t){
        KIND_IMAGE,
        .image = oriented(call->settings, &image->image, voter_of(call, member), direction)};
  }
  return PIPELINE_OK;
}

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  (void)own;
  const step_rule_t rule = {
      !step->inputs[CONFIDENCE], {"min_confidence"}, "with a confidence; name one in 'from'"};
  return step_check_rules(tree, &rule, 1, error);
}

static const param_t params[] = {
    {PARAM(settings_t, min_confidence, PARAM_NUMBER), -FLT_MAX, FLT_MAX},
    {PARAM(settings_t, min_aspect, PARAM_NUMBER), 0, 1e9},
    {PARAM(settings_t, across, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t orient_step = {
    .name = "orient",
    .reading = READS_SET,
    .inputs = {{"image", KIND_IMAGE}, {"confidence", KIND_NUMBER, .optional = true}},
    .outputs = {{"image", KIND_IMAGE}},
    .gives_to_members = true,
    .params = params,
    .defaults = &(const settings_t){.min_confidence = 0.95, .min_aspect = 6},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .run = run,
};
