/* KERNEL_TOP on the host. A task is one line. Its part of the output serves as a heap, with the
 * worst pick at the root. */
#include "kernels/host/host_kernels.h"

/* Fills the hole at `parent` with `position`, or with a child that stands worse. */
static void sift_down(const line_t *line, int64_t *heap, int64_t count, int64_t parent,
                      int64_t position) {
  const standing_t standing = standing_of(line, position);
  for (int64_t child = 2 * parent + 1; child < count; child = 2 * parent + 1) {
    child +=
        child + 1 < count && standing_of(line, heap[child + 1]) > standing_of(line, heap[child]);
    if (standing_of(line, heap[child]) < standing) break;
    heap[parent] = heap[child];
    parent = child;
  }
  heap[parent] = position;
}

static void top_task(const void *context, int64_t number) {
  const kernel_t *kernel = context;
  const int last = kernel->out.shape.rank - 1;
  const int64_t picks = kernel->out.shape.dims[last];
  const line_t line = line_at(&kernel->in[0], (int32_t)number, kernel->largest_first);
  int64_t *heap = (int64_t *)kernel->out.data + number * picks;
  for (int64_t i = picks - 1; i >= 0; i--) sift_down(&line, heap, picks, i, i);
  standing_t worst = standing_of(&line, heap[0]);
  for (int64_t i = picks; i < kernel->in[0].shape.dims[last]; i++) {
    if (standing_of(&line, i) > worst) continue;
    sift_down(&line, heap, picks, 0, i);
    worst = standing_of(&line, heap[0]);
  }
  for (int64_t count = picks - 1; count > 0; count--) {
    const int64_t displaced = heap[count];
    heap[count] = heap[0];
    sift_down(&line, heap, count, 0, displaced);
  }
}

void host_top(workers_t *workers, const kernel_t *kernel) {
  const shape_t *shape = &kernel->out.shape;
  workers_run(workers, top_task, kernel, shape_span(shape, 0, shape->rank - 1));
}
