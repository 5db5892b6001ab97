/* A stream of load: requests that are sent to a fleet in one way, on threads of its own.
 *
 * A closed loop sends its next request when one is answered, and so finds the highest rate. Poisson
 * arrivals keep to their schedule whatever Tarn does. Their latency is counted from the scheduled
 * time, so a stall is charged to every request that it delays. */
#ifndef TARN_BENCH_LOAD_STREAM_H
#define TARN_BENCH_LOAD_STREAM_H

#include "bench/load/fleet.h"
#include "bench/load/record.h"

typedef struct stream stream_t;

/* Starts sending at once, and goes on until the window ends. The order has one of the first three:
 *   callers     This many threads each call pipeline_run in a loop.
 *   in_flight   One thread keeps this many requests in pipeline_submit.
 *   per_second  One thread calls pipeline_submit at Poisson arrivals of this rate.
 *   fleet       An index into `fleets`.
 *   choice      Of the fleet's members: "cycle" (the default), or "zipf", by which the n-th is
 *               chosen with a weight of 1/n. The inputs always take turns.
 *   priority    Each request's: "default", "low", "normal" or "high". */
stream_t *stream_start(json_t *order, fleet_t *const *fleets, size_t fleet_count, window_t window);
/* To be called as the window starts, and as it ends, to read the fleet's accounts. */
void stream_open_accounts(stream_t *stream);
void stream_close_accounts(stream_t *stream);
/* Waits for the last answer, frees the stream and gives its figures. Those from the accounts are
 * the fleet's, so two streams to one fleet share them. */
json_t *stream_finish(stream_t *stream);

#endif
