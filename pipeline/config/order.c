/* The order in which steps run. It stays in one scope for as long as it can, so that items pass
 * through long stages, and within that it starts every model that it can before it waits for any.
 */
#include "pipeline/config/loader.h"

typedef enum delay { DELAY_NONE, DELAY_LANE, DELAY_HOST, DELAY_STAGE } delay_t;

/* What must wait for earlier models if the step runs now. */
static delay_t delay_of(const step_t *step, const scope_t *scope) {
  if (step->scope != scope) return DELAY_STAGE;
  for (size_t i = 0; !step->model && i < step->input_count; i++) {
    const slot_t *input = step->inputs[i];
    if (input && input->kind == KIND_TENSOR) return step->on_device ? DELAY_LANE : DELAY_HOST;
  }
  return DELAY_NONE;
}

static bool depends(const loader_t *loader, const step_t *step, const step_t *on) {
  return loader_dependencies(loader, step)[on - loader->steps];
}

/* The position of the ready step that causes the least delay. The steps from `first` on are in an
 * order that can be run, so the first of them is always ready. */
static size_t choose_next(const loader_t *loader, size_t first, const scope_t *scope) {
  step_t *const *steps = loader->definition->steps;
  size_t best = first;
  for (size_t i = first + 1; i < loader->definition->step_count; i++) {
    bool better = delay_of(steps[i], scope) < delay_of(steps[best], scope);
    for (size_t k = first; k < i && better; k++) better = !depends(loader, steps[i], steps[k]);
    if (better) best = i;
  }
  return best;
}

static bool has_branch_beside(const loader_t *loader, const step_t *step) {
  for (size_t i = step->position + 1; i < loader->definition->step_count; i++) {
    const step_t *later = loader->definition->steps[i];
    if (delay_of(later, step->scope) != DELAY_NONE) break;
    if (later->model && !depends(loader, later, step)) return true;
  }
  return false;
}

void order_steps(loader_t *loader) {
  step_t **steps = loader->definition->steps;
  const size_t count = loader->definition->step_count;
  for (size_t position = 0; position < count; position++) {
    const size_t chosen =
        choose_next(loader, position, position ? steps[position - 1]->scope : loader->root);
    step_t *step = steps[chosen];
    memmove(steps + position + 1, steps + position, (chosen - position) * sizeof(step_t *));
    steps[position] = step;
    step->position = position;
  }
  for (size_t i = 0; i < count; i++) {
    steps[i]->forks = steps[i]->model && has_branch_beside(loader, steps[i]);
  }
}
