/* Cameras that each send a pipeline a sequence of NV12 frames, from the device's memory. All show
 * the same loop of frames, each from a different place in it. */
#ifndef TARN_BENCH_LOAD_CAMERAS_H
#define TARN_BENCH_LOAD_CAMERAS_H

#include "bench/load/common.h"

/* Makes a measurement for each of `loads`, and gives a list of their figures. The order has:
 *   config, model_folder   The pipeline. Its output `objects` has items with `age` and `kind`.
 *   models         The models whose accounts are read.
 *   threads        As in pipeline_options_t.
 *   frames         A file of NV12 frames, one after another, of `width` and `height`.
 *   maker          A config that gives back its one input, a list of bytes.
 *   cameras        How many there are.
 *   warm_up, seconds
 *   loads          Each has `in_flight`, the frames that each camera keeps submitted, or else
 *                  `per_second`, the frames that they send between them, evenly, whatever Tarn
 * does.
 *
 * Beside those of record.h, the figures are `objects`, `new_tracks`, `unclassified` and each of
 * `step_ms` for the mean frame, and the mean of each model's `batches` and its `rows` a frame. */
json_t *cameras_measure(const char *device, json_t *order);

#endif
