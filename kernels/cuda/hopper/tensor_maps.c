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

static CUresult map_rows(tensor_map_t *map, CUtensorMapDataType type, const image_t *image,
                         uint32_t pixels, int box_pixels) {
  return cuda.cuTensorMapEncodeTiled((CUtensorMap *)map, type, 2, image->data,
                                     (cuuint64_t[]){image->channels, pixels},
                                     (cuuint64_t[]){(cuuint64_t)image->pitch * bytes_of(type)},
                                     (cuuint32_t[]){HOPPER_ROW_BYTES / bytes_of(type), box_pixels},
                                     every_element, MAP_OPTIONS(CU_TENSOR_MAP_SWIZZLE_128B));
}

CUresult map_pixels(tensor_map_t *map, const conv_arguments_t *conv, int box_pixels) {
  return map_rows(map, operand_type(conv), &conv->in, conv->grid.count, box_pixels);
}

CUresult map_residual(tensor_map_t *map, const conv_arguments_t *conv, int box_pixels) {
  const CUtensorMapDataType unrounded =
      conv->tf32 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  return map_rows(map, unrounded, &conv->residual, conv->grid.count, box_pixels);
}

CUresult map_windows(tensor_map_t *map, const conv_arguments_t *conv, int32_t images, int span,
                     int box_pixels) {
  const image_t *in = &conv->in;
  const window_t *window = &conv->window;
  const CUtensorMapDataType type = operand_type(conv);
  const cuuint64_t pixel = (cuuint64_t)in->pitch * bytes_of(type);
  int first_corner[2];
  int last_corner[2];
  for (int axis = 0; axis < 2; axis++) {
    first_corner[1 - axis] = -window->pad_before[axis];
    last_corner[1 - axis] =
        window->pad_after[axis] - (window->size[axis] - 1) * window->dilation[axis];
  }
  last_corner[0] += span - 1;
  return cuda.cuTensorMapEncodeIm2col(
      (CUtensorMap *)map, type, 4, in->data,
      (cuuint64_t[]){in->channels, in->width, in->height, images},
      (cuuint64_t[]){pixel, pixel * in->width, pixel * in->width * in->height}, first_corner,
      last_corner, HOPPER_ROW_BYTES / bytes_of(type), box_pixels,
      (cuuint32_t[]){1, window->stride[1], window->stride[0], 1},
      MAP_OPTIONS(CU_TENSOR_MAP_SWIZZLE_128B));
}

CUresult map_patches(tensor_map_t *map, const view_t *image, int groups, int columns, int rows) {
  const int32_t *dims = image->shape.dims;
  const cuuint64_t pixel = (cuuint64_t)image->strides[2] * 2;
  const CUtensorMapSwizzle swizzle = groups == 8   ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : groups == 4 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                   : CU_TENSOR_MAP_SWIZZLE_32B;
  return cuda.cuTensorMapEncodeTiled(
      (CUtensorMap *)map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, image->data,
      (cuuint64_t[]){dims[3], dims[2], dims[1], dims[0]},
      (cuuint64_t[]){pixel, pixel * dims[2], pixel * dims[2] * dims[1]},
      (cuuint32_t[]){groups * CHANNEL_GROUP, columns, rows, 1}, every_element,
      MAP_OPTIONS(swizzle));
}
