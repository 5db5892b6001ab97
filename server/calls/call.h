/* One request of a client's, whichever protocol brought it. A protocol fills in a call, starts it
 * with an operation, and is told when it has finished. Meanwhile it may only cancel it. */
#ifndef TARN_SERVER_CALLS_CALL_H
#define TARN_SERVER_CALLS_CALL_H

#include <sys/queue.h>

#include "server/common/json.h"
#include "server/repository/repository.h"

typedef struct call call_t;

typedef struct wanted_output {
  const char *name;
  bool is_binary;
  int64_t classes; /* If not 0, the reply gives this many best classes in place of the tensor. */
} wanted_output_t;

/* A request for inference. All of it but `parameters` lies in the call's memory or `document`. */
typedef struct inference {
  const char *id;
  tensor_t *inputs;
  size_t input_count;
  wanted_output_t *outputs; /* With none, all are given. */
  size_t output_count;
  bool all_binary;
  bool may_stand_alone; /* Whether a model with state takes it with no sequence. */
  json_t *parameters;   /* An object, or NULL. */
} inference_t;

/* How a request for inference is spelled. Both functions may use the call's `served`, and note
 * failures in the call. */
typedef struct dialect {
  bool (*read)(call_t *call);                                   /* From `body` into `inference`. */
  void (*write)(call_t *call, const pipeline_result_t *result); /* Into `reply`. */
} dialect_t;

/* Where an operation runs. The threads that move bytes must never wait. */
typedef enum place {
  IN_PASSING,
  AMONG_REPORTS,
  AMONG_CHANGES, /* One at a time, in order. */
  IN_LIBRARY,    /* It starts in passing, and calls call_finish itself. */
} place_t;

typedef struct operation {
  void (*run)(call_t *call); /* It sets `answer` or `reply`, or notes a failure. */
  place_t place;
} operation_t;

struct call {
  /* Called once, on any thread, and perhaps before call_start returns. */
  void (*finished)(call_t *call);
  const char *model; /* Never NULL. */
  int64_t version;   /* 0 for the highest. */
  bool only_ready;   /* For the repository's index. */
  const dialect_t *dialect;

  failure_t failure;
  allowance_t memory;
  buffer_t body;
  json_t *document; /* The body, where it is JSON. */
  inference_t inference;
  json_t *answer; /* Of any operation but inference, as HTTP gives it. */
  buffer_t reply;

  const operation_t *operation;
  STAILQ_ENTRY(call) link;
  folder_t *folder;
  pthread_mutex_t lock; /* Keeps `served` from being given back while the call is cancelled. */
  const served_t *served;
  uint64_t request_id; /* The library's. */
  uint64_t rows;
  double started;
  double submitted;
};

/* A zeroed call counts as open from call_init to call_clear. A shortage is noted in its `failure`.
 */
void call_init(call_t *call, void (*finished)(call_t *call));
void call_clear(call_t *call);

/* False, with a failure noted, once the server has stopped taking calls. Otherwise call_start must
 * follow. */
bool call_admit(call_t *call);
/* A call that has failed already finishes at once. */
void call_start(call_t *call, const operation_t *operation);
void call_finish(call_t *call);
/* For a call that has started, and whose client has left. It finishes soon after. */
void call_cancel(call_t *call);

/* Sets `folder` and `served` by the call's `model` and `version`, until it finishes. */
bool call_take_model(call_t *call);
/* Takes over an operation's answer. NULL is a lack of memory. */
void call_answer(call_t *call, json_t *answer);

/* ---- All calls ------------------------------------------------------------------------------- */

void calls_start_threads(void);
/* Has the repository read again, after the changes that are waiting. */
void calls_reread_repository(void);

/* Draining begins when the server is told to stop. Open calls go on, and it is no longer ready. */
void calls_begin_draining(void);
bool calls_are_draining(void);
size_t calls_open_count(void);
/* Admits no more calls, cancels those that run, and waits until they have finished. */
void calls_stop(void);

/* Has the process drain and exit with a failure, since only a new one recovers the device. */
void calls_note_lost_device(void);
bool calls_lost_device(void);

#endif
