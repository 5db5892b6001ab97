/* KERNEL_TEAM on the host. A task is one team. */
#include "kernels/host/host_kernels.h"
#include "kernels/shared/recurrence.h"
#include "kernels/shared/suppression.h"

SHARED_INLINE void work_as_team(const kernel_t *kernel, int64_t team) {
  if (kernel->team.job == TEAM_RECURRENCE) {
    recur(&kernel->team.recurrence, &kernel->out, kernel->in, (int32_t)team);
  } else {
    suppress(&kernel->team.suppression, &kernel->out, kernel->in, (int32_t)team);
  }
}

VECTORISED_TASK(team_task, work_as_team)

void host_team(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, team_task, kernel, shape_span(&kernel->out.shape, 0, 2));
}
