/* The operators on sequences of tensors. The host does them between a model's segments, since all
 * but one only rearrange references. */
#ifndef TARN_ENGINE_MODEL_SEQUENCES_H
#define TARN_ENGINE_MODEL_SEQUENCES_H

#include "engine/model/held.h"

/* `values` has the node's inputs, by their index. The caller releases `*out`, whatever the
 * status. */
pipeline_status_t sequence_node_run(store_t *store, const node_t *node, carried_t *const *values,
                                    held_t **out, pipeline_error_t *error);

#endif
