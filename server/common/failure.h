/* Why a call failed, in terms that both protocols can give. */
#ifndef TARN_SERVER_COMMON_FAILURE_H
#define TARN_SERVER_COMMON_FAILURE_H

#include <tarn/pipeline.h>

#include "server/common/basics.h"

typedef enum outcome {
  OUTCOME_OK,
  OUTCOME_INVALID,
  OUTCOME_NO_TOKEN,
  OUTCOME_FORBIDDEN,
  OUTCOME_NOT_FOUND,
  OUTCOME_WRONG_METHOD,
  OUTCOME_TOO_LARGE, /* Sending it again cannot help. */
  OUTCOME_UNSUPPORTED,
  OUTCOME_UNAVAILABLE, /* Sending it again may help. */
  OUTCOME_CANCELLED,
  OUTCOME_INTERNAL,
} outcome_t;

/* A zeroed one says that nothing has failed. */
typedef struct failure {
  outcome_t outcome;
  char message[1200]; /* UTF-8, on one line. */
} failure_t;

/* Notes the failure, unless one is noted already: the first is the cause. */
PRINTF_LIKE(3) void failure_note(failure_t *failure, outcome_t outcome, const char *format, ...);
void failure_note_library(failure_t *failure, const pipeline_error_t *error);

/* These note a failure and evaluate to false, which static analysers can see of a macro. */
#define fail(failure, ...) (failure_note(failure, __VA_ARGS__), false)
#define fail_invalid(failure, ...) fail(failure, OUTCOME_INVALID, __VA_ARGS__)
#define fail_no_memory(failure) fail(failure, OUTCOME_UNAVAILABLE, "the server is out of memory")
#define fail_as_library(failure, error) (failure_note_library(failure, error), false)

unsigned outcome_http_code(outcome_t outcome);
unsigned outcome_grpc_code(outcome_t outcome);

#endif
