/* KERNEL_FORMULA on the host. A task takes a run of elements. */
#include "kernels/host/host_kernels.h"

enum { TASK_ELEMENTS = 4096 };

static void formula_task(const void *context, int64_t task) {
  const kernel_t *kernel = context;
  const int64_t end = min_int((task + 1) * TASK_ELEMENTS, shape_elements(&kernel->out.shape));
  for (int64_t element = task * TASK_ELEMENTS; element < end; element++) {
    formula_element(&kernel->formula, &kernel->out, kernel->in, (int32_t)element);
  }
}

void host_formula(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, formula_task, kernel,
              divide_up(shape_elements(&kernel->out.shape), TASK_ELEMENTS));
}
