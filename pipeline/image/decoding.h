/* One caller's decoding of images: its room in the process's budget of host memory, and the ticket
 * that can stop it. A small file can hold a huge image, so each decoder says what it needs once it
 * has read the header, before it allocates anything large.
 *
 * A caller waits for room only while it holds none, so waits cannot deadlock. One that needs more
 * than is free drops what it has decoded, waits for the larger amount, and starts again. Callers
 * get room in the order of ticket_turn. */
#ifndef TARN_PIPELINE_IMAGE_DECODING_H
#define TARN_PIPELINE_IMAGE_DECODING_H

#include "engine/runtime/ticket.h"

typedef struct decoding {
  const ticket_t *ticket;
  /* What the caller has allocated and keeps, such as finished bitmaps. The caller updates it. */
  size_t held_bytes;

  size_t reserved_bytes; /* Its part of the budget. */
  size_t wanted_bytes;   /* What it must wait for before its next attempt; otherwise 0. */
  /* Whether the thread is inside another request, as a custom step is. Whoever has the room may be
   * waiting for that request, so this one overdraws the budget instead of waiting. */
  bool is_nested;
} decoding_t;

/* Begins with no room. The same thread must call decoding_end, after freeing what it holds. */
void decoding_begin(decoding_t *decoding, const ticket_t *ticket);
void decoding_end(decoding_t *decoding);

/* Decodes some images. It must be repeatable, and on failure must free what it allocated. */
typedef pipeline_status_t decoding_attempt_t(void *context, decoding_t *decoding,
                                             pipeline_error_t *error);
/* Calls `attempt` until it is not short of room, and waits between the calls. The caller must hold
 * nothing. Afterwards it keeps room for just the `held_bytes` that a successful attempt left. */
pipeline_status_t decoding_run(decoding_t *decoding, decoding_attempt_t *attempt, void *context,
                               pipeline_error_t *error);

/* For an attempt: makes room for `bytes` beyond `held_bytes`, without waiting. The attempt must
 * pass on a failure, which is PIPELINE_OVER_BUDGET if the room could never be had. */
pipeline_status_t decoding_need(decoding_t *decoding, size_t bytes, pipeline_error_t *error);
/* Fails if the ticket has ended. Decoders call it between rows. */
pipeline_status_t decoding_check(const decoding_t *decoding, pipeline_error_t *error);

typedef struct decode_usage {
  size_t budget_bytes;
  size_t bytes;
} decode_usage_t;

decode_usage_t decode_budget_usage(void);
/* Sets the budget, or with 0 restores the default: half of the memory that the process may have. */
void decode_budget_set(size_t bytes);

#endif
