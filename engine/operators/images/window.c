/* The geometry that convolutions and pools share. */
#include "engine/operators/operators.h"

enum { WINDOW_LIMIT = 1 << 14 };

tensor_t tensor_as_image(tensor_t tensor) {
  if (tensor.shape.rank == 3) tensor = tensor_insert_axis(tensor, 2);
  return tensor_move_axis(tensor, 1, 3);
}

tensor_t tensor_from_image(tensor_t image, int rank) {
  tensor_t tensor = tensor_move_axis(image, 3, 1);
  return rank == 3 ? tensor_remove_axis(tensor, 2) : tensor;
}

shape_t shape_as_image(const shape_t *shape) {
  return tensor_as_image((tensor_t){.shape = *shape}).shape;
}

/* A list that is not given holds `least` everywhere. */
static bool read_entry(ints_t list, size_t total, size_t entry, int32_t least, int32_t *out) {
  if (list.count && list.count != total) return false;
  const int64_t value = list.count ? list.at[entry] : least;
  *out = (int32_t)value;
  return value >= least && value <= WINDOW_LIMIT;
}

pipeline_status_t slides_read(const node_t *node, ints_t sizes, slides_t *out,
                              pipeline_error_t *error) {
  const size_t count = sizes.count;
  const ints_t pads = node_ints(node, "pads");
  bool sound = count >= 1 && count <= SLIDE_AXES;
  *out = (slides_t){(int)count};
  for (size_t i = 0; i < count && sound; i++) {
    slide_t *slide = &out->at[i];
    sound = read_entry(sizes, count, i, 1, &slide->size) &&
            read_entry(node_ints(node, "strides"), count, i, 1, &slide->stride) &&
            read_entry(node_ints(node, "dilations"), count, i, 1, &slide->dilation) &&
            read_entry(pads, 2 * count, i, 0, &slide->before) &&
            read_entry(pads, 2 * count, count + i, 0, &slide->after);
  }
  if (sound) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_MODEL,
                   "its window, strides, dilations or pads are malformed, over %d, or in more than "
                   "%d dimensions",
                   WINDOW_LIMIT, SLIDE_AXES);
}

pipeline_status_t slides_of_weights(const node_t *node, const shape_t *weights, slides_t *out,
                                    pipeline_error_t *error) {
  int64_t sizes[MAX_RANK];
  size_t count = 0;
  for (int axis = 2; axis < weights->rank; axis++) sizes[count++] = weights->dims[axis];
  return slides_read(node, (ints_t){count, sizes}, out, error);
}

window_t slides_as_window(const slides_t *slides) {
  window_t window = pointwise_window;
  for (int i = 0; i < slides->count; i++) {
    const slide_t *slide = &slides->at[i];
    const int axis = 2 - slides->count + i;
    window.size[axis] = slide->size;
    window.stride[axis] = slide->stride;
    window.dilation[axis] = slide->dilation;
    window.pad_before[axis] = slide->before;
    window.pad_after[axis] = slide->after;
  }
  return window;
}

bool pads_to_same(const node_t *node) {
  return node_text_is(node, "auto_pad", "", "SAME_LOWER") ||
         node_text_is(node, "auto_pad", "", "SAME_UPPER");
}

static void share_padding(const node_t *node, int64_t total, slide_t *slide) {
  total = clamp_int(total, -INT32_MAX, INT32_MAX);
  slide->before =
      (int32_t)(node_text_is(node, "auto_pad", "", "SAME_UPPER") ? total / 2 : total - total / 2);
  slide->after = (int32_t)total - slide->before;
}

static shape_t fit(builder_t *builder, const node_t *node, const shape_t *in, slides_t *slides,
                   bool may_overhang) {
  shape_t out = *in;
  for (int i = 0; i < slides->count; i++) {
    slide_t *slide = &slides->at[i];
    const int64_t extent = in->dims[2 + i];
    const int64_t stride = slide->stride;
    if (pads_to_same(node)) {
      share_padding(
          node, max_int(0, (divide_up(extent, stride) - 1) * stride + slide_reach(slide) - extent),
          slide);
    }
    int64_t room = extent + slide->before + slide->after - slide_reach(slide);
    /* A last, partial window counts only if it starts on the image. */
    if (node_int(node, "ceil_mode", 0) && room > -stride &&
        round_up(room, stride) < extent + slide->before) {
      room = round_up(room, stride);
    }
    if (may_overhang && room < 0 && room > -stride) {
      slide->after -= (int32_t)room;
      room = 0;
    }
    if (room < 0 || !extent) {
      shape_t extents = {slides->count};
      memcpy(extents.dims, in->dims + 2, slides->count * sizeof in->dims[0]);
      builder_fail(builder, PIPELINE_BAD_INPUT, "its %s input is smaller than its window",
                   shape_text(&extents).text);
      return out;
    }
    out.dims[2 + i] = builder_dim(builder, room / stride + 1);
  }
  return out;
}

shape_t slides_fit(builder_t *builder, const node_t *node, const shape_t *in, slides_t *slides) {
  return fit(builder, node, in, slides, false);
}

shape_t slides_fit_pool(builder_t *builder, const node_t *node, const shape_t *in,
                        slides_t *slides) {
  return fit(builder, node, in, slides, true);
}

bool transposed_pads_are_given(const node_t *node) {
  return !pads_to_same(node) && !node_ints(node, "output_shape").count;
}

int32_t transposed_extra(const node_t *node, int slide) {
  const ints_t extra = node_ints(node, "output_padding");
  return (size_t)slide < extra.count ? (int32_t)clamp_int(extra.at[slide], 0, WINDOW_LIMIT) : 0;
}

shape_t slides_fit_transposed(builder_t *builder, const node_t *node, const shape_t *in,
                              slides_t *slides) {
  const ints_t asked = node_ints(node, "output_shape");
  const int64_t unused = (int64_t)asked.count - slides->count;
  shape_t out = *in;
  if (asked.count && unused != 0 && unused != 2) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "its output_shape does not fit its weights");
  }
  for (int i = 0; i < slides->count && !builder->status; i++) {
    slide_t *slide = &slides->at[i];
    const int64_t extent = in->dims[2 + i];
    const int64_t whole =
        (extent - 1) * slide->stride + slide_reach(slide) + transposed_extra(node, i);
    int64_t kept = whole - slide->before - slide->after;
    if (!transposed_pads_are_given(node)) {
      kept = builder_dim(builder, asked.count ? asked.at[unused + i] : extent * slide->stride);
      share_padding(node, max_int(whole - kept, 0), slide);
    }
    out.dims[2 + i] = builder_dim(builder, kept);
  }
  return out;
}

void slide_meet(const slide_t *slide, int32_t tap, int axis, tensor_t *covered, tensor_t *windows) {
  const int64_t shift = (int64_t)tap * slide->dilation - slide->before;
  const int64_t first = divide_up(max_int(-shift, 0), slide->stride);
  const int64_t end =
      min_int(windows->shape.dims[axis],
              divide_up(max_int(covered->shape.dims[axis] - shift, 0), slide->stride));
  const int64_t count = max_int(end - first, 0);
  *covered = tensor_slice(*covered, axis, first * slide->stride + shift, count, slide->stride);
  *windows = tensor_slice(*windows, axis, first, count, 1);
}
