/* The best of a dense layer's outputs, found as they are computed, so that they are never stored.
 */
#ifndef TARN_ENGINE_PLAN_PARTIAL_ARGMAX_H
#define TARN_ENGINE_PLAN_PARTIAL_ARGMAX_H

#include "engine/builder/builder.h"

/* As argmax_of. It gives a tensor with no buffer, and does nothing, unless `in` is all of a plain
 * dense layer that the device can do this for. */
tensor_t argmax_by_partials(builder_t *builder, tensor_t in, bool softmax_first);

#endif
