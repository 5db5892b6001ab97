/* The argmax of a dense layer's outputs, without storing them all. The layer's kernel writes only a
 * partial argmax for each PARTIAL_ARGMAX_RUN outputs, and a second kernel combines those. With
 * thousands of classes, that spares writing and reading back a wide tensor. */
#ifndef TARN_ENGINE_PLAN_PARTIAL_ARGMAX_H
#define TARN_ENGINE_PLAN_PARTIAL_ARGMAX_H

#include "engine/builder/builder.h"

/* Returns what argmax_of would, if `in` is the whole output of an fp16 dense layer with no residual
 * or epilogue, and the backend has a partial argmax kernel for it. Otherwise emits nothing, and
 * returns a tensor with no buffer. */
tensor_t argmax_by_partials(builder_t *builder, tensor_t in, bool softmax_first);

#endif
