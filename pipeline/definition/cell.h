/* The values that pass between steps. A cell is copied freely and owns nothing: what it points to
 * lasts as long as the request needs it. Images are only views of the input's pixels, so that
 * cropping and turning cost nothing until a tensor is sampled. */
#ifndef TARN_PIPELINE_DEFINITION_CELL_H
#define TARN_PIPELINE_DEFINITION_CELL_H

#include "engine/runtime/seats.h"
#include "kernels/kernel.h"
#include "pipeline/image/geometry.h"

/* The kinds of value. Their numbers match those of pipeline_port_kind_t. */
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
/* The config's names for the VIEW_BORDER_ values, in their order, ending with NULL. */
extern const char *const border_names[];

/* Part of an input image. Making one moves no pixels. */
typedef struct image_view {
  const pixels_t *pixels; /* On the device; its channel offsets are red, green, blue. */
  transform_t to_pixels;  /* Maps the unit square onto the view's place in `pixels`. */
  double width;
  double height;
  /* Whether the view is black where it reaches past the pixels. Otherwise their edge is
   * repeated. */
  bool black_border;
} image_view_t;

/* Where a tensor was sampled from. Models hand it on to their outputs. */
typedef struct frame {
  image_view_t
      /* What the samples span, padding included. If its `pixels` is NULL, there is no frame. */
      view;
  int32_t width; /* The tensor's width and height, in samples. */
  int32_t height;
  /* The samples that show the image and are not padding. */
  box_t content;
} frame_t;

typedef struct sampling {
  normalization_t normalization;
  bool channels_last;
  sampler_t sampler;
} sampling_t;

/* A packed tensor. It may be on the device, on the host, or both; or not yet sampled, so that a
 * model can have it written straight into its own input. */
typedef struct tensor_cell {
  dtype_t dtype;
  shape_t shape;
  const void *device;
  const void *host;
  /* NULL unless the tensor is still to be sampled; then one job for each position of the first
   * axis. */
  sample_job_t *jobs;
  const sampling_t *sampling;
  frame_t frame;
  /* For a tensor in the form OUTPUT_ARGMAX, the number of classes that each row had. */
  int32_t classes;
  /* The branches that write this tensor. A reader must seat_join them first. */
  branch_set_t writers;
  /* Whether a result gives this tensor as a pipeline_tensor_t, and not as JSON, even on the
   * host. */
  bool by_reference;
} tensor_cell_t;

typedef struct cell {
  kind_t kind;
  union {
    double number;
    const char *text;
    image_view_t image;
    tensor_cell_t *tensor;
    quadrangle_t quad; /* In pixels of the input image. */
    struct {
      const point_t *at; /* In pixels of the input image. */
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

/* A kind's name for messages, such as "an image". */
const char *kind_phrase(kind_t kind);

/* The view's corners, in pixels of the input image. */
quadrangle_t image_view_corners(const image_view_t *view);
/* A view of part of `view`. `part` is in the unit square, and may reach past it. */
image_view_t image_view_part(const image_view_t *view, box_t part);
/* The view, turned clockwise. A negative count turns it the other way. */
image_view_t image_view_turned(const image_view_t *view, int quarter_turns);

/* Fails with PIPELINE_BAD_CONFIG if the frame is empty, because its tensor does not come from one
 * image. */
pipeline_status_t frame_expect(const frame_t *frame, pipeline_error_t *error);
/* Maps a point from the frame's samples to pixels of the input image. */
point_t frame_point(const frame_t *frame, point_t point);
/* Maps a box from the frame's samples to a quad in pixels of the input image. */
quadrangle_t frame_quad(const frame_t *frame, box_t box);

#endif
