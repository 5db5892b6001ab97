/* Who waits for memory. A claim takes all that it needs or nothing, and waits holding only its
 * request's edges, and never a lane. While a request waits, no younger one takes more. If waiting
 * requests hold the memory between them, the youngest frees its edges and starts again, keeping its
 * age. So the oldest request always finishes, which is why these waits go by age and not by
 * priority. A wait ends when its ticket does. */
#ifndef TARN_ENGINE_RUNTIME_MEMORY_WAIT_H
#define TARN_ENGINE_RUNTIME_MEMORY_WAIT_H

#include "engine/runtime/seats.h"

/* Whether waiting or asking for less could help. PIPELINE_OUT_OF_MEMORY may be another process's
 * doing, but even then it can. */
static inline bool is_memory_shortage(pipeline_status_t status) {
  return status == PIPELINE_OVER_BUDGET || status == PIPELINE_OVER_QUOTA ||
         status == PIPELINE_OUT_OF_MEMORY;
}

/* Calls `take` until it is not short of memory, or until waiting cannot help. `check` comes first
 * each time, and fails a claim that could never be met. The request's work must pass on any
 * failure, since that is also how it is made to start again. */
pipeline_status_t memory_claim(seat_t *seat, seat_work_t *check, seat_work_t *take, void *context,
                               pipeline_error_t *error);
/* Whether any request is waiting for memory, so that others should take none that they can do
 * without. */
bool memory_is_awaited(const seats_t *seats);
/* Tells waiting requests that this one has let go of memory. */
void memory_released(seat_t *seat);
/* As memory_released, for a caller who holds the seats' lock. */
void memory_note_release(seats_t *seats);

#endif
