/* Attention in full, which each of the operators that has it describes in its own way. */
#ifndef TARN_ENGINE_OPERATORS_ATTENTION_ATTENTION_H
#define TARN_ENGINE_OPERATORS_ATTENTION_ATTENTION_H

#include "engine/operators/operators.h"

/* Which scores a caller also wants. The stages are in the order of `qk_matmul_output_mode`. */
typedef enum score_stage {
  SCORES_RAW,
  SCORES_CAPPED,
  SCORES_MASKED,
  SCORES_NORMALIZED,
  SCORES_NONE,
} score_stage_t;

/* B is the batch, T the queries and S the keys. Optional tensors may be omitted. */
typedef struct attention {
  tensor_t queries;        /* B, heads, T, D */
  tensor_t keys;           /* B, groups of heads, S, D */
  tensor_t values;         /* B, groups of heads, S, E */
  float scale;             /* 0 for 1 / sqrt(D). */
  float cap;               /* Unless 0, scores are squashed to within it. */
  tensor_t bias;           /* Optional floats, which are added to the scores. */
  tensor_t allowed;        /* Optional bools, which broadcast over the scores. */
  tensor_t lengths;        /* Optional int64 B, 1, 1, 1: how many keys are not padding. */
  tensor_t first_position; /* Int64, one or as `lengths`: the first query's place among the keys. */
  int64_t reach_back;      /* How far a query sees from its own place; negative for no limit. */
  int64_t reach_ahead;
  score_stage_t wanted;
} attention_t;

/* Returns B, heads, T, E, and sets `*scores` if they are wanted. A query that sees no key gives
 * zeros. */
tensor_t attend(builder_t *builder, const attention_t *attention, tensor_t *scores);

/* Views B, T, heads * D as B, heads, T, D. A tensor of four axes is left as it is. */
tensor_t split_heads(builder_t *builder, tensor_t tensor, int64_t heads);
/* A new tensor of B, heads, T, D, laid out so that join_heads needs no copy. */
tensor_t new_heads(builder_t *builder, shape_t shape);
/* The reverse of split_heads. */
tensor_t join_heads(builder_t *builder, tensor_t tensor);

/* Turns pairs of the first features of each head of `x`, which is B, heads, T, D. `cosines` and
 * `sines` are B or 1, T, pairs. */
tensor_t rotate_heads(builder_t *builder, tensor_t x, tensor_t cosines, tensor_t sines,
                      bool interleaved);

#endif
