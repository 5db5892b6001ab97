#include "kernels/cuda/hopper/tensor_maps.h"

#define MAP_OPTIONS(swizzle)                                                  \
  CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, \
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE

static const cuuint32_t every_element[] = {1, 1, 1, 1, 1};

static CUtensorMapDataType operand_type(const conv_arguments_t *conv) {
  return conv->tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
}

static cuuint32_t bytes_of(CUtensorMapDataType type) {
  return type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16 ? 2 : 4;
}

/* Splitting each 32 rows over three axes is what shuffles them. */
CUresult map_filter(tensor_map_t *map, const conv_arguments_t *conv, int outputs) {
  const CUtensorMapDataType type = operand_type(conv);
  const cuuint64_t row = (cuuint64_t)conv->grid.groups.value * CHUNK_BYTES * conv->window.size[0] *
                         conv->window.size[1];
  return cuda.cuTensorMapEncodeTiled(
      (CUtensorMap *)map, type, 5, (void *)conv->filter,
      (cuuint64_t[]){row / bytes_of(type), 2, 4, 4, divide_up(conv->out.channels, 32)},
      (cuuint64_t[]){row, 8 * row, 2 * row, 32 * row},
      (cuuint32_t[]){HOPPER_ROW_BYTES / bytes_of(type), 2, 4, 4, outputs / 32}, every_element,
      MAP_OPTIONS(CU_TENSOR_MAP_SWIZZLE_128B));
}

/* An image, and the type that it is fetched as. */
typedef struct source {
  image_t image;
  int32_t count;
  CUtensorMapDataType type;
} source_t;

static CUresult map_rows(tensor_map_t *map, const source_t *from, int box_pixels) {
  const image_t *image = &from->image;
  const cuuint64_t pixels = (cuuint64_t)from->count * image->height * image->width;
  return cuda.cuTensorMapEncodeTiled(
      (CUtensorMap *)map, from->type, 2, image->data, (cuuint64_t[]){image->channels, pixels},
      (cuuint64_t[]){(cuuint64_t)image->pitch * bytes_of(from->type)},
      (cuuint32_t[]){HOPPER_ROW_BYTES / bytes_of(from->type), box_pixels}, every_element,
      MAP_OPTIONS(CU_TENSOR_MAP_SWIZZLE_128B));
}

/* Each row has `extra` more windows than the output has columns. */
static CUresult map_windows(tensor_map_t *map, const source_t *from, const window_t *window,
                            int extra, int box_pixels) {
  const image_t *in = &from->image;
  const cuuint64_t pixel = (cuuint64_t)in->pitch * bytes_of(from->type);
  int first_corner[2];
  int last_corner[2];
  for (int axis = 0; axis < 2; axis++) {
    first_corner[1 - axis] = -window->pad_before[axis];
    last_corner[1 - axis] =
        window->pad_after[axis] - (window->size[axis] - 1) * window->dilation[axis];
  }
  last_corner[0] += extra;
  return cuda.cuTensorMapEncodeIm2col(
      (CUtensorMap *)map, from->type, 4, in->data,
      (cuuint64_t[]){in->channels, in->width, in->height, from->count},
      (cuuint64_t[]){pixel, pixel * in->width, pixel * in->width * in->height}, first_corner,
      last_corner, HOPPER_ROW_BYTES / bytes_of(from->type), box_pixels,
      (cuuint32_t[]){1, window->stride[1], window->stride[0], 1},
      MAP_OPTIONS(CU_TENSOR_MAP_SWIZZLE_128B));
}

static CUresult map_rectangles(tensor_map_t *map, const source_t *from, int row_bytes, int columns,
                               int rows) {
  const image_t *image = &from->image;
  const cuuint64_t pixel = (cuuint64_t)image->pitch * bytes_of(from->type);
  const CUtensorMapSwizzle swizzle = row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                       : CU_TENSOR_MAP_SWIZZLE_32B;
  return cuda.cuTensorMapEncodeTiled(
      (CUtensorMap *)map, from->type, 4, image->data,
      (cuuint64_t[]){image->channels, image->width, image->height, from->count},
      (cuuint64_t[]){pixel, pixel * image->width, pixel * image->width * image->height},
      (cuuint32_t[]){row_bytes / bytes_of(from->type), columns, rows, 1}, every_element,
      MAP_OPTIONS(swizzle));
}

static int32_t images_of(const conv_arguments_t *conv) {
  return (int32_t)(conv->grid.count / conv->out.height / conv->out.width);
}

CUresult map_input(hopper_conv_arguments_t *arguments, int tile_pixels) {
  const conv_arguments_t *conv = &arguments->conv;
  const source_t in = {conv->in, images_of(conv), operand_type(conv)};
  const uint8_t *span = arguments->span;
  if (arguments->walk == WALK_PIXELS) return map_rows(&arguments->in, &in, tile_pixels);
  if (arguments->walk <= WALK_ROWS) {
    return map_windows(&arguments->in, &in, &conv->window, span[1] - 1, arguments->fetched_pixels);
  }
  return map_rectangles(&arguments->in, &in, HOPPER_ROW_BYTES, HOPPER_PATCH_COLUMNS + span[1] - 1,
                        tile_pixels / HOPPER_PATCH_COLUMNS + span[0] - 1);
}

CUresult map_residual(hopper_conv_arguments_t *arguments, int tile_pixels) {
  const conv_arguments_t *conv = &arguments->conv;
  tensor_map_t *map = &arguments->residual;
  source_t residual = {conv->out, images_of(conv), /* It is not rounded to TF32. */
                       conv->tf32 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : operand_type(conv)};
  residual.image.data = (void *)conv->residual.data;
  residual.image.pitch = conv->residual.pitch;
  if (arguments->walk < WALK_ROWS) return map_rows(map, &residual, tile_pixels);
  if (arguments->walk == WALK_ROWS) {
    return map_windows(map, &residual, &pointwise_window, arguments->span[1] - 1, tile_pixels);
  }
  return map_rectangles(map, &residual, HOPPER_ROW_BYTES, HOPPER_PATCH_COLUMNS,
                        tile_pixels / HOPPER_PATCH_COLUMNS);
}

CUresult map_pixels(tensor_map_t *map, image_t image, int32_t count, int box_pixels) {
  return map_rows(map, &(source_t){image, count, CU_TENSOR_MAP_DATA_TYPE_FLOAT16}, box_pixels);
}

CUresult map_patches(tensor_map_t *map, const view_t *image, int groups, int columns, int rows) {
  const source_t from = {image_of(image), image->shape.dims[0], CU_TENSOR_MAP_DATA_TYPE_FLOAT16};
  return map_rectangles(map, &from, groups * CHUNK_BYTES, columns, rows);
}
