/* A segment is a plan for part of a model: from one node to the next that needs the host, because
 * its shapes or its path depend on data. Its inputs are values that earlier segments left, and its
 * results those that later ones read, or in the last segment the model's outputs. */
#ifndef TARN_ENGINE_PLAN_SEGMENT_H
#define TARN_ENGINE_PLAN_SEGMENT_H

#include "engine/plan/plan.h"

/* A value between segments. It is on the device, or on the host, or both. */
typedef struct carried {
  view_t view;      /* Its `data` is NULL unless it is on the device. */
  const void *host; /* Its packed elements, with floats as fp32, or NULL. */
  bool is_sequence; /* If set, the other members mean nothing. */
} carried_t;

/* The type that a model sees in a tensor that is stored as `stored`. */
static inline dtype_t inner_dtype(dtype_t stored) {
  return dtype_is_float(stored) ? DTYPE_F32 : stored;
}

/* A value that a segment reads, with all that its plan relies on. */
typedef struct segment_read {
  const value_t *value;
  carried_t seen; /* Its view has no data, and its `host` is NULL unless it decides shapes. */
} segment_read_t;

/* A value that a segment leaves. It is another value as that was before the segment, or is known,
 * or else is the plan's result of the same number. */
typedef struct segment_write {
  const value_t *value;
  const value_t *same_as;
  carried_t known;
} segment_write_t;

typedef struct segment {
  segment_read_t *reads;   /* One for each of the plan's inputs. */
  segment_write_t *writes; /* One for each of its results; NULL in the last segment. */
} segment_t;

/* plan_build, for a key that has `carried`. */
pipeline_status_t segment_build(const program_t *program, launcher_t *launcher,
                                const plan_key_t *key, plan_t *plan, pipeline_error_t *error);
/* Whether the values that the segment reads are as it was planned for. */
bool segment_reads_fit(const plan_t *plan, carried_t *const *carried);

#endif
