/* One map reads what another has written. To do both at once, the first one's operands must be seen
 * along the second one's axes, which may have to be split for that. */
#ifndef TARN_ENGINE_PLAN_RETRACE_H
#define TARN_ENGINE_PLAN_RETRACE_H

#include "kernels/view.h"

typedef struct retracing {
  shape_t shape; /* The reader's, with its axes split. */
  struct {
    int reader_axis;
    int32_t reader_step; /* How far one step along this axis goes along that one. */
    int writer_axis;
    int32_t writer_step;
  } axes[MAX_RANK];
  int32_t start[MAX_RANK]; /* The position among the writer's axes of the reader's first element. */
} retracing_t;

/* Finds where each element of `read` is in `written`, a view of the same memory and type whose
 * strides fall from axis to axis. False if one is not there, or strides cannot say where. */
bool retrace(const view_t *read, const view_t *written, retracing_t *out);

/* These give a view that has the shape of `read`, or of `written`, the retracing's shape. */
view_t retraced_for_reader(const retracing_t *retracing, const view_t *view);
view_t retraced_for_writer(const retracing_t *retracing, const view_t *view);

#endif
