/* The values that pass between steps. What they point to belongs to the request. */
#ifndef TARN_PIPELINE_DEFINITION_CELL_H
#define TARN_PIPELINE_DEFINITION_CELL_H

#include "engine/runtime/lanes.h"
#include "kernels/kernel.h"
#include "pipeline/image/geometry.h"

/* In the order of pipeline_port_kind_t. */
typedef enum kind {
  KIND_NULL,
  KIND_NUMBER,
  KIND_TEXT,
  KIND_QUAD,
  KIND_IMAGE,
  KIND_TENSOR,
  KIND_POINTS
} kind_t;

enum { VIEW_BORDER_REPEAT, VIEW_BORDER_BLACK };
/* In that order, ending with NULL. */
extern const char *const border_names[];

/* Part of an input image. Making one moves no pixels. */
typedef struct image_view {
  const pixels_t *pixels; /* On the device; its channel offsets are red, green, blue. */
  transform_t to_pixels;  /* From the unit square. */
  double width;
  double height;
  bool black_border; /* Where it reaches past the pixels. */
} image_view_t;

/* Where a tensor was sampled from. Models hand it on to their outputs. */
typedef struct frame {
  image_view_t
      view;      /* What the samples span, padding included. With no pixels there is no frame. */
  int32_t width; /* In samples, as is the content. */
  int32_t height;
  box_t content;
} frame_t;

typedef struct sampling {
  normalization_t normalization;
  bool channels_last;
  bool bicubic;
} sampling_t;

/* Packed. It may be on the device, on the host, or both; or not yet sampled, so that a model can
 * have it written straight into its own input. */
typedef struct tensor_cell {
  dtype_t dtype;
  shape_t shape;
  const void *device;
  const void *host;
  sample_job_t *jobs; /* One for each position of the first axis. */
  const sampling_t *sampling;
  frame_t frame;
  int32_t classes;    /* In the form OUTPUT_ARGMAX: how many each row had. */
  lane_set_t writers; /* The borrowed lanes that its readers must join. */
  bool by_reference;  /* A result gives it as a pipeline_tensor_t, even on the host. */
} tensor_cell_t;

typedef struct cell {
  kind_t kind;
  union {
    double number;
    const char *text;
    image_view_t image;
    tensor_cell_t *tensor;
    quadrangle_t quad; /* In the input image. */
    struct {
      const point_t *at; /* Likewise. */
      size_t count;
    } points;
  };
} cell_t;

static inline cell_t number_cell(double number) {
  return (cell_t){KIND_NUMBER, .number = number};
}

static inline cell_t text_cell(const char *text) {
  return (cell_t){KIND_TEXT, .text = text};
}

/* "an image" */
const char *kind_phrase(kind_t kind);

quadrangle_t image_view_corners(const image_view_t *view);
/* `part` is in the unit square, and may reach past it. */
image_view_t image_view_part(const image_view_t *view, box_t part);
/* Clockwise. */
image_view_t image_view_turned(const image_view_t *view, int quarter_turns);

/* Fails if there is no frame. */
pipeline_status_t frame_expect(const frame_t *frame, pipeline_error_t *error);
/* From a frame's samples to the input image. */
point_t frame_point(const frame_t *frame, point_t point);
quadrangle_t frame_quad(const frame_t *frame, box_t box);

#endif
