/* A feeder queues the small kernels that fill a run's inputs or empty its results. It holds them
 * back, so that those of many requests go in one launch. */
#ifndef TARN_ENGINE_MODEL_FEEDER_H
#define TARN_ENGINE_MODEL_FEEDER_H

#include "engine/runtime/seats.h"

/* Set `launcher`, and leave `count` at zero. */
typedef struct feeder {
  launcher_t *launcher;
  size_t count;
  kernel_t kernels[RAGGED_PARTS];
} feeder_t;

/* The kernel must not depend on another that was added, and what it points to must last until
 * feeder_finish. */
pipeline_status_t feeder_add(feeder_t *feeder, const kernel_t *kernel, pipeline_error_t *error);
/* Adds a kernel that writes zeros. */
pipeline_status_t feeder_clear(feeder_t *feeder, const view_t *to, pipeline_error_t *error);
/* Launches what is held back. */
pipeline_status_t feeder_finish(feeder_t *feeder, pipeline_error_t *error);

#endif
